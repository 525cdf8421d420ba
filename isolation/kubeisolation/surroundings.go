package kubeisolation

// This file reads what the scheduler knows beside a cluster's own pods.
//
// Each kind is watched only from when a pod waits whose fit may depend on it. So it
// costs no memory and needs no right until then, and Kubernetes need not serve it.

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

// surveyWatches is guarded by the lock of its demand.
type surveyWatches struct {
	pods       *kubecache.View[*boundPod]
	daemonSets *kubecache.View[*isolation.PlacedPod]
	namespaces *kubecache.View[*corev1.Namespace]

	volumeClaims   *kubecache.View[*corev1.PersistentVolumeClaim]
	volumes        *kubecache.View[*corev1.PersistentVolume]
	storageClasses *kubecache.View[*storagev1.StorageClass]

	deviceClaims  *kubecache.View[*resourcev1.ResourceClaim]
	deviceClasses *kubecache.View[*resourcev1.DeviceClass]
	deviceSlices  *kubecache.View[*resourcev1.ResourceSlice]

	stops []func()
}

func (w *surveyWatches) stop() {
	for _, stop := range w.stops {
		stop()
	}
}

// boundPod has no PlacedPod if it is about to go by itself.
type boundPod struct {
	isolation.Neighbour
	// cluster is the one that counts it among its own.
	cluster string
}

func trimBound(pod *corev1.Pod) *boundPod {
	if _, helper := pod.Labels[kubecache.TaskLabel]; helper || pod.DeletionTimestamp != nil {
		return &boundPod{}
	}
	bound := &boundPod{Neighbour: isolation.Neighbour{PlacedPod: describeNeeds(pod), Resident: static(pod) || daemon(pod)}}
	if daemon(pod) {
		bound.DaemonSet = metav1.GetControllerOfNoCopy(pod).Name
	} else {
		bound.cluster = kubecache.ClusterOf(pod)
	}
	return bound
}

func trimDaemonSet(set *appsv1.DaemonSet) *isolation.PlacedPod {
	return fit.PodFrom(set.Namespace, set.Name, &set.Spec.Template)
}

// reading is one call of Survey.
type reading struct {
	*demand
	watches *surveyWatches
	gaps    []string
	err     error
}

// Survey implements [isolation.Demand]. A kind that may not be listed is a gap, and no error.
func (d *Drainer) Survey(ctx context.Context, owner paddock.Owner, namespace string) (*isolation.Surroundings, error) {
	own, err := d.PlacedPods(ctx, owner, namespace)
	if err != nil {
		return nil, err
	}
	waiting := slices.DeleteFunc(own, func(pod isolation.PlacedPod) bool { return pod.Node != "" })
	r := &reading{demand: &d.demand, watches: d.demand.beginSurvey(owner.UID)}
	w, around := r.watches, &isolation.Surroundings{NamespaceLabels: map[string]map[string]string{}}

	// Most pods change nothing that another cluster could use, and there are many.
	matters := func(pod *boundPod) bool {
		return pod.PlacedPod != nil && (d.resident(pod) || len(pod.PodAntiAffinity) > 0)
	}
	for _, pod := range survey(ctx, r, &w.pods, &corev1.Pod{}, unfinished+",spec.nodeName!=", trimBound, matters) {
		if pod.PlacedPod != nil && (pod.Namespace != namespace || pod.cluster != owner.Label()) {
			around.Neighbours = append(around.Neighbours, isolation.Neighbour{PlacedPod: pod.PlacedPod, DaemonSet: pod.DaemonSet, Resident: d.resident(pod)})
		}
	}
	around.DaemonSets = survey(ctx, r, &w.daemonSets, &appsv1.DaemonSet{}, "", trimDaemonSet, always)
	slices.SortFunc(around.DaemonSets, func(a, b *isolation.PlacedPod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, n := range surveyWhole(ctx, r, &w.namespaces, &corev1.Namespace{}) {
		around.NamespaceLabels[n.Name] = n.Labels
	}
	if slices.ContainsFunc(waiting, func(pod isolation.PlacedPod) bool { return len(pod.VolumeClaims) > 0 }) {
		r.readStorage(ctx, namespace, around)
	}
	if slices.ContainsFunc(waiting, func(pod isolation.PlacedPod) bool { return len(pod.DeviceClaims) > 0 }) {
		around.DeviceClaims = surveyWhole(ctx, r, &w.deviceClaims, &resourcev1.ResourceClaim{})
		around.DeviceClasses = surveyWhole(ctx, r, &w.deviceClasses, &resourcev1.DeviceClass{})
		around.DeviceSlices = surveyWhole(ctx, r, &w.deviceSlices, &resourcev1.ResourceSlice{})
	}
	around.Gaps = r.gaps
	around.NodeLabels, err = d.nodeLabels(ctx)
	return around, errors.Join(r.err, err)
}

func (d *Drainer) resident(pod *boundPod) bool {
	return pod.Resident || d.exemptByName(pod.Namespace) || d.exempt.Peek(kubecache.Key{Name: pod.Namespace}) != nil
}

// nodeLabels borrows the view that the engine's store or isolator has.
func (d *Drainer) nodeLabels(ctx context.Context) (map[string]map[string]string, error) {
	view := kubecache.Existing[*kubecache.Node](d.demand.cache, kubecache.Scope{})
	labels := map[string]map[string]string{}
	if view == nil {
		return labels, nil
	}
	nodes, err := view.List(ctx)
	for _, n := range nodes {
		labels[n.Name] = n.Labels
	}
	return labels, err
}

func (r *reading) readStorage(ctx context.Context, namespace string, around *isolation.Surroundings) {
	w := r.watches
	claims := surveyWhole(ctx, r, &w.volumeClaims, &corev1.PersistentVolumeClaim{})
	around.VolumeClaims = slices.DeleteFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Namespace != namespace })
	around.Volumes = surveyWhole(ctx, r, &w.volumes, &corev1.PersistentVolume{})
	if slices.ContainsFunc(around.VolumeClaims, func(c *corev1.PersistentVolumeClaim) bool { return c.Spec.VolumeName == "" }) {
		around.StorageClasses = surveyWhole(ctx, r, &w.storageClasses, &storagev1.StorageClass{})
	}
}

func always[T any](T) bool { return true }

func surveyWhole[O interface {
	client.Object
	comparable
}](ctx context.Context, r *reading, view **kubecache.View[O], empty O) []O {
	return survey(ctx, r, view, empty, "", kubecache.Whole, always)
}

// survey lists a view, which it starts if need be. A change of an object that matters wakes the owners that survey.
func survey[O client.Object, T comparable](
	ctx context.Context, r *reading, slot **kubecache.View[T], empty O, fields string, trim func(O) T, matters func(T) bool,
) []T {
	if r.err != nil {
		return nil
	}
	r.mu.Lock()
	if *slot == nil {
		r.err = startSurvey(r, slot, empty, fields, trim, matters)
	}
	view := *slot
	r.mu.Unlock()
	if r.err != nil {
		return nil
	}
	var all []T
	var refusal *apierrors.StatusError
	switch _, err := view.GetOrFail(ctx, kubecache.Key{}); {
	case errors.As(err, &refusal) && (apierrors.IsForbidden(refusal) || apierrors.IsNotFound(refusal)):
		r.gaps = append(r.gaps, "Paddock cannot read all that bears on it: "+refusal.Error())
	case err != nil:
		r.err = err
	default:
		all, r.err = view.List(ctx)
	}
	return all
}

// startSurvey needs the lock.
func startSurvey[O client.Object, T comparable](r *reading, slot **kubecache.View[T], empty O, fields string, trim func(O) T, matters func(T) bool) error {
	d := r.demand
	if d.watches != r.watches {
		return errors.New("the owner is no longer watched")
	}
	view, stop, err := kubecache.WatchUntilStopped(d.cache, empty, kubecache.Scope{Fields: fields}, trim)
	if err != nil {
		return err
	}
	view.OnChange(func(before, after T) {
		// A pod stops mattering only as it goes, so its earlier state is the one to ask about.
		if matters(cmp.Or(before, after)) && !reflect.DeepEqual(before, after) {
			d.wakeSurveying()
		}
	})
	*slot, d.watches.stops = view, append(d.watches.stops, stop)
	return nil
}

func (d *demand) beginSurvey(owner types.UID) *surveyWatches {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.surveying.Insert(owner)
	d.watches = cmp.Or(d.watches, &surveyWatches{})
	return d.watches
}

// wakeSurveying wakes each owner once, since it surveys again if it still has to.
func (d *demand) wakeSurveying() {
	d.mu.Lock()
	owners := d.surveying
	d.surveying = sets.New[types.UID]()
	d.mu.Unlock()
	for owner := range owners {
		d.events.wake(owner)
	}
}
