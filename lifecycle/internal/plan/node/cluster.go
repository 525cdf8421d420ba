package node

// This file has what a cluster's nodes are to follow, and the questions that can be asked of any of them.

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Cluster is what the nodes of one cluster follow.
type Cluster struct {
	Manager
	Generation int64
	// Active says that the cluster works towards its spec, and Standby that its nodes are prepared and not opened.
	Active, Standby bool
	// ByName says that it asks for its nodes by name.
	ByName bool
	// SelectorHash and Recipe are for the records.
	SelectorHash, Recipe string
	// Ticket is the one that is stored, or nil.
	Ticket *queue.Ticket

	// Steps prepare a node. None starts until HasWorkspace.
	Steps        task.Steps
	HasWorkspace bool
	Caches       *cache.Set
	// HoldsImages says that it has images which the kubelet is not to collect.
	HoldsImages bool
	// TenantUnknown says that the caches are to lie under the UID of a namespace that does not exist just now.
	TenantUnknown bool
	// KeepsNoCaches says that their namespace is about to be deleted.
	KeepsNoCaches bool

	Health *health.Cluster
	Taints *Tolerance
	Pods   PodPolicy
	Guard  Guard
	Clocks Clocks
}

// Guard is a cluster's, as it is stored.
type Guard struct {
	// Required says that the engine has a backend for it. Stored is nil if the cluster has none.
	Required bool
	Stored   *isolation.Guarded
}

// Covers reports whether a node with record r need not wait for the guard.
func (g Guard) Covers(n *base.Node, r *allocator.Record) bool {
	if !g.Required || r.Standby {
		return true
	}
	if g.Stored == nil || g.Stored.Namespace != r.Namespace {
		return false
	}
	_, listed := slices.BinarySearch(g.Stored.Nodes, n.Name)
	return listed
}

// NoticeFor returns the stored notice under which a held node is, or nil.
func (c *Cluster) NoticeFor(n *base.Node) *queue.Notice {
	if t := c.Ticket; t != nil && !n.Record.Standby && t.Notice.Covers(n.Name) {
		return t.Notice
	}
	return nil
}

// Usable reports whether the cluster could put a node to work.
func (c *Cluster) Usable(n *base.Node) bool { return c.Taints.Usable(n) }

// Prepared reports whether a node with record r could be open as it is.
func (c *Cluster) Prepared(n *base.Node, r *allocator.Record) bool {
	return c.Guard.Covers(n, r) && c.PreparedButForGuard(n, r)
}

// PreparedButForGuard is [Cluster.Prepared] for a node that the guard has yet to cover.
func (c *Cluster) PreparedButForGuard(n *base.Node, r *allocator.Record) bool {
	switch {
	case !c.Usable(n), c.Pods.hasForeign(n, r), c.hasLeftovers(r):
		return false
	case slices.ContainsFunc(c.Steps, func(s task.Step) bool { return !c.hasDone(n, r, &s) }):
		return false
	}
	return c.Health.AllPassed(n, r)
}

func (c *Cluster) hasDone(n *base.Node, r *allocator.Record, s *task.Step) bool {
	g := c.Caches.Progress(n, r, s)
	return !n.Missing() && g.Done()
}

// hasLeftovers reports whether earlier work must be undone or deleted before a node opens.
func (c *Cluster) hasLeftovers(r *allocator.Record) bool {
	return debt.Stale(r, c.Steps) != nil || c.Caches.HasLeftovers(r)
}

// Standing says how far a node that the cluster keeps is from its checks.
func (c *Cluster) Standing(n *base.Node) health.Standing {
	switch r := &n.Record; {
	case !c.Usable(n), c.Pods.hasForeign(n, r):
		return health.Absent
	case n.Missing(), n.Restarted(), !n.Fenced(), !c.Guard.Covers(n, r), c.hasLeftovers(r):
		return health.Coming
	case slices.ContainsFunc(c.Steps, func(s task.Step) bool { return s.Stage < 0 && !c.hasDone(n, r, &s) }):
		return health.Coming
	}
	return health.Present
}

// Unavailable says why a node cannot be claimed, in a reason and in words that follow its name.
func (c *Cluster) Unavailable(n *base.Node) (why, message string) {
	r := &n.Record
	isOthers := r.Owner.UID != "" && r.Owner.UID != c.Owner.UID
	var unusable, cause string
	if r.Takeable() {
		unusable, cause = c.Taints.Unclaimable(n)
	}
	switch {
	case n.Unreadable != "":
		return reason.UnreadableRecord, "is left alone: " + n.Unreadable
	case r.State == allocator.Quarantined:
		return reason.NodeQuarantined, "is quarantined: " + r.Message
	case health.Condemned(r) && !isOthers:
		return reason.NodeQuarantined, "is on its way to quarantine: " + health.QuarantineCause(r).Failure
	case !r.Takeable() && !isOthers:
		return reason.NodeLeaving, "is being released, and is claimed again after that"
	case !r.Takeable(), r.Standby && c.Standby:
		return reason.NodeTaken, fmt.Sprintf("is claimed by cluster %q; release it there or choose another", r.Owner.String())
	case !n.InPool:
		return reason.NotInPool, "is not in the pool; an administrator can add it"
	case unusable != "":
		return unusable, cause
	case n.Spoilt():
		return reason.NodeMarked, "has Paddock's label, taints or annotations but no claim; an administrator can remove them"
	case !c.Payer.CanPay(r):
		return reason.NoBackend, "holds work of another program, which this one has no backend to clear away"
	case c.Pods.Foreign == isolation.Wait && !n.Empty() && n.ToSchedule().Tenant != c.Pods.Namespace:
		return reason.ForeignPods, "is occupied, " + n.WaitingFor(base.IsWorkload)
	}
	return "", ""
}

// takeNote brings any held node's record up to date with what has happened to the node.
func (c *Cluster) takeNote(d *base.Draft) {
	c.closeIfRestarted(d, len(c.Steps) > 0)
	c.Panel.NoteSightings(d)
	c.noteStopping(d)
}

// noteStopping notes the pods that would hold up the node's opening or its release.
func (c *Cluster) noteStopping(d *base.Draft) {
	noteStopping(d, func(p *isolation.Pod) bool { return c.Pods.isForeign(p, &d.Node.Record) })
}

// Hold returns the move of a node for which there is no spec to follow. Only a notice makes it leave.
func (c *Cluster) Hold(n *base.Node) base.Move {
	d := base.NewDraft(c.Pass, n)
	if c.NoticeFor(n) == nil {
		c.hold(d)
		return d.Move()
	}
	c.leave(d)
	return c.sign(d)
}

// hold lets a node's record stand, and starts nothing. An open node may be closed, which ends no job.
func (c *Cluster) hold(d *base.Draft) {
	n := d.Node
	c.closeIfRestarted(d, len(n.Record.Steps)+len(n.Tasks) > 0 || debt.Owes(&n.Record))
	c.noteStopping(d)
	switch {
	case d.Record.State != allocator.Open:
	case health.Condemned(d.Record):
		closeToDrain(d)
	case c.TenantUnknown && len(n.Record.Kept) > 0:
		d.Enter(allocator.Preparing, base.VerbClose, step.Purge, "its namespace is gone")
	}
	if !n.Missing() && fenced(d) == pass {
		d.Ready = d.Record.State == allocator.Open && c.Usable(n)
	}
	d.KeepAll()
}

// sign ends a draft, and notes in a claim's next record which spec wrote it.
func (c *Cluster) sign(d *base.Draft) base.Move {
	if d.Save != nil && d.Record.Owner.UID != "" {
		d.Record.Generation = c.Generation
	}
	return d.Move()
}
