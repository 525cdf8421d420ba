package node

// This file drafts the record of a claim.

import (
	"cmp"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/step"
)

// Claim takes a node of the ticket's grant, which is idle or on standby. One that needs no work opens in the
// same write, unless it is for standby. The last claim of a grant tells how long the cluster has waited.
func (c *Cluster) Claim(n *base.Node, isLast bool) base.Move {
	d, stats := c.draftClaim(n)
	r, t := d.Record, c.Ticket
	r.Claimed = c.Now
	for _, p := range n.PodsThat(func(p *isolation.Pod) bool { return base.Unplaced(p, r.Namespace) }) {
		r.EarlierPods = append(r.EarlierPods, p.UID)
	}
	d.Store(base.VerbClaim, step.Claim, "")
	d.Save.Claim = stats
	if c.Standby {
		return d.Move()
	}
	r.Queue, r.Passing = cmp.Or(t.Terms.Queue, queue.Default), t.Grant.Passing
	if stats.Queue = r.Queue; isLast {
		waited := c.Now.Sub(t.Arrived)
		stats.Waited = &waited
	}
	if c.Prepared(n, r) {
		d.Enter(allocator.Open, base.VerbClaim, step.Claim, "open")
	}
	return d.Move()
}

// draftClaim notes at once all that the steps will owe, and takes up the work that the node already holds for the tenant.
func (c *Cluster) draftClaim(n *base.Node) (*base.Draft, *base.ClaimStats) {
	d, was := base.NewDraft(c.Pass, n), &n.Record
	health.NoteRestart(d)
	r := d.Record
	steps := r.Steps
	*r = r.Unclaimed()
	d.Enter(allocator.Preparing, base.VerbClaim, step.Claim, "")
	r.Owner, r.Generation, r.Namespace = c.Owner, c.Generation, c.Pods.Namespace
	r.Claim = digest.Of(c.Caches.Nonce, n.ID)
	r.Selector, r.Standby = c.SelectorHash, c.Standby
	r.Taints, r.Stopping = repellingTaints(n), was.Stopping
	if was.Standby {
		r.Undo = was.Undo
		if was.Namespace == r.Namespace {
			// Fingerprints cover the claim's ID, so with it every step that is the same stays done.
			r.Claim, r.Steps = was.Claim, steps
		}
		c.Caches.TakeOver(d)
	}
	asked := cmp.Or(c.Ticket, &queue.Ticket{})
	c.Panel.Exam(d).AdoptPasses(asked.Request.Tested, asked.Arrived)
	stats := &base.ClaimStats{}
	stats.Hits, stats.Misses = c.Caches.Follow(d)
	debt.Incur(d, c.Steps, c.Caches.LieUnderOwner())
	return d, stats
}

// LostRecord reports whether a node has a cluster's label but somebody removed its record.
func LostRecord(n *base.Node, owner paddock.Owner) bool {
	return n.Record.State == allocator.Idle && n.InPool && !n.Missing() && n.Labels[paddock.ClusterKey] == owner.Label()
}

// Restore claims such a node again. Nothing says what it holds, so it is prepared afresh and, with wipe, wiped.
func (c *Cluster) Restore(n *base.Node, wipe bool) base.Move {
	d, _ := c.draftClaim(n)
	r := d.Record
	r.Selector = ""   // It may be one that an edit has ruled out.
	r.Standby = false // It is not known to be fit for others to take.
	// Of an orphan, only the ticket tells that it was on standby. One that has ended has no size either, but its pods are its own.
	neverStarted := c.Ticket != nil && c.Ticket.Size == 0 && c.Ticket.Started.IsZero() && !c.Ticket.Grant.Pending()
	if c.Standby || neverStarted {
		r.Claimed = c.Now // With no time, it would be billed as one that has been in use all along.
	}
	if wipe {
		r.Unwiped = c.Owner.UID
	}
	if c.Ticket != nil {
		r.Queue = cmp.Or(c.Ticket.Terms.Queue, queue.Default)
	}
	d.Store(base.VerbClaim, step.Claim, "its record was removed")
	d.Save.IfUnchanged = n.Node
	return d.Move()
}
