package nodeset

// Domains divides nodes into groups, such as racks. A request takes all its nodes from one.
// They are numbered from 0. A nil *Domains has just one, with every node.
type Domains struct {
	// Of has the domain of each node, and Members the nodes of each domain.
	// A node that is in none must be in no set that is given to a method.
	Of      []int
	Members []Set
}

// Len returns the number of domains.
func (d *Domains) Len() int {
	if d == nil {
		return 1
	}
	return len(d.Members)
}

// Domain returns that of a node.
func (d *Domains) Domain(node int) int {
	if d == nil {
		return 0
	}
	return d.Of[node]
}

// Within returns those of the nodes that are in a domain.
func (d *Domains) Within(domain int, nodes Set) Set {
	if d == nil {
		return nodes
	}
	return nodes.And(d.Members[domain])
}

// Counts returns how many of the nodes each domain has.
func (d *Domains) Counts(nodes Set) []int {
	if d == nil {
		return []int{nodes.Count()}
	}
	counts := make([]int, len(d.Members))
	for node := range nodes.All() {
		counts[d.Of[node]]++
	}
	return counts
}

// Holding returns those of the nodes whose domain has at least so many of them, or nil if none has.
func (d *Domains) Holding(least int, nodes Set) Set {
	if nodes.Count() < least {
		return nil
	}
	enough := nodes
	for domain, count := range d.Counts(nodes) {
		if count > 0 && count < least {
			enough = enough.Without(d.Members[domain])
		}
	}
	if enough.Count() == 0 {
		return nil
	}
	return enough
}
