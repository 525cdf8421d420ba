package tasklog_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/tasklog"
)

var (
	noon   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	puller = base.Runner{Kind: base.ImageWarmer}
	key    = paddock.TaskKey{Owner: "own", Node: "a", Step: "PrePull"}
)

func task(state paddock.TaskState) []base.Task {
	return []base.Task{{Runner: puller, Task: paddock.Task{Key: key, State: state}}}
}

func TestATaskThatItsBackendHasLost(t *testing.T) {
	for name, c := range map[string]struct {
		seen []paddock.TaskState
		want paddock.TaskState
	}{
		"stays done":                        {[]paddock.TaskState{paddock.TaskDone}, paddock.TaskDone},
		"stays failed":                      {[]paddock.TaskState{paddock.TaskFailed}, paddock.TaskFailed},
		"was aborted if it was running":     {[]paddock.TaskState{paddock.TaskRunning}, paddock.TaskAborted},
		"stays done if somebody removed it": {[]paddock.TaskState{paddock.TaskDone, paddock.TaskStopping}, paddock.TaskDone},
	} {
		t.Run(name, func(t *testing.T) {
			var log tasklog.Log
			for _, state := range c.seen {
				assert.Equal(t, task(state), log.Recall(task(state), "own", nil, noon))
			}
			lost := log.Recall(nil, "own", nil, noon)
			require.Len(t, lost, 1)
			assert.True(t, lost[0].Lost)
			assert.Equal(t, c.want, lost[0].State)
		})
	}
}

func TestATaskThatWentBeforeItWasSeenWasAborted(t *testing.T) {
	var log tasklog.Log
	log.Started(key, puller, noon)
	lost := log.Recall(nil, "own", nil, noon)
	require.Len(t, lost, 1)
	assert.Equal(t, "Deleted", lost[0].Reason)
}

func TestWhatANewManagerInherits(t *testing.T) {
	with := func(owner types.UID, s allocator.Step) []*base.Node {
		record := allocator.Record{Owner: paddock.Owner{UID: owner}, Namespace: "team", Steps: map[string]allocator.Step{"Warmup/model": s}}
		n := &base.Node{Node: &allocator.Node{Record: record}}
		n.Name = "a"
		return []*base.Node{n}
	}
	begun := allocator.Step{Fingerprint: "f", Attempt: 2, By: allocator.ByCommand}
	warming := paddock.TaskKey{Owner: "own", Node: "a", Namespace: "team", Step: "Warmup/model", Fingerprint: "f", Attempt: 2}

	t.Run("a warm-up that was begun and has gone was aborted", func(t *testing.T) {
		var log tasklog.Log
		log.Inherit(with("own", begun), "own", noon)
		lost := log.Recall(nil, "own", nil, noon)
		require.Len(t, lost, 1)
		assert.Equal(t, warming, lost[0].Key)
		assert.Equal(t, paddock.TaskAborted, lost[0].State)
	})
	t.Run("one that still runs goes on", func(t *testing.T) {
		var log tasklog.Log
		log.Inherit(with("own", begun), "own", noon)
		running := []base.Task{{Runner: base.Runner{Kind: base.CacheWarmer}, Task: paddock.Task{Key: warming, State: paddock.TaskRunning}}}
		assert.Equal(t, running, log.Recall(running, "own", nil, noon))
	})
	t.Run("nothing of another owner's, and nothing that was not begun", func(t *testing.T) {
		var log tasklog.Log
		log.Inherit(append(with("another", begun), with("own", allocator.Step{Attempt: 2})...), "own", noon)
		assert.Empty(t, log.Recall(nil, "own", nil, noon))
	})
	t.Run("nothing that it has begun itself", func(t *testing.T) {
		var log tasklog.Log
		log.Inherit(nil, "own", noon)
		log.Inherit(with("own", begun), "own", noon)
		assert.Empty(t, log.Recall(nil, "own", nil, noon))
	})
}

func TestWhatIsNotLost(t *testing.T) {
	t.Run("another owner's task", func(t *testing.T) {
		var log tasklog.Log
		log.Recall(task(paddock.TaskRunning), "another", nil, noon)
		assert.Empty(t, log.Recall(nil, "another", nil, noon))
	})
	t.Run("one that the engine has removed", func(t *testing.T) {
		var log tasklog.Log
		log.Started(key, puller, noon)
		log.Forget(key)
		log.Recall(task(paddock.TaskStopping), "own", nil, noon)
		assert.Empty(t, log.Recall(nil, "own", nil, noon))
	})
	t.Run("one whose backend cannot be read, until it can", func(t *testing.T) {
		var log tasklog.Log
		log.Started(key, puller, noon)
		assert.Empty(t, log.Recall(nil, "own", map[base.Runner]error{puller: errors.New("no answer")}, noon))
		assert.Len(t, log.Recall(nil, "own", nil, noon), 1)
	})
}

func TestALostTaskIsRememberedWhileItIsNeeded(t *testing.T) {
	var log tasklog.Log
	log.Started(key, puller, noon)
	assert.False(t, log.ForgetLost(nil))
	require.Len(t, log.Recall(nil, "own", nil, noon), 1)
	assert.False(t, log.ForgetLost([]paddock.TaskKey{key}))
	require.Len(t, log.Recall(nil, "own", nil, noon), 1)
	assert.True(t, log.ForgetLost(nil))
	assert.Empty(t, log.Recall(nil, "own", nil, noon))
}
