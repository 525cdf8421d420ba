package queuetest

// This file has the rules for keeping tickets.

import (
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/conformance"
)

// full returns a ticket in which every field is set, but for the tolerations, which are the backend's.
func (s *suite) full() queue.Ticket {
	at := func(ms int) time.Time {
		return time.Date(2030, time.January, 2, 3, 4, 5, ms*int(time.Millisecond), time.UTC)
	}
	lasting := func(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }
	t := s.ticket(s.roomy, 2)
	t.Owner.Created, t.Arrived, t.Promised, t.Started = at(1), at(2), at(3), at(4)
	t.Pool, t.Earmarked = "gpus", []string{"e"}
	t.Generation, t.Size, t.Available, t.Ended, t.EndedGeneration = 7, 3, true, queue.DurationOver, 6
	t.AskedDuration, t.Extension = lasting(2*time.Hour), &metav1.Duration{} // No end is asked for.
	t.Terms = queue.Terms{
		Queue: s.roomy, Restricted: true, Priority: -5, Duration: lasting(time.Hour + time.Millisecond),
		Preemptible: true, After: lasting(time.Minute), Notice: lasting(time.Second), MinNodes: 1,
	}
	t.Request = queue.Request{
		Count: 2, Extra: 1, Replacement: true, Standby: true, Names: []string{"b", "a"}, TopologyKey: "rack", Domain: ptr.To(""),
		Selector: &metav1.LabelSelector{
			MatchLabels:      map[string]string{"example.com/gpu": "h100"},
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "old", Operator: metav1.LabelSelectorOpDoesNotExist}},
		},
		Tolerations: []corev1.Toleration{{Key: "spark", Value: "dedicated", Effect: corev1.TaintEffectNoSchedule}},
		Fits:        corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m"), "example.com/gpu": resource.MustParse("8")},
		Tested:      []string{"fabric"},
		Clears:      queue.Clears{Pods: true, Caches: true, Steps: []string{"mount"}},
		Prefers:     queue.Prefers{Recipe: "recipe", Caches: []string{"inputs"}, Images: []string{"spark:4"}, Not: []string{"d"}},
	}
	t.Grant = &queue.Grant{State: queue.Accepted, At: at(6), Nodes: []string{"a", "b"}, Duration: lasting(3 * time.Hour), Passing: true, Limit: ptr.To(0)}
	t.Notice = &queue.Notice{Until: at(5), Nodes: []string{"c"}, For: "another"}
	return t
}

// assertSame ignores the version, and the zones of times.
func (s *suite) assertSame(want, got queue.Ticket) {
	s.t.Helper()
	want.Version = got.Version
	assert.Empty(s.t, cmp.Diff(want, got), "what was put (-) and what is read (+)")
}

func (s *suite) readsOwnWrites() {
	want := s.full()
	got := s.put(want)
	s.assertSame(want, got)
	assert.NotEmpty(s.t, got.Version)
}

func (s *suite) clearsFields() {
	first := s.put(s.full())
	bare := queue.Ticket{Owner: first.Owner, Version: first.Version}
	second := s.put(bare)
	s.assertSame(bare, second)
	assert.NotEqual(s.t, first.Version, second.Version)
}

func (s *suite) selects() {
	mine, theirs := s.put(s.ticket(s.roomy, 0)), s.ticket(s.roomy, 0)
	theirs.Owner.Manager, theirs.Owner.Name = "another", mine.Owner.Name
	assert.Empty(s.t, conformance.Must(s.t, s.reader(s.backend, theirs)), "the tickets of another UID with the same name")

	require.NoError(s.t, s.peer.Put(s.t.Context(), theirs))
	conformance.Await(s.t, "both managers' tickets are listed", s.reader(s.backend, queue.Ticket{}), func(all []queue.Ticket) bool {
		return listed(all, mine) && listed(all, theirs)
	})
	read := conformance.Must(s.t, s.reader(s.backend, theirs))
	require.Len(s.t, read, 1)
	s.assertSame(theirs, read[0])
}

func (s *suite) refusesStale() {
	unstored := s.ticket(s.roomy, 0)
	first := s.put(unstored)
	edited := first
	edited.Generation++
	second := s.put(edited)

	first.Generation, unstored.Generation = 99, 99
	for _, backend := range []queue.Backend{s.peer, s.backend} {
		assert.ErrorIs(s.t, backend.Put(s.t.Context(), first), paddock.ErrConflict, "with an old version")
		assert.ErrorIs(s.t, backend.Put(s.t.Context(), unstored), paddock.ErrConflict, "with no version")
	}
	assert.Equal(s.t, []queue.Ticket{second}, conformance.Must(s.t, s.reader(s.backend, second)))

	require.NoError(s.t, s.backend.Remove(s.t.Context(), second))
	assert.ErrorIs(s.t, s.backend.Put(s.t.Context(), second), paddock.ErrConflict, "after its removal")
	s.put(unstored)
	assert.ErrorIs(s.t, s.backend.Put(s.t.Context(), second), paddock.ErrConflict, "after it was stored anew")
}

func (s *suite) hasOneWinner() {
	t, backends := s.ticket(s.roomy, 0), []queue.Backend{s.backend, s.peer}
	// The first round races to create it, and the second to change it.
	for round := range 2 {
		generation := func(i int) int64 { return int64(100*round + i + 1) }
		winner := conformance.Race(s.t, 8, func(i int) error {
			mine := t
			mine.Generation = generation(i)
			return backends[i%2].Put(s.t.Context(), mine)
		})
		for _, backend := range backends {
			t = conformance.Await(s.t, "the winner's ticket is read", s.reader(backend, t), func(read []queue.Ticket) bool {
				return len(read) == 1 && read[0].Generation == generation(winner)
			})[0]
		}
	}
}

// generationIn returns that of the ticket of t's owner, or 0 if a read shows none.
func (s *suite) generationIn(backend queue.Backend, q queue.Query, t queue.Ticket) int64 {
	s.t.Helper()
	read, err := backend.Tickets(s.t.Context(), q)
	require.NoError(s.t, err)
	at := slices.IndexFunc(read, func(other queue.Ticket) bool { return other.Owner.UID == t.Owner.UID })
	if at < 0 {
		return 0
	}
	return read[at].Generation
}

func (s *suite) readsFresh() {
	unstored := s.ticket(s.roomy, 0)
	for _, q := range []queue.Query{{Fresh: true}, {Fresh: true, Owner: unstored.Owner.UID}} {
		t := unstored
		for range 3 {
			t.Generation++
			t = s.put(t)
			assert.Equal(s.t, t.Generation, s.generationIn(s.peer, q, t), "%+v", q)
		}
		require.NoError(s.t, s.backend.Remove(s.t.Context(), t))
		assert.Zero(s.t, s.generationIn(s.peer, q, t), "%+v after its removal", q)
	}
}

func (s *suite) neverGoesBack() {
	t := s.ticket(s.roomy, 0)
	cached := []queue.Query{{}, {Owner: t.Owner.UID}}
	for range 10 {
		t.Generation++
		t = s.put(t)
		// The peer learns of it ahead of any cache, and the news of earlier writes may still be on its way to both.
		seen := s.generationIn(s.peer, queue.Query{Owner: t.Owner.UID, Fresh: true}, t)
		for _, q := range cached {
			assert.Equal(s.t, seen, s.generationIn(s.peer, q, t), "%+v after a fresh read", q)
			assert.Equal(s.t, t.Generation, s.generationIn(s.backend, q, t), "%+v after a put", q)
		}
	}
}

func (s *suite) removes() {
	t, other := s.ticket(s.roomy, 1), s.put(s.ticket(s.roomy, 0))
	s.put(t)
	for range 2 {
		require.NoError(s.t, s.backend.Remove(s.t.Context(), t))
		all := conformance.Must(s.t, s.reader(s.backend, queue.Ticket{}))
		assert.False(s.t, listed(all, t), "the removed ticket is listed")
		assert.True(s.t, listed(all, other), "another owner's ticket is listed")
	}
}

func (s *suite) announces() {
	t := s.ticket(s.roomy, 0)
	for _, change := range []func(){
		func() { t = s.put(t) },
		func() { t.Generation++; t = s.put(t) },
		func() { require.NoError(s.t, s.backend.Remove(s.t.Context(), t)) },
	} {
		await := conformance.Watch(s.t, s.peer)
		change()
		await(func(e paddock.Event) bool { return e.Pool && e.Owner == t.Owner.UID })
	}
}
