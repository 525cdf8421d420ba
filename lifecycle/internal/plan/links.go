package plan

// This file deals with faults that lie between two nodes, and in neither.
//
//  1. A run that fails puts in doubt the links between its nodes. One node of each pair notes that in its record.
//  2. A doubt ends when the two pass together, or one of them turns out to be bad.
//  3. Once both have passed apart, they run together again. If that fails, it is repeated with back-off.
//  4. A cluster never opens both nodes of a link that is in doubt. While both are closed it opens neither,
//     since a group runs only on closed nodes.

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// failuresToBreak is in how many runs two nodes must fail together before that is more than bad luck.
const failuresToBreak = 2

// Broken reports whether a link has failed again when it was tried again.
func Broken(link allocator.Link) bool { return link.Failures >= failuresToBreak }

// DescribeLink says what is wrong between a node and its peer.
func DescribeLink(node string, link allocator.Link) string {
	return withDetail(fmt.Sprintf("%s and %s fail together, and neither is to blame alone", node, link.Peer), link.Message)
}

// LinksOf returns the links that a record has in doubt for a check of this manager's.
func (s *Setting) LinksOf(r *allocator.Record, k *Check) (links []allocator.Link) {
	for _, link := range r.Links {
		if s.isOf(k, link) {
			links = append(links, link)
		}
	}
	return links
}

func (s *Setting) isOf(k *Check, link allocator.Link) bool {
	return link.Manager == s.Owner.Manager && link.Check == k.Name
}

// setLinks replaces the draft's links for a check.
func (m *move) setLinks(k *Check, links []allocator.Link) {
	r := m.edit()
	r.Links = slices.DeleteFunc(slices.Clone(r.Links), func(link allocator.Link) bool { return m.isOf(k, link) })
	r.Links = append(r.Links, links...)
	if r.State == allocator.Idle {
		r.NodeUID = m.node.UID
	}
}

// doubts reports whether the entrant has its link with another in doubt.
func (e *entrant) doubts(other *entrant) bool {
	return slices.ContainsFunc(e.links, func(link allocator.Link) bool { return link.Peer == other.Name })
}

func inDoubt(a, b *entrant) bool { return a.doubts(b) || b.doubts(a) }

func brokenBetween(a, b *entrant) bool {
	brokenTo := func(peer *entrant) func(allocator.Link) bool {
		return func(link allocator.Link) bool { return link.Peer == peer.Name && Broken(link) }
	}
	return slices.ContainsFunc(a.links, brokenTo(b)) || slices.ContainsFunc(b.links, brokenTo(a))
}

// linksAfter returns a tested node's links after a run, whose outcome is in trial.
func (c *cohort) linksAfter(e *entrant, run *groupRun, trial *allocator.Trial) []allocator.Link {
	links := slices.Clone(e.links)
	tookPart := func(link allocator.Link) bool {
		return slices.ContainsFunc(run.members, func(member *entrant) bool { return member.Name == link.Peer })
	}
	switch {
	case trial.Aborted:
		return links
	case trial.Passed:
		return slices.DeleteFunc(links, tookPart)
	}
	// A link that is in doubt already explains the failure, so it puts no other in doubt.
	if !slices.ContainsFunc(links, tookPart) {
		for i, other := range run.members {
			if isPartner := i >= run.tested; isPartner || other.Name > e.Name {
				links = append(links, allocator.Link{Manager: c.Owner.Manager, Check: c.check.Name, Peer: other.Name})
			}
		}
	}
	for i := range links {
		if link := &links[i]; tookPart(*link) {
			link.Failures++
			link.At, link.Trial = c.Now, trial.Fingerprint
			if Broken(*link) {
				link.Message = text.Tail(trial.Message, maxOutcome)
			}
		}
	}
	return links
}

// dropExplainedLinks ends the doubts that a bad peer explains.
func (c *cohort) dropExplainedLinks() {
	for _, e := range c.entrants {
		e.order.links = slices.DeleteFunc(e.order.links, func(link allocator.Link) bool {
			peer := c.entrant(link.Peer)
			return peer != nil && peer.guilty()
		})
	}
}

// startPairs runs the two nodes of a link together again, unless one is a suspect. A link
// that is broken gets one run for each verdict, so that the verdicts are reached.
func (c *cohort) startPairs() {
	for _, e := range c.entrants {
		if e.helper || e.suspect() || e.trial.Aborted {
			continue
		}
		for _, link := range e.links {
			if peer := c.entrant(link.Peer); peer != nil && (!Broken(link) || link.Trial != e.trial.Fingerprint) {
				c.startPair(e, peer)
			}
		}
	}
}

// startPair tests a node with its peer, if both are free. The rest of the group are good nodes, if possible such as neither doubts.
func (c *cohort) startPair(e, peer *entrant) {
	if e.busy || peer.busy || !peer.good() {
		return
	}
	others := c.free(func(o *entrant) bool { return o.good() && o != e && o != peer })
	trusted := func(o *entrant) bool { return !inDoubt(o, e) && !inDoubt(o, peer) }
	slices.SortStableFunc(others, func(a, b *entrant) int { return trueFirst(trusted(a), trusted(b)) })
	// Once the rest of a cluster has opened, there is nobody to fill the group with.
	size := min(c.size, len(c.entrants))
	if members := append([]*entrant{e, peer}, others...); len(members) >= size {
		c.start(members[:size], 1)
	}
}

// doubt is a link that is in doubt, and the node whose record has it.
type doubt struct {
	allocator.Link
	node string
}

// other returns the end of the link that is not n.
func (d *doubt) other(n *Node) string {
	if d.node == n.Name {
		return d.Peer
	}
	return d.node
}

// doubtsByNode lists this manager's doubts about the nodes that a cluster holds or could claim, under both of their ends.
func (c *cluster) doubtsByNode() map[string][]doubt {
	doubts := map[string][]doubt{}
	add := func(n *Node) {
		for _, link := range n.Record.Links {
			if link.Manager == c.Owner.Manager && c.Checks.Find(link.Check) != nil {
				doubts[n.Name] = append(doubts[n.Name], doubt{link, n.Name})
				doubts[link.Peer] = append(doubts[link.Peer], doubt{link, n.Name})
			}
		}
	}
	for _, n := range c.held {
		add(n)
	}
	for _, n := range c.seen.Granted {
		if n.Record.Owner.UID != c.Owner.UID && n.Record.Takeable() {
			add(n)
		}
	}
	return doubts
}

// contender returns the node at the other end of a link if it is open to the cluster or on its way there, and otherwise nil.
func (c *cluster) contender(n *Node, d *doubt, k *Check) *Node {
	other := Find(c.held, d.other(n))
	if other == nil {
		return nil
	}
	r := &other.Record
	if r.State == allocator.Open {
		return other
	}
	x := c.stateOf(other, r, k)
	heldBack := x.holdsBack(r) && x.current() && currentTrial(r, &x) == nil
	if r.State != allocator.Preparing || heldBack || !c.usable(other) {
		return nil
	}
	return other
}

// retryLinkAt returns when a closed node is to run again with a closed peer of the same cluster, or zero for never.
func (c *cluster) retryLinkAt(n *Node, k *Check) (at time.Time) {
	for _, link := range c.LinksOf(&n.Record, k) {
		if peer := c.contender(n, &doubt{link, n.Name}, k); peer == nil || peer.Record.State == allocator.Open {
			continue
		}
		since := later(link.At, c.stateOf(n, &n.Record, k).last.At)
		if due := since.Add(max(pace.Backoff(link.Failures), minRecheck)); at.IsZero() || due.Before(at) {
			at = due
		}
	}
	return at
}

// awaitsLinks reports whether a closed node must stay so for a link with another of the cluster's, and says why.
func (c *cluster) awaitsLinks(m *move) (waits bool) {
	n := m.node
	for _, d := range c.doubts[n.Name] {
		k := c.Checks.Find(d.Check)
		if k.Group == nil || !k.gates() {
			continue
		}
		other := c.contender(n, &d, k)
		if other == nil {
			continue
		}
		waits = true
		m.waitAt(k.Step)
		m.wakeAt(c.retryLinkAt(n, k))
		switch message := DescribeLink(d.node, d.Link); {
		case other.Record.State == allocator.Open:
			m.stall(k.Step, reason.LinkFailed, message+"; this one stays closed while "+other.Name+" is open")
		case d.node == n.Name && Broken(d.Link):
			// Only one end stalls, so that nodes.replaceAfter replaces only one.
			m.stall(k.Step, reason.LinkFailed, message+"; both stay closed, and are tried again")
		}
	}
	return waits
}

// reviewLinks reports an idle node's broken links, and drops those that can matter no more.
func (o *pool) reviewLinks(m *move) {
	obsolete := func(link allocator.Link) bool {
		if link.Manager != o.Owner.Manager {
			return false
		}
		k, peer := o.Checks.Find(link.Check), Find(o.seen.Nodes, link.Peer)
		if k == nil || k.Group == nil && k.Refused == nil || peer == nil || m.leftPool() {
			return true
		}
		result := o.ResultOf(&peer.Record, k.Name)
		return result != nil && result.Failure != ""
	}
	if slices.ContainsFunc(m.record.Links, obsolete) {
		r := m.edit()
		r.Links = slices.DeleteFunc(slices.Clone(r.Links), obsolete)
		m.trimResults()
		m.storeAlong(step.Node, "drop old links")
	}
	for _, link := range m.record.Links {
		if link.Manager == o.Owner.Manager && Broken(link) {
			m.report(step.CheckPrefix+link.Check, reason.LinkFailed, DescribeLink(m.node.Name, link))
		}
	}
}
