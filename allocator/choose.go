package allocator

import (
	"cmp"
	"maps"
	"slices"

	"github.com/distribution/reference"
)

// Candidate is a node that could be claimed.
type Candidate struct {
	Node *Node
	// Reserved says that it was chosen before, for a batch that is under way.
	Reserved bool
	// Tainted says that only pods with tolerations of their own can run on it.
	Tainted bool
	// Displaces says that it is on standby for another tenant, or for other steps.
	Displaces bool
	// BadLink says that it has failed a check together with another node that the cluster has or could get.
	BadLink bool
	// Warmth is positive if it holds work that the cluster can use, and negative if it holds other tenants' caches.
	Warmth int
	// Pods counts the workloads that would have to leave it.
	Pods int
	// Replaced is positive if the cluster gave the node up as stuck, and higher the later it did.
	Replaced int
}

// Need says how many nodes to choose, and what makes one better than another.
type Need struct {
	Count int
	// Images are those that the nodes will have to pull.
	Images []string
	// TopologyKey, if set, is a label on whose value the nodes must agree.
	TopologyKey string
}

// Choose returns the best Count candidates or, if there are too few, as many as come
// closest. In order of weight, a node is better if it is reserved, not tainted, on no bad link, not on
// standby for others, not replaced before, has no failed check, is warmer, is emptier, and
// holds more of the images. With a TopologyKey it takes, of the domains that fit and are
// as good in those first respects, the smallest, which leaves the large ones for large
// clusters. The result does not depend on the order of the candidates.
func Choose(candidates []Candidate, need Need) []*Node {
	ranking := rank(candidates, need.Images)
	if need.TopologyKey != "" {
		ranking = bestDomain(ranking, need)
	}
	chosen := make([]*Node, min(need.Count, len(ranking)))
	for i := range chosen {
		chosen[i] = ranking[i].Node
	}
	return chosen
}

type ranked struct {
	*Candidate
	cost [9]int
}

func rank(candidates []Candidate, images []string) []ranked {
	spelled := fullNames(images)
	ranking := make([]ranked, len(candidates))
	for i := range candidates {
		c := &candidates[i]
		failed := slices.ContainsFunc(c.Node.Record.Checks, func(r CheckResult) bool { return r.Failure != "" })
		missing := 0
		for j := range images {
			missing += oneIf(!slices.Contains(c.Node.Images, spelled[j]) && !slices.Contains(c.Node.Images, images[j]))
		}
		ranking[i] = ranked{c, [9]int{
			oneIf(!c.Reserved), oneIf(c.Tainted), oneIf(c.BadLink), oneIf(c.Displaces), c.Replaced, oneIf(failed), -c.Warmth, c.Pods, missing,
		}}
	}
	slices.SortFunc(ranking, func(a, b ranked) int {
		if order := slices.Compare(a.cost[:], b.cost[:]); order != 0 {
			return order
		}
		return cmp.Compare(a.Node.Name, b.Node.Name)
	})
	return ranking
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func bestDomain(ranking []ranked, need Need) (best []ranked) {
	domains := map[string][]ranked{}
	for _, r := range ranking {
		if value, ok := r.Node.Labels[need.TopologyKey]; ok {
			domains[value] = append(domains[value], r)
		}
	}
	for _, value := range slices.Sorted(maps.Keys(domains)) {
		if d := domains[value]; best == nil || slices.Compare(domainCost(d, need.Count), domainCost(best, need.Count)) < 0 {
			best = d
		}
	}
	return best
}

func domainCost(domain []ranked, count int) []int {
	var tainted, badLinks, displaces, warmth int
	for _, r := range domain[:min(count, len(domain))] {
		tainted += oneIf(r.Tainted)
		badLinks += oneIf(r.BadLink)
		displaces += oneIf(r.Displaces)
		warmth += r.Warmth
	}
	return []int{max(count-len(domain), 0), tainted, badLinks, displaces, -warmth, len(domain)}
}

// fullNames spells images as container runtimes report them.
func fullNames(images []string) []string {
	names := slices.Clone(images)
	for i, image := range images {
		if ref, err := reference.ParseDockerRef(image); err == nil {
			names[i] = ref.String()
		}
	}
	return names
}
