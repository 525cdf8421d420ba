package queue

// This file finds a head's earliest time, with pre-emption where that makes it earlier.

import (
	"math"
	"slices"
	"sort"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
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
	if gaveUp := w.Request.Prefers.Not; len(gaveUp) > 0 {
		// It was stuck on these. If it is stuck on all, it would otherwise take them from others in turn for ever.
		if need.Nodes = need.Narrow(need.Nodes.Without(r.index.Named(gaveUp...))); need.Nodes == nil {
			return p
		}
	}
	candidates := slices.DeleteFunc(r.candidates(w, need), func(c *candidate) bool { return c.at >= before })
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
		if sooner := r.planAt(at, need, candidates); len(sooner.victims) > 0 {
			return sooner
		}
	}
	return p
}

// getsQuota reports whether a head can have its quota at a known time, if need be by pre-empting.
func (r *round) getsQuota(w *waiter, need timeline.Request) (gets bool) {
	r.withoutCandidates(timeline.Unknown, r.candidates(w, need), func() { gets = r.timeline.QuotaAt(need) != timeline.Unknown })
	return gets
}

// withoutCandidates asks the timeline something as if all the candidates went that can by a time.
func (r *round) withoutCandidates(by timeline.Time, candidates []*candidate, ask func()) {
	r.timeline.Try(func() bool {
		for _, c := range candidates {
			if c.at <= by {
				r.release(c.nodes, c.at)
			}
		}
		ask()
		return false
	})
}

// hopefulDomains returns those in which a request would fit at a time, if all the candidates went that can by then.
func (r *round) hopefulDomains(at timeline.Time, need timeline.Request, candidates []*candidate) (domains []int) {
	if need.IsShaped() {
		r.withoutCandidates(at, candidates, func() {
			for domain, count := range r.timeline.Available(need, at) {
				if count >= need.Count && r.timeline.QuotaLack(need, at) == 0 {
					domains = append(domains, domain)
				}
			}
		})
		return domains
	}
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
func (r *round) planAt(at timeline.Time, need timeline.Request, all []*candidate) plan {
	lack := victims.Lack{Quota: r.timeline.QuotaLack(need, at), Queue: need.Queue, Borrowed: map[string]int{}}
	candidates := make([]*candidate, 0, len(all))
	for _, c := range all {
		account := c.guarantee.Account
		if _, known := lack.Borrowed[account]; c.borrower && !known {
			lack.Borrowed[account] = r.borrowedAt(at, c.queue, c.guarantee)
		}
		if c.at <= at && (!c.borrower || lack.Borrowed[account] > 0) {
			candidates = append(candidates, c)
		}
	}

	best, fewest := plan{at: at}, math.MaxInt
	available := r.timeline.Available(need, at)
	for _, domain := range r.hopefulDomains(at, need, candidates) {
		here := need.Within(domain)
		lack.Nodes = need.Count - available[domain]
		if need.Segments != nil && lack.Nodes > 0 {
			here.Nodes = r.toCompleteSegments(here, at, candidates)
			lack.Nodes = here.Nodes.Count()
		}
		if max(lack.Nodes, lack.Quota) >= fewest {
			continue
		}
		chosen, loss := r.victimsIn(here, at, candidates, lack)
		if chosen == nil || loss >= fewest {
			continue
		}
		if fits, _ := r.fitsWithout(chosen, need.Within(domain), at); fits {
			best.domain, best.victims, fewest = domain, chosen, loss
		}
	}
	if best.victims == nil && need.IsShaped() {
		return r.planByTrial(at, need, candidates)
	}
	return best
}

// planByTrial finds victims where counting does not, as when a type's quota is held in another domain than the nodes.
// It ends all that could not come back within their guarantee, and then spares each that it can, the most valued first.
func (r *round) planByTrial(at timeline.Time, need timeline.Request, candidates []*candidate) plan {
	p := plan{at: at}
	for _, c := range candidates {
		if !c.borrower || len(c.nodes) > c.queue.guaranteed {
			p.victims = append(p.victims, victim{cluster: c.cluster, nodes: c.nodes, ended: true})
		}
	}
	if fits, _ := r.fitsWithout(p.victims, need, at); !fits {
		return plan{at: at}
	}
	for i := len(p.victims) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(p.victims), i, i+1)
		if fits, _ := r.fitsWithout(fewer, need, at); fits {
			p.victims = fewer
		}
	}
	_, p.domain = r.fitsWithout(p.victims, need, at)
	return p
}

// toCompleteSegments returns the fewest held nodes that would give a request whole segments at a time.
func (r *round) toCompleteSegments(need timeline.Request, at timeline.Time, candidates []*candidate) nodeset.Set {
	free := r.timeline.FreeBy(at, need.Nodes)
	best := choose.Need{Least: need.Count, Most: need.Count, Segments: need.Segments, Vital: []nodeset.Set{free}}
	r.withoutCandidates(at, candidates, func() { best.Nodes, best.Caps = r.timeline.FreeBy(at, need.Nodes), r.timeline.TypeRoom(need, at) })
	return r.setOf(best.Best()).Without(free)
}

// borrowedAt returns how many nodes a queue will hold beyond a guarantee at a time, other than those under notice.
func (r *round) borrowedAt(at timeline.Time, queue *rules, guarantee timeline.Quota) int {
	use := r.timeline.Use(guarantee.Account, at)
	for node := range r.noticed.All() {
		if c := r.holders[node]; c != nil && c.queue == queue && guarantee.Nodes.Has(node) && r.timeline.FreeAt(node) > at {
			use--
		}
	}
	for _, v := range r.vacancies {
		if v.account == guarantee.Account && at < v.until {
			use -= v.count
		}
	}
	return use - guarantee.Limit
}

// victimsIn returns the victims that make up for what a request lacks in one domain at a time, and how many nodes they lose.
func (r *round) victimsIn(need timeline.Request, at timeline.Time, candidates []*candidate, lack victims.Lack) (chosen []victim, loss int) {
	// Where a type's quota is what it lacks, only its own queue's nodes are of use.
	ofOthers, free := need.Nodes, r.timeline.FreeBy(at, need.Nodes)
	for _, room := range r.timeline.TypeRoom(need, at) {
		if room.Most <= free.Shared(room.Nodes) {
			ofOthers = ofOthers.Without(room.Nodes)
		}
	}
	var offers []victims.Candidate
	var holders []victim
	for _, c := range candidates {
		isUseful := func(node int) bool {
			return c.guarantee.Nodes.Has(node) && (ofOthers.Has(node) || c.queue.Name == lack.Queue && need.Nodes.Has(node))
		}
		hasQuota := lack.Quota > 0 && c.queue.Name == lack.Queue
		if !hasQuota && !slices.ContainsFunc(c.nodes, isUseful) {
			continue
		}
		r.sortByLoss(c.nodes)
		var useful, others []int
		for _, node := range c.nodes {
			switch {
			case r.timeline.FreeAt(node) <= at:
			case isUseful(node) && lack.Nodes > 0:
				useful = append(useful, node)
			default:
				others = append(others, node)
			}
		}
		nodes := slices.Concat(useful, others)
		holders = append(holders, victim{cluster: c.cluster, nodes: nodes})
		offers = append(offers, victims.Candidate{
			Queue: c.queue.Name, Size: len(nodes), Useful: len(useful), Spare: r.canSpare(c.cluster, nodes, c.nodes),
			Borrower: c.borrower, Account: c.guarantee.Account,
		})
	}
	picks := victims.Choose(offers, lack)
	for _, pick := range picks {
		holder := holders[pick.Candidate]
		chosen = append(chosen, victim{cluster: holder.cluster, nodes: holder.nodes[:pick.Count], ended: pick.Ended})
	}
	return chosen, victims.Loss(picks)
}

// fitsWithout reports whether a request fits at a time once the victims have gone, and in which domain.
func (r *round) fitsWithout(chosen []victim, need timeline.Request, at timeline.Time) (fits bool, domain int) {
	r.timeline.Try(func() bool {
		for _, v := range chosen {
			r.release(v.nodes, at)
		}
		var earliest timeline.Time
		earliest, domain = r.timeline.Earliest(need)
		fits = earliest <= at
		return false
	})
	return fits, domain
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
		r.giveNotice(v.cluster, v.nodes, v.ended).For, w.heir = w.Owner.UID, true
	}
}

// giveNotice has a cluster give up some nodes or, if it is ended, all.
func (s *snapshot) giveNotice(c *cluster, nodes []int, ended bool) *Notice {
	notice := &Notice{Until: s.Now.Add(c.Terms.Notice.Duration)}
	if !ended {
		notice.Nodes = s.names(s.setOf(nodes))
	}
	s.edit(c).Notice = notice
	return notice
}
