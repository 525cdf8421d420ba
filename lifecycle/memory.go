package lifecycle

// This file has what the engine keeps between passes. Losing it costs time, never safety.

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/internal/calls"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/internal/tasklog"
)

// rememberedReplacements bounds the stuck nodes that a cluster remembers having given up.
const rememberedReplacements = 64

// workMemory is what one pass over a cluster, or over the pool, tells the next about its writes.
type workMemory struct {
	retry pace.Retry
	tasks tasklog.Log
	calls calls.Set[callKey, outcome]
}

// poolMemory belongs to the pool pass.
type poolMemory struct {
	workMemory
	// nextOrphan is the first that the last pass had no time for, and yields says that it had time for none.
	nextOrphan types.UID
	yields     bool
}

// clusterMemory belongs to the pass over its cluster, of which there is one at a time.
type clusterMemory struct {
	workMemory
	status    pace.Status
	quota     pace.Quota
	evictions pace.Evictions
	proven    node.Proven
	lessons   size.Lessons
	// overstays says that the cluster keeps nodes only until their jobs end.
	overstays   bool
	taintsKnown bool
	// hadTicket says that a pass has seen or stored one. missedTicket is since when passes have found it gone, or zero.
	hadTicket    bool
	missedTicket time.Time
	// replaced names the nodes that it gave up as stuck, the latest last.
	replaced []string
}

func (m *clusterMemory) hints() plan.Hints {
	return plan.Hints{
		Replaced: m.replaced, TaintsKnown: m.taintsKnown,
		Unanswered: len(m.calls.Pending()) > 0, Quota: m.quota, Evictions: m.evictions, Proven: m.proven, Lessons: m.lessons,
	}
}

// learnTasks keeps the task log in step with a pass, which still needs the lost tasks given.
func (m *workMemory) learnTasks(done []outcome, lost []paddock.TaskKey, notes *base.Notes, now time.Time) {
	if forgot := m.tasks.ForgetLost(lost); forgot {
		notes.LookAgainAt(now) // Something may wait for a task to go, and no backend announces that this one has.
	}
	for _, o := range done {
		switch call := o.Call.(type) {
		case base.Remove:
			m.tasks.Forget(call.Key) // Also after an error, since the call may have had its effect.
		case base.Start:
			if o.err == nil {
				m.tasks.Started(call.Task.Key, call.Runner, now)
			}
		}
	}
}

// learn notes what a pass planned, and what came of it.
func (m *clusterMemory) learn(want *plan.Want, p *plan.ClusterPlan, done []outcome) {
	m.learnTasks(done, p.Lost, &p.Notes, want.Now)
	m.learnQuota(p, done, want.Now)
	m.evictions.Expire(want.Now)
	for _, o := range done {
		if o.err != nil {
			continue
		}
		switch call := o.Call.(type) {
		case base.Evict:
			m.evictions.Note(&call.Pod, call.Beside, want.Now)
		case base.PutTicket:
			m.hadTicket, m.missedTicket = true, time.Time{}
		}
	}
	m.overstays, m.proven = p.Overstays, p.Proven
	m.lessons = p.Lessons
	m.taintsKnown = m.taintsKnown || p.TaintsNoted
	if len(p.Replaced) > 0 {
		earlier := slices.DeleteFunc(slices.Clone(m.replaced), func(name string) bool { return slices.Contains(p.Replaced, name) })
		all := slices.Concat(earlier, p.Replaced)
		m.replaced = all[max(len(all)-rememberedReplacements, 0):]
	}
}

func (m *clusterMemory) learnQuota(p *plan.ClusterPlan, done []outcome, now time.Time) {
	turn := pace.Turn{
		Existing:   p.TenantTasks,
		Unfinished: slices.ContainsFunc(p.Nodes, func(n plan.NodeState) bool { return n.Stays && n.At != "" }),
	}
	for _, o := range done {
		start, ok := o.Call.(base.Start)
		if !ok || start.Task.Key.Namespace == "" {
			continue
		}
		if o.err == nil {
			turn.Started++
		} else if no := refusalIn(o.err); no != nil && no.Quota {
			turn.Refusal = no
		}
	}
	m.quota.Note(turn, now)
}

// memories holds each cluster's. It is safe for concurrent use.
type memories struct {
	mu      sync.Mutex
	byOwner map[types.UID]*clusterMemory
}

func (ms *memories) of(owner types.UID, now time.Time) *clusterMemory {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byOwner[owner] == nil {
		ms.byOwner[owner] = &clusterMemory{status: pace.Status{SavedAt: now}}
	}
	return ms.byOwner[owner]
}

func (ms *memories) forget(owner types.UID) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byOwner[owner]; m != nil {
		m.calls.Cancel(func(callKey) bool { return true })
		delete(ms.byOwner, owner)
	}
}

// doubts are the nodes whose last write failed. It may have happened or have lost to another,
// so a cache may be wrong about them until they have been read uncached. It is safe for concurrent use.
type doubts struct {
	mu sync.Mutex
	// failures counts, so that one that comes during a read is not settled by it.
	failures map[string]int
}

func (d *doubts) add(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failures[node]++
}

// settle calls read with the doubted nodes, if there are any, and then doubts them no more.
func (d *doubts) settle(read func(nodes []string) error) error {
	d.mu.Lock()
	before := maps.Clone(d.failures)
	d.mu.Unlock()
	if names := distinct(slices.Collect(maps.Keys(before))); len(names) > 0 {
		if err := read(names); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.failures, func(name string, count int) bool { return before[name] == count })
	return nil
}
