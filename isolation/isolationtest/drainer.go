package isolationtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation"
)

// DrainerHarness gives the suite a drainer, and acts on pods behind its back. Its
// methods fail the test if they cannot do their work, and need not wait until a
// drainer shows it. The suite makes up the names of nodes, namespaces and pods.
type DrainerHarness interface {
	// NewDrainer returns a drainer that is ready for use until t ends. Each has its
	// own caches, if any, as in another process.
	NewDrainer(t *testing.T) isolation.Drainer
	// AddNode creates a Node on which no pod ends by itself, not even a deleted one.
	AddNode(t *testing.T, name string)
	// AddPod makes a running pod with this Namespace, Name and Node, of which Static,
	// DaemonSet, Exempt, TenantNamespace and Cluster are true. It creates the namespace
	// if need be, and replaces a finished pod of the same name.
	AddPod(t *testing.T, pod isolation.Pod)
	// FinishPod lets a pod succeed.
	FinishPod(t *testing.T, pod isolation.Pod)
	// Protect gives a namespace a disruption budget that allows no eviction.
	Protect(t *testing.T, namespace string)
}

// RunDrainer checks each rule in a subtest.
func RunDrainer(t *testing.T, h DrainerHarness) {
	t.Helper()
	drainer := h.NewDrainer(t)
	setUp := func(t *testing.T) *drainerSuite { return &drainerSuite{t: t, h: h, drainer: drainer} }
	conformance.Run(t, setUp, []conformance.Rule[*drainerSuite]{
		{Text: "pods are selected by node and namespace", Check: (*drainerSuite).selects},
		{Text: "a pod is described as it is", Check: (*drainerSuite).describes},
		{Text: "a fresh read sees a new pod, and is never undone", Check: (*drainerSuite).readsFresh},
		{Text: "a fresh read that names no namespace sees a new pod in any", Check: (*drainerSuite).readsAllFresh},
		{Text: "a pod that finishes is announced and no longer listed", Check: (*drainerSuite).dropsFinished},
		{Text: "an evicted or deleted pod is listed while it has grace left", Check: (*drainerSuite).givesGrace},
		{Text: "an abandoned pod stays listed, since it may still run", Check: (*drainerSuite).keepsAbandoned},
		{Text: "a pod that is gone or was replaced is no error, and its replacement stays", Check: (*drainerSuite).goesByUID},
		{Text: "a disruption budget refuses an eviction but not a deletion", Check: (*drainerSuite).honoursBudgets},
	})
}

type drainerSuite struct {
	t       *testing.T
	h       DrainerHarness
	drainer isolation.Drainer
}

func (s *drainerSuite) pods(q isolation.PodQuery) []isolation.Pod {
	s.t.Helper()
	return conformance.Must(s.t, func() ([]isolation.Pod, error) { return s.drainer.Pods(s.t.Context(), q) })
}

// plain describes an ordinary pod, in a new namespace and on a new node.
func (s *drainerSuite) plain() isolation.Pod {
	pod := isolation.Pod{Namespace: conformance.Name(), Name: conformance.Name(), Node: conformance.Name()}
	s.h.AddNode(s.t, pod.Node)
	return pod
}

func where(pod isolation.Pod) isolation.PodQuery {
	return isolation.PodQuery{Nodes: []string{pod.Node}, Namespace: pod.Namespace}
}

func (s *drainerSuite) await(pod isolation.Pod, what string, ok func([]isolation.Pod) bool) []isolation.Pod {
	s.t.Helper()
	return conformance.Await(s.t, what, func() ([]isolation.Pod, error) { return s.drainer.Pods(s.t.Context(), where(pod)) }, ok)
}

// add returns a new pod as the drainer lists it. It must be alone on its node in its namespace.
func (s *drainerSuite) add(pod isolation.Pod) isolation.Pod {
	s.t.Helper()
	s.h.AddPod(s.t, pod)
	return s.await(pod, "the new pod is listed", func(pods []isolation.Pod) bool { return len(pods) == 1 })[0]
}

func (s *drainerSuite) finish(pod isolation.Pod) {
	s.t.Helper()
	s.h.FinishPod(s.t, pod)
	s.await(pod, "the finished pod is no longer listed", func(pods []isolation.Pod) bool { return len(pods) == 0 })
}

func (s *drainerSuite) selects() {
	first := s.add(s.plain())
	beside := s.add(isolation.Pod{Namespace: conformance.Name(), Name: conformance.Name(), Node: first.Node})
	elsewhere := s.plain()
	elsewhere.Namespace = first.Namespace
	elsewhere = s.add(elsewhere)
	both := []string{first.Node, elsewhere.Node, "no-such-node"}
	for _, fresh := range []bool{false, true} {
		assert.ElementsMatch(s.t, []isolation.Pod{first, beside}, s.pods(isolation.PodQuery{Nodes: both[:1], Fresh: fresh}), "one node")
		assert.ElementsMatch(s.t, []isolation.Pod{first, elsewhere}, s.pods(isolation.PodQuery{Nodes: both, Namespace: first.Namespace, Fresh: fresh}), "one namespace")
		assert.Empty(s.t, s.pods(isolation.PodQuery{Namespace: first.Namespace, Fresh: fresh}), "no nodes")
	}
}

func (s *drainerSuite) describes() {
	for what, shape := range map[string]func(*isolation.Pod){
		"an ordinary pod":         func(*isolation.Pod) {},
		"a static pod":            func(p *isolation.Pod) { p.Static = true },
		"a DaemonSet's pod":       func(p *isolation.Pod) { p.DaemonSet = true },
		"a placed pod":            func(p *isolation.Pod) { p.Cluster = "etl" },
		"a tenant's pod":          func(p *isolation.Pod) { p.TenantNamespace = true },
		"an exempt pod":           func(p *isolation.Pod) { p.Exempt = true },
		"one of Kubernetes' pods": func(p *isolation.Pod) { p.Namespace, p.Exempt = "kube-system", true },
	} {
		want := s.plain()
		shape(&want)
		s.h.AddPod(s.t, want)
		// What is true of its namespace may show later than the pod.
		got := s.await(want, what+" is listed", func(pods []isolation.Pod) bool {
			return len(pods) == 1 && (pods[0].Exempt || !want.Exempt) && (pods[0].TenantNamespace || !want.TenantNamespace)
		})[0]
		assert.NotEmpty(s.t, got.UID, "the UID of %s", what)
		got.UID, got.Created, got.Controller = "", time.Time{}, ""
		assert.Equal(s.t, want, got, what)
	}
}

func (s *drainerSuite) readsFresh() {
	pod := s.plain()
	for count := 1; count <= 5; count++ {
		pod.Name = conformance.Name()
		s.h.AddPod(s.t, pod)
		fresh := where(pod)
		fresh.Fresh = true
		require.Len(s.t, s.pods(fresh), count, "the fresh read")
		require.Len(s.t, s.pods(where(pod)), count, "the read after it")
	}
}

func (s *drainerSuite) readsAllFresh() {
	node := s.plain().Node
	for count := 1; count <= 3; count++ {
		s.h.AddPod(s.t, isolation.Pod{Namespace: conformance.Name(), Name: conformance.Name(), Node: node})
		require.Len(s.t, s.pods(isolation.PodQuery{Nodes: []string{node}, Fresh: true}), count)
	}
}

func (s *drainerSuite) dropsFinished() {
	pod := s.add(s.plain())
	await := conformance.Watch(s.t, s.drainer)
	s.finish(pod)
	await(func(e paddock.Event) bool { return e.Node == pod.Node })
}

func (s *drainerSuite) stopping(pod isolation.Pod) bool {
	s.t.Helper()
	pods := s.pods(where(pod))
	require.Len(s.t, pods, 1, "a pod that has not stopped must be listed")
	return !pods[0].StopBy.IsZero()
}

func (s *drainerSuite) givesGrace() {
	evicted, deleted := s.add(s.plain()), s.add(s.plain())
	for range 2 {
		require.NoError(s.t, s.drainer.Evict(s.t.Context(), evicted))
		assert.True(s.t, s.stopping(evicted), "the read after an Evict must show StopBy")
		require.NoError(s.t, s.drainer.Delete(s.t.Context(), deleted))
		assert.True(s.t, s.stopping(deleted), "the read after a Delete must show StopBy")
	}
}

func (s *drainerSuite) keepsAbandoned() {
	pod := s.add(s.plain())
	require.NoError(s.t, s.drainer.Delete(s.t.Context(), pod))
	for range 2 {
		require.NoError(s.t, s.drainer.Abandon(s.t.Context(), pod))
		listed := s.pods(where(pod))
		require.Len(s.t, listed, 1)
		assert.True(s.t, listed[0].Abandoned, "the read after an Abandon must show it")
	}
}

func (s *drainerSuite) goesByUID() {
	described := s.plain()
	old := s.add(described)
	s.finish(old)
	replacement := s.add(described)
	require.NotEqual(s.t, old.UID, replacement.UID)
	unknown := old
	unknown.Name = conformance.Name()
	for _, pod := range []isolation.Pod{old, unknown} {
		require.NoError(s.t, s.drainer.Evict(s.t.Context(), pod))
		require.NoError(s.t, s.drainer.Delete(s.t.Context(), pod))
		require.NoError(s.t, s.drainer.Abandon(s.t.Context(), pod))
	}
	fresh := where(replacement)
	fresh.Fresh = true
	assert.Equal(s.t, []isolation.Pod{replacement}, s.pods(fresh))
}

func (s *drainerSuite) honoursBudgets() {
	pod := s.add(s.plain())
	s.h.Protect(s.t, pod.Namespace)
	require.ErrorAs(s.t, s.drainer.Evict(s.t.Context(), pod), new(*paddock.RefusedError))
	assert.False(s.t, s.stopping(pod), "after the refused Evict")
	require.NoError(s.t, s.drainer.Delete(s.t.Context(), pod))
	assert.True(s.t, s.stopping(pod), "after the Delete")
}
