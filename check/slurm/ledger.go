package slurm

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check/slurm/internal/rest"
)

// retention is how long the result of a job that Slurm has purged waits for its Remove.
const retention = time.Hour

// ledger is Slurm's last listing, overlaid with what this process has started
// and removed. It holds the runs that Slurm lists, and others for at most the
// retention. Losing it can repeat a check, and never changes a verdict.
type ledger struct {
	client *rest.Client
	now    func() time.Time
	// maxAge is how long a listing is shared, and patience how long an unconfirmed submission may take to turn up.
	maxAge, patience time.Duration

	mu sync.Mutex
	// A key has several runs, oldest first, if it was started again after a Remove.
	runs       map[paddock.TaskKey][]*run
	last, next *listing
}

// merge takes in a listing that was asked for at began. The caller holds the lock.
func (l *ledger) merge(jobs []rest.Job, began time.Time) {
	if l.runs == nil {
		l.runs = map[paddock.TaskKey][]*run{}
	}
	listed := map[*run][]rest.Job{}
	for _, j := range jobs {
		if t, ok := tagOf(j); ok {
			r := l.runOf(t, j.Parent, listed)
			listed[r] = append(listed[r], j)
		}
	}
	for key, runs := range l.runs {
		for _, r := range runs {
			if records := listed[r]; records != nil {
				r.update(records)
			} else if r.missing.IsZero() && l.expected(r, began) {
				r.missing = began
			}
		}
		l.keep(key, func(r *run) bool {
			return r.missing.IsZero() || r.removed.IsZero() && began.Sub(r.missing) < retention
		})
	}
}

// runOf finds or adds the run of a listed job. A new job is the answer to a submission that has none yet.
func (l *ledger) runOf(t tag, id int64, listed map[*run][]rest.Job) *run {
	runs := l.runs[t.key()]
	for _, r := range runs {
		if r.id == id || listed[r] != nil && listed[r][0].Parent == id {
			return r
		}
	}
	for _, r := range runs {
		if r.id == 0 && listed[r] == nil {
			return r
		}
	}
	r := &run{tag: t, id: id}
	l.runs[t.key()] = append(runs, r)
	return r
}

// expected reports whether a listing asked for at began must have the run's job, if there is one.
func (l *ledger) expected(r *run, began time.Time) bool {
	switch {
	case len(r.records) > 0:
		return true
	case r.answered.IsZero():
		return false
	case r.id == 0:
		return began.Sub(r.answered) > l.patience
	}
	return began.After(r.answered)
}

func (l *ledger) keep(key paddock.TaskKey, keep func(*run) bool) {
	l.runs[key] = slices.DeleteFunc(l.runs[key], func(r *run) bool { return !keep(r) })
	if len(l.runs[key]) == 0 {
		delete(l.runs, key)
	}
}

// current returns the run that stands for a key: its newest that is not hidden, or nil.
func (l *ledger) current(key paddock.TaskKey) *run {
	for _, r := range slices.Backward(l.runs[key]) {
		if !r.hidden() {
			return r
		}
	}
	return nil
}

func (l *ledger) tasks(owner paddock.Owner) []paddock.Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	var tasks []paddock.Task
	for key := range l.runs {
		if owner.UID != "" && owner.UID != key.Owner {
			continue
		}
		if r := l.current(key); r != nil && r.tag.Manager == owner.Manager {
			tasks = append(tasks, r.task())
		}
	}
	return tasks
}

func (l *ledger) has(key paddock.TaskKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current(key) != nil
}

// reserve notes a submission before it is sent. It returns nil if the key already has one.
func (l *ledger) reserve(t tag) *run {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current(t.key()) != nil {
		return nil
	}
	r := &run{tag: t, started: l.now()}
	l.runs[t.key()] = append(l.runs[t.key()], r)
	return r
}

// settle notes how a reserved submission went.
func (l *ledger) settle(r *run, id int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.answered = l.now()
	switch {
	case r.id != 0:
		// A listing was quicker than the reply.
	case err == nil:
		r.identify(id)
	case errors.As(err, new(*paddock.RefusedError)):
		l.keep(r.tag.key(), func(other *run) bool { return other != r })
	default:
		r.doubt = err.Error()
	}
}

// toCancel returns the key's runs, each with the job to cancel, or 0 for none.
func (l *ledger) toCancel(key paddock.TaskKey) map[*run]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids := map[*run]int64{}
	for _, r := range l.runs[key] {
		if ids[r] = 0; r.live() {
			ids[r] = r.id
		}
	}
	return ids
}

// remove notes a Remove that cancelled the given job, or none.
func (l *ledger) remove(r *run, cancelled int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A job that has turned up meanwhile stays in sight, to be removed again.
	if r.removed.IsZero() && (r.id == cancelled || !r.live()) {
		r.removed = l.now()
	}
}
