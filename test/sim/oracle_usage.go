package sim

// This file compares the stored usage with the truth.

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/internal/world"
)

// bill is the true use. The stored one must be exact, whatever crashes. It may be off only for the time that
// the ledger was out of date with an excuse: an outsider's edit of a Node, a cache that lags, or a call that goes wrong.
type bill struct {
	// used has the node-seconds of each namespace.
	used map[string]float64
	// outdated is for how many node-seconds the ledger has been out of date, and slack how many such had an excuse.
	outdated, slack float64
	excused         bool
}

// holdings counts each namespace's nodes, and reports whether the ledger has them all.
func (b *bill) holdings(s *world.State) (held map[string]int, current bool) {
	held, current = map[string]int{}, true
	for _, m := range s.Machines {
		if r := &m.Record; r.Owner.UID != "" && !r.Standby {
			held[r.Namespace]++
			current = current && !r.Claimed.After(s.Usage.At)
			// Only a replica that was stale can leave a holder with no ticket.
			b.excused = b.excused || s.Ticket(r.Owner.UID).Owner.UID == ""
		}
	}
	stored := map[string]int{}
	for _, h := range s.Usage.Held {
		stored[h.Namespace] += h.Nodes
	}
	return held, current && maps.Equal(held, stored)
}

func (o *oracle) addToBill(before, after *world.State) {
	if !o.sim.options.usage {
		return
	}
	b, elapsed := &o.bill, after.Now.Sub(before.Now).Seconds()
	if b.used == nil {
		b.used = map[string]float64{}
	}
	held, wasCurrent := b.holdings(before)
	for namespace, nodes := range held {
		b.used[namespace] += float64(nodes) * elapsed
	}
	for _, m := range before.Machines {
		// A node whose record was removed is still its cluster's if the record is restored, and otherwise not.
		if m.Record.Owner.UID == "" && o.erased[m.Name] && m.Node.Labels[paddock.ClusterKey] != "" {
			b.slack += elapsed
		}
	}
	lags := slices.ContainsFunc(o.sim.replicas, (*replica).lags)
	if !wasCurrent {
		b.outdated += float64(len(before.Machines)) * elapsed
	}
	if b.excused = b.excused || lags; b.excused {
		b.slack, b.outdated = b.slack+b.outdated, 0
	}
	passing := slices.ContainsFunc(o.sim.replicas, func(r *replica) bool { return len(r.passes) > 0 })
	if _, current := b.holdings(after); current && !lags && !passing {
		b.outdated, b.excused = 0, false
	}
}

// noteLedgerWrite allows for a pass that can still see nodes which another program has released. The
// count takes those for a release that did not happen, and charges them since the last write.
func (o *oracle) noteLedgerWrite(p *pass, written usage.Ledger) {
	truth := o.truth()
	if truth.Usage.At.IsZero() {
		return
	}
	isUsed := func(_ *world.State, m *world.Machine) bool { return usage.Counts(&m.Record) }
	for _, m := range truth.Machines {
		if !isUsed(truth, m) && o.ever(p.cached, m.Name, isUsed) {
			o.bill.slack += written.At.Sub(truth.Usage.At).Seconds()
		}
	}
}

// judgeUsageCall runs after each call of the store of usage.
func (o *oracle) judgeUsageCall(p *pass, call world.Call, err error) {
	if l, isWrite := call.Arg.(usage.Ledger); isWrite && err == nil {
		if was := o.truth().Usage.At; l.At.Before(was) {
			o.broken(billed, p, "took the ledger back from %s to %s", was, l.At)
		}
		o.noteLedgerWrite(p, l)
	}
	if call.Write {
		o.observe()
	}
}

// judgeBill is for a pool that every cluster has left.
func (s *Sim) judgeBill() {
	if !s.options.usage || s.err != nil {
		return
	}
	s.wait(time.Minute)
	truth, b := s.oracle.truth(), &s.oracle.bill
	if _, current := b.holdings(truth); !current {
		s.failf("%s: at rest, the ledger has %v", billed, truth.Usage.Held)
	}
	off := maps.Clone(b.used)
	for _, total := range usage.Sum(truth.Usage.Report(truth.Archive, time.Time{})) {
		off[total.Namespace] -= total.NodeSeconds
	}
	for _, namespace := range slices.Sorted(maps.Keys(off)) {
		if math.Abs(off[namespace]) > b.slack+1e-4 {
			s.failf("%s: namespace %s has used %.3f node-seconds, and is charged for %.3f, of which %.3f are in doubt",
				billed, namespace, b.used[namespace], b.used[namespace]-off[namespace], b.slack)
		}
	}
}
