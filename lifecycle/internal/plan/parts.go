package plan

// This file gives each of the packages below what it needs to know of a cluster.

import (
	"cmp"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
)

func newCluster(want *Want, seen *Observation) *cluster {
	c := &cluster{Want: want, seen: seen}
	c.sortByHolder()
	c.nodes = c.forNodes()
	c.members = c.forMembers()
	c.sites = c.nodes.Payer.Changes()
	c.workspace = &workspace{Want: want, seen: seen, caches: c.nodes.Caches, held: c.held}
	if c.Mode == Active && c.rival == nil {
		c.workspace.coming, c.unclaimable = c.members.Claimable(seen.Granted)
	}
	return c
}

// sortByHolder sorts the nodes that have the cluster's label by who holds them.
func (c *cluster) sortByHolder() {
	c.held = make([]*base.Node, 0, len(c.seen.Nodes))
	for _, n := range c.seen.Nodes {
		switch owner := &n.Record.Owner; {
		case owner.UID == c.Owner.UID:
			c.held = append(c.held, n)
		case n.Unreadable != "":
			c.rival = n
		case owner.UID != "" && owner.Label() == c.Owner.Label():
			c.rival = cmp.Or(c.rival, n)
		case node.LostRecord(n, c.Owner):
			c.lost = append(c.lost, n)
		}
	}
}

func (c *cluster) forNodes() *node.Cluster {
	manager, seen := c.manager(), c.seen
	taints := &node.Tolerance{Owner: c.Owner.UID, Tolerations: c.Nodes.Tolerations, Known: seen.Hints.TaintsKnown}
	return &node.Cluster{
		Manager: manager, Generation: c.Generation, Ticket: seen.Ticket,
		Active: c.Mode == Active, Standby: c.Standby, ByName: c.Nodes.ByName(),
		SelectorHash: c.Nodes.SelectorHash, Recipe: c.recipe(),

		Steps: c.Steps, HasWorkspace: seen.Workspace.Current, HoldsImages: len(c.Nodes.Images) > 0,
		Caches: &cache.Set{
			Disks: manager.Payer.Disks, Caches: c.Caches, Steps: c.Steps, Volumes: seen.Volumes,
			Owner: c.Owner.UID, Tenant: c.Tenant, Namespace: c.Namespace, Nonce: seen.Nonce,
		},
		TenantUnknown: c.TenantUnknown,
		KeepsNoCaches: c.Mode == Release && c.DeleteNamespace && seen.Workspace.OwnsNamespace,

		Health: manager.Panel.ForCluster(c.held, seen.Granted, taints.Usable),
		Taints: taints,
		Guard:  node.Guard{Required: seen.Guarding, Stored: seen.Guard},
		Pods: node.PodPolicy{
			Namespace: c.Namespace, Foreign: c.ForeignPods, ScaleIn: c.ScaleIn,
			DrainAfter: c.DrainAfter, FailStranded: c.FailStranded || c.ScaleIn == isolation.Force,
			EndsOwnPods: c.EndsOwnPods, MaxGrace: c.MaxGrace, Evictions: &seen.Hints.Evictions,
		},
		Clocks: node.Clocks{ReplaceAfter: c.Nodes.ReplaceAfter, Count: c.Nodes.Count, Autoscales: c.Nodes.Max > 0, IdleAfter: c.Nodes.IdleAfter},
	}
}

func (c *cluster) forMembers() *member.Cluster {
	members := &member.Cluster{
		Owner: c.Owner.UID, Generation: c.Generation, Spec: &c.Nodes, Standby: c.Standby,
		Held: c.held, Ticket: c.seen.Ticket, Judge: c.nodes, Pool: c.seen.Pool,
	}
	if c.rival != nil && c.rival.Unreadable == "" {
		other := c.rival.Record.Owner
		members.Outranked = cmp.Or(other.Created.Compare(c.Owner.Created), cmp.Compare(other.UID, c.Owner.UID)) < 0
	}
	if c.Nodes.Max > 0 {
		members.Scaler = &size.Scaler{
			Pass: &c.Pass, Min: c.Nodes.Count, Max: c.Nodes.Max, IdleAfter: c.Nodes.IdleAfter,
			Placed: c.seen.Placed, Surroundings: c.seen.Surroundings, Lessons: c.seen.Hints.Lessons, Usable: c.nodes.Usable,
		}
		if t := c.seen.Ticket; t != nil {
			members.Scaler.Misfits, members.Scaler.Hopeless = t.Misfits, t.Hopeless
		}
	}
	return members
}
