package world

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Task is a helper pod.
type Task struct {
	paddock.Task
	// Backend is "Images", "Caches", "Relay", "Checker" or "DrainingChecker".
	Backend string
	Owner   paddock.Owner
	// Pull, Cache, Relay or Custom is the request, for a task of that backend.
	Pull   *prepull.Request
	Cache  *warmup.Request
	Relay  *warmup.RelayRequest
	Custom *step.Request
	Repair *check.RepairRequest
	// Link is what a warm-up mounts. Once it has, Path is the directory that it fills, and Read what [State.Reading] gave.
	Link, Path, Read string
	// Boot is the boot ID under which the kubelet admitted it, or empty until then.
	Boot string
}

// Live reports whether the task's pod has not finished.
func (t *Task) Live() bool { return t.State == paddock.TaskRunning || t.State == paddock.TaskStopping }

func (t *Task) namespace() string {
	if t.Key.Namespace == "" {
		return SystemNamespace
	}
	return t.Key.Namespace
}

func (t *Task) end(now time.Time, state paddock.TaskState, reason, message string) {
	t.State, t.Since, t.Reason, t.Message, t.Incomplete = state, now, reason, message, false
}

// Task returns the task with a key.
func (m *Machine) Task(key paddock.TaskKey) (Task, bool) {
	for i := range m.Tasks {
		if m.Tasks[i].Key == key {
			return m.Tasks[i], true
		}
	}
	return Task{}, false
}

// removeTasks deletes the pods of tasks. Those that have not finished take a step to stop.
func (m *Machine) removeTasks(now time.Time, match func(Task) bool) {
	m.Tasks = except(m.Tasks, func(t Task) bool { return match(t) && !t.Live() })
	for i := range m.Tasks {
		if t := &m.Tasks[i]; match(*t) && t.State == paddock.TaskRunning {
			t.end(now, paddock.TaskStopping, "", "")
		}
	}
}

// DeleteTasks deletes the helper pods on a node, as an outsider would.
func (w *World) DeleteTasks(node string) {
	defer w.lock()()
	w.edit(node, func(m *Machine) { m.removeTasks(w.state.Now, func(Task) bool { return true }) })
}

// runner has the methods that all backends of tasks share.
type runner struct{ backend }

func (r runner) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	return read(ctx, r.backend, Call{Method: "Observe", Kind: Tasks, Arg: owner}, func() (out []paddock.Task) {
		for _, m := range r.view(Tasks).Machines {
			for i := range m.Tasks {
				t := &m.Tasks[i]
				if t.Backend == r.name && selects(owner, paddock.Owner{Manager: t.Owner.Manager, UID: t.Key.Owner}) {
					out = append(out, t.Task)
				}
			}
		}
		slices.Reverse(out)
		return out
	})
}

func (r runner) Remove(ctx context.Context, key paddock.TaskKey) error {
	return write(ctx, r.backend, Call{Method: "Remove", Kind: Tasks, Node: key.Node, Arg: key}, func() error {
		r.w.edit(key.Node, func(m *Machine) {
			m.removeTasks(r.w.state.Now, func(t Task) bool { return t.Key == key && t.Backend == r.name })
		})
		return nil
	}, func() { r.learnTask(key) })
}

func (r runner) start(ctx context.Context, req paddock.TaskRequest, t Task, arg any) error {
	key := req.Key
	return write(ctx, r.backend, Call{Method: "Start", Kind: Tasks, Node: key.Node, Arg: arg}, func() error {
		s := r.w.state
		if have, ok := s.Machine(key.Node).Task(key); ok {
			if have.Incomplete {
				r.w.edit(key.Node, func(m *Machine) { m.completeGroup(key) })
			}
			return nil
		}
		if t.Cache != nil && t.Cache.Run != nil {
			t.Link = s.Volumes[key.Namespace+"/"+t.Cache.ClaimName].Link()
		}
		t.Backend, t.Owner = r.name, req.Owner
		t.Task = paddock.Task{Key: key, State: paddock.TaskRunning, ID: "paddock-" + key.Hash(), Started: s.Now, Since: s.Now, Peers: t.Peers}
		if len(t.Peers) > 0 {
			t.Message = awaitsRanks
		}
		if t.Relay != nil {
			if refused := s.prepareRelay(&t); refused != nil {
				return refused
			}
		}
		if refused := s.admit(key.Node, t.namespace()); refused != nil {
			return refused
		}
		if key.Namespace != "" && req.ServiceAccount != "" && s.Workspaces[key.Owner].Namespace != key.Namespace {
			return &paddock.RefusedError{Reason: "Forbidden", Message: "serviceaccount " + req.ServiceAccount + " not found"}
		}
		if rule := s.ruleFor(&t); rule.Result == Refuse {
			return &paddock.RefusedError{Reason: rule.Reason, Message: rule.Message}
		}
		r.w.edit(key.Node, func(m *Machine) { m.Tasks = plus(m.Tasks, t) })
		return nil
	}, func() { r.learnTask(key) })
}

// learnTask brings one task up to date in a stalled cache.
func (r runner) learnTask(key paddock.TaskKey) {
	view := r.views[Tasks]
	if view == nil {
		return
	}
	m := *view.Machine(key.Node)
	m.Tasks = except(m.Tasks, func(t Task) bool { return t.Key == key })
	if t, ok := r.w.state.Machine(key.Node).Task(key); ok {
		m.Tasks = append(m.Tasks, t)
	}
	view.put(&m)
}

type images struct{ runner }

// Images returns the connection's image warmer.
func (c *Conn) Images() prepull.ImageWarmer { return images{runner{backend{c, "Images"}}} }

func (i images) Start(ctx context.Context, r prepull.Request) error {
	return i.start(ctx, r.TaskRequest, Task{Pull: &r}, r)
}

type caches struct{ runner }

// Caches returns the connection's cache warmer.
func (c *Conn) Caches() warmup.CacheWarmer { return caches{runner{backend{c, "Caches"}}} }

func (caches) CacheRoot() string { return CacheRoot }

func (c caches) Start(ctx context.Context, r warmup.Request) error {
	if len(except([]bool{len(r.Dirs) > 0, r.Run != nil, len(r.Show) > 0, len(r.Purge) > 0}, func(set bool) bool { return !set })) != 1 {
		return errors.New("a cache request needs exactly one of Dirs, Run, Show and Purge")
	}
	return c.start(ctx, r.TaskRequest, Task{Cache: &r}, r)
}
