// Package isolationtest tests the backends of package isolation against their
// contracts: [Run] an Isolator, and [RunDrainer], [RunWorkspace] and [RunGuard] the others.
// A drainer must also pass [RunGraceLimiter] and [RunDemand].
//
// The engine's promises rest on those contracts, so no rule can be skipped. The
// in-memory backends and the Kubernetes ones keep the same rules.
package isolationtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation"
)

// Harness gives the suite an isolator, and acts on Nodes behind its back. Its
// methods fail the test if they cannot do their work, and need not wait until
// an isolator shows it. The suite makes up node names.
type Harness interface {
	// NewIsolator returns an isolator that is ready for use until t ends. Each has
	// its own caches, if any, as in another process.
	NewIsolator(t *testing.T) isolation.Isolator
	// AddNode creates a Node in the pool. After DeleteNode it is called again with the same name.
	AddNode(t *testing.T, name string)
	// DeleteNode deletes a Node.
	DeleteNode(t *testing.T, name string)
	// Node reads a Node, uncached.
	Node(t *testing.T, name string) *corev1.Node
	// EditNode changes a Node's metadata and spec.
	EditNode(t *testing.T, name string, edit func(*corev1.Node))
}

// Run checks each rule in a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	isolator, peer := h.NewIsolator(t), h.NewIsolator(t)
	setUp := func(t *testing.T) *suite { return &suite{t: t, h: h, isolator: isolator, peer: peer} }
	conformance.Run(t, setUp, []conformance.Rule[*suite]{
		{Text: "each fence is written exactly and read back at once", Check: (*suite).writesFences},
		{Text: "states come in the order asked", Check: (*suite).keepsOrder},
		{Text: "a late write conflicts even after the fence is gone", Check: (*suite).refusesLate},
		{Text: "one of many racing writes wins", Check: (*suite).hasOneWinner},
		{Text: "a deleted or re-created node is gone", Check: (*suite).refusesGone},
		{Text: "others' changes are no conflict and stay", Check: (*suite).keepsOthersChanges},
		{Text: "tampering is announced, seen and repaired", Check: (*suite).repairs},
	})
}

type suite struct {
	t              *testing.T
	h              Harness
	isolator, peer isolation.Isolator
}

var fenced = paddock.Fence{Cluster: "etl", Closed: paddock.ClosedPreparing}

func (s *suite) add(name string) isolation.FenceState {
	s.h.AddNode(s.t, name)
	ref := paddock.NodeRef{ID: name, Name: name, UID: s.h.Node(s.t, name).UID}
	exists := func(state isolation.FenceState) bool { return !state.Gone }
	s.await(s.peer, ref, exists)
	return s.await(s.isolator, ref, exists)
}

func (s *suite) await(i isolation.Isolator, ref paddock.NodeRef, ok func(isolation.FenceState) bool) (state isolation.FenceState) {
	s.t.Helper()
	conformance.Eventually(s.t, func(c *assert.CollectT) {
		states, err := i.Observe(s.t.Context(), []paddock.NodeRef{ref})
		require.NoError(c, err)
		require.Len(c, states, 1)
		require.True(c, ok(states[0]), "the isolator shows %+v", states[0])
		state = states[0]
	})
	return state
}

// set writes a fence, which the very next read must show.
func (s *suite) set(from isolation.FenceState, to paddock.Fence) isolation.FenceState {
	s.t.Helper()
	want := isolation.FenceState{Node: from.Node, Fence: to, Epoch: from.Epoch + 2}
	require.NoError(s.t, s.isolator.Set(s.t.Context(), from, to, want.Epoch))
	states, err := s.isolator.Observe(s.t.Context(), []paddock.NodeRef{from.Node})
	require.NoError(s.t, err)
	require.Equal(s.t, []isolation.FenceState{want}, states)
	return want
}

func (s *suite) writesFences() {
	state := s.add(conformance.Name())
	assert.Equal(s.t, isolation.FenceState{Node: state.Node}, state)
	for _, fence := range conformance.Fences("etl") {
		state = s.set(state, fence)
		conformance.AssertFence(s.t, s.h.Node(s.t, state.Node.Name), fence)
	}
}

func (s *suite) keepsOrder() {
	a, b := s.set(s.add(conformance.Name()), fenced), s.add(conformance.Name())
	unknown := isolation.FenceState{Node: paddock.NodeRef{ID: "x", Name: "no-such-node", UID: "x"}, Gone: true}
	unnamed := isolation.FenceState{Node: paddock.NodeRef{ID: "machine"}, Gone: true}
	states, err := s.isolator.Observe(s.t.Context(), []paddock.NodeRef{b.Node, unknown.Node, a.Node, unnamed.Node})
	require.NoError(s.t, err)
	assert.Equal(s.t, []isolation.FenceState{b, unknown, a, unnamed}, states)
}

func (s *suite) refusesLate() {
	first := s.add(conformance.Name())
	s.set(s.set(first, fenced), paddock.Fence{})
	for _, i := range []isolation.Isolator{s.isolator, s.peer} {
		require.ErrorIs(s.t, i.Set(s.t.Context(), first, fenced, 100), paddock.ErrConflict)
	}
	conformance.AssertFence(s.t, s.h.Node(s.t, first.Node.Name), paddock.Fence{})
}

func (s *suite) hasOneWinner() {
	from, fences := s.add(conformance.Name()), make([]paddock.Fence, 8)
	winner := conformance.Race(s.t, len(fences), func(i int) error {
		fences[i].Cluster = conformance.Name()
		return []isolation.Isolator{s.isolator, s.peer}[i%2].Set(s.t.Context(), from, fences[i], 1)
	})
	conformance.AssertFence(s.t, s.h.Node(s.t, from.Node.Name), fences[winner])
}

func (s *suite) refusesGone() {
	old := s.add(conformance.Name())
	gone := func(state isolation.FenceState) bool { return state.Gone }
	s.h.DeleteNode(s.t, old.Node.Name)
	require.ErrorIs(s.t, s.isolator.Set(s.t.Context(), old, fenced, 1), paddock.ErrGone)
	s.await(s.isolator, old.Node, gone)

	s.add(old.Node.Name)
	require.ErrorIs(s.t, s.isolator.Set(s.t.Context(), old, fenced, 1), paddock.ErrGone)
	s.await(s.isolator, old.Node, gone)
	conformance.AssertFence(s.t, s.h.Node(s.t, old.Node.Name), paddock.Fence{})
}

func (s *suite) keepsOthersChanges() {
	state := s.add(conformance.Name())
	s.h.EditNode(s.t, state.Node.Name, conformance.Meddle)
	for _, fence := range conformance.Fences("etl") {
		state = s.set(state, fence)
		conformance.AssertMeddled(s.t, s.h.Node(s.t, state.Node.Name))
	}
	assert.NotContains(s.t, s.h.Node(s.t, state.Node.Name).Annotations, conformance.ClusterAutoscaler)
}

func (s *suite) repairs() {
	for _, tamper := range conformance.Tampering() {
		intact := s.set(s.add(conformance.Name()), fenced)
		name := intact.Node.Name
		await := conformance.Watch(s.t, s.isolator)
		s.h.EditNode(s.t, name, tamper)
		await(func(e paddock.Event) bool { return e.Node == name })
		damaged := s.await(s.isolator, intact.Node, func(state isolation.FenceState) bool { return state.Damaged || state.Fence != fenced })
		assert.Equal(s.t, intact.Epoch, damaged.Epoch)
		s.set(damaged, fenced)
		conformance.AssertFence(s.t, s.h.Node(s.t, name), fenced)
	}
}
