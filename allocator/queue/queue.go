// Package queue is the scheduler: it decides which cluster gets which nodes, and when.
//
// Each cluster has a [Ticket] that says what it waits for and what it has agreed to.
// [Decide] is a pure function of the time, the nodes, the tickets and the queues'
// [Limits]. The engine that holds the pool's [Lease] stores its grants and notices in
// the tickets, and each cluster then acts on its own ticket alone.
//
// A [Backend] keeps the tickets and knows the limits. Package kubequeue does so on
// Kubernetes, package kueue takes the quota from Kueue, and package queuetest tests any other.
// docs/queue.md has the policy in words.
package queue

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
)

// Backend keeps the tickets of a pool, and decides for it. As a [paddock.Notifier] it sends
// an event with Pool set when a decision may have changed, and with Owner set too when a ticket has.
//
// Store a ticket's JSON form with its times to the millisecond or finer. In Decide, call [Decide] with your limits. If
// another system keeps the quotas, put its word on each ticket into [Pool.Admissions] instead. Write to that system
// after the ticket, and set [Admission.Rewrite] whenever the two differ.
type Backend interface {
	// Tickets returns those that the query asks for. Their maps, slices and pointers are shared.
	// Once it has returned a ticket, or Put has stored one, it never returns an older one.
	Tickets(ctx context.Context, q Query) ([]Ticket, error)
	// Put stores a ticket. It fails with [paddock.ErrConflict] unless the stored
	// one has t.Version, or there is none and t.Version is empty.
	Put(ctx context.Context, t Ticket) error
	// Remove deletes the owner's ticket. One that is gone is no error.
	Remove(ctx context.Context, t Ticket) error
	// Decide answers for the pool as given, some of whose tickets may not be
	// stored. It writes nothing, and answers from memory.
	Decide(ctx context.Context, pool Pool) (Decision, error)
}

// Query selects tickets. The zero Query has those of all managers, from a cache.
type Query struct {
	// Owner, if set, leaves only that cluster's.
	Owner types.UID
	// Fresh bypasses any cache. With no Owner it also brings up to date the limits for the next decision, which may end a job.
	Fresh bool
}

// Pool is what a decision is about.
type Pool struct {
	Now time.Time
	// Nodes are all that are in the pool or have a record, sorted by name.
	Nodes   []Node
	Tickets []Ticket
	// Margin is how long it takes from the end of a notice until its nodes are idle.
	Margin time.Duration
	Policy Policy
	// Recent is the use that fair share goes by, up to when any cluster's nodes last changed. So time alone does not reorder the line.
	Recent       []Use
	Reservations []Reservation
	// Admissions is nil unless another system keeps the quotas. It then has that system's word on each ticket.
	Admissions map[types.UID]Admission
}

// Node is a machine, with what its record does not say.
type Node struct {
	*allocator.Node
	// Pods counts the workloads on it. On a node that is idle or on standby they are foreign, and it is
	// occupied for any request that cannot clear them away. On a held one they are what a notice would end.
	Pods int
	// Tenant, if set, is the namespace of all those pods, and says that each has a placement. They are not foreign to that tenant.
	Tenant string
	// Marked says that it has Paddock's marks but no claim, so that nobody can have it.
	Marked bool
	// Obtainable says that it does not exist yet. It is picked only if nothing else will do,
	// and a decision about such nodes is only ever used to learn how many to buy.
	Obtainable bool
}

// Admission is what another system that keeps the quotas allows a ticket.
type Admission struct {
	// Nodes is how many more it may have. They must have Labels.
	Nodes  int
	Labels map[string]string
	// Reason and Message say why it may have too few.
	Reason  Reason
	Message string
	// GiveUp is how many of its nodes it must give up. It gets notice as soon as its terms allow.
	GiveUp int
	// Rewrite asks for the ticket to be Put again, because what the backend made of it has been damaged.
	Rewrite bool
}

// Decision says who gets nodes, who gets notice, and why the others wait.
type Decision struct {
	// Changed are the tickets to store, each with the Version that was read. None of these
	// writes rests on another, so they may be made in any order and any of them may fail.
	Changed []Ticket
	// Standings has an entry for each ticket that is left waiting, for nodes or for more time.
	Standings map[types.UID]Standing
	// Spare names the idle nodes that no waiter has been granted or could use.
	Spare []string
	// Bookings has an entry for each reservation that is not over, by its name.
	Bookings map[string]Booking
	// Again is when time alone changes the decision, or zero.
	Again time.Time
}

// Standing is what a waiter is told. It is not stored: any engine can work it out.
type Standing struct {
	// Reason says why it waits for nodes. Message adds what only the scheduler knows.
	Reason  Reason
	Message string
	// Position starts at 1. It is 0 for a ticket that cannot start as things are.
	Position int
	// Estimate is when it should start, or zero if that is not known.
	Estimate time.Time
	// Promised says that Estimate is a promise, as it is for a head.
	Promised bool
	// Duration comes with an Estimate. It is how long the cluster lasts, with its queue's default, or zero for no end.
	Duration time.Duration
	// Due says that its nodes are free for it, and only the holder of the lease has yet to store the grant. The engine sets it.
	Due bool
	// Denial says why its extension is not granted.
	Denial string
}

// Reason says why a cluster waits.
type Reason string

// The reasons.
const (
	// WaitingForNodes starts once it is its turn and enough nodes are free.
	WaitingForNodes Reason = "WaitingForNodes"
	// OverQuota starts once its queue holds fewer nodes.
	OverQuota Reason = "OverQuota"
	// Unsatisfiable does not start until its spec, its queue or the pool is changed.
	Unsatisfiable Reason = "Unsatisfiable"
)

// Default is the queue of a ticket that names none. Unless there are [Limits] of that name, it has none.
const Default = "default"

// Limits are an administrator's rules for one queue. They only ever stop new claims.
type Limits struct {
	Name string
	// Max is how many nodes the queue may hold, from claim to release. Nil is no limit.
	Max *int32
	// Guaranteed is how many it may hold without borrowing. Only preemptible clusters borrow. Nil is Max.
	Guaranteed *int32
	// Types has further limits for the nodes of some types.
	Types map[string]TypeLimits
	// Weight is its share of the pool in fair share, against other queues' weights. Zero is 1.
	Weight int32
	// MaxDuration is also the duration of a cluster that gives none. Zero is no limit.
	MaxDuration time.Duration
	// MaxPriority is nil for no limit.
	MaxPriority *int32
	// Namespaces, if there are any, are the only ones whose own clusters may use the queue.
	Namespaces []string
	// Fault says why the limits could not be read. The queue then admits nobody.
	Fault string
}
