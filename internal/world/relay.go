package world

// This file copies versions between machines. A copy that is whole has its source's Writer.

import (
	"context"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

const notStarted = "the pod has yet to start"

type relay struct{ runner }

// Relay returns the connection's.
func (c *Conn) Relay() warmup.Relay { return relay{runner{backend{c, "Relay"}}} }

func (r relay) Start(ctx context.Context, request warmup.RelayRequest) error {
	return r.start(ctx, request.TaskRequest, Task{Relay: &request}, request)
}

// Progress has every copy that has begun half done, with a second to go.
func (r relay) Progress(key paddock.TaskKey) warmup.Progress {
	defer r.w.lock()()
	if t, exists := r.w.state.Machine(key.Node).Task(key); !exists || t.Path == "" {
		return warmup.Progress{}
	}
	return warmup.Progress{Bytes: 1 << 20, Total: 2 << 20, BytesPerSecond: 1 << 20}
}

// prepareRelay completes a task that is about to be created.
func (s *State) prepareRelay(t *Task) *paddock.RefusedError {
	t.Message = notStarted
	if from := t.Relay.From; from != nil {
		if _, exists := s.Machine(from.Node).Task(*from); !exists {
			return &paddock.RefusedError{Reason: "ServerGone", Message: "the version is no longer offered on " + from.Node}
		}
	}
	return nil
}

// beginCopy writes the first part.
func (m *Machine) beginCopy(t *Task) {
	if v, exists := m.Caches[t.Relay.Path]; exists {
		t.Path = t.Relay.Path
		m.Caches = with(m.Caches, t.Path, v.begunBy(t))
	}
}

// offered returns the version of a server, and whether a look at the disk would pass it.
func (m *Machine) offered(r *warmup.RelayRequest) (Version, bool) {
	v, exists := m.Caches[r.Path]
	return v, exists && !v.Altered && (v.Sealed || !r.MustBeShown)
}

// runRelay ends a copy. A server goes on for as long as its version is whole.
func (s *State) runRelay(m *Machine, t *Task) {
	from := t.Relay.From
	if from == nil {
		t.Reason, t.Message = "", ""
		if _, whole := m.offered(t.Relay); !whole {
			t.end(s.Now, paddock.TaskFailed, warmup.ReasonDamaged, "the directory is damaged")
		}
		return
	}
	holder := s.Machine(from.Node)
	server, exists := holder.Task(*from)
	if !exists || server.State != paddock.TaskRunning || server.Boot != holder.Node.BootID || !holder.Node.DownSince.IsZero() {
		t.end(s.Now, paddock.TaskFailed, warmup.ReasonUnreachable, "cannot reach the holder")
		return
	}
	source, whole := holder.offered(server.Relay)
	v := m.Caches[t.Path]
	if !whole || v.Writer != t.ID {
		t.end(s.Now, paddock.TaskFailed, "Error", "a directory has changed")
		return
	}
	v.Writer, v.Whole = source.Writer, source.Whole
	m.Caches = with(m.Caches, t.Path, v)
	t.end(s.Now, paddock.TaskDone, "", "")
}
