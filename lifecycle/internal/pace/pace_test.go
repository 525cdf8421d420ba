package pace_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/pace"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestBackoffDoublesUpToFiveMinutes(t *testing.T) {
	for failures, want := range map[int]time.Duration{
		0: 2 * time.Second, 1: 2 * time.Second, 2: 4 * time.Second, 8: 256 * time.Second, 9: 5 * time.Minute, math.MaxInt: 5 * time.Minute,
	} {
		assert.Equal(t, want, pace.Backoff(failures), "after %d failures", failures)
	}
}

func TestSoonerTakesZeroForNever(t *testing.T) {
	assert.Equal(t, time.Second, pace.Sooner(0, time.Second))
	assert.Equal(t, time.Second, pace.Sooner(time.Second, 0))
	assert.Equal(t, time.Second, pace.Sooner(time.Minute, time.Second))
	assert.Equal(t, time.Second, pace.Sooner(time.Second, time.Minute))
}

func TestThePauseGrowsOnlyWhileNoWriteSucceeds(t *testing.T) {
	var r pace.Retry
	r.Note(2, 2, 1)
	assert.Equal(t, pace.AtOnce, r.Pause())
	r.Note(2, 2, 2)
	assert.Equal(t, 50*time.Millisecond, r.Pause())
	for range 100 {
		r.Note(2, 2, 2)
	}
	assert.Equal(t, 15*time.Second, r.Pause())
	r.Note(2, 2, 0)
	assert.Equal(t, pace.AtOnce, r.Pause())
}

func TestWritesThatKeepFailingDoNotCrowdOutTheOthers(t *testing.T) {
	var r pace.Retry
	r.Note(10, 4, 4)
	r.Note(10, 4, 1)
	assert.Equal(t, 8, r.Turn)
	r.Note(10, 4, 0)
	assert.Zero(t, r.Turn)
}

func TestOnlyPodsThatComeBackAreEvictedSlowly(t *testing.T) {
	pods := []isolation.Pod{{Node: "a", UID: "1"}, {Node: "a", UID: "2"}}
	returned, elsewhere := &isolation.Pod{Node: "a", UID: "3"}, &isolation.Pod{Node: "b", UID: "4"}
	var e pace.Evictions
	e.Note(&pods[0], pods, noon)
	assert.True(t, e.Returning(returned))
	assert.False(t, e.Returning(elsewhere))

	e.Note(returned, nil, noon)
	e.Note(returned, nil, noon)
	assert.Equal(t, noon.Add(2*time.Second), e.NotBefore(returned), "one pass is one round")
	assert.Zero(t, e.NotBefore(&pods[1]))
	e.Note(returned, nil, noon.Add(2*time.Second))
	assert.Equal(t, noon.Add(6*time.Second), e.NotBefore(returned))

	e.Expire(noon.Add(10 * time.Minute))
	assert.True(t, e.Returning(returned))
	e.Expire(noon.Add(11 * time.Minute))
	assert.False(t, e.Returning(returned))
}

func TestTasksTakeTurnsUnderAQuota(t *testing.T) {
	full := &paddock.RefusedError{Quota: true}
	var q pace.Quota
	assert.Equal(t, math.MaxInt, q.Room(9, noon))

	q.Note(pace.Turn{Existing: 1, Started: 2, Refusal: full, Unfinished: true}, noon)
	assert.Zero(t, q.Room(3, noon))
	assert.Equal(t, 2, q.Room(1, noon), "three are known to fit")
	assert.Equal(t, 3, q.Room(3, q.RetryAt), "after a pause it tries for twice as many")
	assert.False(t, q.Exhausted())

	q.Note(pace.Turn{Existing: 3, Started: 3, Unfinished: true}, noon)
	assert.Equal(t, 6, q.Room(0, noon))
	q.Note(pace.Turn{}, noon)
	assert.Zero(t, q, "it is forgotten once all steps are done")
}

func TestAQuotaThatTakesNoTaskTwiceIsExhausted(t *testing.T) {
	refused := pace.Turn{Refusal: &paddock.RefusedError{Quota: true}, Unfinished: true}
	var q pace.Quota
	q.Note(refused, noon)
	assert.False(t, q.Exhausted())
	q.Note(refused, noon)
	assert.True(t, q.Exhausted())
	assert.Equal(t, 1, q.Room(0, noon.Add(4*time.Second)), "it still tries")
}

func TestBecomingReadyIsNewsOnce(t *testing.T) {
	var s pace.Status
	assert.True(t, s.NoteReady(true, noon))
	assert.False(t, s.NoteReady(true, noon.Add(time.Hour)))
	assert.Equal(t, noon, s.ReadySince)
	assert.False(t, s.NoteReady(false, noon))
	assert.True(t, s.NoteReady(true, noon))
}

func TestWhenFinishedTasksAreRemoved(t *testing.T) {
	soon := noon.Add(time.Second)
	for name, c := range map[string]struct {
		state pace.Tidying
		tasks int
		again time.Time
	}{
		"not if there are none":               {state: pace.Tidying{Ready: true}},
		"not before Ready is reported":        {state: pace.Tidying{Finished: 9, Ready: true}, again: soon},
		"all after that":                      {state: pace.Tidying{Finished: 9, Ready: true, ReadySaved: true}, tasks: math.MaxInt},
		"all if that report does not come":    {state: pace.Tidying{Finished: 9, Ready: true, ReadySince: noon.Add(-time.Second)}, tasks: math.MaxInt},
		"all of a cluster with no nodes":      {state: pace.Tidying{Finished: 9, Empty: true, OtherWrites: 1}, tasks: math.MaxInt},
		"not beside other work":               {state: pace.Tidying{Finished: 9, OtherWrites: 1}},
		"some if that work keeps failing":     {state: pace.Tidying{Finished: 9, OtherWrites: 1, Stuck: true}, tasks: 32},
		"some if they pile up":                {state: pace.Tidying{Finished: 5000, OtherWrites: 1}, tasks: 32},
		"not while a task may end at once":    {state: pace.Tidying{Finished: 9, AwaitedUntil: soon}, again: soon},
		"some if there is nothing else to do": {state: pace.Tidying{Finished: 9}, tasks: 32},
	} {
		tasks, again := c.state.Room(noon)
		assert.Equal(t, c.tasks, tasks, name)
		assert.Equal(t, c.again, again, name)
	}
}
