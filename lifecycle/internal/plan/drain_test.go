package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

func TestForeignPods(t *testing.T) {
	foreign := lines{"a Clear ForeignPods"}
	opens := lines{"open a Open > Open"}
	table{
		"keep a node closed": {
			given:    func(w *world) { w.runs("a", "web/shop") },
			problems: foreign, says: "web/shop",
		},
		"are evicted if the platform says so": {
			given:  func(w *world) { w.runs("a", "web/shop"); w.ForeignPods = isolation.Evict },
			writes: lines{"evict a Clear (web/shop) [if unchanged]"}, problems: foreign,
		},
		"or ignored": {
			given:  func(w *world) { w.runs("a", "web/shop"); w.ForeignPods = isolation.Ignore },
			writes: opens,
		},
		"do not include daemons and exempt pods": {
			given:  func(w *world) { w.runs("a", "system/proxy").DaemonSet = true; w.runs("a", "system/dns").Exempt = true },
			writes: opens,
		},
		"include the tenant's own that were there by chance before the claim": {
			given: func(w *world) {
				pod := w.runs("a", "team/notebook")
				pod.Cluster, pod.Created = "", noon.Add(-time.Hour)
			},
			problems: foreign,
		},
		"make an open node not ready, and leave it open": {
			given:    func(w *world) { w.settle(); w.runs("a", "web/shop") },
			problems: foreign,
			then:     func(t *testing.T, w *world) { assert.False(t, w.plan.Nodes[0].Ready) },
		},
	}.ofCluster(t, func(w *world) { w.holds(allocator.Preparing, "a") })
}

func TestDrainingANodeWithAJob(t *testing.T) {
	running := lines{"a Drain PodsRunning"}
	evicts := lines{"evict a Drain (team/job) [if unchanged]"}
	comesBack := func(w *world) {
		w.ScaleIn = isolation.Drain
		n := w.node("a")
		w.seen.Hints.Evictions.Note(&n.Pods[0], n.Pods, w.Now)
		n.Pods = nil
		pod := w.runs("a", "team/job-2")
		pod.Controller = "ReplicaSet job"
		w.seen.Hints.Evictions.Note(pod, n.Pods, w.Now)
	}
	table{
		"BlockIfRunning waits": {problems: running},
		"the problem names three pods and counts the rest": {
			given: func(w *world) {
				for _, name := range []string{"team/k", "team/l", "team/m", "team/n"} {
					w.runs("a", name)
				}
			},
			problems: running, says: "team/job, team/k, team/l and 2 more",
		},
		"Drain evicts": {
			given:  func(w *world) { w.ScaleIn = isolation.Drain },
			writes: evicts, problems: running,
		},
		"Force deletes": {
			given:  func(w *world) { w.ScaleIn = isolation.Force },
			writes: lines{"delete a Drain (team/job) [if unchanged]"}, problems: running,
		},
		"no policy touches another namespace": {
			given:  func(w *world) { w.ScaleIn = isolation.Drain; w.runs("a", "web/shop") },
			writes: evicts, problems: running,
		},
		"drainAfter waits for its time": {
			given:    func(w *world) { w.DrainAfter = time.Hour },
			problems: running, wake: time.Hour,
		},
		"and then evicts": {
			given:  func(w *world) { w.DrainAfter = time.Hour; w.after(time.Hour) },
			writes: evicts, problems: running,
		},
		"a new policy is in the record before it ends a pod": {
			given:  func(w *world) { w.ScaleIn, w.Generation = isolation.Force, 2 },
			writes: lines{"record a Drain (new generation)"}, problems: running,
		},
		"a pod that is stopping is noted": {
			given:  func(w *world) { w.ScaleIn = isolation.Drain; w.clusterPass() },
			writes: lines{"record a Drain (a pod is stopping)"}, problems: running, wake: 30*time.Second + stuckTimeout,
		},
		"a pod is evicted once": {
			given:    func(w *world) { w.ScaleIn = isolation.Drain; w.clusterPass(); w.clusterPass() },
			problems: running, wake: 30*time.Second + stuckTimeout,
		},
		"a pod that comes back waits for its turn": {
			given:    comesBack,
			problems: lines{"a Drain PodsRunning", "a Drain PodsReturning"}, says: "ReplicaSet job", wake: 2 * time.Second,
		},
		"a pod that does not stop sends the node to quarantine": {
			given:    func(w *world) { w.ScaleIn = isolation.Drain; w.clusterPass(); w.after(30*time.Second + stuckTimeout) },
			writes:   lines{"quarantine a Quarantine (StuckTerminating: pod team/job was told to stop and has not) > Quarantined"},
			problems: running,
		},
		"a node that cannot be reached has a deadline": {
			given:    func(w *world) { w.node("a").UnreachableSince = noon },
			problems: lines{"a Drain PodsRunning", "a Node NodeUnreachable"}, wake: stuckTimeout,
		},
		"after which it is quarantined": {
			given:    func(w *world) { w.node("a").UnreachableSince = noon; w.after(stuckTimeout) },
			writes:   lines{"quarantine a Quarantine (NodeUnreachable: the node could not be reached to drain and wipe it) > Quarantined"},
			problems: running,
			then:     func(t *testing.T, w *world) { assert.Equal(t, "team", w.record("a").Namespace, "its pods may remain") },
		},
	}.ofCluster(t, func(w *world) { w.releases(); w.holds(allocator.Draining, "a"); w.runs("a", "team/job") })
}
