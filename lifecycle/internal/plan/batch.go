package plan

// This file is the all-or-nothing protocol. Half a batch of claims would only starve a
// rival that holds the other half, so a cluster gets all the nodes that it lacks, or none.
//
// The claims of a batch have one number. One of them, the sealer's, is written last, only
// if all others have succeeded, and is marked as sealed. The others name the sealer. So:
//
//  1. A batch is final if one of its claims, or of a later batch, is sealed.
//  2. It is also final if its sealer's Node is gone, since the seal may have gone with it.
//  3. Any other is provisional, and its empty nodes go back if the cluster comes up short.
//  4. Every write to a claim of a final batch seals it. A sealer leaves only when no claim
//     rests on it any more, so that a final batch never looks provisional again.
//  5. In a queue with a limit, no claim is sealed at first. The batch becomes final only after
//     an uncached count, made after its last claim, has found the queue within the limit. Of two
//     batches that race, at least one thus sees the other.
//
// A complete cluster thus costs one write for each node, and keeps its nodes whatever
// is deleted and whether or not its status survives.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/step"
)

// restoredBatch is the batch of a claim whose record was lost. It is final from the start.
const restoredBatch = 0

// batches is what the held nodes' records say about their batches.
type batches struct {
	// final is the last batch that is.
	final int
	// resting counts, for each sealer, the claims that name it and are not sealed themselves.
	resting map[paddock.NodeRef]int
	// counted is the last batch that needs no count, or has had it.
	counted int
}

func (c *cluster) batches() batches {
	b := batches{resting: map[paddock.NodeRef]int{}}
	for _, n := range c.held {
		r := &n.Record
		if !r.Sealed && r.Sealer.UID != "" {
			b.resting[r.Sealer]++
		}
		if r.Batch > b.final && c.provesFinal(n) {
			b.final = r.Batch
		}
		if r.Batch > b.counted && (r.Sealed || r.Limit == 0) {
			b.counted = r.Batch
		}
	}
	return b
}

func (c *cluster) provesFinal(n *Node) bool {
	r := &n.Record
	if r.Sealed || c.seen.GoneSealers[r.Sealer] {
		return true
	}
	if r.Sealer.UID == "" && r.State != allocator.Preparing {
		return true // An older version named no sealer, and may have lost it.
	}
	if sealer := Find(c.held, r.Sealer.Name); sealer != nil && sealer.Record.Batch == restoredBatch {
		return true
	}
	return c.listed(n)
}

// listed reports whether the status lists the node. It can only add to the evidence, since it lists no provisional claim.
func (c *cluster) listed(n *Node) bool {
	_, listed := slices.BinarySearch(c.seen.Hints.Assigned, n.String())
	return listed && n.Record.Limit == 0 && !c.seen.Hints.WasStandby
}

func (b batches) provisional(r *allocator.Record) bool { return r.Batch > b.final || b.uncounted(r) }

// assigned reports whether a claim is one for the status to list.
func (b batches) assigned(r *allocator.Record) bool { return !b.provisional(r) && !r.Partner }

func (b batches) uncounted(r *allocator.Record) bool { return r.Limit > 0 && r.Batch > b.counted }

// sealsOthers reports whether other claims rest on the node's seal.
func (b batches) sealsOthers(n *Node) bool { return n.Record.Sealed && b.resting[n.NodeRef] > 0 }

// dearToLose reports whether letting the node go would cost more than a few other writes.
func (b batches) dearToLose(n *Node) bool { return b.resting[n.NodeRef] > 2 }

// allocation says which nodes stay and which are claimed.
type allocation struct {
	batches
	staying []*Node
	// claims has the batch first. Any after it replace stuck nodes or are growth, and the cluster can do without them.
	claims    []*Node
	batchSize int
	// short says that the cluster lacks nodes, before the claims.
	short bool
}

// allocate decides between the nodes that a cluster has and those that it could get.
// With giveUp it may not wait for the rest of a batch.
func (c *cluster) allocate(ms members, b batches, chosen []*Node, giveUp bool) allocation {
	lacking := ms.lacking()
	a := allocation{batches: b, claims: chosen, batchSize: min(lacking, len(chosen))}
	fit := ms.fit
	switch outranked := c.outranked(); {
	case c.Standby && !outranked:
		a.batchSize = 0 // It starves nobody, since anybody may take what it holds.
	case outranked || len(chosen) < lacking && giveUp:
		a.claims, a.batchSize = nil, 0
		fit = slices.DeleteFunc(slices.Clone(fit), func(n *Node) bool {
			return (outranked || b.provisional(&n.Record)) && !n.hasJobs()
		})
	case len(chosen) < lacking:
		// A node that is going back returns only along with the rest of its batch. Or else
		// the queue, which judges by the nodes that stay, could have it close and open for ever.
		fit = slices.DeleteFunc(slices.Clone(fit), func(n *Node) bool {
			return b.provisional(&n.Record) && n.Record.State == allocator.Draining && !n.hasJobs()
		})
	case lacking == 0:
		// The cluster has all its nodes, however it came by them.
		for _, n := range fit {
			a.final = max(a.final, n.Record.Batch)
		}
	}
	a.short = len(fit) < c.Nodes.Count
	grown := min(ms.growth.nodes, max(len(a.claims)-lacking-len(ms.overdue), 0))
	a.staying = c.best(fit, ms.count+grown-len(a.claims), ms, b)
	return a
}

// awaitsCount returns a claim of a batch that only a count keeps from being final, or nil.
func (a *allocation) awaitsCount() *allocator.Record {
	for _, n := range a.staying {
		if r := &n.Record; a.uncounted(r) && r.Batch <= a.final {
			return r
		}
	}
	return nil
}

// countPatience is how long a batch waits for a later one to give way.
const countPatience = 30 * time.Second

// recount keeps the fifth rule. It returns the allocation with the batch final, given up, or
// still waiting. In the last case it also returns when to count again.
func (c *cluster) recount(a allocation, claim *allocator.Record) (_ allocation, again time.Time) {
	held, later := 0, 0
	for i := range c.seen.Recount {
		r := &c.seen.Recount[i].Record
		if r.Queue != claim.Queue || r.Owner.UID == "" || !forTenant(r) {
			continue
		}
		held++
		order := cmp.Or(r.Claimed.Compare(claim.Claimed), cmp.Compare(r.Owner.UID, c.Owner.UID))
		if r.Owner.UID != c.Owner.UID && r.Limit > 0 && !r.Sealed && order > 0 {
			later++
		}
	}
	switch {
	case held <= claim.Limit:
		a.counted = a.final
	case held-later <= claim.Limit && !c.reached(claim.Claimed.Add(countPatience)):
		return a, c.Now.Add(time.Second)
	default:
		a.staying = slices.DeleteFunc(slices.Clone(a.staying), func(n *Node) bool { return a.uncounted(&n.Record) && !n.hasJobs() })
		a.short = len(a.staying) < c.Nodes.Count
	}
	return a, time.Time{}
}

// outranked reports whether an older cluster took the same label at the same time.
func (c *cluster) outranked() bool {
	if c.rival == nil || c.rival.Unreadable != "" {
		return false
	}
	other := c.rival.Record.Owner
	return cmp.Or(other.Created.Compare(c.Owner.Created), cmp.Compare(other.UID, c.Owner.UID)) < 0
}

// claimAll returns the moves that make an allocation's claims.
func (c *cluster) claimAll(a allocation) []move {
	moves := make([]move, len(a.claims))
	for i, n := range a.claims {
		m := c.claim(n, c.nextBatch(a.batches))
		switch last := a.batchSize - 1; {
		case m.record.Limit > 0:
			m.record.Sealer = a.claims[len(a.claims)-1].NodeRef
		case a.batchSize == 0:
			m.record.Sealed = true
		case i == last:
			m.record.Sealed = true
			m.save.Seals = true
		default:
			m.record.Sealer = a.claims[last].NodeRef
		}
		moves[i] = m
	}
	return moves
}

// seal keeps the fourth rule for one move. stays says which nodes the cluster keeps.
func (c *cluster) seal(m *move, b batches, stays func(*Node) bool) {
	r := m.record
	if r.Owner.UID == "" || r.Sealed || b.provisional(r) {
		return
	}
	if m.save == nil && r.Sealer.UID != "" && m.at != step.Fence {
		sealer := Find(c.held, r.Sealer.Name)
		stands := sealer != nil && sealer != m.node && stays(sealer) && sealer.Record.Batch >= r.Batch && (sealer.Record.Sealed || r.Limit > 0)
		if !stands {
			m.store(VerbRecord, step.Claim, "sealed")
		}
	}
	if m.save != nil {
		m.record.Sealed, m.record.Sealer = true, paddock.NodeRef{}
	}
}
