package node

import (
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/share"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
)

// room is how many more tasks a cluster's pass may start. The nodes share it: each
// one's move is made with what the moves before it have left.
type room struct {
	// slots has an entry for each step whose parallelism is limited.
	slots map[string]int
	// tenantTasks is what the quota of the tenant's namespace leaves beside the existing ones.
	quota                 pace.Quota
	tenantTasks, existing int
	// crowded says that the quota is in the way, so that finished tasks must go at once.
	crowded bool
	// switchWaits says that some node has yet to fill a version that all are to switch to.
	switchWaits bool
	// shares is who fills, serves and copies the versions that are filled once.
	shares *share.Round
}

// newRoom counts what the tasks on the held nodes leave. A task that is held up, or
// whose node is down, moves no data and so takes no slot. Nor does a copy, which asks nothing of the origin.
func newRoom(steps task.Steps, held []*base.Node, quota pace.Quota, now time.Time) room {
	r := room{slots: map[string]int{}, quota: quota, crowded: quota.Refusal != nil}
	for i := range steps {
		if s := &steps[i]; s.Parallelism > 0 {
			r.slots[s.Name] = s.Parallelism
		}
	}
	for _, n := range held {
		for i := range n.Tasks {
			t := &n.Tasks[i]
			if t.State == paddock.TaskRunning && t.Reason == "" && n.Ready && t.Runner.Kind != base.Relay {
				r.takeSlot(t.Key.Step)
			}
			if t.Key.Namespace != "" && !t.Lost {
				r.existing++
			}
		}
	}
	r.tenantTasks = quota.Room(r.existing, now)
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

// take subtracts the tasks that a draft starts.
func (r *room) take(d *base.Draft) {
	if d.Save != nil {
		r.takeFor(d.Save.Call)
	}
	for i := range d.Calls {
		r.takeFor(d.Calls[i].Call)
	}
}

func (r *room) takeFor(call base.Call) {
	start, starts := call.(base.Start)
	if !starts || start.Runner.Kind == base.Relay {
		return
	}
	r.takeSlot(start.Task.Key.Step)
	if start.Task.Key.Namespace != "" {
		r.tenantTasks--
	}
}
