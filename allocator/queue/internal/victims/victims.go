// Package victims picks, of the holders that consent to be pre-empted, those that give up the fewest nodes.
//
// It shrinks holders where that is enough, and otherwise ends those that waste the fewest nodes.
package victims

import (
	"maps"
	"math"
	"slices"
)

// openings is how many candidates are tried as the first to end, in search of the fewest nodes.
const openings = 16

// Candidate is a holder that consents.
type Candidate struct {
	Queue string
	// It gives up its Size nodes in a fixed order. The first Useful of them are of use
	// to the waiter, and it can lose the first Spare of them and go on.
	Size, Useful, Spare int
	// Borrower says that it consents only for as long as its Account is beyond a guarantee. That is its queue, or one type of the queue's.
	Borrower bool
	Account  string
}

// Lack is what the victims have to provide.
type Lack struct {
	// Nodes are useful ones, and Quota is any nodes of the waiter's Queue.
	Nodes, Quota int
	Queue        string
	// Borrowed has how many nodes the account of each borrower holds beyond its guarantee.
	Borrowed map[string]int
}

// Victim gives up the first Count nodes of the candidate with that index. If it is Ended, these are all.
type Victim struct {
	Candidate, Count int
	Ended            bool
}

// Loss counts the nodes that victims give up.
func Loss(victims []Victim) (nodes int) {
	for _, v := range victims {
		nodes += v.Count
	}
	return nodes
}

// Choose returns victims that make up for a lack, or nil if it finds none. Of equals, it takes the earlier candidate.
func Choose(candidates []Candidate, lack Lack) []Victim {
	start := attempt{Lack: lack, candidates: candidates, smallest: map[string]int{}}
	if shrunk := start.shrink(); shrunk != nil {
		return shrunk
	}
	var best []Victim
	tried := 0
	for i := range candidates {
		if start.gainByEnding(i) == 0 {
			continue
		}
		if victims := start.endFrom(i); victims != nil && (best == nil || Loss(victims) < Loss(best)) {
			best = victims
		}
		wastesNone := Loss(best) == max(lack.Nodes, lack.Quota)
		if tried++; wastesNone || tried == openings {
			break
		}
	}
	return best
}

// attempt is some victims, and what is still lacking with them.
type attempt struct {
	Lack
	candidates []Candidate
	victims    []Victim
	// smallest has, for each account, the fewest nodes that a borrower among the victims could ask for again.
	smallest map[string]int
}

func (a *attempt) clone() *attempt {
	b := *a
	b.Borrowed, b.smallest, b.victims = maps.Clone(a.Borrowed), maps.Clone(a.smallest), slices.Clone(a.victims)
	return &b
}

func (a *attempt) met() bool { return a.Nodes <= 0 && a.Quota <= 0 }

// gain returns how many of a candidate's first count nodes help.
func (a *attempt) gain(i, count int) int {
	c := &a.candidates[i]
	gain := min(count, c.Useful, a.Nodes)
	if c.Queue == a.Queue {
		gain = max(gain, min(count, a.Quota))
	}
	if gain <= 0 || slices.ContainsFunc(a.victims, func(v Victim) bool { return v.Candidate == i }) {
		return 0
	}
	return gain
}

// mayLose returns how many nodes a candidate may lose, if it could then ask for as few as least.
//
// No borrower among the victims may be able to come back within the guarantee. It would
// be ahead of the waiter if its priority is higher, and win its nodes again.
func (a *attempt) mayLose(c *Candidate, least int) int {
	smallest, has := a.smallest[c.Account]
	if c.Borrower && (!has || least < smallest) {
		smallest, has = least, true
	}
	if !has {
		return c.Size
	}
	return a.Borrowed[c.Account] + smallest - 1
}

func (a *attempt) gainByEnding(i int) int {
	c := &a.candidates[i]
	if a.mayLose(c, c.Size) < c.Size {
		return 0
	}
	return a.gain(i, c.Size)
}

func (a *attempt) take(v Victim) {
	c := &a.candidates[v.Candidate]
	a.victims = append(a.victims, v)
	a.Nodes -= min(v.Count, c.Useful)
	if c.Queue == a.Queue {
		a.Quota -= v.Count
	}
	if _, borrows := a.Borrowed[c.Account]; borrows {
		a.Borrowed[c.Account] -= v.Count
	}
	least := 1
	if v.Ended {
		least = c.Size
	}
	if smallest, has := a.smallest[c.Account]; c.Borrower && (!has || least < smallest) {
		a.smallest[c.Account] = least
	}
}

// shrink returns the victims so far and those to shrink for the rest, or nil if that is not enough.
func (a *attempt) shrink() []Victim {
	a = a.clone()
	// A node that brings both room and quota spares another victim, so those go first.
	for i, c := range a.candidates {
		if a.Quota > 0 && c.Queue == a.Queue && c.Useful > 0 {
			a.shrinkOne(i)
		}
	}
	for i := range a.candidates {
		a.shrinkOne(i)
	}
	if !a.met() {
		return nil
	}
	return a.victims
}

func (a *attempt) shrinkOne(i int) {
	c := &a.candidates[i]
	if c.Spare == 0 {
		return
	}
	if count := a.gain(i, min(c.Spare, a.mayLose(c, 1))); count > 0 {
		a.take(Victim{Candidate: i, Count: count})
	}
}

// endFrom ends one candidate, and then whichever wastes the fewest nodes, until shrinking
// the others is enough. It returns nil if even ending all is not.
func (a *attempt) endFrom(first int) []Victim {
	a = a.clone()
	for next := first; next >= 0; next = a.leastWasteful() {
		a.take(Victim{Candidate: next, Count: a.candidates[next].Size, Ended: true})
		if victims := a.shrink(); victims != nil {
			return victims
		}
	}
	return nil
}

// leastWasteful returns the candidate to end next, or -1.
func (a *attempt) leastWasteful() int {
	best, bestGain, bestWaste := -1, 0, math.MaxInt
	for i, c := range a.candidates {
		gain := a.gainByEnding(i)
		if gain == 0 {
			continue
		}
		if waste := c.Size - gain; waste < bestWaste || waste == bestWaste && gain > bestGain {
			best, bestGain, bestWaste = i, gain, waste
		}
	}
	return best
}
