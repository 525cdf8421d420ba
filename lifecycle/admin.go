package lifecycle

// This file has what an administrator can ask of the engine.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
)

// Nodes returns every node that is in the pool or has a record, sorted by name.
// Their maps and slices are shared, and must not be changed.
func (e *Engine) Nodes(ctx context.Context) ([]allocator.Node, error) {
	list, err := e.list(ctx, allocator.Query{})
	var nodes []allocator.Node
	for _, n := range sortedNodes(list) {
		nodes = append(nodes, *n.Node)
	}
	return nodes, err
}

// Quarantine sets a node aside until [Engine.Unquarantine], outside the reaction budget. A cluster
// that holds it drains it under its own policy first, and takes another if it asks by count.
func (e *Engine) Quarantine(ctx context.Context, name, reason string) error {
	if strings.TrimSpace(reason) == "" {
		return errors.New("give a reason, for whoever finds the node in quarantine")
	}
	return e.editRecord(ctx, name, func(n *allocator.Node) (allocator.Record, error) { return health.Quarantine(n, reason, e.now()) })
}

// ExpireCaches has the caches that a node keeps deleted by the next pass, other than those that a cluster is using.
func (e *Engine) ExpireCaches(ctx context.Context, name string) error {
	return e.editRecord(ctx, name, func(n *allocator.Node) (allocator.Record, error) { return cache.Expire(n.Record, e.now()), nil })
}

// Line is who holds nodes, and who waits for them.
type Line struct {
	// Tickets are those of all managers, sorted by owner.
	Tickets []queue.Ticket
	// Standings has the scheduler's word to each that waits.
	Standings map[types.UID]queue.Standing
	// Reservations are sorted by name. Each has the status that this engine would report.
	Reservations []reservation.Entry
}

// Line asks the scheduler how things stand, and writes nothing.
func (e *Engine) Line(ctx context.Context) (Line, error) {
	r, err := e.decideRound(ctx, freshness{}, nil)
	if err != nil {
		return Line{}, err
	}
	r.awaitLeader()
	return Line{Tickets: r.tickets, Standings: r.standings, Reservations: r.calendar.booked}, nil
}

// Unquarantine takes back an [Engine.Quarantine], and overrules the checks that failed on a node. The next pool pass
// of their manager undoes the reactions, and returns the node once it is wiped.
// For a machine whose Node is gone it waives the wipe, so that it can be retired.
// It never waives the undoing of a step. It also clears the node's links that a group check has in doubt.
func (e *Engine) Unquarantine(ctx context.Context, name string) error {
	doubted, err := e.forgetLinksTo(ctx, name)
	if err != nil {
		return err
	}
	return e.editRecord(ctx, name, func(n *allocator.Node) (allocator.Record, error) { return health.Overrule(n, doubted) })
}

// forgetLinksTo strikes a node from the others' doubts, and reports whether any had one.
func (e *Engine) forgetLinksTo(ctx context.Context, name string) (doubted bool, _ error) {
	list, err := e.list(ctx, allocator.Query{})
	if err != nil {
		return false, err
	}
	forget := func(n *allocator.Node) (allocator.Record, error) { return health.ForgetLinksTo(n, name), nil }
	for _, n := range sortedNodes(list) {
		if slices.ContainsFunc(n.Record.Links, func(link allocator.Link) bool { return link.Peer == name }) {
			if err := e.editRecord(ctx, n.Name, forget); err != nil {
				return false, err
			}
			doubted = true
		}
	}
	return doubted, nil
}

// editRecord replaces a node's record by what edit makes of it, and tries again after a conflict.
func (e *Engine) editRecord(ctx context.Context, name string, edit func(*allocator.Node) (allocator.Record, error)) (err error) {
	const attempts = 5
	for range attempts {
		if err = e.editRecordOnce(ctx, name, edit); !errors.Is(err, paddock.ErrConflict) {
			break
		}
	}
	return err
}

func (e *Engine) editRecordOnce(ctx context.Context, name string, edit func(*allocator.Node) (allocator.Record, error)) error {
	list, err := e.list(ctx, allocator.Query{Names: []string{name}, Fresh: true})
	if err != nil {
		return err
	}
	if len(list) == 0 {
		return fmt.Errorf("there is no node %q", name)
	}
	n := sortedNodes(list)[0].Node
	if n.Unreadable != "" {
		return fmt.Errorf("node %q is left alone: %s", name, n.Unreadable)
	}
	r, err := edit(n)
	if err != nil {
		return err
	}
	_, err = e.backends.Store.Update(ctx, allocator.Change{From: *n, Record: r, Fence: r.Fence()})
	return err
}
