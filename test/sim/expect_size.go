package sim

// This file says what size a cluster should have come to, with queues, standby nodes, autoscaling and machines to buy.

import (
	"fmt"
	"slices"
	"strings"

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
	if nodes.Count == nil || nodes.Selector != nil || c.Spec.DesiredState == lifecycle.Standby {
		return 0
	}
	return s.options.provision - len(truth.Provider.Machines)
}

// homeless counts the cluster's waiting pods that an empty node would fit.
func homeless(c *cluster, truth *world.State) (pods int) {
	for _, p := range truth.Pending {
		current := p.Cluster == c.Owner.Label() && p.Namespace == namespaceOf(&c.Cluster)
		if current && fitsEmptyNode(&p) {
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
	case empty > 0 && needed(c, truth, len(held)) > len(held) && !explainsSize(c, truth):
		return "has a pod that stays off an empty node, and does not say so"
	case empty > 0:
		// If a pod waits, something keeps it off an empty node, and another would not help.
	case needed(c, truth, len(held)) > len(held) && !explainsSize(c, truth):
		return "has a pod that waits, and does not grow"
	}
	return ""
}

// explainsSize reports whether a cluster says why it does not grow. That one pod is too large for any node says nothing of the others.
func explainsSize(c *cluster, truth *world.State) bool {
	return slices.ContainsFunc(c.Status.Problems, func(p lifecycle.Problem) bool {
		isOfGiant := slices.ContainsFunc(truth.Pending, func(pod world.Pending) bool {
			return pod.Cluster == c.Owner.Label() && !fitsEmptyNode(&pod) && strings.Contains(p.Message, "pod "+pod.Name+",")
		})
		return p.Step == step.Claim || p.Step == step.Autoscale && !isOfGiant
	})
}

func fitsEmptyNode(p *world.Pending) bool { return p.Requests.Cpu().Cmp(*world.Allocatable.Cpu()) <= 0 }

// queued reports whether the scheduler may rightly keep a cluster from nodes that are free: for its
// queue's limits, or for another waiter. That one must itself lack nodes or quota, so two cannot excuse each other.
func (s *Sim) queued(c *cluster, truth *world.State) bool {
	own := truth.Ticket(c.Owner.UID)
	return overLimits(&own, truth) || slices.ContainsFunc(s.clusters, func(other *cluster) bool {
		head := truth.Ticket(other.Owner.UID)
		if other == c || head.Request.Count == 0 || head.Request.Standby || head.Grant.Is(queue.Lapsed) {
			return false
		}
		if overLimits(&head, truth) {
			return queueOf(&head) == queueOf(&own) && other.Status.Queue != nil && other.Status.Queue.Reason == queue.OverQuota
		}
		if len(head.Request.Tested) > 0 && !head.Promised.IsZero() {
			return s.lacksPartners(other, truth) // The node that it is promised waits for a partner.
		}
		// No promise is stored for machines that have yet to be bought, but they are kept for the first in line too.
		awaitsMachines := s.obtainable(other, truth) > 0 && (own.Request.Count > idle(c, truth) || needsLarger(&own.Request))
		return (own.Request.Standby || !head.Promised.IsZero() || awaitsMachines) && s.starved(other, truth, holds(truth, other.Owner.UID))
	})
}

// needsLarger reports whether a request is for larger nodes than exist, which only a machine of unknown size may be.
func needsLarger(r *queue.Request) bool { return r.Fits.Cpu().Cmp(*world.Allocatable.Cpu()) > 0 }

// idle counts the nodes that exist and that a cluster could have now.
func idle(c *cluster, truth *world.State) int {
	return len(slices.DeleteFunc(slices.Clone(truth.Machines), func(m *world.Machine) bool {
		return !m.Record.Takeable() || !m.Pooled || m.Unreadable != "" || !usable(m) || !matches(&c.Spec, m)
	}))
}

// overLimits reports whether a request's queue does not admit it now.
func overLimits(t *queue.Ticket, truth *world.State) bool {
	i := slices.IndexFunc(truth.Queues, func(l queue.Limits) bool { return l.Name == queueOf(t) })
	if i < 0 {
		return queueOf(t) != queue.Default
	}
	l := truth.Queues[i]
	exceeds := func(limit *int32, value int) bool { return limit != nil && value > int(*limit) }
	if l.Guaranteed != nil && exceeds(l.Max, int(*l.Guaranteed)) {
		return true
	}
	if t.Request.Replacement || t.Request.Standby {
		return false
	}
	nodes := used(truth, l.Name) + t.Request.Count
	return exceeds(l.Max, nodes) || exceeds(l.Guaranteed, nodes) && !t.Terms.Preemptible ||
		exceeds(l.MaxPriority, int(t.Terms.Priority)) || l.MaxDuration > 0 && t.Terms.Duration.Duration > l.MaxDuration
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

// lacksPartners reports whether a group check rightly holds a cluster up. A node that it holds or waits for must run in
// a group, and has a workload itself, or too few nodes have none for one: both in the cluster, and among the idle ones.
func (s *Sim) lacksPartners(c *cluster, truth *world.State) bool {
	i := slices.IndexFunc(s.checks, func(def check.Definition) bool { return def.Name == groupCheck })
	if i < 0 {
		return false
	}
	isEmpty := func(m *world.Machine) bool { return !slices.ContainsFunc(truth.PodsOn(m), isWorkload) }
	var own, closed, idle int
	for _, m := range truth.Machines {
		r := &m.Record
		isOwn := r.Owner.UID == c.Owner.UID
		awaitsRun := isOwn && r.State == allocator.Preparing && !r.Prepared
		switch {
		case awaitsRun && !isEmpty(m):
			return true
		case !isEmpty(m), !m.Up():
		case awaitsRun && (lacksVerdict(m) || isReferred(r)):
			own, closed = own+1, closed+1
		case isOwn:
			own++
		case r.State == allocator.Idle && m.Pooled && m.Unreadable == "":
			idle++
		}
	}
	size, joiners := int(s.checks[i].Group.Size), 0
	if request := truth.Ticket(c.Owner.UID).Request; len(request.Tested) > 0 {
		joiners = request.Count
	}
	return closed+joiners > 0 && own+joiners < size && closed+idle < size
}

func lacksVerdict(m *world.Machine) bool {
	return slices.ContainsFunc(m.Record.Checks, func(r allocator.CheckResult) bool {
		return r.Check == groupCheck && r.Verdict == string(check.Inconclusive)
	})
}
