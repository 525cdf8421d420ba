package storetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/conformance"
)

func (s *suite) listsIdle() {
	n := s.add()
	object := s.h.Node(s.t, n.Name)
	assert.NotEmpty(s.t, n.ID)
	assert.Equal(s.t, object.UID, n.UID)
	assert.Equal(s.t, object.Status.NodeInfo.BootID, n.BootID)
	assert.Zero(s.t, n.Record)
	assert.Empty(s.t, n.Unreadable)
	assert.Zero(s.t, n.UnreachableSince)
	assert.Contains(s.t, s.names(allocator.Query{}), n.Name)
}

func (s *suite) readsOwnWrites() {
	n, r := s.add(), claim()
	for _, r.State = range []allocator.State{allocator.Preparing, allocator.Open, allocator.Draining, allocator.Wiping} {
		written := s.update(n, r)
		assert.Equal(s.t, n.NodeRef, written.NodeRef)
		assert.Equal(s.t, r, written.Record)
		assert.NotEqual(s.t, n.Version, written.Version)
		n = s.get(n.Name, false)
		assert.Equal(s.t, r, n.Record)
		assert.Equal(s.t, written.Version, n.Version)
		assert.Equal(s.t, []string{n.Name}, s.names(allocator.Query{Cluster: r.Owner.Label()}))
	}
}

func (s *suite) refusesStale() {
	idle, first, second := s.add(), claim(), claim()
	held := s.update(idle, first)
	_, err := s.try(s.peer, idle, second)
	require.ErrorIs(s.t, err, paddock.ErrConflict, "a claim of a claimed node")

	s.update(s.update(held, allocator.Record{}), second)
	for _, store := range []allocator.NodeStore{s.store, s.peer} {
		_, err = s.try(store, held, allocator.Record{})
		require.ErrorIs(s.t, err, paddock.ErrConflict, "a former owner's release")
	}
	assert.Equal(s.t, second, s.get(idle.Name, true).Record)
}

func (s *suite) hasOneWinner() {
	n, records := s.add(), make([]allocator.Record, 8)
	winner := conformance.Race(s.t, len(records), func(i int) error {
		records[i] = claim()
		_, err := s.try([]allocator.NodeStore{s.store, s.peer}[i%2], n, records[i])
		return err
	})
	assert.Equal(s.t, records[winner], s.get(n.Name, true).Record)
}

func (s *suite) readsFresh() {
	n, r := s.add(), claim()
	for r.Generation = 1; r.Generation <= 5; r.Generation++ {
		var err error
		n, err = s.try(s.peer, n, r)
		require.NoError(s.t, err)
		assert.Equal(s.t, r, s.get(n.Name, true).Record)
		assert.Equal(s.t, r, s.get(n.Name, false).Record)
	}
}

// deleted returns a claimed node as it was before its Node was deleted.
func (s *suite) deleted() allocator.Node {
	n := s.update(s.add(), claim())
	s.h.DeleteNode(s.t, n.Name)
	conformance.Eventually(s.t, func(c *assert.CollectT) {
		nodes, err := s.store.List(s.t.Context(), allocator.Query{Names: []string{n.Name}})
		require.NoError(c, err)
		for _, left := range nodes { // A store that outlives Nodes keeps the machine and its record.
			assert.Equal(c, "NodeMissing", left.Unusable())
			assert.Equal(c, n.Record, left.Record)
		}
	})
	return n
}

func (s *suite) refusesDeleted() {
	n := s.deleted()
	_, err := s.try(s.store, n, claim())
	require.ErrorIs(s.t, err, paddock.ErrGone)

	left, err := s.store.List(s.t.Context(), allocator.Query{Names: []string{n.Name}, Fresh: true})
	require.NoError(s.t, err)
	for _, machine := range left {
		assert.Empty(s.t, machine.UID, "the update must not create the Node")
		assert.Zero(s.t, s.update(machine, allocator.Record{}).Record, "a machine with no Node can be released")
	}
}

func (s *suite) refusesRecreated() {
	old := s.add()
	s.h.DeleteNode(s.t, old.Name)
	s.h.AddNode(s.t, old.Name)
	s.await(s.store, old.Name, func(n allocator.Node) bool { return n.UID != "" && n.UID != old.UID })
	_, err := s.try(s.store, old, claim())
	require.ErrorIs(s.t, err, paddock.ErrGone)
	assert.Zero(s.t, s.get(old.Name, true).Record)
	conformance.AssertFence(s.t, s.h.Node(s.t, old.Name), paddock.Fence{})
}

func (s *suite) keepsOthersChanges() {
	n := s.add()
	s.h.EditNode(s.t, n.Name, func(object *corev1.Node) {
		conformance.Meddle(object)
		object.Spec.Unschedulable = true
	})
	n = s.update(n, claim())
	conformance.AssertMeddled(s.t, s.h.Node(s.t, n.Name))
	s.update(n, allocator.Record{})
	conformance.AssertMeddled(s.t, s.h.Node(s.t, n.Name))
	s.await(s.store, n.Name, func(n allocator.Node) bool { return n.Cordoned && n.Labels["example.com/rack"] == "r7" })
}

func (s *suite) leavesNoTrace() {
	n := s.add()
	before := s.h.Node(s.t, n.Name)
	assert.Zero(s.t, s.update(s.update(n, claim()), allocator.Record{}).Record)
	after := s.h.Node(s.t, n.Name)
	assert.Equal(s.t, before.Labels, after.Labels)
	for key, value := range after.Annotations {
		if key != "node.alpha.kubernetes.io/ttl" { // A controller adds it in its own time.
			assert.Equal(s.t, before.Annotations[key], value, key)
		}
	}
	conformance.AssertFence(s.t, after, paddock.Fence{})
}

func (s *suite) writesFence() {
	n, r := s.add(), claim()
	write := func(fence paddock.Fence) {
		var err error
		n, err = s.store.Update(s.t.Context(), allocator.Change{From: n, Record: r, Fence: fence})
		require.NoError(s.t, err)
		if !n.HoldsFence {
			fence = paddock.Fence{}
		}
		conformance.AssertFence(s.t, s.h.Node(s.t, n.Name), fence)
	}
	fences := conformance.Fences(r.Owner.Label())
	for _, fence := range fences {
		write(fence)
	}
	for _, tamper := range conformance.Tampering() {
		write(fences[0])
		if n.HoldsFence {
			s.h.EditNode(s.t, n.Name, tamper)
			n = s.get(n.Name, true)
		}
		write(fences[0])
	}
}

func (s *suite) selects() {
	r := claim()
	held, labelled, idle := s.update(s.add(), r), s.add(), s.add()
	s.update(s.add(), claim())
	s.h.EditNode(s.t, labelled.Name, func(n *corev1.Node) { n.Labels[paddock.ClusterKey] = r.Owner.Label() })
	s.await(s.store, labelled.Name, func(n allocator.Node) bool { return n.Labels[paddock.ClusterKey] != "" })

	assert.ElementsMatch(s.t, []string{held.Name, labelled.Name}, s.names(allocator.Query{Cluster: r.Owner.Label()}))
	assert.ElementsMatch(s.t, []string{held.Name, idle.Name}, s.names(allocator.Query{Names: []string{idle.Name, "no-such-node", held.Name}}))
	assert.Empty(s.t, s.names(allocator.Query{Cluster: "nobody"}))
}

func (s *suite) findsOutsidePool() {
	r := claim()
	n := s.update(s.add(), r)
	s.h.LeavePool(s.t, n.Name)
	n = s.await(s.store, n.Name, func(n allocator.Node) bool { return !n.InPool })
	assert.Equal(s.t, []string{n.Name}, s.names(allocator.Query{Cluster: r.Owner.Label()}))
	assert.Contains(s.t, s.names(allocator.Query{}), n.Name)

	s.update(n, allocator.Record{})
	assert.NotContains(s.t, s.names(allocator.Query{}), n.Name)
	assert.Equal(s.t, []string{n.Name}, s.names(allocator.Query{Names: []string{n.Name}}))
}

func (s *suite) reportsUnreadable() {
	idle := s.add()
	s.h.SetStored(s.t, idle.Name, `{"version":99,"state":"Open"}`)
	n := s.await(s.store, idle.Name, func(n allocator.Node) bool { return n.Unreadable != "" })
	assert.Contains(s.t, n.Unreadable, "version 99")
	assert.Zero(s.t, n.Record)
	_, err := s.try(s.store, idle, claim())
	require.ErrorIs(s.t, err, paddock.ErrConflict)
}

func (s *suite) keepsNewerFields() {
	n := s.add()
	s.h.SetStored(s.t, n.Name, `{"version":1,"state":"Quarantined","future":{"a":1}}`)
	n = s.await(s.store, n.Name, func(n allocator.Node) bool { return n.Record.State == allocator.Quarantined })
	r := n.Record
	r.Reason = "Edited"
	s.update(n, r)
	stored, err := allocator.Encode(s.get(n.Name, true).Record)
	require.NoError(s.t, err)
	assert.JSONEq(s.t, `{"version":4,"state":"Quarantined","reason":"Edited","future":{"a":1}}`, stored)
}

func (s *suite) announces() {
	n, r := s.add(), claim()
	await := conformance.Watch(s.t, s.store)
	_, err := s.try(s.peer, n, r)
	require.NoError(s.t, err)
	await(func(e paddock.Event) bool { return e.Pool })
	await(func(e paddock.Event) bool { return e.Owner == r.Owner.UID })
	assert.Equal(s.t, r, s.await(s.store, n.Name, func(n allocator.Node) bool { return n.Record.Claim != "" }).Record)

	await = conformance.Watch(s.t, s.store)
	s.h.EditNode(s.t, n.Name, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	await(func(e paddock.Event) bool { return e.Node == n.Name || e.Owner == r.Owner.UID })
}
