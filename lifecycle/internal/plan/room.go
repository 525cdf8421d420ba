package plan

import (
	"math"
	"slices"

	"github.com/paddock/paddock"
)

// maxPoolChecks bounds the runs on idle nodes, of which all are due after an outage.
const maxPoolChecks = 100

// room is how many more tasks a pass may start. The nodes share it: each one's
// move is made with what the moves before it have left.
type room struct {
	// slots has an entry for each step whose parallelism is limited.
	slots map[string]int
	// quota is for the tenant's namespace, which has existing tasks.
	quota, existing int
	// crowded says that a quota is in the way, so that finished tasks must go at once.
	crowded bool
	// checks is for the pool's checks.
	checks int
	// switchWaits says that some node has yet to fill a version that all are to switch to.
	switchWaits bool
}

// room counts what the tasks on the held nodes leave. A task that is held up, or
// whose node is down, moves no data and so takes no slot.
func (c *cluster) room(staying []*Node) *room {
	r := &room{slots: map[string]int{}, checks: math.MaxInt}
	r.switchWaits = len(c.Caches) > 0 && slices.ContainsFunc(staying, c.holdsUpSwitch)
	for i := range c.Steps {
		if s := &c.Steps[i]; s.Parallelism > 0 {
			r.slots[s.Name] = s.Parallelism
		}
	}
	for _, n := range c.held {
		for i := range n.Tasks {
			t := &n.Tasks[i]
			if t.State == paddock.TaskRunning && t.Reason == "" && n.Ready {
				r.takeSlot(t.Key.Step)
			}
			if t.Key.Namespace != "" && !t.Lost {
				r.existing++
			}
		}
	}
	quota := &c.seen.Hints.Quota
	r.quota, r.crowded = quota.Room(r.existing, c.Now), quota.Refusal != nil
	return r
}

func (r *room) hasSlot(step string) bool {
	slots, limited := r.slots[step]
	return !limited || slots > 0
}

func (r *room) takeSlot(step string) {
	if _, limited := r.slots[step]; limited {
		r.slots[step]--
	}
}

// take subtracts the tasks that a move starts.
func (r *room) take(m *move) {
	for i := range m.calls {
		start, ok := m.calls[i].Call.(Start)
		if !ok {
			continue
		}
		r.takeSlot(start.Task.Key.Step)
		if start.Task.Key.Namespace != "" {
			r.quota--
		}
		if start.Runner.Kind == Checker {
			r.checks--
		}
	}
}
