// Package reservationtest tests a [reservation.Backend] against its contract.
package reservationtest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/internal/conformance"
)

// Harness does what an administrator would.
type Harness interface {
	// NewReservations returns a backend that is ready for use, and shares no memory with any other.
	NewReservations(t *testing.T) reservation.Backend
	// Reserve makes a reservation, or edits the one of that name. It need not heed r.Created.
	Reserve(t *testing.T, r queue.Reservation)
	// Cancel deletes one. One that is gone is no error.
	Cancel(t *testing.T, name string)
}

// Run checks each rule of the contract in a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	conformance.Run(t, func(t *testing.T) *suite { return &suite{t, h, h.NewReservations(t)} }, []conformance.Rule[*suite]{
		{Text: "a reservation is listed as it was made, in the order of names", Check: (*suite).lists},
		{Text: "an edit wakes all, keeps the status and raises the generation", Check: (*suite).showsEdits},
		{Text: "a report replaces the whole status, and shows at once", Check: (*suite).reports},
		{Text: "a report reaches no reservation but its own", Check: (*suite).sparesSuccessor},
	})
}

type suite struct {
	t       *testing.T
	h       Harness
	backend reservation.Backend
}

func (s *suite) reserve(name string) (queue.Reservation, reservation.Entry) {
	start := time.Date(2030, 1, 8, 6, 0, 0, 0, time.UTC)
	r := queue.Reservation{
		Name: name, Start: start, End: start.Add(36 * time.Hour), Names: []string{"n1", "n2"}, Count: 1, Queues: []string{"research"},
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"rack": "7"}},
	}
	s.h.Reserve(s.t, r)
	s.t.Cleanup(func() { s.h.Cancel(s.t, name) })
	return r, s.await("it is listed", name, func(e reservation.Entry) bool { return e.UID != "" })
}

// reader returns a function that reads one entry, which is zero if there is none.
func (s *suite) reader(backend reservation.Backend, name string) func() (reservation.Entry, error) {
	return func() (reservation.Entry, error) {
		all, err := backend.List(s.t.Context())
		if i := slices.IndexFunc(all, func(e reservation.Entry) bool { return e.Name == name }); i >= 0 {
			return all[i], err
		}
		return reservation.Entry{}, err
	}
}

func (s *suite) await(what, name string, ok func(reservation.Entry) bool) reservation.Entry {
	s.t.Helper()
	return conformance.Await(s.t, what, s.reader(s.backend, name), ok)
}

func (s *suite) lists() {
	name := conformance.Name()
	s.reserve(name + "b")
	made, listed := s.reserve(name + "a")
	assert.False(s.t, listed.Created.IsZero(), "the time at which it was made")
	made.Created = listed.Created
	assert.Equal(s.t, made, listed.Reservation)
	assert.Empty(s.t, listed.Fault)

	all, err := s.backend.List(s.t.Context())
	require.NoError(s.t, err)
	assert.True(s.t, slices.IsSortedFunc(all, func(a, b reservation.Entry) int { return strings.Compare(a.Name, b.Name) }))
}

func (s *suite) showsEdits() {
	r, before := s.reserve(conformance.Name())
	before.Status.Phase = reservation.Upcoming
	require.NoError(s.t, s.backend.Report(s.t.Context(), before))

	awaitEvent := conformance.Watch(s.t, s.backend)
	r.End = r.End.Add(time.Hour)
	s.h.Reserve(s.t, r)
	awaitEvent(func(e paddock.Event) bool { return e.Pool && e.All })
	after := s.await("it ends later", r.Name, func(e reservation.Entry) bool { return e.End.Equal(r.End) })
	assert.Greater(s.t, after.Generation, before.Generation)
	assert.Equal(s.t, before.UID, after.UID)
	assert.Equal(s.t, before.Created, after.Created)
	assert.Equal(s.t, reservation.Upcoming, after.Status.Phase)
}

func (s *suite) reports() {
	r, e := s.reserve(conformance.Name())
	peer := s.h.NewReservations(s.t)
	full := queue.Booking{Nodes: []string{"n1"}, InTheWay: []paddock.Owner{conformance.Owner()}, Problems: []string{"n2 is not in the pool"}}
	for _, booking := range []queue.Booking{full, {}} {
		e.Status = e.StatusOf("main", booking, r.Start)
		require.NoError(s.t, s.backend.Report(s.t.Context(), e))
		isStored := func(read reservation.Entry) bool { return equality.Semantic.DeepEqual(read.Status, e.Status) }
		read := conformance.Must(s.t, s.reader(s.backend, r.Name))
		assert.True(s.t, isStored(read), "reported %+v, and read %+v", e.Status, read.Status)
		assert.Equal(s.t, e.Generation, read.Generation)
		conformance.Await(s.t, "another backend has the status", s.reader(peer, r.Name), isStored)
	}
}

func (s *suite) sparesSuccessor() {
	r, first := s.reserve(conformance.Name())
	first.Status.Phase = reservation.Active
	s.h.Cancel(s.t, r.Name)
	require.NoError(s.t, s.backend.Report(s.t.Context(), first))
	s.await("it is gone", r.Name, func(e reservation.Entry) bool { return e.UID == "" })

	s.reserve(r.Name)
	require.NoError(s.t, s.backend.Report(s.t.Context(), first))
	second := conformance.Must(s.t, s.reader(s.backend, r.Name))
	assert.NotEqual(s.t, first.UID, second.UID)
	assert.Zero(s.t, second.Status)
}
