package isolationtest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation"
)

// RunGraceLimiter checks the methods of [isolation.GraceLimiter]. The harness's pods must have a grace period of 30 seconds.
func RunGraceLimiter(t *testing.T, h DrainerHarness) {
	t.Helper()
	drainer := h.NewDrainer(t)
	setUp := func(t *testing.T) *drainerSuite { return &drainerSuite{t: t, h: h, drainer: drainer} }
	conformance.Run(t, setUp, []conformance.Rule[*drainerSuite]{
		{Text: "a pod gets the lesser of its own grace and the bound, and never none", Check: (*drainerSuite).boundsGrace},
		{Text: "a deletion brings forward the end of a terminating pod", Check: (*drainerSuite).shortens},
		{Text: "a disruption budget refuses an eviction with a bound too", Check: (*drainerSuite).keepsBudgets},
	})
}

func (s *drainerSuite) stopBy(pod isolation.Pod) time.Time {
	s.t.Helper()
	require.True(s.t, s.stopping(pod), "the next read must show StopBy")
	return s.pods(where(pod))[0].StopBy
}

// boundsGrace compares a pod with one that is deleted after it, since the backend's clock is not the suite's.
func (s *drainerSuite) boundsGrace() {
	for _, end := range []func(context.Context, isolation.Pod, time.Duration) error{s.drainer.EvictWithin, s.drainer.DeleteWithin} {
		hurried, unhurried, later := s.add(s.plain()), s.add(s.plain()), s.add(s.plain())
		require.NoError(s.t, end(s.t.Context(), hurried, time.Millisecond))
		require.NoError(s.t, end(s.t.Context(), unhurried, time.Hour))
		require.NoError(s.t, s.drainer.Delete(s.t.Context(), later))
		assert.GreaterOrEqual(s.t, s.stopBy(later).Sub(s.stopBy(hurried)), 28*time.Second, "under a bound of almost nothing")
		assert.False(s.t, s.stopBy(unhurried).After(s.stopBy(later)), "a bound must not add to a pod's own grace")
	}
}

func (s *drainerSuite) shortens() {
	pod := s.add(s.plain())
	require.NoError(s.t, s.drainer.Evict(s.t.Context(), pod))
	first := s.stopBy(pod)
	require.NoError(s.t, s.drainer.DeleteWithin(s.t.Context(), pod, time.Second))
	assert.True(s.t, s.stopBy(pod).Before(first))
}

func (s *drainerSuite) keepsBudgets() {
	pod := s.add(s.plain())
	s.h.Protect(s.t, pod.Namespace)
	require.ErrorAs(s.t, s.drainer.EvictWithin(s.t.Context(), pod, time.Second), new(*paddock.RefusedError))
	assert.False(s.t, s.stopping(pod))
}
