package lifecycle

// This file makes a plan's writes: in order of urgency, side by side, and for a bounded time.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// These bound a pass, so that it soon sees an edit, reports progress and frees its worker.
const (
	maxWrites = 512
	// passTime is how long a pass goes on starting writes, and waits for calls.
	passTime = 2 * time.Second
	// slowCall is how long a call may go unanswered before the status says so.
	slowCall = 5 * time.Second
)

// outcome is a write, and what has come of it.
type outcome struct {
	*base.Write
	err error
	// order is its place among the writes of its pass.
	order int
}

// callKey identifies a call from one pass to the next.
type callKey struct {
	verb               Verb
	node, step, detail string
	task               paddock.TaskKey
}

func keyOf(w *base.Write) callKey {
	key := callKey{verb: w.Verb, node: w.Node, step: w.Step, detail: w.Detail}
	switch call := w.Call.(type) {
	case base.Start:
		key.task = call.Task.Key
	case base.Remove:
		key.task = call.Key
	}
	return key
}

// act makes writes, of which at most tidy may be such that only tidy. It returns those that have
// ended, with any from earlier passes. A call that is still under way sends the event when it ends.
func (e *Engine) act(ctx context.Context, m *workMemory, planned []base.Write, tidy int, event paddock.Event) []outcome {
	writes := withoutPending(planned, m)
	changes, calls := pick(writes, m.retry.Turn, tidy)
	if busy, _ := m.calls.Count(); busy >= e.opts.Concurrency {
		calls = nil
	}
	e.confirm(ctx, changes, calls)
	defer e.storeReleases(ctx, changes, calls)()

	deadline := e.now().Add(passTime)
	done := e.writeAll(ctx, changes, deadline)
	if e.opts.Concurrency == 1 {
		done = append(done, e.writeAll(ctx, calls, deadline)...)
	} else {
		e.startCalls(ctx, m, calls, deadline)
		ended := m.calls.Collect(func() { e.router.Dispatch(event) })
		slices.SortStableFunc(ended, func(a, b outcome) int { return a.order - b.order })
		done = append(done, ended...)
	}

	failed := 0
	for _, o := range done {
		if o.err != nil {
			failed++
		}
	}
	m.retry.Note(len(writes), len(done), failed)
	return done
}

// withoutPending leaves out the calls that an earlier pass has made, and cancels those that are no longer planned.
func withoutPending(planned []base.Write, m *workMemory) []base.Write {
	pending := m.calls.Pending()
	if len(pending) == 0 {
		return planned
	}
	var writes []base.Write
	wanted := map[callKey]bool{}
	for i := range planned {
		key := keyOf(&planned[i])
		wanted[key] = true
		if _, made := pending[key]; !made {
			writes = append(writes, planned[i])
		}
	}
	m.calls.Cancel(func(key callKey) bool { return !wanted[key] && key.verb != VerbRepair }) // A repair is planned only once.
	return writes
}

// pick chooses the writes of this pass. Changes to nodes come first: fences and closes, and
// then the others. Calls follow, with tidying last.
func pick(writes []base.Write, turn, tidy int) (changes, calls []outcome) {
	var fences, records, urgent, tidying []outcome
	for i := range writes {
		switch o := (outcome{Write: &writes[i]}); {
		case o.Tidies:
			tidying = append(tidying, o)
		case o.Agreed && o.Node == "":
			fences = append(fences, o) // A ticket comes before all that rests on it, and so waits for no slow call.
		case o.Call != nil:
			urgent = append(urgent, o)
		case o.Verb == VerbFence || o.Verb == VerbClose:
			fences = append(fences, o)
		default:
			records = append(records, o)
		}
	}
	changes = window(fences, turn, maxWrites)
	changes = append(changes, window(records, turn, maxWrites-len(changes))...)
	calls = window(urgent, turn, maxWrites-len(changes))
	calls = append(calls, window(tidying, turn, min(tidy, maxWrites-len(changes)-len(calls)))...)
	return changes, calls
}

// window returns up to size of the writes, starting turn places along.
func window(writes []outcome, turn, size int) []outcome {
	if len(writes) == 0 || size <= 0 {
		return nil
	}
	from := turn % len(writes)
	return slices.Concat(writes[from:], writes[:from])[:min(size, len(writes))]
}

// writeAll makes writes in order until the deadline, though at least one, and returns those that it made.
func (e *Engine) writeAll(ctx context.Context, writes []outcome, deadline time.Time) []outcome {
	var group errgroup.Group
	group.SetLimit(e.opts.Concurrency)
	made := 0
	for i := range writes {
		o := &writes[i]
		if i > 0 && !e.now().Before(deadline) {
			break
		}
		made++
		if e.opts.Concurrency == 1 {
			e.perform(ctx, o)
		} else {
			group.Go(func() error { e.perform(ctx, o); return nil })
		}
	}
	_ = group.Wait() // Each write has its own error.
	return slices.Clip(writes[:made])
}

// startCalls makes calls in order, and waits for them until the deadline. It never waits for those of earlier passes.
func (e *Engine) startCalls(ctx context.Context, m *workMemory, calls []outcome, deadline time.Time) {
	if len(calls) == 0 {
		return
	}
	timer := time.NewTimer(deadline.Sub(e.now()))
	defer timer.Stop()
	for next := 0; ; {
		all, own := m.calls.Count()
		inTime := ctx.Err() == nil && (next == 0 || e.now().Before(deadline))
		if next < len(calls) && all < e.opts.Concurrency && inTime {
			o := calls[next]
			o.order = next
			m.calls.Start(ctx, keyOf(o.Write), e.now(), func(ctx context.Context) outcome {
				e.perform(ctx, &o)
				return o
			})
			next++
			continue
		}
		if own == 0 {
			return
		}
		select {
		case <-m.calls.Progress():
		case <-timer.C:
			return
		case <-ctx.Done():
			m.calls.Cancel(func(callKey) bool { return true })
			return
		}
	}
}

// reportSlowCalls names the calls that have gone unanswered for long.
func reportSlowCalls(notes *base.Notes, pending map[callKey]time.Time, now time.Time) {
	keys := slices.SortedFunc(maps.Keys(pending), func(a, b callKey) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.step, b.step), cmp.Compare(a.verb, b.verb))
	})
	for _, key := range keys {
		if late := pending[key].Add(slowCall); now.Before(late) {
			notes.LookAgainAt(late)
			continue
		}
		notes.Report(key.node, key.step, reason.BackendSlow, fmt.Sprintf(
			"the request to %s has had no answer for over %s; an admission webhook may be holding it", key.verb, slowCall))
	}
}

func actionOf(w *base.Write, err error) Action {
	return Action{Verb: w.Verb, Node: w.Node, Step: w.Step, Detail: w.Detail, Runs: w.Runs, Claim: w.Claim, Err: err}
}

func actionsOf(done []outcome) (actions []Action) {
	for _, o := range done {
		actions = append(actions, actionOf(o.Write, o.err))
	}
	return actions
}
