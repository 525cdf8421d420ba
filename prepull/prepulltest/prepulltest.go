// Package prepulltest tests a [prepull.ImageWarmer] against its contract.
//
// The engine's promises rest on that contract, so no case can be skipped. The
// in-memory warmer and the Kubernetes one pass the same cases.
package prepulltest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/prepull"
)

// Harness gives the suite a warmer and a node to pull on. Its methods fail the
// test if they cannot do their work. The cases run one after another.
type Harness interface {
	// NewWarmer returns a warmer that is ready for use until t ends. Each has its
	// own caches, if any, as in another process.
	NewWarmer(t *testing.T) prepull.ImageWarmer
	// Claim returns a node whose kubelet has seen that its [paddock.ClusterKey]
	// label is the owner's, and a namespace in which pods can be created. It may
	// return the same ones each time.
	Claim(t *testing.T, owner paddock.Owner) (node paddock.NodeRef, namespace string)
	// Images returns at least two images that can be pulled, and one that the registry lacks.
	Images() (present []string, missing string)
	// Step lets a simulated kubelet work. With a real one it does nothing.
	Step()
}

// Run runs every case as a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	warmer, peer := h.NewWarmer(t), h.NewWarmer(t)
	for _, c := range []struct {
		name string
		run  func(*suite)
	}{
		{"a pull ends done with digests and is announced", (*suite).pulls},
		{"starting a key twice runs it once", (*suite).startsOnce},
		{"a missing image says why and can be removed", (*suite).explainsMissing},
		{"a pull on another owner's node is aborted", (*suite).abortsLate},
		{"tasks are listed by owner and by manager", (*suite).selects},
	} {
		t.Run(c.name, func(t *testing.T) {
			owner := conformance.Owner()
			node, namespace := h.Claim(t, owner)
			images, _ := h.Images()
			c.run(&suite{t: t, h: h, warmer: warmer, peer: peer, request: prepull.Request{
				TaskRequest: paddock.TaskRequest{Owner: owner, Node: node, Key: paddock.TaskKey{
					Owner: owner.UID, Node: node.Name, Namespace: namespace, Step: prepull.Step, Fingerprint: "0123456789abcdef", Attempt: 1,
				}},
				Images: slices.Sorted(slices.Values(images)), PullPolicy: corev1.PullIfNotPresent,
			}})
		})
	}
}

type suite struct {
	t            *testing.T
	h            Harness
	warmer, peer prepull.ImageWarmer
	request      prepull.Request
}

func (s *suite) keys(owner paddock.Owner) (keys []paddock.TaskKey) {
	s.t.Helper()
	tasks, err := s.warmer.Observe(s.t.Context(), owner)
	require.NoError(s.t, err)
	for _, task := range tasks {
		keys = append(keys, task.Key)
	}
	return keys
}

// start begins a pull, which the very next read must show.
func (s *suite) start(r prepull.Request) {
	s.t.Helper()
	require.NoError(s.t, s.warmer.Start(s.t.Context(), r))
	require.Contains(s.t, s.keys(r.Owner), r.Key)
}

// await returns the task of r once it satisfies ok. A task that is not listed is zero.
func (s *suite) await(w prepull.ImageWarmer, r prepull.Request, ok func(paddock.Task) bool) (task paddock.Task) {
	s.t.Helper()
	conformance.Eventually(s.t, func(c *assert.CollectT) {
		s.h.Step()
		tasks, err := w.Observe(s.t.Context(), r.Owner)
		require.NoError(c, err)
		task = paddock.Task{}
		if i := slices.IndexFunc(tasks, func(t paddock.Task) bool { return t.Key == r.Key }); i >= 0 {
			task = tasks[i]
		}
		require.True(c, ok(task), "the warmer shows %+v", task)
	})
	return task
}

func ended(t paddock.Task) bool { return t.State != "" && t.State != paddock.TaskRunning }

// remove ends a task, which from then on may only be listed as stopping.
func (s *suite) remove(r prepull.Request) {
	s.t.Helper()
	require.NoError(s.t, s.warmer.Remove(s.t.Context(), r.Key))
	tasks, err := s.warmer.Observe(s.t.Context(), r.Owner)
	require.NoError(s.t, err)
	for _, task := range tasks {
		if task.Key == r.Key {
			assert.Equal(s.t, paddock.TaskStopping, task.State)
		}
	}
	s.await(s.warmer, r, func(t paddock.Task) bool { return t.State == "" })
	require.NoError(s.t, s.warmer.Remove(s.t.Context(), r.Key), "an unknown key")
}

func (s *suite) pulls() {
	r := s.request
	await := conformance.Watch(s.t, s.peer)
	s.start(r)
	task := s.await(s.peer, r, ended)
	await(func(e paddock.Event) bool { return e.Owner == r.Owner.UID })
	require.Equal(s.t, paddock.TaskDone, task.State, task.Message)
	assert.NotEmpty(s.t, task.ID)
	assert.NotZero(s.t, task.Started)
	assert.NotZero(s.t, task.Since)
	for _, image := range r.Images {
		assert.Contains(s.t, task.Digests[image], "sha256:", image)
	}
	s.remove(r)
}

func (s *suite) startsOnce() {
	r := s.request
	s.start(r)
	require.NoError(s.t, s.peer.Start(s.t.Context(), r))
	first := s.await(s.warmer, r, ended)
	s.start(r)
	tasks, err := s.warmer.Observe(s.t.Context(), r.Owner)
	require.NoError(s.t, err)
	require.Len(s.t, tasks, 1)
	assert.Equal(s.t, paddock.TaskDone, tasks[0].State)

	again := r
	again.Key.Attempt++
	s.start(again)
	assert.NotEqual(s.t, first.ID, s.await(s.warmer, again, ended).ID)
	s.remove(r)
	assert.Equal(s.t, []paddock.TaskKey{again.Key}, s.keys(r.Owner))
	s.remove(again)
}

func (s *suite) explainsMissing() {
	r := s.request
	_, missing := s.h.Images()
	r.Images = slices.Sorted(slices.Values([]string{r.Images[0], missing}))
	s.start(r)
	task := s.await(s.warmer, r, func(t paddock.Task) bool { return t.Reason != "" && t.Message != "" || ended(t) })
	assert.Equal(s.t, paddock.TaskRunning, task.State, "the image may yet be pushed")
	assert.Contains(s.t, task.Message, missing)
	s.remove(r)
}

func (s *suite) abortsLate() {
	r := s.request
	r.Owner = conformance.Owner()
	r.Key.Owner = r.Owner.UID
	s.start(r)
	task := s.await(s.warmer, r, ended)
	assert.Equal(s.t, paddock.TaskAborted, task.State)
	assert.NotEmpty(s.t, task.Reason)
	assert.Empty(s.t, task.Digests)
	s.remove(r)
}

func (s *suite) selects() {
	r := s.request
	s.start(r)
	successor := r.Owner
	successor.UID = conformance.Owner().UID
	assert.Empty(s.t, s.keys(successor), "a cluster re-created under the name")
	assert.Contains(s.t, s.keys(paddock.Owner{Manager: r.Owner.Manager}), r.Key)
	assert.Empty(s.t, s.keys(paddock.Owner{Manager: conformance.Name()}))
	s.remove(r)
}
