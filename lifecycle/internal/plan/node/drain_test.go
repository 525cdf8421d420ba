package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestForeignPods(t *testing.T) {
	foreign := lines{"a Clear ForeignPods"}
	opens := lines{"open a Open > Open"}
	table{
		"keep a node closed": {
			Given:    func(w *world) { w.Runs("a", "web/shop") },
			Problems: foreign, Says: "web/shop",
		},
		"are evicted if the platform says so": {
			Given:  func(w *world) { w.Runs("a", "web/shop"); w.ForeignPods = isolation.Evict },
			Writes: lines{"evict a Clear (web/shop) [if unchanged]"}, Problems: foreign,
		},
		"or ignored": {
			Given:  func(w *world) { w.Runs("a", "web/shop"); w.ForeignPods = isolation.Ignore },
			Writes: opens,
		},
		"do not include daemons and exempt pods": {
			Given:  func(w *world) { w.Runs("a", "system/proxy").DaemonSet = true; w.Runs("a", "system/dns").Exempt = true },
			Writes: opens,
		},
		"include the tenant's own that were there by chance before the claim": {
			Given: func(w *world) {
				pod := w.Runs("a", "team/notebook")
				pod.Cluster, pod.Created = "", plantest.Noon.Add(-time.Hour)
			},
			Problems: foreign,
		},
		"make an open node not ready, and leave it open": {
			Given:    func(w *world) { w.Settle(); w.Runs("a", "web/shop") },
			Problems: foreign,
			Then:     func(t *testing.T, w *world) { assert.False(t, w.Plan.Nodes[0].Ready) },
		},
	}.OfCluster(t, func(w *world) { w.Holds(allocator.Preparing, "a") })
}

func TestDrainingANodeWithAJob(t *testing.T) {
	running := lines{"a Drain PodsRunning"}
	evicts := lines{"evict a Drain (team/job) [if unchanged]"}
	comesBack := func(w *world) {
		w.ScaleIn = isolation.Drain
		n := w.Node("a")
		w.Seen.Hints.Evictions.Note(&n.Pods[0], n.Pods, w.Now)
		n.Pods = nil
		pod := w.Runs("a", "team/job-2")
		pod.Controller = "ReplicaSet job"
		w.Seen.Hints.Evictions.Note(pod, n.Pods, w.Now)
	}
	table{
		"BlockIfRunning waits": {Problems: running},
		"the problem names three pods and counts the rest": {
			Given: func(w *world) {
				for _, name := range []string{"team/k", "team/l", "team/m", "team/n"} {
					w.Runs("a", name)
				}
			},
			Problems: running, Says: "team/job, team/k, team/l and 2 more",
		},
		"Drain evicts": {
			Given:  func(w *world) { w.ScaleIn = isolation.Drain },
			Writes: evicts, Problems: running,
		},
		"Force deletes": {
			Given:  func(w *world) { w.ScaleIn = isolation.Force },
			Writes: lines{"delete a Drain (team/job) [if unchanged]"}, Problems: running,
		},
		"no policy touches another namespace": {
			Given:  func(w *world) { w.ScaleIn = isolation.Drain; w.Runs("a", "web/shop") },
			Writes: evicts, Problems: running,
		},
		"drainAfter waits for its time": {
			Given:    func(w *world) { w.DrainAfter = time.Hour },
			Problems: running, Wake: time.Hour,
		},
		"and then evicts": {
			Given:  func(w *world) { w.DrainAfter = time.Hour; w.After(time.Hour) },
			Writes: evicts, Problems: running,
		},
		"a new policy is in the record before it ends a pod": {
			Given:  func(w *world) { w.ScaleIn, w.Generation = isolation.Force, 2 },
			Writes: lines{"record a Drain (new generation)"}, Problems: running,
		},
		"a pod that is stopping is noted": {
			Given:  func(w *world) { w.ScaleIn = isolation.Drain; w.ClusterPass() },
			Writes: lines{"record a Drain (a pod is stopping)"}, Problems: running, Wake: 30*time.Second + plantest.StuckTimeout,
		},
		"a pod is evicted once": {
			Given:    func(w *world) { w.ScaleIn = isolation.Drain; w.ClusterPass(); w.ClusterPass() },
			Problems: running, Wake: 30*time.Second + plantest.StuckTimeout,
		},
		"a pod that comes back waits for its turn": {
			Given:    comesBack,
			Problems: lines{"a Drain PodsRunning", "a Drain PodsReturning"}, Says: "ReplicaSet job", Wake: 2 * time.Second,
		},
		"a pod that does not stop sends the node to quarantine": {
			Given: func(w *world) {
				w.ScaleIn = isolation.Drain
				w.ClusterPass()
				w.After(30*time.Second + plantest.StuckTimeout)
			},
			Writes:   lines{"quarantine a Quarantine (StuckTerminating: pod team/job was told to stop and has not) > Quarantined"},
			Problems: running,
		},
		"a node that cannot be reached has a deadline": {
			Given:    func(w *world) { w.Node("a").UnreachableSince = plantest.Noon },
			Problems: lines{"a Drain PodsRunning", "a Node NodeUnreachable"}, Wake: plantest.StuckTimeout,
		},
		"after which it is quarantined": {
			Given:    func(w *world) { w.Node("a").UnreachableSince = plantest.Noon; w.After(plantest.StuckTimeout) },
			Writes:   lines{"quarantine a Quarantine (NodeUnreachable: the node could not be reached to drain and wipe it) > Quarantined"},
			Problems: running,
			Then:     func(t *testing.T, w *world) { assert.Equal(t, "team", w.Record("a").Namespace, "its pods may remain") },
		},
	}.OfCluster(t, func(w *world) { w.Releases(); w.Holds(allocator.Draining, "a"); w.Runs("a", "team/job") })
}
