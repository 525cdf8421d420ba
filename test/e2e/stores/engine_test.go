//go:build e2e

package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/test/labtest"
)

var ownerKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Team"}

// poolOfOne returns a cluster that asks for a new node, and options for a pool of that node alone.
func poolOfOne(t *testing.T) (lifecycle.Cluster, kubeengine.Options) {
	config(t) // It installs the kind of the inventory's entries.
	name := addNode(t, newName())
	labtest.PatchNode(t, name, fmt.Sprintf(`{"metadata": {"labels": {"pool": %q}}}`, name))
	setEntry(t, "machine-"+name, name)
	return lifecycle.Cluster{
			Owner: paddock.Owner{Name: name, UID: types.UID("uid-" + name)}, Generation: 1,
			Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{name}}},
		}, kubeengine.Options{
			Lifecycle: lifecycle.Options{Manager: name}, Pool: labels.SelectorFromSet(labels.Set{"pool": name}), OwnerKind: ownerKind,
		}
}

func TestAnEngineTakesANodeThroughItsLifeAndTellsOfIt(t *testing.T) {
	for what, adjust := range map[string]func(*kubeengine.Options){
		"records on Nodes":     func(*kubeengine.Options) {},
		"records in inventory": func(o *kubeengine.Options) { o.Store = kubeengine.StoreInventory },
		"an isolator of its own": func(o *kubeengine.Options) {
			o.Backends = func(c *kube.Client, b *lifecycle.Backends) (err error) {
				b.Isolator, err = kubeisolation.NewIsolator(c)
				return err
			}
		},
	} {
		t.Run(what, func(t *testing.T) {
			cluster, opts := poolOfOne(t)
			name, registry := cluster.Owner.Name, prometheus.NewRegistry()
			var pool atomic.Pointer[lifecycle.PoolResult]
			opts.Metrics = registry
			opts.OnPool = func(_ context.Context, result lifecycle.PoolResult) error {
				if pool.Swap(&result) == nil {
					return errors.New("the first call fails")
				}
				return nil
			}
			adjust(&opts)
			engine, err := kubeengine.New(config(t), opts)
			require.NoError(t, err)
			run(t, engine)
			reach := func(phase lifecycle.Phase) {
				labtest.Eventually(t, "the cluster is "+string(phase), func() error {
					result, err := engine.Reconcile(t.Context(), cluster)
					require.NoError(t, err)
					if cluster.Status = result.Status; result.Status.Phase != phase {
						return fmt.Errorf("%+v", result)
					}
					return nil
				})
			}

			reach(lifecycle.PhaseReady)
			conformance.AssertFence(t, labtest.Node(t, name), paddock.Fence{Cluster: name})
			labtest.Eventually(t, "the pool pass counts the node", func() error {
				if result := pool.Load(); result == nil || result.Nodes[allocator.Open] != 1 {
					return fmt.Errorf("%+v", result)
				}
				return nil
			})
			families, err := registry.Gather()
			require.NoError(t, err)
			var timesReady uint64
			for _, family := range families {
				if family.GetName() == "paddock_time_to_ready_seconds" {
					timesReady = family.GetMetric()[0].GetHistogram().GetSampleCount()
				}
			}
			assert.EqualValues(t, 1, timesReady)

			cluster.Generation, cluster.Spec.DesiredState = 2, lifecycle.Released
			reach(lifecycle.PhaseReleased)
			conformance.AssertFence(t, labtest.Node(t, name), paddock.Fence{})
			labtest.Eventually(t, "there are Events", func() error {
				var events corev1.EventList
				require.NoError(t, labtest.Client(t).List(t.Context(), &events, client.MatchingFields{"involvedObject.uid": string(cluster.Owner.UID)}))
				var reasons string
				for _, e := range events.Items {
					reasons += e.Reason + " "
				}
				if strings.Count(reasons, "Ready ") != 1 || !strings.HasSuffix(reasons, "Released ") {
					return errors.New(reasons)
				}
				return nil
			})
			cluster.Generation, cluster.Deleting = 3, true
			reach(lifecycle.PhaseReleased)
		})
	}
}

func TestAReadOnlyEnginePlansWithoutTheRightToWrite(t *testing.T) {
	cluster, opts := poolOfOne(t)
	opts.ReadOnly = true
	engine, err := kubeengine.New(account(t, "reader", kubeengine.Rules(opts)), opts)
	require.NoError(t, err)
	audit := labtest.StartAudit(t, labtest.ServiceAccountUser("default", "reader"))
	run(t, engine)

	plan, err := engine.Plan(t.Context(), cluster)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(plan.Actions), "claim "+cluster.Owner.Name)
	_, err = engine.Reconcile(t.Context(), cluster)
	require.ErrorContains(t, err, "read-only")
	assert.Empty(t, audit.Writes(t))
}

func TestAMissingRightIsNamedAtOnce(t *testing.T) {
	for _, verb := range []string{"get", "list"} {
		rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{verb}}}
		c, err := kube.New(account(t, "only-"+verb, rules), kube.Options{})
		require.NoError(t, err)
		store, err := onNodes(c)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
		require.ErrorContains(t, c.Start(ctx), "cannot list and watch nodes")
		require.ErrorContains(t, c.WaitForSync(ctx), "forbidden")
		_, err = store.List(ctx, allocator.Query{})
		require.ErrorContains(t, err, "forbidden")
		cancel()
	}
}
