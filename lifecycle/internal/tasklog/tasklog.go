// Package tasklog remembers an owner's tasks from one pass to the next, because a
// backend can lose one: Kubernetes collects finished pods, and anybody can delete
// a running one. Without the log a finished step would run again, and a deleted
// one would be started over and over with no failure counted.
package tasklog

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Log is not safe for concurrent use. Its zero value is empty.
type Log struct {
	last      map[paddock.TaskKey]*entry
	inherited bool
}

// entry is changed in place, because a large cluster at rest has a finished pull on each node.
type entry struct {
	base.Task
	// present is set only while [Log.Recall] runs.
	present bool
}

// Inherit takes up the warm-ups that the owner's records call begun, and only its first call counts. One that
// the backends do not have may have written half of its directory, so it is lost, and is not started there again.
func (l *Log) Inherit(nodes []*base.Node, owner types.UID, now time.Time) {
	if l.inherited {
		return
	}
	l.inherited = true
	for _, n := range nodes {
		for name, s := range n.Record.Steps {
			if n.Record.Owner.UID != owner || s.By == "" || s.Done {
				continue
			}
			key := paddock.TaskKey{Owner: owner, Node: n.Name, Namespace: n.Record.Namespace, Step: name, Fingerprint: s.Fingerprint, Attempt: s.Attempt}
			runner := base.Runner{Kind: base.CacheWarmer}
			if s.By == allocator.ByCopy {
				key.Namespace, runner.Kind = "", base.Relay
			}
			l.add(key).Task = base.Task{Runner: runner, Task: paddock.Task{
				Key: key, State: paddock.TaskAborted, Started: now, Since: now,
				Reason: reason.Deleted, Message: "it was deleted while no manager ran, or the last one stopped just before starting it",
			}}
		}
	}
}

// Recall notes the owner's tasks among those that the backends have now, and appends those that
// they have lost: as they had ended, or else as aborted. A backend that is unobserved has lost none.
func (l *Log) Recall(tasks []base.Task, owner types.UID, unobserved map[base.Runner]error, now time.Time) []base.Task {
	for i := range tasks {
		t := &tasks[i]
		switch e := l.last[t.Key]; {
		case t.Key.Owner != owner:
			delete(l.last, t.Key)
		case t.State != paddock.TaskStopping:
			if e == nil {
				e = l.add(t.Key)
			}
			e.Task, e.present = *t, true
		case e != nil:
			// Somebody else removed it, which does not undo how it had ended.
			e.present = true
		}
	}
	for _, e := range l.last {
		if !e.present && unobserved[e.Runner] == nil {
			e.Task = lose(e.Task, now)
			tasks = append(tasks, e.Task)
		}
		e.present = false
	}
	return tasks
}

func lose(t base.Task, now time.Time) base.Task {
	t.Lost = true
	if t.State == paddock.TaskRunning {
		t.State, t.Since = paddock.TaskAborted, now
		t.Reason, t.Message = reason.Deleted, "something other than Paddock deleted it before it had finished"
	}
	return t
}

// Started notes a task that a backend has accepted, in case it goes before it is first seen.
func (l *Log) Started(key paddock.TaskKey, runner base.Runner, now time.Time) {
	if _, known := l.last[key]; known {
		return
	}
	l.add(key).Task = base.Task{Runner: runner, Task: paddock.Task{Key: key, State: paddock.TaskRunning, Started: now, Since: now}}
}

func (l *Log) add(key paddock.TaskKey) *entry {
	if l.last == nil {
		l.last = map[paddock.TaskKey]*entry{}
	}
	l.last[key] = &entry{}
	return l.last[key]
}

// Forget drops a task that the engine removes itself.
func (l *Log) Forget(key paddock.TaskKey) { delete(l.last, key) }

// ForgetLost drops the lost tasks, other than those that are still needed, and reports whether there were any.
func (l *Log) ForgetLost(needed []paddock.TaskKey) (forgot bool) {
	keep := make(map[paddock.TaskKey]bool, len(needed))
	for _, key := range needed {
		keep[key] = true
	}
	before := len(l.last)
	maps.DeleteFunc(l.last, func(key paddock.TaskKey, e *entry) bool { return e.Lost && !keep[key] })
	return len(l.last) < before
}
