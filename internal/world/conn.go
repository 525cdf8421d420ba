package world

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Kind is a set of objects that one cache holds, and that therefore lag together.
type Kind int

// The kinds. Records are part of Nodes, except in an inventory.
const (
	Nodes Kind = iota
	Records
	Pods
	Tasks
	Workspaces
	Guards
	Volumes
	Tickets
	Machines
	// Kinds is how many there are.
	Kinds
)

// Call is one call of a backend's method.
type Call struct {
	// Backend and Method are as in "Store" and "Update".
	Backend, Method string
	Kind            Kind
	Write           bool
	// Node is empty unless the call concerns exactly one.
	Node string
	// Arg is the method's argument, or a struct of them.
	Arg any
}

// String returns a name such as "Store.Update".
func (c Call) String() string { return c.Backend + "." + c.Method }

// Fault makes a call fail with Err: before it has any effect or, with Lost, after.
type Fault struct {
	Err  error
	Lost bool
}

// Conn is one process's connection to a world, with its own caches and listeners.
type Conn struct {
	// Before and After, if set, surround each call, with no lock held. After
	// gets what really happened, and is left out if the call had no chance of an effect.
	Before func(Call) Fault
	After  func(call Call, result any, err error)

	w         *World
	listeners map[string][]func(paddock.Event)
	// views holds what a stalled cache shows, and held the events that it owes.
	views [Kinds]*State
	held  [Kinds][]delivery
	// asked holds the namespace that each owner last looked at.
	asked map[types.UID]string
	// demanded holds the label of each owner whose placed pods are watched.
	demanded map[types.UID]string
	// reading holds the inputs, as "NAMESPACE/NAME", that are watched for each owner.
	reading map[types.UID][]string
}

// Connect returns a connection whose caches are current.
func (w *World) Connect() *Conn {
	defer w.lock()()
	c := &Conn{w: w, listeners: map[string][]func(paddock.Event){}, asked: map[types.UID]string{}, demanded: map[types.UID]string{}, reading: map[types.UID][]string{}}
	w.conns = append(w.conns, c)
	return c
}

// Close ends the connection's events.
func (c *Conn) Close() {
	defer c.w.lock()()
	c.w.conns = except(c.w.conns, func(other *Conn) bool { return other == c })
}

// Stall stops a cache. It then learns only of the connection's own answered writes and fresh reads.
func (c *Conn) Stall(kind Kind) {
	defer c.w.lock()()
	if c.views[kind] == nil {
		c.views[kind] = c.w.state.Clone()
	}
}

// Resume brings a cache up to date, and reports whether it was stalled.
func (c *Conn) Resume(kind Kind) bool {
	defer c.w.lock()()
	stalled := c.views[kind] != nil
	c.w.outbox = append(c.w.outbox, c.held[kind]...)
	c.views[kind], c.held[kind] = nil, nil
	return stalled
}

// Stalled reports whether a cache is.
func (c *Conn) Stalled(kind Kind) bool {
	defer c.w.lock()()
	return c.views[kind] != nil
}

func (c *Conn) emit(kind Kind, backend string, e paddock.Event) {
	for _, to := range c.listeners[backend] {
		if c.views[kind] != nil {
			c.held[kind] = append(c.held[kind], delivery{to, e})
		} else {
			c.w.outbox = append(c.w.outbox, delivery{to, e})
		}
	}
}

// view returns the state that reads of a kind see.
func (c *Conn) view(kind Kind) *State {
	if v := c.views[kind]; v != nil {
		return v
	}
	return c.w.state
}

// learn brings one machine up to date in a stalled cache.
func (c *Conn) learn(kind Kind, name string) {
	if v := c.views[kind]; v != nil {
		v.put(c.w.state.Machine(name))
	}
}

// backend is what all backends have in common.
type backend struct {
	*Conn
	name string
}

// Notify implements [paddock.Notifier].
func (b backend) Notify(f func(paddock.Event)) {
	defer b.w.lock()()
	b.listeners[b.name] = append(b.listeners[b.name], f)
}

// call runs do under the lock. If do succeeds and its reply arrives, learn updates the caches.
func call[T any](ctx context.Context, b backend, c Call, do func() (T, error), learn func()) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	c.Backend = b.name
	var fault Fault
	if b.Before != nil {
		fault = b.Before(c)
	}
	if fault.Err != nil && !fault.Lost {
		return zero, fault.Err
	}
	result, err := func() (T, error) {
		defer b.w.lock()()
		result, err := do()
		if err == nil && fault.Err == nil && learn != nil {
			learn()
		}
		return result, err
	}()
	if b.After != nil {
		b.After(c, result, err)
	}
	if fault.Err != nil {
		return zero, fault.Err
	}
	return result, err
}

func read[T any](ctx context.Context, b backend, c Call, do func() T) (T, error) {
	return call(ctx, b, c, func() (T, error) { return do(), nil }, nil)
}

func write(ctx context.Context, b backend, c Call, do func() error, learn func()) error {
	c.Write = true
	_, err := call(ctx, b, c, func() (struct{}, error) { return struct{}{}, do() }, learn)
	return err
}

// copyKey makes to agree with from on one key.
func copyKey[K comparable, V any](to, from map[K]V, key K) {
	if v, ok := from[key]; ok {
		to[key] = v
	} else {
		delete(to, key)
	}
}
