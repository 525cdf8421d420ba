package kubeisolation

// This file follows what the pods of autoscaling clusters ask for.
//
// The shared view of pods has neither those that wait nor anyone's requests. So a namespace gets a
// watch of its own for as long as a cluster in it asks. That one watch has a pod both before and
// after it is bound, so that the pod is never missed or counted twice.

import (
	"context"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

const unfinished = "status.phase!=" + string(corev1.PodSucceeded) + ",status.phase!=" + string(corev1.PodFailed)

// PlacedPods implements [isolation.Demand]. The first call for a namespace waits for a list of its pods.
func (d *Drainer) PlacedPods(ctx context.Context, owner paddock.Owner, namespace string) ([]isolation.PlacedPod, error) {
	// This waits until the cache runs.
	if _, err := d.pods.Get(ctx, kubecache.Key{}); err != nil {
		return nil, err
	}
	byCluster, err := d.demand.watch(owner, namespace)
	if err != nil {
		return nil, err
	}
	found, err := byCluster.Get(ctx, owner.Label())
	if err != nil {
		return nil, err
	}
	pods := make([]isolation.PlacedPod, len(found))
	for i, pod := range found {
		pods[i] = pod.PlacedPod
	}
	return pods, nil
}

// Unwatch implements [isolation.Demand]. A namespace's watch ends with its last owner.
func (d *Drainer) Unwatch(owner types.UID) {
	d.demand.mu.Lock()
	defer d.demand.mu.Unlock()
	d.demand.drop(owner)
}

// demand has the watches of the namespaces in which some owner asks.
type demand struct {
	cache  *kubecache.Cache
	events *listeners

	mu sync.Mutex
	// Each owner in namespaces is among the owners of that namespace's entry in tenants, and no entry has none.
	tenants    map[string]*tenantPods
	namespaces map[types.UID]string
	// surveying has the owners that have surveyed since they last asked for their pods. The survey's
	// watches start with the first that needs each, and end with the last of all owners.
	surveying sets.Set[types.UID]
	watches   *surveyWatches
}

type tenantPods struct {
	byCluster *kubecache.Index[*placedPod]
	stop      func()
	// owners has the label of each.
	owners map[types.UID]string
}

// placedPod is zero for a pod that counts for no cluster.
type placedPod struct {
	isolation.PlacedPod
	cluster string
}

func (d *demand) watch(owner paddock.Owner, namespace string) (*kubecache.Index[*placedPod], error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.namespaces[owner.UID] != namespace {
		d.drop(owner.UID)
	}
	d.surveying.Delete(owner.UID)
	tenant := d.tenants[namespace]
	if tenant == nil {
		view, stop, err := kubecache.WatchUntilStopped(d.cache, &corev1.Pod{}, kubecache.Scope{Namespace: namespace, Fields: unfinished}, trimPlaced)
		if err != nil {
			return nil, err
		}
		tenant = &tenantPods{stop: stop, owners: map[types.UID]string{}}
		tenant.byCluster = view.Index(func(pod *placedPod) []string { return []string{pod.cluster} })
		view.OnChange(func(before, after *placedPod) {
			for _, uid := range d.concerned(tenant, before, after) {
				d.events.wake(uid)
			}
		})
		d.tenants[namespace] = tenant
	}
	tenant.owners[owner.UID], d.namespaces[owner.UID] = owner.Label(), namespace
	return tenant.byCluster, nil
}

// drop needs the lock.
func (d *demand) drop(owner types.UID) {
	namespace, watched := d.namespaces[owner]
	if !watched {
		return
	}
	tenant := d.tenants[namespace]
	delete(d.namespaces, owner)
	delete(tenant.owners, owner)
	if len(tenant.owners) == 0 {
		tenant.stop()
		delete(d.tenants, namespace)
	}
	d.surveying.Delete(owner)
	if len(d.tenants) == 0 && d.watches != nil {
		d.watches.stop()
		d.watches = nil
	}
}

// concerned returns the owners whose answer a change of a pod alters.
func (d *demand) concerned(tenant *tenantPods, before, after *placedPod) (owners []types.UID) {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for uid, label := range tenant.owners {
		if before != nil && before.cluster == label || after != nil && after.cluster == label {
			owners = append(owners, uid)
		}
	}
	return owners
}

func trimPlaced(pod *corev1.Pod) *placedPod {
	cluster := kubecache.ClusterOf(pod)
	_, helper := pod.Labels[kubecache.TaskLabel]
	if cluster == "" || helper || daemon(pod) || finished(pod) || pod.DeletionTimestamp != nil {
		return &placedPod{}
	}
	return &placedPod{cluster: cluster, PlacedPod: *describeNeeds(pod)}
}

func describeNeeds(pod *corev1.Pod) *isolation.PlacedPod {
	needs := fit.PodOf(pod)
	needs.Requests = kubecache.InternResources(needs.Requests)
	return needs
}
