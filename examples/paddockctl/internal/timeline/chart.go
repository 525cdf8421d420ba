// Package timeline draws who holds nodes until when, who starts when, and the reservations.
//
// A chart has a row for each cluster and not for each node, and sums up the rows beyond
// a limit in one. So its size does not grow with the pool. [Chart.Text] and [Chart.SVG] show the same.
package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Options say how much a chart shows.
type Options struct {
	// Now is where it begins. Times are written in its zone.
	Now time.Time
	// Length is how far it looks ahead. With zero, that is far enough for most of what is known.
	Length time.Duration
	// Rows is the most in each section, or zero for all.
	Rows int
}

// Chart is a pool's foreseeable future.
type Chart struct {
	axis
	// size counts the pool's nodes, and summary says what they do now.
	size     int
	summary  string
	sections []section
	// load has all that takes nodes away from others. A queue's reservation is not among it, since its clusters are.
	load []*row
}

type section struct {
	title string
	rows  []*row
}

type kind int

const (
	holding kind = iota
	promised
	estimated
	// unknown waits, and nobody can say until when.
	unknown
	reserved
	maintenance
)

// row is some nodes for some time.
type row struct {
	kind        kind
	name, queue string
	count       int
	// nodes are sorted, and nil unless it is known which they are.
	nodes []string
	// until is zero for no end.
	from, until time.Time
	note        string
	// parts are the rows that it sums up, if it does.
	parts []*row
}

// New draws up a chart.
func New(nodes []allocator.Node, line lifecycle.Line, opts Options) *Chart {
	c := &Chart{axis: axis{now: opts.Now, length: opts.Length}}
	holders, waiters, reservations := c.holders(nodes, line.Tickets), c.waiters(line), c.reservations(line.Reservations)
	all := slices.Concat(holders, waiters, reservations)
	if c.length == 0 {
		c.length = lengthFor(all, c.now)
	}
	c.load = slices.DeleteFunc(all, func(r *row) bool { return r.kind == reserved || r.kind == unknown })
	for _, s := range []section{{"Holding", holders}, {"Waiting", waiters}, {"Reserved", reservations}} {
		if len(s.rows) > 0 {
			c.sections = append(c.sections, section{s.title, fold(s.rows, opts.Rows)})
		}
	}
	c.countNodes(nodes)
	return c
}

// holders returns the largest first. A node on standby is as good as free.
func (c *Chart) holders(nodes []allocator.Node, tickets []queue.Ticket) []*row {
	byOwner := map[types.UID]*row{}
	for i := range nodes {
		r := &nodes[i].Record
		if r.Owner.UID == "" || r.Standby {
			continue
		}
		if byOwner[r.Owner.UID] == nil {
			byOwner[r.Owner.UID] = &row{kind: holding, name: r.Owner.String(), queue: cmp.Or(r.Queue, queue.Default), from: c.now, note: "no end"}
		}
		holder := byOwner[r.Owner.UID]
		holder.count, holder.nodes = holder.count+1, append(holder.nodes, nodes[i].String())
	}
	for i := range tickets {
		if t := &tickets[i]; byOwner[t.Owner.UID] != nil {
			c.addTerms(byOwner[t.Owner.UID], t)
		}
	}
	return slices.SortedFunc(maps.Values(byOwner), func(a, b *row) int {
		return cmp.Or(cmp.Compare(b.count, a.count), strings.Compare(a.name, b.name), slices.Compare(a.nodes, b.nodes))
	})
}

func (c *Chart) addTerms(holder *row, t *queue.Ticket) {
	holder.queue, holder.until = cmp.Or(t.Terms.Queue, queue.Default), t.End()
	isPreempted := t.Notice != nil && len(t.Notice.Nodes) == 0 && t.Ended == ""
	if isPreempted {
		holder.until = t.Notice.Until
	}
	switch {
	case holder.until.IsZero():
	case !holder.until.After(c.now):
		holder.until, holder.note = c.now.Add(time.Millisecond), "ending"
	case isPreempted:
		holder.note = "pre-empted at " + c.when(holder.until)
	default:
		holder.note = "until " + c.when(holder.until)
	}
}

// waiters returns the line in its order, and then those that cannot start.
func (c *Chart) waiters(line lifecycle.Line) (rows []*row) {
	tickets := slices.DeleteFunc(slices.Clone(line.Tickets), func(t queue.Ticket) bool { return t.Request.Count == 0 || t.Request.Standby })
	rank := func(t *queue.Ticket) int {
		if t.Grant.Pending() {
			return 0
		}
		return cmp.Or(line.Standings[t.Owner.UID].Position, math.MaxInt)
	}
	slices.SortStableFunc(tickets, func(a, b queue.Ticket) int { return cmp.Compare(rank(&a), rank(&b)) })
	for i := range tickets {
		rows = append(rows, c.waiter(&tickets[i], line.Standings[tickets[i].Owner.UID]))
	}
	return rows
}

func (c *Chart) waiter(t *queue.Ticket, s queue.Standing) *row {
	r := &row{name: t.Owner.String(), queue: cmp.Or(t.Terms.Queue, queue.Default), count: t.Request.Count, from: s.Estimate}
	switch {
	case t.Grant.Pending(), s.Due:
		r.kind, r.from, r.note = promised, c.now, "starting"
	case s.Estimate.IsZero():
		r.kind, r.note = unknown, cmp.Or(s.Message, string(s.Reason))
		return r
	case !s.Promised:
		r.kind, r.note = estimated, "estimated "+c.when(s.Estimate)
	default:
		r.kind, r.note = promised, "promised "+c.when(s.Estimate)
	}
	r.until = t.End()
	duration := cmp.Or(t.Terms.Duration.Duration, s.Duration)
	if t.Grant.Pending() {
		duration = cmp.Or(duration, t.Grant.Duration.Duration)
	}
	if t.Started.IsZero() && duration > 0 {
		r.until = r.from.Add(duration)
	}
	return r
}

// reservations returns those that are still to come or under way, by their starts.
func (c *Chart) reservations(entries []reservation.Entry) (rows []*row) {
	for i := range entries {
		e := &entries[i]
		if phase := e.Phase(c.now); phase != reservation.Upcoming && phase != reservation.Active {
			continue
		}
		r := &row{kind: reserved, name: e.Name, queue: strings.Join(e.Queues, ","), count: len(e.Status.Nodes), nodes: e.Status.Nodes, from: e.Start, until: e.End}
		if len(e.Queues) == 0 {
			r.kind, r.queue = maintenance, "(maintenance)"
		}
		if r.note = "until " + c.when(e.End); e.Start.After(c.now) {
			r.note = "from " + c.when(e.Start)
		}
		if holders := len(e.Status.InTheWay); holders > 0 {
			r.note += fmt.Sprintf(", %d in its way", holders)
		}
		rows = append(rows, r)
	}
	slices.SortStableFunc(rows, func(a, b *row) int { return a.from.Compare(b.from) })
	return rows
}

// fold returns at most limit rows, of which the last may sum up all the rest.
func fold(rows []*row, limit int) []*row {
	if limit == 0 || len(rows) <= limit {
		return rows
	}
	rest := &row{parts: rows[limit-1:]}
	rest.name = fmt.Sprintf("%d more", len(rest.parts))
	undated := 0
	for _, r := range rest.parts {
		rest.count += r.count
		if r.kind == unknown {
			undated++
		}
	}
	if undated > 0 {
		rest.note = fmt.Sprintf("%d with no estimate", undated)
	}
	return append(slices.Clip(rows[:limit-1]), rest)
}

func (c *Chart) countNodes(nodes []allocator.Node) {
	counts := map[string]int{}
	for i := range nodes {
		switch n, r := &nodes[i], &nodes[i].Record; {
		case r.Owner.UID != "" && !r.Standby:
			counts["held"]++
		case r.Reason == reason.Maintenance:
			counts["in maintenance"]++
		case !n.InPool:
			continue
		case r.Takeable() && n.Unusable() == "":
			counts["idle"]++
		default:
			counts["out of use"]++
		}
		c.size++
	}
	c.summary = fmt.Sprintf("Nodes at %s: %d in all", c.now.Format("Mon 2 Jan 15:04 MST"), c.size)
	for _, state := range []string{"held", "idle", "in maintenance", "out of use"} {
		if counts[state] > 0 {
			c.summary += fmt.Sprintf(", %d %s", counts[state], state)
		}
	}
}

// profile returns how many nodes the rows have together at the start of each of so many equal steps.
func (c *Chart) profile(rows []*row, steps int) []int {
	counts := make([]int, steps+1)
	for _, r := range rows {
		if from, until, shown := c.extent(r); shown {
			counts[int(math.Ceil(from*float64(steps)))] += r.count
			counts[int(math.Ceil(until*float64(steps)))] -= r.count
		}
	}
	for i := 1; i < steps; i++ {
		counts[i] += counts[i-1]
	}
	return counts[:steps]
}
