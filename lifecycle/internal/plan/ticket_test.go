package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestATicket(t *testing.T) {
	asks := lines{"ensure Queue (ask for 1) [agreed]"}
	table{
		"is stored before any claim, and dates from the cluster's creation": {
			Writes: asks,
			Then:   func(t *testing.T, w *world) { assert.Equal(t, plantest.Train.Created, w.Seen.Ticket.Arrived) },
		},
		"accepts a grant, with its queue's duration, before it claims": {
			Given:  func(w *world) { plantest.InQueue(w, queue.Limits{MaxDuration: time.Hour}); w.ClusterPass() },
			Writes: lines{"ensure Queue (accept 1) [agreed]"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, queue.Terms{Duration: *plantest.Lasting(time.Hour)}, w.Seen.Ticket.Terms)
			},
		},
		"then lets the cluster claim, for its queue": {
			Given:  func(w *world) { w.ClusterPass(); w.ClusterPass() },
			Writes: lines{"claim a Claim (open) > Open"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, &base.ClaimStats{Queue: queue.Default, Waited: ptr.To(time.Hour)}, w.Plan.Writes[0].Claim)
			},
		},
		"notes the start and the size": {
			Given:  func(w *world) { w.ClusterPass(); w.ClusterPass(); w.ClusterPass(); w.After(time.Second) },
			Writes: lines{"ensure Queue (hold 1) [agreed]"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, plantest.Noon, w.Seen.Ticket.Started) },
		},
		"goes to the back of the line to grow": {
			Given:  func(w *world) { w.Settle(); w.Idle("b"); w.After(time.Hour); w.Wants(2) },
			Writes: asks,
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, w.Now, w.Seen.Ticket.Arrived)
				assert.False(t, w.Seen.Ticket.Request.Replacement)
			},
		},
		"and to the front to replace a node that was lost": {
			Given:  func(w *world) { w.Settle(); w.All = nil; w.Idle("b") },
			Writes: asks,
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Seen.Ticket.Request.Replacement) },
		},
		"asks for nothing while the cluster is paused": {
			Given:  func(w *world) { w.All = nil; w.ClusterPass(); w.Paused = true },
			Writes: lines{"ensure Queue (hold 0) [agreed]"},
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Plan.HeldBack) },
		},
		"and gives up its size then only once an uncached read has shown no node": {
			Given:  func(w *world) { w.Settle(); w.All = nil; w.Paused = true },
			Writes: lines{"ensure Queue (hold 0) [agreed]"},
			Then:   func(t *testing.T, w *world) { assert.Contains(t, w.Needs, plan.NeedFresh) },
		},
		"says when the queue is full": {
			Given: func(w *world) {
				plantest.InQueue(w, queue.Limits{Max: ptr.To[int32](1)})
				w.HeldBy(plantest.Other, allocator.Open, "b")
				w.Record("b").Queue = queue.Default
				w.Settle()
			},
			Problems: lines{"Queue OverQuota"},
		},
		"says when the queue refuses it": {
			Given:    func(w *world) { w.Terms.Queue = "nowhere"; w.Settle() },
			Problems: lines{"Queue QueueRefused"}, Says: `there is no queue "nowhere"`,
		},
		"stops a pass with an older spec": {
			Given:    func(w *world) { w.Generation = 2; w.ClusterPass(); w.Generation = 1 },
			Problems: lines{"Spec OutdatedSpec"},
		},
		"is left blank after the last node of a cluster that still exists": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.ClusterPass(); w.ClusterPass() },
			Writes: lines{"ensure Queue (hold 0) [agreed]"},
			Then:   func(t *testing.T, w *world) { assert.Zero(t, w.Plan.Ticket.Started) },
		},
		"goes after the last node of one that is deleted": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.Cause = plan.Deleted; w.ClusterPass(); w.ClusterPass() },
			Writes: lines{"remove Queue (ticket)"},
			Then:   func(t *testing.T, w *world) { assert.False(t, w.Plan.Released) },
		},
	}.OfCluster(t, func(w *world) { plantest.InQueue(w, queue.Limits{}); w.Idle("a") })
}

func TestADuration(t *testing.T) {
	holds := lines{"ensure Queue (hold 1) [agreed]"}
	ends := lines{"ensure Queue (ended) [agreed]"}
	over := lines{"Queue DurationOver"}
	overAndRunning := lines{"a Drain PodsRunning", "Queue DurationOver"}
	ended := func(w *world) {
		w.After(time.Hour)
		w.ClusterPass()
		w.Mode, w.Cause = plan.Release, plan.DurationOver
	}
	table{
		"is waited for": {Wake: time.Hour},
		"ends in the ticket before any node closes": {
			Given:  func(w *world) { w.After(time.Hour) },
			Writes: ends, Problems: over,
		},
		"ends no job under the scale-in policy in the pass that gives notice": {
			Given: func(w *world) {
				w.Wants(0)
				w.ScaleIn = isolation.Force
				w.ClusterPass()
				w.After(time.Hour)
			},
			Writes: ends, Problems: overAndRunning,
		},
		"does not put off a notice for some nodes that is running": {
			Given: func(w *world) {
				w.After(time.Hour)
				w.Seen.Ticket.Notice = &queue.Notice{Nodes: []string{"a"}, Until: w.Now.Add(10 * time.Second), For: "urgent"}
			},
			Writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, Problems: lines{"Queue Preempted"}, Wake: 10 * time.Second,
			Then: func(t *testing.T, w *world) { assert.Empty(t, w.Plan.Ticket.Ended) },
		},
		"ends under a refused spec": {
			Given:  func(w *world) { w.After(time.Hour); w.IsRefused() },
			Writes: ends, Problems: lines{"Spec InvalidSpec", "Queue DurationOver"}, Failing: true,
		},
		"then closes the nodes, which no pause holds back": {
			Given:  ended,
			Writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (ended) [agreed]"}, Problems: over,
		},
		"evicts during the notice, whatever the scale-in policy": {
			Given:  func(w *world) { ended(w); w.ClusterPass(); w.MaxGrace = time.Minute },
			Writes: lines{"evict a Drain (team/job) [if unchanged, agreed]"}, Problems: overAndRunning, Wake: 2 * time.Minute,
			Then: func(t *testing.T, w *world) { assert.Equal(t, 3*time.Minute, w.Plan.Writes[0].Call.(base.Evict).Grace) },
		},
		"deletes what is left after it": {
			Given:  func(w *world) { ended(w); w.ClusterPass(); w.After(2 * time.Minute) },
			Writes: lines{"delete a Drain (team/job) [if unchanged, agreed]"}, Problems: overAndRunning,
		},
		"leaves the ticket, so that the cluster stays ended": {
			Given: func(w *world) { ended(w); w.Node("a").Pods = nil; w.Settle() },
			Then: func(t *testing.T, w *world) {
				assert.True(t, w.Plan.Released)
				assert.Equal(t, queue.DurationOver, w.Seen.Ticket.Ended)
			},
		},
		"can be shortened": {
			Given:  func(w *world) { w.Terms.Duration.Duration = time.Minute },
			Writes: holds, Wake: time.Minute,
		},
		"can be lengthened if the queue allows": {
			Given: func(w *world) { w.Terms.Duration.Duration = 2 * time.Hour; w.ClusterPass() },
			Wake:  2 * time.Hour,
		},
		"stands if it does not": {
			Given:    func(w *world) { w.Terms.Duration.Duration = 9 * time.Hour; w.ClusterPass() },
			Problems: lines{"Queue ExtensionRefused"}, Says: "the duration stays at 1h0m0s", Wake: time.Hour,
		},
		"cannot be lengthened once it is over": {
			Given:  func(w *world) { w.After(time.Hour); w.Terms.Duration.Duration = 2 * time.Hour },
			Writes: ends, Problems: over,
		},
		"is the only term that an edit changes": {
			Given:    func(w *world) { w.Terms.Priority = 5 },
			Problems: lines{"Queue TermsFixed"}, Wake: time.Hour,
		},
	}.OfCluster(t, func(w *world) {
		plantest.InQueue(w, queue.Limits{MaxDuration: 8 * time.Hour})
		w.Terms = queue.Terms{Duration: *plantest.Lasting(time.Hour), Notice: *plantest.Lasting(2 * time.Minute)}
		w.Idle("a")
		w.Settle()
		w.Runs("a", "team/job")
	})
}

func TestBeingPreempted(t *testing.T) {
	urgent := func(w *world, count int) {
		w.OtherTickets = []queue.Ticket{{Owner: plantest.Other, Terms: queue.Terms{Priority: 9}, Request: queue.Request{Count: count}}}
		w.Schedule()
	}
	closesAll := lines{"close a Drain > Draining [agreed]", "close b Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}
	preempted := lines{"Queue Preempted"}
	table{
		"a cluster that loses all closes its nodes": {
			Given:  func(w *world) { urgent(w, 2) },
			Writes: closesAll, Problems: preempted, Says: "gives up its nodes and waits again",
		},
		"a cluster that can shrink closes only the nodes that it names": {
			Given:  func(w *world) { urgent(w, 1) },
			Writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, Problems: preempted, Says: "gives up 1 nodes",
		},
		"the freed nodes go to the waiter, and the victim waits in its old place with a new duration": {
			Given:    func(w *world) { urgent(w, 2); w.After(time.Minute); w.Settle() },
			Problems: lines{"Claim NotEnoughNodes"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, []string{"a", "b"}, w.OtherTickets[0].Grant.Nodes)
				assert.Equal(t, plantest.Train.Created, w.Seen.Ticket.Arrived)
				assert.Zero(t, w.Seen.Ticket.Started)
			},
		},
		"an edit does not take the consent back": {
			Given:  func(w *world) { w.Terms = queue.Terms{}; w.Settle(); urgent(w, 2) },
			Writes: closesAll, Problems: lines{"Queue Preempted", "Queue TermsFixed"},
		},
		"nor does a refused spec": {
			Given:  func(w *world) { urgent(w, 1); w.IsRefused() },
			Writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, Problems: lines{"Spec InvalidSpec", "Queue Preempted"}, Failing: true,
		},
	}.OfCluster(t, func(w *world) {
		plantest.InQueue(w, queue.Limits{})
		w.Terms = queue.Terms{Preemptible: true, Notice: *plantest.Lasting(time.Minute), MinNodes: 1}
		w.Wants(2)
		w.Idle("a", "b")
		w.Settle()
	})
}

func TestAPrepareDeadline(t *testing.T) {
	late := lines{"Queue NotPreparedInTime"}
	gaveBack := func(w *world) {
		w.After(5 * time.Minute)
		w.ClusterPass()
		w.Mode, w.Cause, w.Seen.Workspace.Leftovers = plan.Release, plan.NotPreparedInTime, true
		w.Settle()
	}
	table{
		"counts from the first claim": {Wake: 5 * time.Minute},
		"ends a cluster that is not available": {
			Given:  func(w *world) { w.After(5 * time.Minute) },
			Writes: lines{"ensure Queue (ended) [agreed]"}, Problems: late, Wake: plantest.StepTimeout - 5*time.Minute,
		},
		"which gives back its nodes, and keeps its workspace": {
			Given: gaveBack, Problems: late,
			Then: func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.States()) },
		},
		"and asks again after an edit": {
			Given:  func(w *world) { gaveBack(w); w.Mode, w.Cause, w.Generation = plan.Active, plan.NoCause, 2 },
			Writes: lines{"ensure Queue (ask for 1) [agreed]"},
		},
		"is met once and for all": {
			Given:    func(w *world) { w.Complete(); w.Node("a").Ready = false; w.After(time.Hour) },
			Problems: lines{"a Node NodeNotReady"},
		},
	}.OfCluster(t, func(w *world) {
		plantest.InQueue(w, queue.Limits{})
		w.PrepareDeadline = 5 * time.Minute
		w.Idle("a")
		plantest.Pulls(w)
		w.Settle()
	})
}
