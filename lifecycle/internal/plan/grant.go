package plan

// This file claims the nodes that a cluster has been granted, and no others.

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
)

// grant returns the stored one, or nil.
func (c *cluster) grant() *queue.Grant {
	if c.seen.Ticket == nil {
		return nil
	}
	return c.seen.Ticket.Grant
}

// claimedByGrant reports whether a held node is one of an accepted grant's.
func (c *cluster) claimedByGrant(n *Node) bool {
	g := c.grant()
	return g.Is(queue.Accepted) && g.Has(n.Name) && isStaying(&n.Record) && n.Record.Standby == c.seen.Ticket.Request.Standby
}

func isStaying(r *allocator.Record) bool {
	return r.State == allocator.Preparing || r.State == allocator.Open
}

// claimable returns the granted nodes that are still to be claimed. If one of them cannot be, it returns
// none: the scheduler is about to put another in its place, or to take the grant back.
func (c *cluster) claimable() (nodes []*Node) {
	if c.Mode != Active || c.rival != nil || !ticket.GoesOn(c.seen.Ticket, c.Generation) {
		return nil
	}
	for _, name := range c.grant().Nodes {
		if held := Find(c.held, name); held != nil && c.claimedByGrant(held) {
			continue
		}
		n := Find(c.seen.Granted, name)
		if n == nil {
			return nil
		}
		if why, _ := c.unavailable(n); why != "" {
			return nil
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// planClaims claims the nodes, and returns those for which it does.
func (c *cluster) planClaims(p *ClusterPlan) []*Node {
	if !c.hasWorkspace() {
		return nil
	}
	moves := make([]move, len(c.coming))
	for i, n := range c.coming {
		moves[i] = c.claim(n)
	}
	// A node that waits for nothing but the guard is claimed after it, and so opens in the same write.
	if !c.seen.LookAhead && c.guardChange() != nil && slices.ContainsFunc(moves, func(m move) bool { return c.onlyUnguarded(m.node, m.record) }) {
		return nil
	}
	for i := range moves {
		if isLast := i == len(moves)-1; isLast && !c.Standby {
			waited := c.Now.Sub(c.seen.Ticket.Arrived)
			moves[i].save.Claim.Waited = &waited
		}
		p.Writes = moves[i].appendWrites(p.Writes, false)
		p.Claims = append(p.Claims, moves[i].node.Name)
	}
	return c.coming
}

// noteTerms puts in a new claim what the ticket says about it.
func (c *cluster) noteTerms(m *move) {
	if t := c.seen.Ticket; !c.Standby {
		m.record.Queue, m.record.Passing = cmp.Or(t.Terms.Queue, queue.Default), t.Grant.Passing
	}
}
