package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/warmup"
)

// converge stops the faults. The world must then come to what the specs ask and
// fall silent, and once every cluster is deleted it must be as it was found.
func (s *Sim) converge() {
	transcript := s.Transcript
	if !s.Verbose {
		s.Transcript = nil
	}
	clear(s.planned)
	s.resume()
	s.wait(2 * time.Second)
	s.probe()
	s.awaitPromised()
	s.mend()
	s.await(takeEffect, s.unmet)

	for _, c := range s.clusters {
		if !c.gone && !c.Deleting {
			c.Deleting = true
			s.edited(c)
		}
	}
	// A stale twin can claim for a cluster that is gone.
	if !s.options.releaseOrphans && (s.vanished || s.oracle.twins) {
		s.options.releaseOrphans = true
		for _, r := range s.replicas {
			r.start()
		}
	}
	s.switchExclusive(false)
	s.await(noLeak, func() string { return cmp.Or(s.unmet(), s.leftover()) })
	s.judgeBill()
	if s.Transcript = transcript; s.err == nil {
		s.printf("converged, fell silent, and left nothing behind")
	}
}

// awaitPromised lets the estimates that stand fall due, with timers that fire on time.
func (s *Sim) awaitPromised() {
	last := s.world.Now()
	for _, by := range s.oracle.promised {
		if by.After(last) {
			last = by
		}
	}
	if len(s.oracle.promised) > 0 {
		s.wait(last.Sub(s.world.Now()) + 2*estimateSlack)
	}
	s.oracle.disturbed = true
}

// mend ends all that a cluster could rightly wait on for ever, and all that never rests.
func (s *Sim) mend() {
	truth := s.oracle.truth()
	if len(truth.Rules) > 0 {
		s.world.SetRule(world.Rule{})
	}
	for namespace := range truth.Budgets {
		s.world.SetBudget(namespace, -1)
	}
	for namespace := range truth.Quotas {
		s.world.SetQuota(namespace, -1)
	}
	for _, key := range slices.Sorted(maps.Keys(truth.Inputs)) {
		if namespace, name, _ := strings.Cut(key, "/"); truth.Inputs[key] == world.NoInput {
			s.world.SetInput(namespace, name, "restored")
		}
	}
	for _, r := range truth.Reservations {
		s.world.DeleteReservation(r.Name)
	}
	for _, l := range truth.Queues {
		if len(l.Types) > 0 {
			l.Types = nil
			s.world.SetQueue(l)
		}
	}
	s.slow = slowness{}
	s.world.SetProviderOutage("")
	s.switchSteps(true)
	for _, m := range truth.Machines {
		s.doNode("untaint", m.Name, nil)
		s.world.SetDown(m.Name, false)
		s.world.EditNode(m.Name, func(m *world.Machine) {
			for _, c := range m.Node.Reports {
				s.report(&m.Node, map[string]string{c.Type: "False"})
			}
			m.Disk = 0
			if m.Node.Cordoned, m.Node.Terminating = false, false; m.Drained == outsideDrain {
				m.Drained = ""
			}
		})
	}
	s.oracle.observe()
	defs := slices.Clone(s.checks)
	for i := range defs {
		if defs[i].Every != nil || defs[i].ValidFor != nil { // This also mends one that is refused.
			defs[i].Every, defs[i].ValidFor = nil, nil
			s.setChecks(defs)
		}
	}
	for _, c := range s.clusters {
		if !c.gone && c.Spec.Paused {
			c.Spec.Paused = false
			s.edited(c)
		}
		if c.Spec.TTL != nil {
			s.wait(max(0, c.Owner.Created.Add(c.Spec.TTL.Duration).Sub(s.world.Now())))
		}
	}
}

// await waits until nothing is unmet, and then demands silence.
func (s *Sim) await(promise string, unmet func() string) {
	start := s.world.Now()
	for d := 2 * time.Second; s.err == nil; d *= 2 {
		d = min(d, 10*time.Minute) // Clusters with a duration take their turns one after another.
		s.clearTheWay()
		// Timers may fire late, which spares the passes of a pool that only polls.
		s.advance(max(0, d-20*time.Second))
		s.wait(min(d, 20*time.Second))
		why := unmet()
		if why == "" {
			exact, writes := !slices.ContainsFunc(s.clusters, s.heldUp), s.Writes
			if s.wait(s.lastTimer().Sub(s.world.Now())); s.Writes == writes {
				break
			}
			if why = fmt.Sprintf("%d writes at rest", s.Writes-writes); exact {
				s.failf("%s: %s", takeEffect, why)
			}
		}
		if s.world.Now().Sub(start) > 12*time.Hour {
			s.failf("%s: 12 hours after the last fault, %s", promise, why)
		}
	}
	s.probe()
}

// heldUp reports whether a cluster rests short of what it asks for, or as an orphan. The
// oracle cannot tell when such a one has done all that it can, only that it must fall silent.
func (s *Sim) heldUp(c *cluster) bool {
	if c.gone {
		return len(holds(s.oracle.truth(), c.Owner.UID)) > 0
	}
	return !atGoal(c.Status.Phase)
}

// clearTheWay ends the pods that something waits for, and gives the administrator's word where only that helps.
func (s *Sim) clearTheWay() {
	needEmpty := slices.ContainsFunc(s.checks, func(def check.Definition) bool { return def.OnlyWhenEmpty })
	if len(s.oracle.truth().Provider.Ledger.Machines) >= 3 {
		s.world.ClearLedger()
	}
	for _, m := range s.oracle.truth().Machines {
		for _, p := range m.Pods {
			holdsClaim := s.oracle.truth().Volumes[p.Namespace+"/"+p.Mounts].State == warmup.VolumeRemoved
			readsLostCache := s.oracle.unrecorded[m.Name] && p.Cluster != ""
			occupies := m.Record.State == allocator.Idle && slices.ContainsFunc(s.clusters, s.heldUp)
			if needEmpty || occupies || holdsClaim || readsLostCache || bought(m) && m.Record.State == allocator.Idle || !p.StopBy.IsZero() || m.Record.State != allocator.Idle && (m.Record.State != allocator.Open || p.Namespace != m.Record.Namespace || s.oracle.predates(m, p.UID)) {
				s.world.FinishPod(p.Namespace, p.Name)
			}
		}
		if s.oracle.erased[m.Name] && m.Unreadable == "" {
			s.tidyAfterErasure(m)
		}
		s.oracle.observe()
		// A node that has failed in a group recovers only with a partner, and there may be none.
		if (m.Drained != "" || lacksVerdict(m)) && m.Record.State == allocator.Quarantined || byAdministrator(&m.Record) || s.doubtsBesideAJob(m) {
			s.doReplica(parse("unquarantine " + m.Name))
		}
	}
}

// doubtsBesideAJob reports whether a link of the node cannot be tried again, since one of its ends has a workload.
func (s *Sim) doubtsBesideAJob(m *world.Machine) bool {
	truth := s.oracle.truth()
	return slices.ContainsFunc(holds(truth, m.Record.Owner.UID), func(peer *world.Machine) bool {
		return doubts(m, peer) && slices.ContainsFunc(slices.Concat(truth.PodsOn(m), truth.PodsOn(peer)), isWorkload)
	})
}

// tidyAfterErasure does by hand what no record is left to ask for.
func (s *Sim) tidyAfterErasure(m *world.Machine) {
	restorable := m.Pooled && slices.ContainsFunc(s.clusters, func(c *cluster) bool {
		namesake := func(other *world.Machine) bool {
			return other.Record.Owner.UID != c.Owner.UID && other.Record.Owner.Label() == c.Owner.Label()
		}
		return !c.gone && !s.excused(c) && c.Owner.Label() == m.Node.Labels[paddock.ClusterKey] && !slices.ContainsFunc(s.oracle.truth().Machines, namesake)
	})
	if m.Record.State == allocator.Idle && (m.Node.Fence() != paddock.Fence{} || m.Node.Damaged()) && !restorable {
		s.world.EditNode(m.Name, func(m *world.Machine) {
			delete(m.Node.Labels, paddock.ClusterKey)
			m.Node.Taints, m.Node.Annotations, m.Node.Added = nil, nil, nil
		})
	}
	if m.Drained != "" && !slices.ContainsFunc(m.Record.Checks, func(r allocator.CheckResult) bool { return r.Reaction.Backend != "" }) {
		s.world.EditNode(m.Name, func(m *world.Machine) { m.Drained = "" })
	}
}

// leftover names something of Paddock's that remains with no cluster.
func (s *Sim) leftover() string {
	truth := s.oracle.truth()
	for _, m := range truth.Machines {
		switch {
		case m.Node.UID == "" || m.Unreadable != "":
		case m.Record.State != allocator.Idle:
			return fmt.Sprintf("%s is %s", m.Name, m.Record.State)
		case m.Node.Fence() != paddock.Fence{} || len(m.Node.Annotations)+len(m.Record.Checks) > 0:
			return fmt.Sprintf("%s still has marks: %+v %s", m.Name, m.Node, m.Stored)
		case !m.Pooled && s.oracle.unrecorded[m.Name]: // It is swept if it joins the pool again.
		case truth.Sites[m.Name] != warmup.Site{}:
			return m.Name + " is still listed as a site of caches"
		case s.oracle.leak(m, noCache) != "":
			return fmt.Sprintf("%s has the cache %s", m.Name, s.oracle.leak(m, noCache))
		}
	}
	if len(truth.Tickets) > 0 {
		return "there is a ticket of " + truth.Tickets[0].Owner.String()
	}
	for _, m := range truth.Provider.Machines {
		if truth.Machine(m.Node).Unreadable == "" {
			return "the provider still has the machine " + m.Name
		}
	}
	return ""
}
