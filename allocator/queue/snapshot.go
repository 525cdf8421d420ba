package queue

// This file reads the pool: what state each node is in, and who holds it.

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/match"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// snapshot is the pool as one decision sees it. Nodes are known by their index. Only its tickets ever change.
type snapshot struct {
	Pool
	alarm
	index  *match.Index
	queues map[string]*rules

	// clusters are in the order of their UIDs.
	clusters []*cluster
	// holders has each node's. It is nil for one that is not held, or whose holder has no ticket.
	holders []*cluster
	// edits counts the changes to their tickets.
	edits int

	// healthy nodes of the pool can take work, now or once their holder has gone.
	inPool, healthy nodeset.Set
	// takeable nodes are idle or on standby, by their records. The idle ones are also healthy, and exist.
	takeable, standby, idle, obtainable nodeset.Set
	// littered nodes are takeable, and hold something that not every manager can clear away.
	littered nodeset.Set
	// failed nodes have failed a check, and linked ones have a link in doubt.
	failed, linked nodeset.Set
	// ticketless nodes are held by a cluster that has no ticket.
	ticketless nodeset.Set

	// levels are what clusters are packed into, by the labels of levelKeys.
	levels    []*nodeset.Domains
	levelKeys []string

	// bookings are in the order of their starts. With any, users has each node's holder or else the cluster that it is granted to.
	bookings []*booking
	users    []*cluster
	// A reservation by count picks among the bookable nodes. bookableAt has when each is free for that.
	bookable   nodeset.Set
	bookableAt []timeline.Time
	// bars has, for a queue, the nodes that are barred to it by none of the bookings, by the first, by the first two, and so on.
	bars map[string][]nodeset.Set

	// withheld has the nodes of grants that this decision takes back. That write may fail, so nobody else gets them yet.
	withheld nodeset.Set
}

// cluster is a ticket, with the nodes that the records give it.
type cluster struct {
	*Ticket
	queue *rules
	// held leaves out those on standby.
	held []int
	// heir says that somebody has notice for it.
	heir bool
	// changed says that Ticket is a copy, which is to be stored.
	changed bool
	// takenBack says that this decision takes its grant back. It then gives it no other, and withholds so much quota.
	takenBack bool
	withheld  int
	reach     *reach
}

func newSnapshot(pool Pool, queues []Limits) *snapshot {
	if pool.Admissions != nil {
		queues = nil
	}
	s := &snapshot{Pool: pool, alarm: alarm{timeline.Unknown}, withheld: nodeset.New(len(pool.Nodes)), bars: map[string][]nodeset.Set{}}
	nodes := make([]*allocator.Node, len(s.Nodes))
	for i, n := range s.Nodes {
		nodes[i] = n.Node
	}
	s.index = match.New(nodes)
	s.queues = s.readQueues(queues)
	s.readNodes(s.readTickets())
	return s
}

func (s *snapshot) readTickets() (byOwner map[types.UID]*cluster) {
	clusters := make([]cluster, len(s.Tickets))
	s.clusters, byOwner = make([]*cluster, len(clusters)), make(map[types.UID]*cluster, len(clusters))
	for i := range clusters {
		t := &s.Tickets[i]
		clusters[i] = cluster{Ticket: t, queue: s.rulesOf(t.Terms.Queue)}
		s.clusters[i], byOwner[t.Owner.UID] = &clusters[i], &clusters[i]
	}
	slices.SortFunc(s.clusters, func(a, b *cluster) int { return cmp.Compare(a.Owner.UID, b.Owner.UID) })
	for _, c := range s.clusters {
		if c.Notice != nil && byOwner[c.Notice.For] != nil {
			byOwner[c.Notice.For].heir = true
		}
	}
	return byOwner
}

func (s *snapshot) readNodes(byOwner map[types.UID]*cluster) {
	s.holders, s.ticketless = make([]*cluster, len(s.Nodes)), s.setOf(nil)
	for i, n := range s.Nodes {
		switch c := byOwner[n.Record.Owner.UID]; {
		case !isHeld(&n.Record):
		case c == nil:
			s.ticketless.Add(i)
		default:
			s.holders[i], c.held = c, append(c.held, i)
		}
	}
	where := func(among nodeset.Set, holds func(Node) bool) nodeset.Set {
		return among.Where(func(i int) bool { return holds(s.Nodes[i]) })
	}
	s.inPool = where(s.index.All(), func(n Node) bool { return n.InPool })
	s.healthy = where(s.inPool, isHealthy)
	s.takeable = where(s.index.All(), func(n Node) bool { return n.Record.Takeable() })
	s.standby = where(s.takeable, func(n Node) bool { return n.Record.Standby })
	s.obtainable = where(s.takeable, func(n Node) bool { return n.Obtainable })
	s.idle = s.takeable.And(s.healthy).Without(s.standby).Without(s.obtainable)
	s.littered = where(s.takeable, func(n Node) bool { return !(&Clears{}).suffice(n, "") })
	s.linked = where(s.index.All(), func(n Node) bool { return len(n.Record.Links) > 0 })
	s.failed = where(s.takeable, func(n Node) bool {
		return slices.ContainsFunc(n.Record.Checks, func(r allocator.CheckResult) bool { return r.Failure != "" })
	})
}

// forMaintenance is the reason of a quarantine that ends with its reservation.
const forMaintenance = "Maintenance"

func isHealthy(n Node) bool {
	if n.Unreadable != "" || n.Unusable() != "" {
		return false
	}
	if slices.ContainsFunc(n.Record.Checks, func(r allocator.CheckResult) bool { return r.Reaction.Quarantine }) {
		return false
	}
	if n.Record.State == allocator.Quarantined {
		return n.Record.Reason == forMaintenance
	}
	return n.Record.State != allocator.Retiring
}

// isHeld reports whether a record counts against a quota.
func isHeld(r *allocator.Record) bool { return r.Owner.UID != "" && !r.Standby }

// isStaying reports whether a record is of a claim that is not on its way out.
func isStaying(r *allocator.Record) bool {
	return r.State == allocator.Preparing || r.State == allocator.Open
}

// edit returns a cluster's ticket to be changed. What that points to is still the caller's of Decide, and must be replaced whole.
func (s *snapshot) edit(c *cluster) *Ticket {
	s.edits++
	if !c.changed {
		ticket := *c.Ticket
		c.Ticket, c.changed = &ticket, true
	}
	return c.Ticket
}

// names returns those of the nodes, sorted.
func (s *snapshot) names(nodes nodeset.Set) (names []string) {
	for node := range nodes.All() {
		names = append(names, s.Nodes[node].Name)
	}
	slices.Sort(names)
	return names
}

func (s *snapshot) setOf(nodes []int) nodeset.Set { return nodeset.New(len(s.Nodes), nodes...) }

// atRest reports whether no ticket asks for anything.
func (s *snapshot) atRest() bool {
	return !slices.ContainsFunc(s.clusters, func(c *cluster) bool {
		return c.Request.Count > 0 || c.Extension != nil || c.Grant.Pending() || c.takenBack
	})
}

// waits reports whether a cluster is a waiter.
func (c *cluster) waits() bool {
	if c.Notice != nil || c.Ended != "" {
		return false
	}
	return c.Request.Count > 0 && (c.Grant == nil || c.Grant.Is(Claimed))
}

// size returns how many nodes a cluster has quota for, whether or not it has them.
func (c *cluster) size() int {
	if c.Request.Standby || c.Ended != "" {
		return 0
	}
	return c.Size
}

// start returns when a cluster started or, if it has not, when it would.
func (s *snapshot) start(c *cluster) time.Time {
	switch {
	case !c.Started.IsZero():
		return c.Started
	case c.Grant.Pending():
		return c.Grant.At
	}
	return s.Now
}

// duration returns how long a cluster lasts, with the queue's default for one that has yet to start. Zero is no end.
func (c *cluster) duration() time.Duration {
	switch {
	case c.Terms.Duration.Duration != 0, !c.Started.IsZero():
		return c.Terms.Duration.Duration
	case c.Grant.Pending():
		return c.Grant.Duration.Duration
	case c.waits():
		return c.queue.MaxDuration
	}
	return 0
}

// lead is how long it takes from giving a cluster notice until its nodes are idle.
func (s *snapshot) lead(c *cluster) time.Duration { return c.Terms.Notice.Duration + s.Margin }

// end returns when a cluster's nodes are idle, if it lasts so long.
func (s *snapshot) end(c *cluster, duration time.Duration) timeline.Time {
	if duration == 0 {
		return timeline.Unknown
	}
	return s.due(s.start(c).Add(duration).Add(s.lead(c)))
}

// due returns the time of something that has not happened, and should by t. If it is overdue, nobody can tell.
func (s *snapshot) due(t time.Time) timeline.Time {
	if t.Before(s.Now) {
		return timeline.Unknown
	}
	return max(t.Sub(s.Now), timeline.Soon)
}
