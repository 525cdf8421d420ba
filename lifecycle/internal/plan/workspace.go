package plan

// This file plans what a cluster has besides nodes: workspace, volumes and guard.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

func (p *ClusterPlan) call(verb Verb, step, detail string, call Call) {
	p.Writes = append(p.Writes, Write{Verb: verb, Step: step, Detail: detail, Call: call})
}

// hasWorkspace reports whether claims may go ahead. They wait for the workspace,
// so that a cluster whose namespace is refused takes no node.
func (c *cluster) hasWorkspace() bool {
	w := &c.seen.Workspace
	return w.Current || c.seen.LookAhead && w.Refused == nil
}

// lacksVolume reports whether some cache has no claim for pods to mount. No node opens before it has.
func (c *cluster) lacksVolume() bool {
	return slices.ContainsFunc(c.Caches, func(k Cache) bool { return k.Shown.State == "" })
}

// awaitsVolumes reports whether claims wait for that, because a node on standby would open in the write that claims it.
func (c *cluster) awaitsVolumes() bool {
	onStandby := func(n *Node) bool { return n.Record.Standby && n.Record.Namespace == c.Namespace }
	return !c.seen.LookAhead && c.lacksVolume() && slices.ContainsFunc(c.seen.Granted, onStandby)
}

// hasAllBesidesNodes reports whether the workspace, the volumes and the guard are as they should be.
func (c *cluster) hasAllBesidesNodes() bool {
	w := &c.seen.Workspace
	volumeMissing := slices.ContainsFunc(c.Caches, func(k Cache) bool { return k.Shown.State != warmup.VolumeReady })
	return w.Current && w.Refused == nil && !volumeMissing && c.guardChange() == nil
}

// planWorkspace makes the workspace only once it is needed, so that a cluster that waits has no namespace yet.
func (c *cluster) planWorkspace(p *ClusterPlan, needed bool) {
	switch w := &c.seen.Workspace; {
	case w.Refused != nil:
		p.Report("", step.Workspace, w.Refused.Reason, w.Refused.Message)
		p.Failing = true
		// Nothing tells this cluster when another gives the namespace up.
		p.LookAgainAt(c.Now.Add(AskAgain))
	case !w.Current && (needed || w.Leftovers):
		p.call(VerbEnsure, step.Workspace, c.Namespace, EnsureWorkspace{c.Tenancy})
	}
}

// planVolumes removes the volumes that are not wanted before it makes any, since the two may share a name.
func (c *cluster) planVolumes(p *ClusterPlan) {
	if c.TenantUnknown {
		return
	}
	wanted := c.wantedVolumes()
	unwanted := slices.DeleteFunc(c.standingVolumes(), func(v warmup.Volume) bool { return slices.Contains(wanted, v) })
	p.removeVolumes(unwanted)
	for _, v := range wanted {
		switch {
		case v.State == warmup.VolumeReady:
		case v.State == warmup.VolumeBinding:
			p.Report("", step.Volume, reason.VolumeBinding, "waiting for Kubernetes to bind claim "+v.ClaimName)
		case c.seen.Workspace.Current && len(unwanted) == 0:
			v.Owner = c.Owner // What is left of a damaged one may not tell.
			p.call(VerbEnsure, step.Volume, volumeName(v), EnsureVolume{v})
		}
	}
}

// wantedVolumes has a warm-up's own only from when a node first has to run it.
func (c *cluster) wantedVolumes() (wanted []warmup.Volume) {
	for i := range c.Caches {
		cache := &c.Caches[i]
		if cache.Shown.State != "" || !c.wouldExposeLeftover(cache) {
			wanted = append(wanted, cache.Shown)
		}
		if !cache.Scratch && (cache.Filling.State != "" || slices.ContainsFunc(c.held, func(n *Node) bool { return c.hasToFill(n, cache) })) {
			wanted = append(wanted, cache.Filling)
		}
	}
	return wanted
}

func (c *cluster) hasToFill(n *Node, cache *Cache) bool {
	i := c.current(&n.Record, cache)
	return i >= 0 && !filled(n.Record.Kept[i])
}

// volumeName tells the volumes of one cache apart.
func volumeName(v warmup.Volume) string {
	if v.Path == warmup.FillingLink(warmup.TenantOf(v.Path), v.Name) {
		return v.Name + " for its warm-up"
	}
	return v.Name
}

// standingVolumes returns those that have not been removed.
func (c *cluster) standingVolumes() []warmup.Volume {
	return slices.DeleteFunc(slices.Clone(c.seen.Volumes), func(v warmup.Volume) bool { return v.State == warmup.VolumeRemoved })
}

func (p *ClusterPlan) removeVolumes(volumes []warmup.Volume) {
	for _, v := range volumes {
		p.call(VerbRemove, step.Volume, volumeName(v), RemoveVolume{v})
	}
}

// guardChange returns the guard that the cluster should have, or nil if it has it. A node is
// guarded from when it is about to be claimed for as long as it has the cluster's label, and so is unguarded well before its
// release: its next tenant must not be refused.
func (c *cluster) guardChange() *isolation.Guarded {
	if !c.seen.Guarding {
		return nil
	}
	want := isolation.Guarded{Owner: c.Owner}
	for _, n := range c.held {
		if r := &n.Record; n.Name != "" && r.State != allocator.Wiping && r.State != allocator.Unfencing && !r.Standby {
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

func (c *cluster) planGuard(p *ClusterPlan) {
	want := c.guardChange()
	if want == nil {
		return
	}
	w := Write{Verb: VerbEnsure, Step: step.Guard, Call: SetGuard{*want}, Agreed: c.seen.Ticket != nil && c.seen.Ticket.Notice != nil}
	if len(want.Nodes) == 0 {
		w.Verb = VerbRemove
	}
	p.Writes = append(p.Writes, w)
}

// guarded reports whether a node with record r need not wait for the guard.
func (c *cluster) guarded(n *Node, r *allocator.Record) bool {
	if !c.seen.Guarding || r.Standby {
		return true
	}
	guard := c.seen.Guard
	if guard == nil || guard.Namespace != r.Namespace {
		return false
	}
	_, listed := slices.BinarySearch(guard.Nodes, n.Name)
	return listed
}

// planTeardown removes what a cluster with no nodes has left, the namespace last.
func (c *cluster) planTeardown(p *ClusterPlan) {
	if volumes := c.standingVolumes(); len(volumes) > 0 {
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
		p.call(VerbRemove, step.Workspace, "with its namespace", RemoveWorkspace{Owner: c.Owner, Fate: fate})
	case w.Leftovers, w.OwnsNamespace && fate == isolation.DisownNamespace:
		p.call(VerbRemove, step.Workspace, "", RemoveWorkspace{Owner: c.Owner, Fate: fate})
	}
}
