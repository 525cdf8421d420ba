package kubeengine

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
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

func stalled(reason, message string) lifecycle.Result {
	result := inPhase(lifecycle.PhaseFailed)
	result.Status.Conditions = []metav1.Condition{{Type: lifecycle.ConditionStalled, Reason: reason, Message: message}}
	return result
}

func TestEachTransitionIsToldOnce(t *testing.T) {
	w := newWatchedObserver(lifecycle.PhaseReady)
	assert.Empty(t, w.pass(inPhase(lifecycle.PhaseReady)), "a restart is no transition")
	assert.Equal(t, []string{"Warning Failed no such image"}, w.pass(stalled("ErrImagePull", "no such image")))
	assert.Empty(t, w.pass(stalled("ErrImagePull", "no such image, again")), "even while the saved status lags")
	assert.Equal(t, []string{"Warning Failed exit 1"}, w.pass(stalled("Error", "exit 1")))

	w.cluster.Deleting = true
	released := inPhase(lifecycle.PhaseReleased)
	released.Released = true
	released.Actions = []lifecycle.Action{{Verb: lifecycle.VerbQuarantine, Node: "n1", Detail: "the wipe failed"}}
	assert.Equal(t, []string{
		"Warning Quarantined quarantine n1 (the wipe failed)",
		"Warning NodeQuarantined quarantine n1 (the wipe failed)",
		"Normal Released 0 of 0 nodes are ready",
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
