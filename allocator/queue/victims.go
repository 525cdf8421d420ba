package queue

// This file picks, of the holders that consent, those that give up the fewest nodes.

import (
	"maps"
	"slices"
)

// openings is how many victims are tried as the first to end, in search of the fewest nodes.
const openings = 16

// shortfall is what victims have yet to provide.
type shortfall struct {
	// nodes are those that the waiter could use, and quota those of its own queue.
	nodes, quota int
	queue        string
	// borrowed is how many nodes each other queue can still be made to give up.
	borrowed map[string]int
}

func (s *shortfall) met() bool { return s.nodes <= 0 && s.quota <= 0 }

// gain returns how many of a candidate's first count nodes help.
func (s *shortfall) gain(c *candidate, count int) int {
	if c.borrower && s.borrowed[c.queue] <= 0 {
		return 0
	}
	gain := min(count, c.useful, s.nodes)
	if c.queue == s.queue {
		gain = max(gain, min(count, s.quota))
	}
	return max(gain, 0)
}

func (s *shortfall) take(c *candidate, count int) {
	s.nodes -= min(count, c.useful)
	s.borrowed[c.queue] -= count
	if c.queue == s.queue {
		s.quota -= count
	}
}

// victimsBy returns the victims that make a request fit by a given time, or nil.
func (d *decider) victimsBy(w *waiter, domain set, all []candidate, in wait) []victim {
	lack := shortfall{nodes: w.need, quota: d.mustFree(w), queue: w.limits.Name, borrowed: map[string]int{}}
	for i := range domain.all() {
		if d.freeIn[i] <= in {
			lack.nodes--
		}
	}
	var candidates []candidate
	for _, c := range all {
		if d.takeableIn(c.holder) > in {
			continue
		}
		for _, i := range c.takeable {
			if domain.has(i) && d.freeIn[i] > in {
				c.useful++
			}
		}
		if _, known := lack.borrowed[c.queue]; !known {
			lack.borrowed[c.queue] = d.borrowedAfter(c.queue, in-d.Margin) // No notice is given later than that.
		}
		// One that is of no help must not use up an opening.
		if lack.gain(&c, len(c.takeable)) > 0 {
			candidates = append(candidates, c)
		}
	}
	if lack.met() {
		return nil
	}
	if victims := shrink(candidates, lack); victims != nil {
		return victims
	}
	var best []victim
	for opening := range min(len(candidates), openings) {
		if victims := end(candidates, opening, lack); victims != nil && (best == nil || size(victims) < size(best)) {
			best = victims
		}
		if wastesNone := size(best) == max(lack.nodes, lack.quota); wastesNone {
			break
		}
	}
	return best
}

func size(victims []victim) (nodes int) {
	for _, v := range victims {
		nodes += len(v.nodes)
	}
	return nodes
}

// canSpare returns how many of its first nodes a candidate can lose and go on. It needs none that are draining.
func (c *candidate) canSpare() int {
	surplus := 0
	if least := c.ticket.Terms.MinNodes; least > 0 {
		surplus = max(len(c.staying)-least, 0)
	}
	for at, i := range c.takeable {
		if _, draining := slices.BinarySearch(c.draining, i); draining {
			continue
		}
		if surplus == 0 {
			return at
		}
		surplus--
	}
	return len(c.takeable)
}

// shrink meets a shortfall without ending anybody, or returns nil.
func shrink(candidates []candidate, lack shortfall) []victim {
	lack.borrowed = maps.Clone(lack.borrowed)
	victims := []victim{}
	for i := range candidates {
		c := &candidates[i]
		count := lack.gain(c, c.canSpare())
		if c.borrower {
			count = min(count, lack.borrowed[c.queue])
		}
		if count > 0 {
			victims = append(victims, victim{holder: c.holder, nodes: c.takeable[:count]})
			lack.take(c, count)
		}
	}
	if !lack.met() {
		return nil
	}
	return victims
}

// end ends the opening candidate, and then whichever wastes the fewest nodes, until shrinking
// the others is enough. It returns nil if even ending all is not.
func end(candidates []candidate, opening int, lack shortfall) (victims []victim) {
	lack.borrowed = maps.Clone(lack.borrowed)
	left := slices.Clone(candidates)
	for next := opening; next >= 0; next = leastWasteful(left, &lack) {
		c := left[next]
		if lack.gain(&c, len(c.takeable)) == 0 {
			return nil
		}
		victims = append(victims, victim{holder: c.holder, nodes: c.takeable, whole: true})
		lack.take(&c, len(c.takeable))
		left = slices.Delete(left, next, next+1)
		if shrunk := shrink(left, lack); shrunk != nil {
			return append(victims, shrunk...)
		}
	}
	return nil
}

func leastWasteful(candidates []candidate, lack *shortfall) int {
	best, bestGain, bestWaste := -1, 0, 0
	for i := range candidates {
		size := len(candidates[i].takeable)
		gain := lack.gain(&candidates[i], size)
		if waste := size - gain; gain > 0 && (best < 0 || waste < bestWaste || waste == bestWaste && gain > bestGain) {
			best, bestGain, bestWaste = i, gain, waste
		}
	}
	return best
}
