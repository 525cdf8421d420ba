package monitoring

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/warmup"
)

// series has the values that each label of each metric takes, by the names that a query uses.
type series map[string]map[string][]string

func (s series) add(metric, label, value string) {
	if s[metric] == nil {
		s[metric] = map[string][]string{}
	}
	s[metric][label] = append(s[metric][label], value)
}

// realSeries returns what an engine exports after a cluster's life in which much goes wrong.
func realSeries(t *testing.T) series {
	registry := prometheus.NewRegistry()
	liveThroughTrouble(t, registry)
	families, err := registry.Gather()
	require.NoError(t, err)

	all := series{}
	for _, family := range families {
		name := family.GetName()
		for _, metric := range family.GetMetric() {
			names := []string{name}
			if metric.GetHistogram() != nil {
				names = []string{name + "_bucket", name + "_sum", name + "_count"}
				all.add(name+"_bucket", "le", "+Inf")
			}
			for _, name := range names {
				for _, label := range metric.GetLabel() {
					all.add(name, label.GetName(), label.GetValue())
				}
			}
		}
	}
	return all
}

func liveThroughTrouble(t *testing.T, registry prometheus.Registerer) {
	k := fake.New(fake.Options{})
	k.SetQueue(queue.Limits{Name: queue.Default})
	for _, name := range []string{"node-1", "node-2", "node-3"} {
		k.AddNode(name, nil)
	}
	pod := &check.Pod{Image: "diag:1"}
	checks := check.Fixed{{Name: "gpu", Spec: check.Spec{
		Pod: pod, Required: true, Reactions: check.Reactions{Quarantine: true}, Repair: []check.Rung{{Pod: pod}},
	}}}
	// With every backend replaced, the address is never dialled.
	engine, err := kubeengine.New(&rest.Config{Host: "https://127.0.0.1:1"}, kubeengine.Options{
		Lifecycle: lifecycle.Options{Manager: v1alpha1.Manager, Checks: checks, Now: k.Now, NewID: k.NewID},
		Metrics:   registry, ManualPool: true,
		Backends: func(_ *kube.Client, b *lifecycle.Backends) error {
			*b = lifecycle.Backends{
				Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Workspace: k.Workspace(), Images: k.Images(),
				Caches: k.Caches(), Volumes: k.Volumes(), Queue: k.Queue(), Usage: k.Usage(), Reporter: k.Reporter(), Repairer: k.Repairer(),
				Checkers: map[string]check.Checker{check.BackendPod: k.Checker()},
			}
			return nil
		},
	})
	require.NoError(t, err)

	cluster := lifecycle.Cluster{Owner: paddock.Owner{Name: "etl", UID: "1", Created: k.Now()}, Generation: 1, Spec: lifecycle.Spec{
		Nodes: lifecycle.Nodes{Count: ptr.To[int32](2)},
		Warmups: []warmup.Spec{
			{Name: "model", Image: "tools:1", Command: []string{"fetch"}, MountPath: "/model", Keep: &metav1.Duration{Duration: time.Hour}},
		},
		ScaleInPolicy: isolation.Drain,
	}}
	settle := func() {
		for range 60 {
			result, err := engine.Reconcile(t.Context(), cluster)
			require.NoError(t, err)
			cluster.Status = result.Status
			_, err = engine.ReconcilePool(t.Context())
			require.NoError(t, err)
			k.Step()
			k.Advance(5 * time.Second)
		}
	}
	for _, result := range []fake.Result{fake.Abort, fake.Fail} {
		k.SetOutcome(fake.Outcome{Node: "node-1", Step: "Check/gpu", Result: result})
		settle()
	}
	require.Equal(t, lifecycle.PhaseReady, cluster.Status.Phase, cluster.Status.Problems)

	_, err = k.AddPod(fake.Pod{Namespace: cluster.Status.Namespace, Name: "job", Placement: cluster.Status.Placement})
	require.NoError(t, err)
	k.SetDisruptionBudget(cluster.Status.Namespace, 0)
	cluster.Deleting, cluster.Generation = true, 2
	settle()
}
