package warmuptest

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/warmup"
)

// RelayHarness gives the suite a relay, and the warmer that makes its versions. They are all on the one node.
type RelayHarness interface {
	WarmerHarness
	// NewRelay is as NewCacheWarmer.
	NewRelay(t *testing.T) warmup.Relay
}

// RunRelay checks each rule in a subtest.
func RunRelay(t *testing.T, h RelayHarness) {
	t.Helper()
	warmer, relay, peer, name := h.NewCacheWarmer(t), h.NewRelay(t), h.NewRelay(t), conformance.Owner()
	// The rules share one version and its server, and each has an owner of its own.
	first := newWarmerSuite(t, h, warmer, warmer, name)
	original := first.filled()
	setUpFor := func(t *testing.T, owner paddock.Owner) *relaySuite {
		caches := *first
		caches.T, caches.owner = t, owner
		return &relaySuite{Tasks: conformance.Tasks[warmup.Relay]{T: t, Backend: relay, Peer: peer, Step: h.Step}, caches: &caches, original: original}
	}
	host := setUpFor(t, first.owner)
	server := host.serve(warmup.RelayRequest{Path: original.Path})
	host.Begin(server)
	for _, instance := range []warmup.Relay{relay, peer} {
		host.Await(instance, server, "takes copies", func(t paddock.Task) bool { return t.State == paddock.TaskRunning && t.Reason+t.Message == "" })
	}
	setUp := func(t *testing.T) *relaySuite {
		s := setUpFor(t, conformance.Successor(name))
		s.server = server.Key
		return s
	}
	conformance.Run(t, setUp, append(conformance.TaskRules[warmup.Relay, *relaySuite](), []conformance.Rule[*relaySuite]{
		{Text: "a copy has what the warm-up wrote", Check: (*relaySuite).copies},
		{Text: "a copy from a server that does not exist is refused", Check: (*relaySuite).needsServer},
		{Text: "a version that is gone, or that must have been shown and was not, is not served", Check: (*relaySuite).findsDamage},
		{Text: "a task is aborted if the node's label has changed", Check: (*relaySuite).abortsLate},
	}...))
	host.Remove(server)
}

type relayJob = conformance.Job[warmup.Relay]

type relaySuite struct {
	conformance.Tasks[warmup.Relay]
	caches   *warmerSuite
	original warmup.Dir
	server   paddock.TaskKey
}

// job gives each attempt the request that a function returns for it.
func (s *relaySuite) job(step string, what func(attempt int) warmup.RelayRequest) relayJob {
	return relayJob{
		TaskRequest: conformance.NewRequest(s.caches.owner, s.caches.node, "", step),
		Start: func(relay warmup.Relay, r paddock.TaskRequest) error {
			request := what(r.Key.Attempt)
			request.TaskRequest, request.Label = r, cmp.Or(request.Label, r.Owner.Label())
			return relay.Start(s.T.Context(), request)
		},
	}
}

func (s *relaySuite) serve(request warmup.RelayRequest) relayJob {
	return s.job(warmup.ServePrefix+cacheName, func(int) warmup.RelayRequest { return request })
}

// copy returns a job that may be tried twice, and the directory of its first attempt.
func (s *relaySuite) copy() (relayJob, string) {
	dirs := []warmup.Dir{newVersion(s.caches.tenant), newVersion(s.caches.tenant)}
	request := warmup.Request{Dirs: dirs, Keep: []string{s.original.Path, dirs[0].Path, dirs[1].Path}}
	s.caches.Finish(s.caches.job(s.caches.owner, "", warmup.StepDirs, request), paddock.TaskDone)
	return s.job(warmup.StepPrefix+cacheName, func(attempt int) warmup.RelayRequest {
		return warmup.RelayRequest{Path: dirs[attempt-1].Path, From: &s.server}
	}), dirs[0].Path
}

func (s *relaySuite) Quick() relayJob {
	job, _ := s.copy()
	return job
}

func (s *relaySuite) Endless() relayJob { return s.serve(warmup.RelayRequest{Path: s.original.Path}) }

func (s *relaySuite) copies() {
	job, dir := s.copy()
	require.False(s.T, s.caches.isFilled(dir))
	assert.Zero(s.T, s.Backend.Progress(job.Key), "the progress of a copy that has not begun")
	s.Finish(job, paddock.TaskDone)
	assert.True(s.T, s.caches.isFilled(dir))
}

func (s *relaySuite) needsServer() {
	s.server.Attempt++
	job := s.job(warmup.StepPrefix+cacheName, func(int) warmup.RelayRequest {
		return warmup.RelayRequest{Path: newVersion(s.caches.tenant).Path, From: &s.server}
	})
	var refused *paddock.RefusedError
	assert.ErrorAs(s.T, job.Start(s.Backend, job.TaskRequest), &refused)
}

func (s *relaySuite) findsDamage() {
	for _, request := range []warmup.RelayRequest{{Path: newVersion(s.caches.tenant).Path}, {Path: s.original.Path, MustBeShown: true}} {
		assert.Equal(s.T, warmup.ReasonDamaged, s.Finish(s.serve(request), paddock.TaskFailed).Reason)
	}
}

func (s *relaySuite) abortsLate() {
	s.Finish(s.serve(warmup.RelayRequest{Path: s.original.Path, Label: "another"}), paddock.TaskAborted)
}
