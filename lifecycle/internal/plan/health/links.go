package health

// This file deals with faults that lie between two nodes, and in neither.
//
//  1. A run that fails puts in doubt the links between its nodes. One node of each pair notes that in its record.
//  2. A doubt ends when the two pass together, or one of them turns out to be bad.
//  3. Once both have passed apart, they run together again. If that fails, it is repeated with back-off.
//  4. A cluster never opens both nodes of a link that is in doubt. While both are closed it opens neither,
//     since a job on one would keep them from running together again.

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// failuresToBreak is in how many runs two nodes must fail together before that is more than bad luck.
const failuresToBreak = 2

// Broken reports whether a link has failed again when it was tried again.
func Broken(link allocator.Link) bool { return link.Failures >= failuresToBreak }

// DescribeLink says what is wrong between a node and its peer.
func DescribeLink(node string, link allocator.Link) string {
	return base.WithDetail(fmt.Sprintf("%s and %s fail together, and neither is to blame alone", node, link.Peer), link.Message)
}

// LinksOf returns the links that a record has in doubt for a check of this manager's.
func (p *Panel) LinksOf(r *allocator.Record, k *Check) (links []allocator.Link) {
	for _, link := range r.Links {
		if isOf(p.Pass, k, link) {
			links = append(links, link)
		}
	}
	return links
}

func isOf(p *base.Pass, k *Check, link allocator.Link) bool {
	return link.Manager == p.Owner.Manager && link.Check == k.Name
}

// setLinks replaces the draft's links for a check.
func setLinks(d *base.Draft, k *Check, links []allocator.Link) {
	r := d.Edit()
	r.Links = base.Without(r.Links, func(link allocator.Link) bool { return isOf(d.Pass, k, link) })
	r.Links = append(r.Links, links...)
	if r.State == allocator.Idle {
		r.NodeUID = d.Node.UID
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

// doubt is a link that is in doubt, and the node whose record has it.
type doubt struct {
	allocator.Link
	node string
}

// other returns the end of the link that is not n.
func (d *doubt) other(n *base.Node) string {
	if d.node == n.Name {
		return d.Peer
	}
	return d.node
}

// doubtsAbout lists this manager's doubts in the records of some nodes, under both of their ends.
func (p *Panel) doubtsAbout(nodes []*base.Node) map[string][]doubt {
	doubts := map[string][]doubt{}
	for _, n := range nodes {
		for _, link := range n.Record.Links {
			if link.Manager == p.Owner.Manager && p.Checks.Find(link.Check) != nil {
				doubts[n.Name] = append(doubts[n.Name], doubt{link, n.Name})
				doubts[link.Peer] = append(doubts[link.Peer], doubt{link, n.Name})
			}
		}
	}
	return doubts
}

// contender returns the held node of that name if it is open to the cluster or on its way there, and otherwise nil.
func (c *Cluster) contender(name string, k *Check) *base.Node {
	other := base.Find(c.held, name)
	switch {
	case other == nil, other.Missing(): // A Node that comes back is closed, and then has to wait in its turn.
		return nil
	case other.Record.State == allocator.Open:
		return other
	}
	x := c.stateOf(other, &other.Record, k)
	heldBack := x.holdsBack(&other.Record) && x.current() && x.trial == nil
	if other.Record.State != allocator.Preparing || heldBack || !c.usable(other) {
		return nil
	}
	return other
}

// retryLinkAt returns when a node is to run again with a peer of the same cluster, or zero for never.
func (c *Cluster) retryLinkAt(n *base.Node, k *Check) (at time.Time) {
	for _, link := range c.LinksOf(&n.Record, k) {
		peer := c.contender(link.Peer, k)
		if peer == nil || !peer.Empty() {
			continue
		}
		// A try may end with a verdict on only one of the two, and must be followed by a pause all the same.
		lastVerdict := base.Later(c.stateOf(n, &n.Record, k).last.At, c.stateOf(peer, &peer.Record, k).last.At)
		since := base.Later(link.At, lastVerdict)
		at = compare.Earlier(at, since.Add(max(pace.Backoff(link.Failures), minRecheck)))
	}
	return at
}

// AwaitsLinks reports whether a closed node must stay so for a link with another of the cluster's, and says why.
func (c *Cluster) AwaitsLinks(d *base.Draft) (waits bool) {
	n := d.Node
	for _, link := range c.doubts[n.Name] {
		k := c.Checks.Find(link.Check)
		if k.Group == nil || !k.gates() {
			continue
		}
		other := c.contender(link.other(n), k)
		if other == nil {
			continue
		}
		waits = true
		d.WaitAt(k.Step)
		d.WakeAt(c.retryLinkAt(n, k))
		d.WakeAt(c.retryLinkAt(other, k))
		switch message := DescribeLink(link.node, link.Link); {
		case other.Record.State == allocator.Open:
			d.Stall(k.Step, reason.LinkFailed, message+"; this one stays closed while "+other.Name+" is open")
		case link.node == n.Name && Broken(link.Link):
			// Only one end stalls, so that nodes.replaceAfter replaces only one.
			d.Stall(k.Step, reason.LinkFailed, message+"; both stay closed, and are tried again")
		}
	}
	return waits
}

// reviewLinks reports an idle node's broken links, and drops those that can matter no more.
func (o *Pool) reviewLinks(d *base.Draft) {
	obsolete := func(link allocator.Link) bool {
		k, peer := o.Checks.Find(link.Check), base.Find(o.nodes, link.Peer)
		switch {
		case link.Manager != o.Owner.Manager:
			return false
		case k == nil, k.Group == nil && k.Refused == nil, peer == nil, leftPool(d):
			return true
		}
		result := o.ResultOf(&peer.Record, k.Name)
		return result != nil && result.Failure != ""
	}
	if slices.ContainsFunc(d.Record.Links, obsolete) {
		d.Edit().Links = base.Without(d.Record.Links, obsolete)
		o.Trim(d)
		d.NoteAlong(step.Node, "drop old links")
	}
	for _, link := range d.Record.Links {
		if link.Manager == o.Owner.Manager && Broken(link) {
			d.Report(step.CheckPrefix+link.Check, reason.LinkFailed, DescribeLink(d.Node.Name, link))
		}
	}
}
