//go:build e2e

package chaos_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/test/labtest"
)

func owner(manager, name string) paddock.Owner {
	return paddock.Owner{Manager: manager, Name: name, UID: uuid.NewUUID(), Created: time.Now()}
}

// startManager runs an engine as another program would, with a namespace of its own.
func startManager(t *testing.T, name string) *kubeengine.Engine {
	t.Helper()
	labtest.Namespace(t, name)
	engine, err := kubeengine.New(labtest.Config(t), kubeengine.Options{
		Lifecycle: lifecycle.Options{Manager: name}, Namespace: name, HelperImage: labtest.Busybox(),
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, engine.Start(t.Context())) })
	t.Cleanup(running.Wait)
	require.NoError(t, engine.WaitForSync(t.Context()))
	return engine
}

// driven is a cluster that is reconciled in the background.
type driven struct {
	mu      sync.Mutex
	cluster lifecycle.Cluster
	result  lifecycle.Result
}

// drive reconciles a cluster with no pause to speak of, until it is released for good.
func drive(t *testing.T, engine *kubeengine.Engine, name string, nodes lifecycle.Nodes) *driven {
	t.Helper()
	d := &driven{cluster: lifecycle.Cluster{Owner: owner("", name), Generation: 1, Spec: lifecycle.Spec{Nodes: nodes}}}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil && !d.pass(ctx, t, engine); {
			<-time.After(10 * time.Millisecond)
		}
	})
	t.Cleanup(running.Wait)
	return d
}

func (d *driven) pass(ctx context.Context, t *testing.T, engine *kubeengine.Engine) (done bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	result, err := engine.Reconcile(ctx, d.cluster)
	if ctx.Err() == nil {
		assert.NoError(t, err)
	}
	d.result, d.cluster.Status = result, result.Status
	return result.Released
}

func (d *driven) last() lifecycle.Result {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.result
}

func (d *driven) await(t *testing.T, what string, ok func(lifecycle.Result) bool) {
	t.Helper()
	labtest.Eventually(t, what, func() error {
		if result := d.last(); !ok(result) {
			return fmt.Errorf("the last result is %+v", result)
		}
		return nil
	})
}

func (d *driven) release(t *testing.T) {
	t.Helper()
	d.mu.Lock()
	d.cluster.Deleting, d.cluster.Generation = true, 2
	d.mu.Unlock()
	d.await(t, "the cluster is released", func(r lifecycle.Result) bool { return r.Released })
}

func ready(r lifecycle.Result) bool { return r.Status.Phase == lifecycle.PhaseReady }

func TestOfTwoManagersThatEachWantThreeOfFourNodesOneGetsThem(t *testing.T) {
	pool := newPool(t)
	engines := []*kubeengine.Engine{startManager(t, "left"), startManager(t, "right")}
	// Named nodes that only partly overlap make a split likely; a count leaves the choice to each.
	byCount := lifecycle.Nodes{Count: ptr.To[int32](3), Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "kubernetes.io/hostname", Operator: metav1.LabelSelectorOpIn, Values: []string{sim(1), sim(2), sim(3), sim(4)}},
	}}}
	byName := [2]lifecycle.Nodes{{Names: []string{sim(1), sim(2), sim(3)}}, {Names: []string{sim(2), sim(3), sim(4)}}}
	for _, wants := range [][2]lifecycle.Nodes{{byCount, byCount}, byName, {byCount, byCount}, byName} {
		names := []string{"a", "b"}
		clusters := []*driven{drive(t, engines[0], names[0], wants[0]), drive(t, engines[1], names[1], wants[1])}
		var winner int
		labtest.Eventually(t, "one is ready and the other holds nothing", func() error {
			winner = slices.IndexFunc(clusters, func(d *driven) bool { return ready(d.last()) })
			if held := holdings(t); winner < 0 || len(held) != 1 || len(held[names[winner]]) != 3 {
				return fmt.Errorf("the holdings are %v", held)
			}
			return nil
		})
		clusters[winner].release(t)
		clusters[1-winner].await(t, "the other has its turn", ready)
		clusters[1-winner].release(t)
	}
	pool.requireClean(t)
}

func TestOrphansAreReportedAndReleasedOnlyOnRequestByTheirOwnManager(t *testing.T) {
	pool := newPool(t)
	// No VirtualCluster has this name, so to the operator it would look like an orphan.
	others := drive(t, startManager(t, "other"), "others", lifecycle.Nodes{Names: []string{sim(5)}})
	operator := labtest.StartOperator(t)
	labtest.Namespace(t, "jobs")
	labtest.ApplyCluster(t, "lost", fmt.Sprintf("{namespace: jobs, scaleInPolicy: Force, nodes: {names: [%s, %s, node-1]}, %s}", sim(1), sim(2), steps()))
	labtest.ApplyCluster(t, "alive", fmt.Sprintf("{nodes: {names: [%s]}}", sim(3)))
	labtest.WaitPhase(t, "lost", lifecycle.PhaseReady)
	labtest.WaitPhase(t, "alive", lifecycle.PhaseReady)
	others.await(t, "the other manager's cluster is ready", ready)
	job := newJob("jobs", sim(1))
	labtest.Create(t, job)
	before := holdings(t)

	operator.Stop(t)
	lost := labtest.Resource("VirtualCluster", "lost")
	require.NoError(t, labtest.Client(t).Patch(t.Context(), lost, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	labtest.DeleteCluster(t, "lost")
	operator = labtest.StartOperator(t)
	labtest.Eventually(t, "the orphan is reported", func() error {
		if log := operator.Log(t); !strings.Contains(log, "still holds") || !strings.Contains(log, `"lost"`) {
			return fmt.Errorf("the log is %s", log)
		}
		return nil
	})
	labtest.Consistently(t, time.Second, "the orphan keeps its nodes open", inState(t, sim(2), allocator.Open))
	assert.Equal(t, before, holdings(t))
	assert.NotContains(t, operator.Log(t), "others")

	operator.Stop(t)
	labtest.StartOperator(t, "--release-orphans")
	labtest.Eventually(t, "an empty node is released", inState(t, sim(2), allocator.Idle))
	labtest.Eventually(t, "a real node is released", inState(t, "node-1", allocator.Idle))
	assert.Empty(t, caches(t, "node-1"))
	require.NoError(t, inState(t, sim(1), allocator.Draining)())
	requireUntouched(t, job)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.Eventually(t, "the last node is released", inState(t, sim(1), allocator.Idle))
	assert.Equal(t, map[string][]string{"alive": {sim(3)}, "others": {sim(5)}}, holdings(t))

	labtest.ApplyCluster(t, "alive", fmt.Sprintf("{nodes: {names: [%s]}}", sim(5)))
	labtest.WaitProblem(t, "alive", "the other manager's claim", func(p lifecycle.Problem) bool { return p.Reason == "NodeTaken" })
	others.release(t)
	assert.Equal(t, []string{sim(5)}, labtest.WaitPhase(t, "alive", lifecycle.PhaseReady).AssignedNodes)
	labtest.DeleteCluster(t, "alive")
	pool.requireClean(t)
}
