package queue

// This file finds a head's earliest time, with pre-emption where that makes it earlier.

import (
	"math"
	"slices"
	"sort"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
	"github.com/paddock/paddock/allocator/queue/internal/victims"
)

// plan is when and where a head can start, and who must go for that.
type plan struct {
	at      timeline.Time
	domain  int
	victims []victim
}

// victim is a holder, and the nodes that it is to give up. If it is ended, these are all.
type victim struct {
	*cluster
	nodes []int
	ended bool
}

// plan returns the earliest plan for a head. That has victims only if the whole request then fits, sooner than by waiting and before a time.
func (r *round) plan(w *waiter, need timeline.Request, before timeline.Time) plan {
	var p plan
	if p.at, p.domain = r.timeline.Earliest(need); p.at != timeline.Unknown {
		p.domain = r.timeline.LeastIdle(need, p.at)
	}
	if before = min(before, p.at); before <= max(r.Margin, timeline.Soon) {
		return p
	}
	candidates := slices.DeleteFunc(r.candidates(w, need), func(c candidate) bool { return c.at >= before })
	if len(candidates) == 0 {
		return p
	}
	times := r.timeline.Changes(need)
	for _, c := range candidates {
		times = append(times, c.at)
	}
	slices.Sort(times)
	times = slices.DeleteFunc(slices.Compact(times), func(at timeline.Time) bool { return at >= before })

	// No victims can do better than all the candidates together. But a borrower gives up only so much, so a later time may be the first that works.
	hopeful := sort.Search(len(times), func(i int) bool { return len(r.hopefulDomains(times[i], need, candidates)) > 0 })
	for _, at := range times[hopeful:] {
		if sooner := r.planAt(at, need, candidates); sooner.victims != nil {
			return sooner
		}
	}
	return p
}

// getsQuota reports whether a head can have its quota at a known time, if need be by pre-empting.
func (r *round) getsQuota(w *waiter, need timeline.Request) (gets bool) {
	r.timeline.Try(func() bool {
		for _, c := range r.candidates(w, need) {
			r.release(c.nodes, c.at)
		}
		gets = r.timeline.QuotaAt(need) != timeline.Unknown
		return false
	})
	return gets
}

// hopefulDomains returns those in which a request would fit at a time, if all the candidates went that can by then.
func (r *round) hopefulDomains(at timeline.Time, need timeline.Request, candidates []candidate) (domains []int) {
	nodes, lacksQuota := r.timeline.FreeBy(at, need.Nodes), r.timeline.QuotaLack(need, at)
	for _, c := range candidates {
		for _, node := range c.nodes {
			if c.at > at || r.timeline.FreeAt(node) <= at {
				continue
			}
			nodes.Add(node)
			if c.queue.Name == need.Queue {
				lacksQuota--
			}
		}
	}
	for domain, count := range need.Domains.Counts(nodes.And(need.Nodes)) {
		if count >= need.Count && lacksQuota <= 0 {
			domains = append(domains, domain)
		}
	}
	return domains
}

// planAt returns the plan for a time whose victims lose the fewest nodes. It has none if there is no such plan.
func (r *round) planAt(at timeline.Time, need timeline.Request, all []candidate) plan {
	lack := victims.Lack{Quota: r.timeline.QuotaLack(need, at), Queue: need.Queue, Borrowed: map[string]int{}}
	var candidates []candidate
	for _, c := range all {
		if _, known := lack.Borrowed[c.queue.Name]; c.borrower && !known {
			lack.Borrowed[c.queue.Name] = r.borrowedAt(at, c.queue)
		}
		if c.at <= at && (!c.borrower || lack.Borrowed[c.queue.Name] > 0) {
			candidates = append(candidates, c)
		}
	}

	best, fewest := plan{at: at}, math.MaxInt
	free := need.Domains.Counts(r.timeline.FreeBy(at, need.Nodes))
	for _, domain := range r.hopefulDomains(at, need, candidates) {
		if lack.Nodes = need.Count - free[domain]; max(lack.Nodes, lack.Quota) >= fewest {
			continue
		}
		chosen, loss := r.victimsIn(need.Domains.Within(domain, need.Nodes), at, candidates, lack)
		if chosen != nil && loss < fewest && r.fitsWithout(chosen, need, at) {
			best.domain, best.victims, fewest = domain, chosen, loss
		}
	}
	return best
}

// borrowedAt returns how many nodes a queue will hold beyond its guarantee at a time, other than those under notice.
func (r *round) borrowedAt(at timeline.Time, queue *rules) int {
	use := r.timeline.Use(queue.Name, at)
	for node := range r.noticed.All() {
		if c := r.holders[node]; c != nil && c.queue == queue && r.timeline.FreeAt(node) > at {
			use--
		}
	}
	return use - queue.guaranteed
}

// victimsIn returns the victims that make up for what a domain lacks at a time, and how many nodes they lose.
func (r *round) victimsIn(domain nodeset.Set, at timeline.Time, candidates []candidate, lack victims.Lack) (chosen []victim, loss int) {
	var offers []victims.Candidate
	var holders []victim
	for _, c := range candidates {
		hasQuota := lack.Quota > 0 && c.queue.Name == lack.Queue
		if !hasQuota && !slices.ContainsFunc(c.nodes, domain.Has) {
			continue
		}
		r.sortByLoss(c.nodes)
		var useful, others []int
		for _, node := range c.nodes {
			switch {
			case r.timeline.FreeAt(node) <= at:
			case domain.Has(node) && lack.Nodes > 0:
				useful = append(useful, node)
			default:
				others = append(others, node)
			}
		}
		nodes := slices.Concat(useful, others)
		holders = append(holders, victim{cluster: c.cluster, nodes: nodes})
		offers = append(offers, victims.Candidate{
			Queue: c.queue.Name, Size: len(nodes), Useful: len(useful), Spare: r.canSpare(c.cluster, nodes, c.nodes), Borrower: c.borrower,
		})
	}
	picks := victims.Choose(offers, lack)
	for _, pick := range picks {
		holder := holders[pick.Candidate]
		chosen = append(chosen, victim{cluster: holder.cluster, nodes: holder.nodes[:pick.Count], ended: pick.Ended})
	}
	return chosen, victims.Loss(picks)
}

// fitsWithout reports whether a request fits at a time once the victims have gone.
func (r *round) fitsWithout(chosen []victim, need timeline.Request, at timeline.Time) (fits bool) {
	r.timeline.Try(func() bool {
		for _, v := range chosen {
			r.release(v.nodes, at)
		}
		earliest, _ := r.timeline.Earliest(need)
		fits = earliest <= at
		return false
	})
	return fits
}

// release has nodes be idle by a time.
func (r *round) release(nodes []int, at timeline.Time) {
	for _, node := range nodes {
		r.timeline.Move(node, min(at, r.timeline.FreeAt(node)))
	}
}

// preempt enters a plan's victims in the timeline, and gives them notice no sooner than is needed to keep its time.
func (r *round) preempt(w *waiter, p plan) {
	var lead timeline.Time
	for _, v := range p.victims {
		lead = max(lead, r.lead(v.cluster))
	}
	for _, v := range p.victims {
		r.release(v.nodes, p.at)
		r.noticed = r.noticed.Or(r.setOf(v.nodes))
		if due := max(p.at-lead, r.safeFor(v.cluster)); due > timeline.Soon {
			r.again(due)
			continue
		}
		if v.Grant.Pending() {
			continue // It gets notice once it has claimed its nodes.
		}
		notice := &Notice{Until: r.Now.Add(v.Terms.Notice.Duration), For: w.Owner.UID}
		if !v.ended {
			notice.Nodes = r.names(r.setOf(v.nodes))
		}
		r.edit(v.cluster).Notice, w.heir = notice, true
	}
}
