package kubeengine

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

type watchedObserver struct {
	*observer
	recorder *record.FakeRecorder
	cluster  lifecycle.Cluster
}

func newWatchedObserver(saved lifecycle.Phase) *watchedObserver {
	w := &watchedObserver{observer: newObserver(&Options{}), recorder: record.NewFakeRecorder(100)}
	w.events = w.recorder
	w.cluster = lifecycle.Cluster{Owner: paddock.Owner{Name: "etl", UID: "1"}, Status: lifecycle.Status{Phase: saved}}
	return w
}

// pass returns the Events that a result causes.
func (w *watchedObserver) pass(result lifecycle.Result) (events []string) {
	w.clusterPass(&w.cluster, &result, time.Now())
	for len(w.recorder.Events) > 0 {
		events = append(events, <-w.recorder.Events)
	}
	return events
}

// values returns each series' value, which for a histogram is its sum.
func (w *watchedObserver) values(t *testing.T) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(w.metrics))
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			series := family.GetName()
			for _, label := range m.GetLabel() {
				if label.GetName() != "manager" {
					series += " " + label.GetValue()
				}
			}
			if value := m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum(); value != 0 {
				values[series] = value
			}
		}
	}
	return values
}

func inPhase(phase lifecycle.Phase) lifecycle.Result {
	return lifecycle.Result{Status: lifecycle.Status{Phase: phase}}
}

// failingPool runs the real engine on two fake nodes, and returns the Events of all passes until it rests.
func failingPool(t *testing.T, w *watchedObserver) (*fake.Kubernetes, func() []string) {
	k := fake.New(fake.Options{})
	for _, name := range []string{"n1", "n2"} {
		k.AddNode(name, map[string]string{paddock.PoolLabel: ""})
	}
	engine, err := lifecycle.New(lifecycle.Backends{
		Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Images: k.Images(), Caches: k.Caches(), Volumes: k.Volumes(),
	}, lifecycle.Options{Manager: "test", Now: k.Now, NewID: k.NewID, Concurrency: 1})
	require.NoError(t, err)
	w.cluster.Generation, w.cluster.Spec = 1, lifecycle.Spec{
		Nodes:   lifecycle.Nodes{Count: ptr.To[int32](2)},
		PrePull: prepull.Spec{Images: []string{"app:1"}},
		Warmups: []warmup.Spec{{Name: "models", Image: "tools:1", Command: []string{"fetch"}, MountPath: "/cache"}},
	}
	return k, func() (events []string) {
		for range 60 {
			result, err := engine.Reconcile(t.Context(), w.cluster)
			require.NoError(t, err)
			events = append(events, w.pass(result)...)
			w.cluster.Status = result.Status
			k.Step()
			k.Advance(time.Second)
		}
		return events
	}
}

func TestAFailingClusterGetsAnEventForEachFurtherCause(t *testing.T) {
	w := newWatchedObserver("")
	k, run := failingPool(t, w)
	k.SetOutcome(fake.Outcome{Node: "n1", Step: "PrePull", Result: fake.Stall, Reason: "ErrImagePull", Message: "no such image"})
	k.SetOutcome(fake.Outcome{Node: "n2", Step: "Warmup/models", Result: fake.Fail, Message: "exit 1"})
	events := run()
	require.Len(t, events, 4, "retries are no news")
	assert.Regexp(t, "^Warning Failed .*n1: PrePull: ErrImagePull: .*no such image", events[2])
	assert.Regexp(t, "^Warning Failed n2: Warmup/models: Error: .*exit 1", events[3])

	w.forget(w.cluster.Owner.UID)
	assert.Empty(t, run(), "a restart goes on from the saved status")

	for _, image := range []string{"NOT VALID", "NOR THIS"} {
		w.cluster.Generation++
		w.cluster.Spec.PrePull.Images = []string{image}
		events = run()
		require.Len(t, events, 1)
		assert.Regexp(t, "^Warning Failed Spec: InvalidSpec: .*"+image, events[0])
	}
}

func TestEachTransitionIsToldOnce(t *testing.T) {
	w := newWatchedObserver(lifecycle.PhaseReady)
	assert.Empty(t, w.pass(inPhase(lifecycle.PhaseReady)), "a restart is no transition")
	assert.Equal(t, []string{"Normal Scaling 0 of 0 nodes are ready"}, w.pass(inPhase(lifecycle.PhaseScaling)))
	assert.Empty(t, w.pass(inPhase(lifecycle.PhaseScaling)), "even while the saved status lags")

	creating := inPhase(lifecycle.PhaseCreating)
	creating.SaveStatus = false
	assert.Empty(t, w.pass(creating), "it may be over before anybody could look")
	creating.SaveStatus = true
	assert.Equal(t, []string{"Normal Creating 0 of 0 nodes are ready"}, w.pass(creating))

	releasing := inPhase(lifecycle.PhaseReleasing)
	releasing.SaveStatus, w.cluster.Status.Phase = false, lifecycle.PhaseReleasing
	assert.Equal(t, []string{"Normal Releasing 0 of 0 nodes are ready"}, w.pass(releasing), "its caller keeps every status")

	w.cluster.Deleting = true
	released := inPhase(lifecycle.PhaseReleased)
	released.Released = true
	released.Actions = []lifecycle.Action{{Verb: lifecycle.VerbQuarantine, Node: "n1", Detail: "the wipe failed"}}
	assert.Equal(t, []string{
		"Warning Quarantined quarantine n1 (the wipe failed)",
		"Warning NodeQuarantined quarantine n1 (the wipe failed)",
	}, w.pass(released))
	assert.Empty(t, w.clusters)
}

func TestMetricsCountWhatWasStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatchedObserver("")
		runs := []lifecycle.Run{
			{Step: "Warmup/a-tenants-name", State: paddock.TaskDone, Took: 3 * time.Second},
			{Step: "Check/gpu", State: paddock.TaskFailed, Took: time.Second},
		}
		creating := inPhase(lifecycle.PhaseCreating)
		creating.Actions = []lifecycle.Action{
			{Verb: lifecycle.VerbRecord, Runs: runs, Err: fmt.Errorf("node: %w", paddock.ErrConflict)},
			{Verb: lifecycle.VerbRecord, Runs: runs},
		}
		w.pass(creating)
		for range 2 {
			time.Sleep(7 * time.Second)
			w.pass(inPhase(lifecycle.PhaseReady))
		}
		w.poolPass(&lifecycle.PoolResult{Nodes: map[allocator.State]int{allocator.Preparing: 2}}, time.Now())
		w.poolPass(&lifecycle.PoolResult{Nodes: map[allocator.State]int{allocator.Open: 2}, Orphans: []paddock.Owner{{}}}, time.Now())

		assert.Equal(t, map[string]float64{
			"paddock_time_to_ready_seconds":              7,
			"paddock_step_duration_seconds Done Warmup":  3,
			"paddock_step_duration_seconds Failed Check": 1,
			"paddock_check_verdicts_total gpu Fail":      1,
			"paddock_conflicts_total":                    1,
			"paddock_actions_total error record":         1,
			"paddock_actions_total ok record":            1,
			"paddock_nodes Open":                         2,
			"paddock_orphans":                            1,
		}, w.values(t))
	})
}

func TestThePoolPassRestsBeforeAWakeUpButNotPastItsDeadline(t *testing.T) {
	for _, tc := range []struct {
		woken      bool
		next, want time.Duration
	}{
		{true, time.Minute, time.Second},
		{true, 0, time.Second},
		{true, time.Millisecond, time.Millisecond},
		{false, time.Minute, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			woken, began := make(chan struct{}, 1), time.Now()
			if tc.woken {
				woken <- struct{}{}
			}
			pause(t.Context(), time.Second, tc.next, woken)
			assert.Equal(t, tc.want, time.Since(began), "%+v", tc)
		})
	}
}
