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
)

// inQueue has the cluster's ticket stored, and the queue named default defined with these limits.
func (w *world) inQueue(limits queue.Limits) {
	limits.Name = queue.Default
	w.showsTicket, w.queues = true, []queue.Limits{limits}
}

func TestATicket(t *testing.T) {
	asks := lines{"ensure Queue (ask for 1) [agreed]"}
	table{
		"is stored before any claim, and dates from the cluster's creation": {
			writes: asks,
			then:   func(t *testing.T, w *world) { assert.Equal(t, train.Created, w.seen.Ticket.Arrived) },
		},
		"accepts a grant, with its queue's duration, before it claims": {
			given:  func(w *world) { w.inQueue(queue.Limits{MaxDuration: time.Hour}); w.clusterPass() },
			writes: lines{"ensure Queue (accept 1) [agreed]"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, queue.Terms{Duration: *lasting(time.Hour)}, w.seen.Ticket.Terms)
			},
		},
		"then lets the cluster claim, for its queue": {
			given:  func(w *world) { w.clusterPass(); w.clusterPass() },
			writes: lines{"claim a Claim (open) > Open"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, &plan.ClaimStats{Queue: queue.Default, Waited: ptr.To(time.Hour)}, w.plan.Writes[0].Claim)
			},
		},
		"notes the start and the size": {
			given:  func(w *world) { w.clusterPass(); w.clusterPass(); w.clusterPass(); w.after(time.Second) },
			writes: lines{"ensure Queue (hold 1) [agreed]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, noon, w.seen.Ticket.Started) },
		},
		"goes to the back of the line to grow": {
			given:  func(w *world) { w.settle(); w.idle("b"); w.after(time.Hour); w.wants(2) },
			writes: asks,
			then: func(t *testing.T, w *world) {
				assert.Equal(t, w.Now, w.seen.Ticket.Arrived)
				assert.False(t, w.seen.Ticket.Request.Replacement)
			},
		},
		"and to the front to replace a node that was lost": {
			given:  func(w *world) { w.settle(); w.nodes = nil; w.idle("b") },
			writes: asks,
			then:   func(t *testing.T, w *world) { assert.True(t, w.seen.Ticket.Request.Replacement) },
		},
		"asks for nothing while the cluster is paused": {
			given:  func(w *world) { w.nodes = nil; w.clusterPass(); w.Paused = true },
			writes: lines{"ensure Queue (hold 0) [agreed]"},
			then:   func(t *testing.T, w *world) { assert.True(t, w.plan.HeldBack) },
		},
		"says when the queue is full": {
			given: func(w *world) {
				w.inQueue(queue.Limits{Max: ptr.To[int32](1)})
				w.heldBy(other, allocator.Open, "b")
				w.record("b").Queue = queue.Default
				w.settle()
			},
			problems: lines{"Queue OverQuota"},
		},
		"says when the queue refuses it": {
			given:    func(w *world) { w.Terms.Queue = "nowhere"; w.settle() },
			problems: lines{"Queue QueueRefused"}, says: `there is no queue "nowhere"`,
		},
		"stops a pass with an older spec": {
			given:    func(w *world) { w.Generation = 2; w.clusterPass(); w.Generation = 1 },
			problems: lines{"Spec OutdatedSpec"},
		},
		"goes after the last node": {
			given:  func(w *world) { w.settle(); w.releases(); w.clusterPass(); w.clusterPass() },
			writes: lines{"remove Queue (ticket)"},
			then:   func(t *testing.T, w *world) { assert.False(t, w.plan.Released) },
		},
	}.ofCluster(t, func(w *world) { w.inQueue(queue.Limits{}); w.idle("a") })
}

func TestADuration(t *testing.T) {
	holds := lines{"ensure Queue (hold 1) [agreed]"}
	ends := lines{"ensure Queue (ended) [agreed]"}
	over := lines{"Queue DurationOver"}
	overAndRunning := lines{"a Drain PodsRunning", "Queue DurationOver"}
	ended := func(w *world) {
		w.after(time.Hour)
		w.clusterPass()
		w.Mode, w.Cause = plan.Release, plan.DurationOver
	}
	table{
		"is waited for": {wake: time.Hour},
		"ends in the ticket before any node closes": {
			given:  func(w *world) { w.after(time.Hour) },
			writes: ends, problems: over,
		},
		"ends no job under the scale-in policy in the pass that gives notice": {
			given: func(w *world) {
				w.wants(0)
				w.ScaleIn = isolation.Force
				w.clusterPass()
				w.after(time.Hour)
			},
			writes: ends, problems: overAndRunning,
		},
		"does not put off a notice for some nodes that is running": {
			given: func(w *world) {
				w.after(time.Hour)
				w.seen.Ticket.Notice = &queue.Notice{Nodes: []string{"a"}, Until: w.Now.Add(10 * time.Second), For: "urgent"}
			},
			writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, problems: lines{"Queue Preempted"}, wake: 10 * time.Second,
			then: func(t *testing.T, w *world) { assert.Empty(t, w.plan.Ticket.Ended) },
		},
		"ends under a refused spec": {
			given:  func(w *world) { w.after(time.Hour); w.isRefused() },
			writes: ends, problems: lines{"Spec InvalidSpec", "Queue DurationOver"}, failing: true,
		},
		"then closes the nodes, which no pause holds back": {
			given:  ended,
			writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (ended) [agreed]"}, problems: over,
		},
		"evicts during the notice, whatever the scale-in policy": {
			given:  func(w *world) { ended(w); w.clusterPass(); w.MaxGrace = time.Minute },
			writes: lines{"evict a Drain (team/job) [if unchanged, agreed]"}, problems: overAndRunning, wake: 2 * time.Minute,
			then: func(t *testing.T, w *world) { assert.Equal(t, 3*time.Minute, w.plan.Writes[0].Call.(plan.Evict).Grace) },
		},
		"deletes what is left after it": {
			given:  func(w *world) { ended(w); w.clusterPass(); w.after(2 * time.Minute) },
			writes: lines{"delete a Drain (team/job) [if unchanged, agreed]"}, problems: overAndRunning,
		},
		"leaves the ticket, so that the cluster stays ended": {
			given: func(w *world) { ended(w); w.node("a").Pods = nil; w.settle() },
			then: func(t *testing.T, w *world) {
				assert.True(t, w.plan.Released)
				assert.Equal(t, queue.DurationOver, w.seen.Ticket.Ended)
			},
		},
		"can be shortened": {
			given:  func(w *world) { w.Terms.Duration.Duration = time.Minute },
			writes: holds, wake: time.Minute,
		},
		"can be lengthened if the queue allows": {
			given: func(w *world) { w.Terms.Duration.Duration = 2 * time.Hour; w.clusterPass() },
			wake:  2 * time.Hour,
		},
		"stands if it does not": {
			given:    func(w *world) { w.Terms.Duration.Duration = 9 * time.Hour; w.clusterPass() },
			problems: lines{"Queue ExtensionRefused"}, says: "the duration stays at 1h0m0s", wake: time.Hour,
		},
		"cannot be lengthened once it is over": {
			given:  func(w *world) { w.after(time.Hour); w.Terms.Duration.Duration = 2 * time.Hour },
			writes: ends, problems: over,
		},
		"is the only term that an edit changes": {
			given:    func(w *world) { w.Terms.Priority = 5 },
			problems: lines{"Queue TermsFixed"}, wake: time.Hour,
		},
	}.ofCluster(t, func(w *world) {
		w.inQueue(queue.Limits{MaxDuration: 8 * time.Hour})
		w.Terms = queue.Terms{Duration: *lasting(time.Hour), Notice: *lasting(2 * time.Minute)}
		w.idle("a")
		w.settle()
		w.runs("a", "team/job")
	})
}

func TestBeingPreempted(t *testing.T) {
	urgent := func(w *world, count int) {
		w.otherTickets = []queue.Ticket{{Owner: other, Terms: queue.Terms{Priority: 9}, Request: queue.Request{Count: count}}}
		w.schedule()
	}
	closesAll := lines{"close a Drain > Draining [agreed]", "close b Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}
	preempted := lines{"Queue Preempted"}
	table{
		"a cluster that loses all closes its nodes": {
			given:  func(w *world) { urgent(w, 2) },
			writes: closesAll, problems: preempted, says: "gives up its nodes and waits again",
		},
		"a cluster that can shrink closes only the nodes that it names": {
			given:  func(w *world) { urgent(w, 1) },
			writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, problems: preempted, says: "gives up 1 nodes",
		},
		"the freed nodes go to the waiter, and the victim waits in its old place with a new duration": {
			given:    func(w *world) { urgent(w, 2); w.after(time.Minute); w.settle() },
			problems: lines{"Claim NotEnoughNodes"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, []string{"a", "b"}, w.otherTickets[0].Grant.Nodes)
				assert.Equal(t, train.Created, w.seen.Ticket.Arrived)
				assert.Zero(t, w.seen.Ticket.Started)
			},
		},
		"an edit does not take the consent back": {
			given:  func(w *world) { w.Terms = queue.Terms{}; w.settle(); urgent(w, 2) },
			writes: closesAll, problems: lines{"Queue Preempted", "Queue TermsFixed"},
		},
		"nor does a refused spec": {
			given:  func(w *world) { urgent(w, 1); w.isRefused() },
			writes: lines{"close a Drain > Draining [agreed]", "ensure Queue (notice) [agreed]"}, problems: lines{"Spec InvalidSpec", "Queue Preempted"}, failing: true,
		},
	}.ofCluster(t, func(w *world) {
		w.inQueue(queue.Limits{})
		w.Terms = queue.Terms{Preemptible: true, Notice: *lasting(time.Minute), MinNodes: 1}
		w.wants(2)
		w.idle("a", "b")
		w.settle()
	})
}

func TestAPrepareDeadline(t *testing.T) {
	late := lines{"Queue NotPreparedInTime"}
	gaveBack := func(w *world) {
		w.after(5 * time.Minute)
		w.clusterPass()
		w.Mode, w.Cause, w.seen.Workspace.Leftovers = plan.Release, plan.NotPreparedInTime, true
		w.settle()
	}
	table{
		"counts from the first claim": {wake: 5 * time.Minute},
		"ends a cluster that is not available": {
			given:  func(w *world) { w.after(5 * time.Minute) },
			writes: lines{"ensure Queue (ended) [agreed]"}, problems: late, wake: stepTimeout - 5*time.Minute,
		},
		"which gives back its nodes, and keeps its workspace": {
			given: gaveBack, problems: late,
			then: func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.states()) },
		},
		"and asks again after an edit": {
			given:  func(w *world) { gaveBack(w); w.Mode, w.Cause, w.Generation = plan.Active, plan.NoCause, 2 },
			writes: lines{"ensure Queue (ask for 1) [agreed]"},
		},
		"is met once and for all": {
			given:    func(w *world) { w.complete(); w.node("a").Ready = false; w.after(time.Hour) },
			problems: lines{"a Node NodeNotReady"},
		},
	}.ofCluster(t, func(w *world) {
		w.inQueue(queue.Limits{})
		w.PrepareDeadline = 5 * time.Minute
		w.idle("a")
		w.pulls()
		w.settle()
	})
}
