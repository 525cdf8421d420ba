package plan

// This file plans what a cluster has besides nodes: workspace, volumes and guard.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// workspace is what a cluster has besides nodes.
type workspace struct {
	*Want
	seen   *Observation
	caches *cache.Set
	// held are its nodes, and coming those that it is about to claim.
	held, coming []*base.Node
}

// exists reports whether claims may go ahead. They wait for the workspace,
// so that a cluster whose namespace is refused takes no node.
func (c *workspace) exists() bool {
	w := &c.seen.Workspace
	return w.Current || c.seen.LookAhead && w.Refused == nil
}

// takesClaims also waits for the volumes if a granted node is on standby, since that would open in the write that claims it.
func (c *workspace) takesClaims() bool {
	onStandby := func(n *base.Node) bool { return n.Record.Standby && n.Record.Namespace == c.Namespace }
	awaitsVolumes := !c.seen.LookAhead && c.caches.LacksVolume() && slices.ContainsFunc(c.seen.Granted, onStandby)
	return c.exists() && !awaitsVolumes
}

// complete reports whether the workspace, the volumes and the guard are as they should be.
func (c *workspace) complete() bool {
	w := &c.seen.Workspace
	return w.Current && w.Refused == nil && c.caches.Mountable() && c.guardChange() == nil
}

// expectsPods reports whether pods may be placed on a cluster that waits. They need its account and claims to exist. A tenant
// that ends its own pods holds them back too, and a long line of such must not use up its namespace's quota of claims.
func (c *workspace) expectsPods() bool {
	return c.seen.Workspace.NamespaceUID != "" && !c.EndsOwnPods
}

// plan makes the workspace only once it is needed, so that a cluster that waits has no namespace yet.
func (c *workspace) plan(p *ClusterPlan, needed bool) {
	switch w := &c.seen.Workspace; {
	case w.Refused != nil:
		p.Report("", step.Workspace, w.Refused.Reason, w.Refused.Message)
		p.Failing = true
		// Nothing tells this cluster when another gives the namespace up.
		p.LookAgainAt(c.Now.Add(base.AskAgain))
	case !w.Current && (needed || w.Leftovers):
		p.call(base.VerbEnsure, step.Workspace, c.Namespace, base.EnsureWorkspace{Tenancy: c.Tenancy})
	}
}

// planVolumes removes the volumes that are not wanted before it makes any, since the two may share a name.
func (c *workspace) planVolumes(p *ClusterPlan) {
	if c.TenantUnknown {
		return
	}
	wanted := c.caches.WantedVolumes(c.held)
	unwanted := slices.DeleteFunc(cache.Standing(c.seen.Volumes), func(v warmup.Volume) bool { return slices.Contains(wanted, v) })
	p.removeVolumes(unwanted)
	for _, v := range wanted {
		switch {
		case v.State == warmup.VolumeReady:
		case v.State == warmup.VolumeBinding:
			p.Report("", step.Volume, reason.VolumeBinding, "waiting for Kubernetes to bind claim "+v.ClaimName)
		case c.seen.Workspace.Current && len(unwanted) == 0:
			v.Owner = c.Owner // What is left of a damaged one may not tell.
			v.Tenant = c.seen.Workspace.NamespaceUID
			p.call(base.VerbEnsure, step.Volume, volumeName(v), base.EnsureVolume{Volume: v})
		}
	}
}

// volumeName tells the volumes of one cache apart.
func volumeName(v warmup.Volume) string {
	if v.Path == warmup.FillingLink(warmup.TenantOf(v.Path), v.Name) {
		return v.Name + " for its warm-up"
	}
	return v.Name
}

func (p *ClusterPlan) removeVolumes(volumes []warmup.Volume) {
	for _, v := range volumes {
		p.call(base.VerbRemove, step.Volume, volumeName(v), base.RemoveVolume{Volume: v})
	}
}

// guardChange returns the guard that the cluster should have, or nil if it has it. A node is
// guarded from when it is about to be claimed for as long as it has the cluster's label, and so is unguarded well before its
// release: its next tenant must not be refused.
func (c *workspace) guardChange() *isolation.Guarded {
	if !c.seen.Guarding {
		return nil
	}
	want := isolation.Guarded{Owner: c.Owner}
	for _, n := range c.held {
		if r := &n.Record; n.Name != "" && !r.Standby && (base.Staying(r) || r.State == allocator.Draining) {
			want.Namespace = r.Namespace
			want.Nodes = append(want.Nodes, n.Name)
		}
	}
	if len(c.coming) > 0 && !c.Standby {
		want.Namespace = c.Namespace
		for _, n := range c.coming {
			want.Nodes = append(want.Nodes, n.Name)
		}
		slices.Sort(want.Nodes)
	}
	switch have := c.seen.Guard; {
	case have == nil && len(want.Nodes) == 0:
		return nil
	case have != nil && len(want.Nodes) > 0 && have.Namespace == want.Namespace && slices.Equal(have.Nodes, want.Nodes):
		return nil
	}
	return &want
}

func (c *workspace) planGuard(p *ClusterPlan) {
	want := c.guardChange()
	if want == nil {
		return
	}
	w := base.Write{Verb: base.VerbEnsure, Step: step.Guard, Call: base.SetGuard{Guarded: *want}, Agreed: c.seen.Ticket != nil && c.seen.Ticket.Notice != nil}
	if len(want.Nodes) == 0 {
		w.Verb = base.VerbRemove
	}
	p.Writes = append(p.Writes, w)
}

// planTeardown removes what a cluster with no nodes has left, the namespace last.
func (c *workspace) planTeardown(p *ClusterPlan) {
	if volumes := cache.Standing(c.seen.Volumes); len(volumes) > 0 {
		p.removeVolumes(volumes)
		return
	}
	fate := isolation.KeepNamespace
	if c.DeleteNamespace {
		fate = isolation.DeleteNamespace
	} else if c.Cause == Deleted {
		fate = isolation.DisownNamespace
	}
	switch w := &c.seen.Workspace; {
	case w.OwnsNamespace && fate == isolation.DeleteNamespace:
		p.call(base.VerbRemove, step.Workspace, "with its namespace", base.RemoveWorkspace{Owner: c.Owner, Fate: fate})
	case w.Leftovers, w.OwnsNamespace && fate == isolation.DisownNamespace:
		p.call(base.VerbRemove, step.Workspace, "", base.RemoveWorkspace{Owner: c.Owner, Fate: fate})
	}
}

// reportUnknownContents names the ConfigMaps and Secrets for want of which no version can be filled.
func (c *workspace) reportUnknownContents(p *ClusterPlan) {
	for i := range c.Caches {
		if unknown := c.Caches[i].Unknown; unknown != nil && c.seen.Workspace.Current {
			p.Problems = append(p.Problems, *unknown)
			p.LookAgainAt(c.Now.Add(base.AskAgain)) // A right that is granted sends no event.
		}
	}
}
