package sim

// This file says what size a cluster should have come to, with queues, standby nodes, autoscaling and machines to buy.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
)

func bought(m *world.Machine) bool { return m.Node.Labels["bought"] != "" }

// obtainable returns how many machines could be bought for a cluster.
func (s *Sim) obtainable(c *cluster, truth *world.State) int {
	nodes := &c.Spec.Nodes
	ownProgram := c.Owner.Manager != rival
	if nodes.Count == nil || nodes.Selector != nil || c.Spec.DesiredState == lifecycle.Standby || !ownProgram && !s.options.queue {
		return 0
	}
	return s.options.provision - len(truth.Provider.Machines)
}

// homeless counts the cluster's waiting pods that an empty node would fit.
func homeless(c *cluster, truth *world.State) (pods int) {
	for _, p := range truth.Pending {
		current := p.Cluster == c.Owner.Label() && p.Namespace == namespaceOf(&c.Cluster)
		if current && p.Requests.Cpu().Cmp(*world.Allocatable.Cpu()) <= 0 {
			pods++
		}
	}
	return pods
}

// needed returns the size that a cluster with so many nodes is trying for.
func needed(c *cluster, truth *world.State, have int) int {
	if have >= wanted(&c.Spec) && have < largest(&c.Spec) && homeless(c, truth) > 0 {
		return have + 1
	}
	return wanted(&c.Spec)
}

// sizeFault says why a cluster that is Ready should have more or fewer nodes, or returns "".
func sizeFault(c *cluster, truth *world.State, held []*world.Machine) string {
	empty := 0
	for _, m := range held {
		if !slices.ContainsFunc(m.Pods, func(p world.Pod) bool { return p.Namespace == m.Record.Namespace && !p.DaemonSet && !p.Static }) {
			empty++
		}
	}
	switch {
	case len(held) < wanted(&c.Spec) || len(held) > largest(&c.Spec):
		return fmt.Sprintf("holds %d nodes", len(held))
	case len(held) > wanted(&c.Spec) && empty > 0:
		return "keeps a node that is empty"
	case empty > 0:
		// If a pod waits, something keeps it off an empty node, and another would not help.
	case needed(c, truth, len(held)) > len(held) && !slices.ContainsFunc(c.Status.Problems, explainsSize):
		return "has a pod that waits, and does not grow"
	}
	return ""
}

func explainsSize(p lifecycle.Problem) bool { return p.Step == step.Claim || p.Step == step.Autoscale }

// queued reports whether the queue may rightly keep a cluster from nodes that are free.
func (s *Sim) queued(c *cluster, truth *world.State) bool {
	t, standby := truth.Ticket(c.Owner.UID), c.Spec.DesiredState == lifecycle.Standby
	othersWait := slices.ContainsFunc(s.clusters, func(other *cluster) bool { return other != c && !other.gone && other.Status.Queue != nil })
	if !s.options.queue || othersWait && (standby || len(truth.Queues) > 0) {
		return othersWait && (standby || s.options.queue)
	}
	i := slices.IndexFunc(truth.Queues, func(l queue.Limits) bool { return l.Name == cmp.Or(t.Terms.Queue, queue.Default) })
	if i < 0 {
		return t.Terms.Queue != ""
	}
	l := truth.Queues[i]
	used := t.Request.Count
	for _, m := range truth.Machines {
		if countsAgainstQuota(&m.Record) && m.Record.Queue == l.Name {
			used++
		}
	}
	exceeds := func(limit *int32, value int) bool { return limit != nil && value > int(*limit) }
	return exceeds(l.Max, used) || exceeds(l.Guaranteed, used) && !t.Terms.Preemptible || exceeds(l.MaxPriority, int(t.Terms.Priority)) ||
		l.MaxDuration > 0 && t.Terms.Duration.Duration > l.MaxDuration || l.Guaranteed != nil && exceeds(l.Max, int(*l.Guaranteed))
}

// falselyOnStandby says what a cluster lacks that says it is on standby.
func (s *Sim) falselyOnStandby(c *cluster, held []*world.Machine) string {
	p := &pass{key: c.Owner.UID, cluster: &c.Cluster, cached: s.oracle.now()}
	for _, m := range held {
		if lack := s.oracle.unprepared(p, m.Name, nil); lack != "" {
			return fmt.Sprintf("has %s, which %s", m.Name, lack)
		}
		if m.Schedulable(c.Status.Placement) || m.Schedulable(paddock.Placement{}) {
			return "has " + m.Name + " open"
		}
	}
	if len(held) != wanted(&c.Spec) || c.Spec.DesiredState != lifecycle.Standby {
		return fmt.Sprintf("has %d nodes on standby", len(held))
	}
	return ""
}

// exposes reports whether a cache directory is one that the cluster's placement mounts.
func exposes(c *cluster, truth *world.State, path string) bool {
	return slices.ContainsFunc(c.Status.Placement.Caches, func(k paddock.Cache) bool {
		return path == truth.Volumes[c.Status.Namespace+"/"+k.ClaimName].Link()
	})
}

// lacksPartners reports whether a node of the cluster has had no verdict in a group, and too few idle nodes are left to try it with.
func (s *Sim) lacksPartners(c *cluster, truth *world.State) bool {
	i := slices.IndexFunc(s.checks, func(def check.Definition) bool { return def.Name == groupCheck })
	if i < 0 || !slices.ContainsFunc(holds(truth, c.Owner.UID), lacksVerdict) {
		return false
	}
	idle := slices.DeleteFunc(slices.Clone(truth.Machines), func(m *world.Machine) bool {
		return m.Record.State != allocator.Idle || !m.Pooled || m.Node.UID == "" || m.Unreadable != "" || len(m.Pods) > 0 ||
			c.Spec.Nodes.Count != nil && !matches(&c.Spec, m)
	})
	someWait := slices.ContainsFunc(s.clusters, func(other *cluster) bool { return !other.gone && other.Status.Queue != nil })
	return len(idle) < int(s.checks[i].Group.Size)-1 || someWait || c.Spec.Nodes.SameTopologyKey != ""
}

func lacksVerdict(m *world.Machine) bool {
	return slices.ContainsFunc(m.Record.Checks, func(r allocator.CheckResult) bool {
		return r.Check == groupCheck && r.Verdict == string(check.Inconclusive)
	})
}
