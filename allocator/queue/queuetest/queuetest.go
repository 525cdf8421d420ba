// Package queuetest tests a [queue.Backend] against its contract.
//
// It asks how tickets are kept, and what any decision must respect. The order in
// which waiters are served is each backend's own, and is not tested.
package queuetest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/conformance"
)

// Harness gives the suite a backend and queues. Its methods fail the test if they cannot do
// their work, and need not wait until a backend shows it. The suite makes up its nodes, passes
// them to Decide, and tolerates others' tickets. Its owners have no namespace.
type Harness interface {
	// NewBackend returns a backend that is ready for use until t ends. Each has its own
	// caches, if any, as in another process.
	NewBackend(t *testing.T) queue.Backend
	// AddQueue creates a queue that may hold up to limit nodes, of any kind, and has no other rule.
	AddQueue(t *testing.T, name string, limit int32)
}

// Run checks each rule in a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	backend, peer := h.NewBackend(t), h.NewBackend(t)
	roomy := conformance.Name()
	h.AddQueue(t, roomy, 1000)
	setUp := func(t *testing.T) *suite { return &suite{t: t, h: h, backend: backend, peer: peer, roomy: roomy} }
	conformance.Run(t, setUp, []conformance.Rule[*suite]{
		{Text: "a ticket is read back whole and at once", Check: (*suite).readsOwnWrites},
		{Text: "a put clears what its ticket leaves out", Check: (*suite).clearsFields},
		{Text: "tickets are selected by owner, and those of all managers are listed", Check: (*suite).selects},
		{Text: "a put conflicts unless the stored ticket has its version", Check: (*suite).refusesStale},
		{Text: "one of many racing puts wins", Check: (*suite).hasOneWinner},
		{Text: "a fresh read shows another process's writes at once", Check: (*suite).readsFresh},
		{Text: "no read returns an older ticket than an earlier one did", Check: (*suite).neverGoesBack},
		{Text: "a removed ticket is gone at once, and removing it again is no error", Check: (*suite).removes},
		{Text: "changes are announced", Check: (*suite).announces},
		{Text: "deciding answers for a ticket that is not stored, and stores nothing", Check: (*suite).decidesWithoutWriting},
		{Text: "a request gets all its nodes or none, and waits with a reason and a position", Check: (*suite).grantsAllOrNone},
		{Text: "only free and usable nodes that match are granted", Check: (*suite).grantsWhatMatches},
		{Text: "no node is granted twice", Check: (*suite).grantsOnce},
		{Text: "a stored grant stands, and holds its nodes and quota until it is claimed", Check: (*suite).keepsGrant},
		{Text: "a queue's limit holds until nodes are given back", Check: (*suite).keepsQuota},
		{Text: "extra nodes stay within the limit", Check: (*suite).boundsExtra},
		{Text: "a lost node is replaced in a queue that was full", Check: (*suite).replaces},
		{Text: "an unknown queue is unsatisfiable, with a message", Check: (*suite).refusesUnknownQueue},
		{Text: "a grant that is not accepted in time lapses, and blocks nobody", Check: (*suite).lapses},
		{Text: "standby takes what nobody wants, and no quota", Check: (*suite).fillsStandby},
	})
}

type suite struct {
	t             *testing.T
	h             Harness
	backend, peer queue.Backend
	// roomy is a queue whose limit is never reached.
	roomy string
}

// ticket returns a new owner's, which waits for count nodes and is removed when the test ends.
// It is preemptible, because a backend may refuse any other.
func (s *suite) ticket(queueName string, count int) queue.Ticket {
	t := queue.Ticket{
		Owner: conformance.Owner(), Namespace: "tenant", Arrived: time.Now().Truncate(time.Millisecond),
		Terms:   queue.Terms{Queue: queueName, Preemptible: true, Notice: metav1.Duration{Duration: time.Minute}},
		Request: queue.Request{Count: count},
	}
	s.t.Cleanup(func() { assert.NoError(s.t, s.backend.Remove(context.WithoutCancel(s.t.Context()), t)) })
	return t
}

// put returns the ticket as it is then read.
func (s *suite) put(t queue.Ticket) queue.Ticket {
	s.t.Helper()
	require.NoError(s.t, s.backend.Put(s.t.Context(), t))
	read := conformance.Must(s.t, s.reader(s.backend, t))
	require.Len(s.t, read, 1, "the tickets of the owner, just after a Put")
	return read[0]
}

// reader returns a function that reads the tickets of t's owner.
func (s *suite) reader(backend queue.Backend, t queue.Ticket) func() ([]queue.Ticket, error) {
	return func() ([]queue.Ticket, error) { return backend.Tickets(s.t.Context(), queue.Query{Owner: t.Owner.UID}) }
}

// listed reports whether the owner of t is among those of tickets.
func listed(tickets []queue.Ticket, t queue.Ticket) bool {
	return slices.ContainsFunc(tickets, func(other queue.Ticket) bool { return other.Owner.UID == t.Owner.UID })
}
