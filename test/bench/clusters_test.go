//go:build e2e

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// inFlight is how many requests the floor has under way.
const inFlight = 16

type bench struct {
	t     *testing.T
	row   string
	table []string
	// api has an account of its own, so that the server treats it as it does the operator.
	api       kubernetes.Interface
	operator  *labtest.Process
	names     int
	simulated int

	clusters cache.Store
	changed  chan struct{}
}

// cluster is a VirtualCluster as a watch last showed it.
type cluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            lifecycle.Status `json:"status"`
}

func (c *cluster) ready() bool {
	return c != nil && c.Status.Phase == lifecycle.PhaseReady && c.Status.ObservedGeneration == c.Generation
}

func newBench(t *testing.T) *bench {
	labtest.InstallOperator(t)
	labtest.AddToPool(t)
	labtest.ApplyQueue(t, "default", fmt.Sprintf("{max: %d}", 2*largeFactor**size)) // So that every row pays for a quota.
	labtest.Namespace(t, floorNamespace)
	labtest.Kubectl(t, "create", "clusterrolebinding", "floor", "--clusterrole", "cluster-admin", "--serviceaccount", floorNamespace+":default")
	config := labtest.ConfigFor(t, floorNamespace, "default")
	config.ContentType = "application/vnd.kubernetes.protobuf"
	api, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	b := &bench{api: api, simulated: 1, changed: make(chan struct{}, 1)}

	// An informer starts its watch again when the server ends it, as that does under load.
	resource := schema.GroupVersionResource{Group: "paddock.dev", Version: "v1alpha1", Resource: "virtualclusters"}
	informer := dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(config), resource, "", 0, nil, nil).Informer()
	require.NoError(t, informer.SetTransform(decodeCluster))
	b.clusters = informer.GetStore()
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: b.note, DeleteFunc: b.note, UpdateFunc: func(_, object any) { b.note(object) },
	})
	require.NoError(t, err)
	go informer.RunWithContext(t.Context())
	require.True(t, cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced))
	return b
}

func decodeCluster(object any) (any, error) {
	raw, undecoded := object.(runtime.Unstructured)
	if !undecoded {
		return object, nil
	}
	c := &cluster{}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), c)
	return c, err
}

func (b *bench) note(any) {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// get returns nil for a cluster that does not exist.
func (b *bench) get(name string) *cluster {
	object, _, err := b.clusters.GetByKey(name)
	require.NoError(b.t, err)
	c, _ := object.(*cluster)
	return c
}

// await waits on the watch, since polling would add to both the time and the load.
func (b *bench) await(names []string, ok func(*cluster) bool) {
	deadline := time.After(2 * labtest.Patience)
	for _, name := range names {
		for !ok(b.get(name)) {
			select {
			case <-b.changed:
			case <-deadline:
				b.t.Fatalf("cluster %s is stuck at %+v\n%s", name, b.get(name), b.operator.Log(b.t))
			}
		}
	}
}

func (b *bench) name() string {
	b.names++
	return fmt.Sprintf("%s-%d", b.row, b.names)
}

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: VirtualCluster\nmetadata: {name: %s}\nspec: %s", name, spec)
}

// up creates or edits a cluster, and waits until that spec is Ready.
func (b *bench) up(name, spec string) {
	before := b.get(name)
	labtest.Apply(b.t, manifest(name, spec))
	b.await([]string{name}, func(c *cluster) bool { return c.ready() && (before == nil || c.Generation > before.Generation) })
}

// down deletes clusters, and waits until they are gone.
func (b *bench) down(names ...string) {
	b.each(len(names), func(i int) error {
		return labtest.Client(b.t).Delete(b.t.Context(), labtest.Resource("VirtualCluster", names[i]))
	})
	b.await(names, func(c *cluster) bool { return c == nil })
}

// each makes n requests side by side.
func (b *bench) each(n int, request func(i int) error) {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for i := range n {
		group.Go(func() error { return request(i) })
	}
	require.NoError(b.t, group.Wait())
}
