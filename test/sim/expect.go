package sim

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

// unmet says how the world differs from what the specs ask of a healthy pool, or returns "".
func (s *Sim) unmet() string {
	truth := s.oracle.truth()
	for _, c := range s.clusters {
		if why := s.unmetFor(c, truth); why != "" {
			return fmt.Sprintf("%s %s; its status is %s with %v", c.Owner, why, c.Status.Phase, c.Status.Problems)
		}
	}
	for name, ns := range truth.Namespaces {
		if ns.Terminating {
			return "namespace " + name + " is still terminating"
		}
	}
	for _, m := range truth.Machines {
		owner := s.byUID(m.Record.Owner.UID)
		if m.Node.UID == "" || m.Unreadable != "" || owner != nil && owner.gone {
			continue
		}
		excused := owner != nil && s.excused(owner) && s.heldUp(owner)
		expiring := slices.ContainsFunc(m.Record.Kept, func(k allocator.Kept) bool { return k.Doomed || !k.Until.IsZero() })
		switch state := m.Record.State; {
		case expiring && !excused:
			return m.Name + " has a cache that has yet to expire"
		case excused:
		case slices.ContainsFunc(m.Record.Stopping, func(p allocator.StoppingPod) bool {
			hasEnded := !slices.ContainsFunc(m.Pods, func(pod world.Pod) bool { return pod.UID == p.UID })
			return hasEnded || truth.Now.Before(p.StopBy.Add(isolation.KillDelay))
		}):
			return m.Name + " has a pod that has yet to stop, or to be seen to"
		case state == allocator.Idle && m.Pooled && len(m.Record.Kept) == 0 && truth.Sites[m.Name] != warmup.Site{}:
			return m.Name + " has yet to be swept"
		case state != allocator.Idle && state != allocator.Open && !m.Record.Prepared:
			return fmt.Sprintf("%s is %s (%s)", m.Name, state, m.Record.Message)
		case state == allocator.Idle && (m.Node.Fence().Closed == paddock.ClosedIdle) != (s.options.exclusive && m.Pooled):
			return fmt.Sprintf("%s is idle with the fence %+v", m.Name, m.Node.Fence())
		case m.Node.Fence() != m.Record.Fence() || m.Node.Damaged():
			return fmt.Sprintf("%s is %s with the fence %+v", m.Name, state, m.Node.Fence())
		case slices.ContainsFunc(m.Tasks, func(t world.Task) bool {
			if holdsImages := t.Pull != nil && t.State == paddock.TaskDone && m.Record.Steps[t.Key.Step].Fingerprint == t.Key.Fingerprint; holdsImages {
				return false
			}
			c := s.byUID(t.Key.Owner)
			return c == nil || !c.gone || s.options.releaseOrphans
		}):
			return fmt.Sprintf("%s still has the task %s", m.Name, m.Tasks[0].Key.Step)
		case m.Record.Owner.Manager != rival && (len(m.Node.Conditions) > 0 || slices.ContainsFunc(m.Record.Checks, failed)):
			return m.Name + " has not recovered from a check"
		case state == allocator.Open && slices.ContainsFunc(m.Record.Trials, func(t allocator.Trial) bool { return t.Passed }):
			return m.Name + " has passed a group check, and has no verdict yet"
		case m.Drained != "":
			return fmt.Sprintf("%s is %s and drained by %s", m.Name, state, m.Drained)
		case state == allocator.Idle && bought(m) && len(m.Pods) == 0 && !slices.ContainsFunc(s.clusters, s.heldUp):
			return m.Name + " is idle, and has not been retired"
		}
	}
	return ""
}

func (s *Sim) unmetFor(c *cluster, truth *world.State) string {
	held, ticket := holds(truth, c.Owner.UID), truth.Ticket(c.Owner.UID)
	switch {
	case c.gone && len(held) > 0 && s.options.releaseOrphans:
		return "is gone but holds " + held[0].Name
	case c.gone && len(held) > 0 && c.Owner.Manager != rival && !slices.ContainsFunc(s.oracle.pool.Orphans, func(o paddock.Owner) bool { return o.UID == c.Owner.UID }):
		return "is not reported as an orphan"
	case c.gone && len(held) == 0 && remains(c, truth):
		return "is gone but has a workspace, volume or guard"
	case c.gone && len(held) == 0 && ticket.Owner.UID != "":
		return "is gone but has a ticket"
	case c.gone:
		return ""
	case c.Deleting:
		return "is still being deleted"
	case c.Status.ObservedGeneration != c.Generation:
		return "has the status of an older generation"
	case s.over(c):
		if len(held) > 0 || c.Status.Phase != lifecycle.PhaseReleased || remains(c, truth) {
			return "is not released"
		}
		return ""
	case ticket.Ended == "" && !ticket.End().IsZero() || ticket.Notice != nil:
		return "has yet to end"
	case ticket.Ended == queue.NotPreparedInTime && ticket.EndedGeneration == c.Generation:
		if len(held) > 0 {
			return "has missed its deadline, and holds " + held[0].Name
		}
	case c.Status.Phase == lifecycle.PhaseStandby:
		return s.falselyOnStandby(c, held)
	case c.Status.Phase == lifecycle.PhaseReady:
		return s.falselyReady(c, truth, held)
	case !s.excused(c) && !s.starved(c, truth, held) && !s.queued(c, truth):
		return "could be Ready"
	case len(c.Status.Problems) == 0:
		return "breaks the promise that " + namesCause
	}
	return ""
}

func failed(r allocator.CheckResult) bool { return r.Failure != "" || reacts(r) }

// remains reports whether a cluster has anything besides nodes.
func remains(c *cluster, truth *world.State) bool {
	for _, v := range truth.Volumes {
		if v.Owner.UID == c.Owner.UID {
			return true
		}
	}
	workspace := truth.Compare(isolation.Tenancy{Owner: c.Owner})
	return workspace.Leftovers || c.gone && workspace.OwnsNamespace || len(truth.Guards[c.Owner.UID].Nodes) > 0
}

// excused reports whether something other than a lack of nodes rightly stops a cluster as it is.
func (s *Sim) excused(c *cluster) bool {
	truth, namespace := s.oracle.truth(), namespaceOf(&c.Cluster)
	if s.over(c) {
		return false
	}
	if len(c.Spec.Steps) > 0 && (c.Owner.Manager == rival || !s.options.steps || s.options.stepsOff) {
		return true
	}
	for _, name := range c.Spec.Checks {
		if c.Owner.Manager == rival || !slices.ContainsFunc(s.checks, func(def check.Definition) bool { return def.Name == name && !invalid(&def) }) {
			return true
		}
	}
	for _, m := range truth.Machines {
		owner := m.Record.Owner
		if owner.UID == c.Owner.UID && m.Record.Namespace != namespace || owner.UID != "" && owner.UID != c.Owner.UID && owner.Label() == c.Owner.Label() {
			return true
		}
	}
	if s.lacksPartners(c, truth) {
		return true
	}
	_, exists := truth.Namespaces[namespace]
	return refused(&c.Spec) || c.Owner.Namespace != "" && (c.Owner.Namespace != namespace || !exists) ||
		truth.Compare(isolation.Tenancy{Owner: c.Owner, Namespace: namespace}).Refused != nil
}

func namespaceOf(c *lifecycle.Cluster) string {
	switch {
	case c.Spec.Namespace != "":
		return c.Spec.Namespace
	case c.Owner.Namespace != "":
		return c.Owner.Namespace
	}
	return "paddock-" + c.Owner.Name
}

func wanted(spec *lifecycle.Spec) int {
	if spec.Nodes.Count != nil {
		return int(*spec.Nodes.Count)
	}
	return len(slices.Compact(slices.Sorted(slices.Values(spec.Nodes.Names))))
}

// largest is how many nodes a cluster may have.
func largest(spec *lifecycle.Spec) int {
	if auto := spec.Nodes.Autoscale; auto != nil && spec.DesiredState != lifecycle.Standby {
		return int(auto.Max)
	}
	return wanted(spec)
}

// starved reports whether the pool lacks the nodes to complete a cluster.
func (s *Sim) starved(c *cluster, truth *world.State, held []*world.Machine) bool {
	key, free, have := c.Spec.Nodes.SameTopologyKey, map[string]int{}, 0
	if c.Spec.DesiredState != lifecycle.Standby {
		// Its own standby nodes are chosen anew, so each counts only if it matches, and in its own domain.
		held = slices.DeleteFunc(slices.Clone(held), func(m *world.Machine) bool { return m.Record.Standby })
		for _, m := range holds(truth, c.Owner.UID) {
			if m.Record.Standby && m.Pooled && usable(m) && matches(&c.Spec, m) {
				free[m.Node.Labels[key]]++
			}
		}
	}
	for _, m := range held {
		if m.Node.UID == "" {
			return true // An inventory keeps the machine for its cluster.
		}
		have++
	}
	for _, m := range truth.Machines {
		onStandby := m.Record.Standby && m.Record.Prepared && m.Record.Owner.UID != c.Owner.UID && c.Spec.DesiredState != lifecycle.Standby &&
			(len(m.Record.Undo) == 0 || c.Owner.Manager != rival)
		if (m.Record.State == allocator.Idle || onStandby) && m.Unreadable == "" && m.Pooled && usable(m) && matches(&c.Spec, m) &&
			!slices.ContainsFunc(m.Record.Checks, reacts) {
			free[m.Node.Labels[key]]++
		}
	}
	if key == "" {
		free[""] += s.obtainable(c, truth)
	}
	if need := needed(c, truth, have); need > wanted(&c.Spec) {
		return have+free[""] < need || key != ""
	}
	if key != "" && have > 0 {
		// Outsiders may have relabelled its nodes, so any of their domains may be the cluster's.
		return slices.ContainsFunc(held, func(m *world.Machine) bool { return have+free[m.Node.Labels[key]] < wanted(&c.Spec) })
	}
	for _, n := range free {
		if have+n >= wanted(&c.Spec) {
			return false
		}
	}
	return have < wanted(&c.Spec)
}

// falselyReady says what a cluster that calls itself Ready lacks.
func (s *Sim) falselyReady(c *cluster, truth *world.State, held []*world.Machine) string {
	var names []string
	p := &pass{key: c.Owner.UID, cluster: &c.Cluster, cached: s.oracle.now()}
	for _, m := range held {
		names = append(names, m.Name)
		if !m.Schedulable(c.Status.Placement) || m.Schedulable(paddock.Placement{}) {
			return "has a placement that does not fit " + m.Name
		}
		if slices.ContainsFunc(m.Awaited(), func(path string) bool { return exposes(c, truth, path) }) {
			return "has a pod on " + m.Name + " that waits for its cache"
		}
		if lack := s.oracle.unprepared(p, m.Name, nil); lack != "" {
			return fmt.Sprintf("has %s, which %s", m.Name, lack)
		}
		if !matches(&c.Spec, m) && (c.Spec.Nodes.Count == nil || !s.relabelled) {
			return "has " + m.Name + ", which it does not ask for"
		}
	}
	ready := 0
	for _, v := range truth.Volumes {
		if v.Owner.UID == c.Owner.UID && v.State == warmup.VolumeReady && slices.ContainsFunc(c.Status.Placement.Caches, func(k paddock.Cache) bool { return k.ClaimName == v.ClaimName }) {
			ready++
		}
	}
	switch {
	case refused(&c.Spec):
		return "has a bad spec"
	case sizeFault(c, truth, held) != "":
		return sizeFault(c, truth, held)
	case !slices.Equal(names, c.Status.AssignedNodes) || int(c.Status.ReadyNodes) != len(held):
		return fmt.Sprintf("holds %v", names)
	case !s.options.bare && !truth.Compare(isolation.Tenancy{Owner: c.Owner, Namespace: namespaceOf(&c.Cluster)}).Current:
		return "lacks its workspace"
	case ready != len(c.Spec.Warmups):
		return "lacks a volume"
	case s.options.guard && !slices.Equal(names, truth.Guards[c.Owner.UID].Nodes):
		return "lacks its guard"
	}
	return ""
}
