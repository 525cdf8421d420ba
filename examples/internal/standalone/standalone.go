// Package standalone runs the Spark master and workers of spec.spark.standalone.
//
// They are two StatefulSets whose pods only this package replaces. A restart
// drops the running applications, so whatever would cause one first asks the
// master, and waits if it has any or does not answer.
//
// They are the tenant's alone: a NetworkPolicy admits only its namespace, they take
// only drivers that know a shared secret, and their conf lies only in a Secret.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
)

// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;delete
// +kubebuilder:rbac:groups="",resources=pods/portforward,verbs=create
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;create;update;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;create;update;delete

const (
	// The master tells no one when an application ends or a worker registers.
	pollInterval = 2 * time.Second
	// The Secret and the NetworkPolicy are read by name. A watch would need the right to list every Secret.
	restInterval = 15 * time.Second
)

// Runner keeps the masters and workers of all clusters.
type Runner struct {
	cached, fresh client.Reader
	writer        client.Writer
	config        *rest.Config
	// saved has the UID of each cluster whose condition was saved within the last pollInterval.
	saved *expiring.Expiring
}

// New returns a runner, and makes its objects wake the controller that b builds.
func New(mgr manager.Manager, b *builder.Builder) (*Runner, error) {
	kinds := runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme)
	if err := kinds.AddToScheme(mgr.GetScheme()); err != nil {
		return nil, err
	}
	ours, err := labels.Parse(ownerLabel)
	if err != nil {
		return nil, err
	}
	watched, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: ours, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	toCluster := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		cluster, err := toolscache.ParseObjectName(obj.GetAnnotations()[nameAnnotation])
		if err != nil || cluster.Name == "" {
			return nil
		}
		return []reconcile.Request{{NamespacedName: cluster.AsNamespacedName()}}
	})
	for _, kind := range []client.Object{&appsv1.StatefulSet{}, &corev1.Service{}, &corev1.Pod{}} {
		b.WatchesRawSource(source.Kind(watched, kind, toCluster))
	}
	return &Runner{cached: watched, fresh: mgr.GetAPIReader(), writer: mgr.GetClient(), config: mgr.GetConfig(), saved: expiring.NewExpiring()}, mgr.Add(watched)
}

// Reconcile follows the engine's pass over vc, and adds to its result: the
// SparkReady condition, when to look again, and whether anything is left.
func (r *Runner) Reconcile(ctx context.Context, vc *v1alpha1.VirtualCluster, result *lifecycle.Result) {
	before := meta.FindStatusCondition(vc.Status.Conditions, v1alpha1.ConditionSparkReady)
	reader := r.cached
	if result.Released && vc.DeletionTimestamp != nil && mayHaveHadSpark(vc) {
		reader = r.fresh // This is the last chance to find them.
	}

	var s step
	have, err := r.observe(ctx, reader, vc, result.Status.Namespace)
	if err == nil {
		if s = next(vc, *result, have); s.writes() && vc.Spec.Paused {
			s = step{reason: reasonPaused, message: "spec.paused holds back " + s.message}
		}
		err = r.write(ctx, s)
	}
	if err != nil {
		s.reason, s.message = reasonError, err.Error()
	}

	if s.reason == reasonError || s.reason == reasonPaused {
		result.Released = false
	}
	polls := slices.Contains([]string{reasonError, reasonStarting, reasonRestarting, reasonApplications, reasonMaster}, s.reason)
	// Each save starts another pass, so a message that differs each time must not be saved each time.
	if _, recent := r.saved.Get(vc.UID); recent && before != nil && before.Reason == s.reason && before.ObservedGeneration == vc.Generation {
		polls, s.message = polls || s.message != before.Message, before.Message
	} else if s.reason != "" {
		r.saved.Set(vc.UID, nil, pollInterval)
	}
	switch {
	case polls:
		wakeWithin(result, pollInterval)
	case s.reason == reasonRunning:
		wakeWithin(result, restInterval)
	}
	report(result, before, s, vc.Generation)
}

// mayHaveHadSpark is for a cluster that is being deleted. That has raised its generation to 2 if it was never edited.
func mayHaveHadSpark(vc *v1alpha1.VirtualCluster) bool {
	return vc.Spec.Spark != nil || vc.Generation != 2
}

func wakeWithin(result *lifecycle.Result, limit time.Duration) {
	if result.RequeueAfter == 0 || result.RequeueAfter > limit {
		result.RequeueAfter = limit
	}
}

func (r *Runner) observe(ctx context.Context, reader client.Reader, vc *v1alpha1.VirtualCluster, tenant string) (observed, error) {
	var (
		services     corev1.ServiceList
		statefulSets appsv1.StatefulSetList
		pods         corev1.PodList
	)
	for _, list := range []client.ObjectList{&services, &statefulSets, &pods} {
		if err := reader.List(ctx, list, client.MatchingLabels{ownerLabel: string(vc.UID)}); err != nil {
			return observed{}, fmt.Errorf("find the master and the workers: %w", err)
		}
	}
	// Anyone can copy a label, so only the pods of the sets count.
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(statefulSets.Items, func(set appsv1.StatefulSet) bool {
			return set.Namespace == pod.Namespace && metav1.IsControlledBy(&pod, &set)
		})
	})
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(statefulSets.Items, func(a, b appsv1.StatefulSet) int { return strings.Compare(a.Name, b.Name) })
	have := observed{
		services: services.Items, sets: statefulSets.Items, pods: pods.Items,
		ask: func(master *corev1.Pod) (answer, error) { return ask(ctx, forwardTo(r.config, master)) },
	}

	// The Service is made first and removed last, so a cluster without Spark costs no request.
	namespaces := sets.New[string]()
	if wantsSpark(vc) && tenant != "" {
		namespaces.Insert(tenant)
	}
	for _, obj := range slices.Concat(objects(have.services), objects(have.sets)) {
		namespaces.Insert(obj.GetNamespace())
	}
	for _, namespace := range sets.List(namespaces) {
		key := client.ObjectKey{Namespace: namespace, Name: sharedName(vc.Name)}
		secrets, secretErr := getOwn[corev1.Secret](ctx, r.fresh, key, vc)
		policies, policyErr := getOwn[networkingv1.NetworkPolicy](ctx, r.fresh, key, vc)
		if err := errors.Join(secretErr, policyErr); err != nil {
			return observed{}, fmt.Errorf("read the master's Secret and NetworkPolicy: %w", err)
		}
		have.secrets, have.policies = append(have.secrets, secrets...), append(have.policies, policies...)
	}
	return have, nil
}

// getOwn returns the object if it exists and is the cluster's, and otherwise none.
func getOwn[T any, P object[T]](ctx context.Context, reader client.Reader, key client.ObjectKey, vc *v1alpha1.VirtualCluster) ([]T, error) {
	var obj T
	if err := reader.Get(ctx, key, P(&obj)); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if P(&obj).GetLabels()[ownerLabel] != string(vc.UID) {
		return nil, nil
	}
	return []T{obj}, nil
}

// errBehind says that a write rested on an outdated reading.
var errBehind = errors.New("the reading is outdated")

// write stops at the first write that fails. After an outdated reading, the next pass goes on.
func (r *Runner) write(ctx context.Context, s step) error {
	for _, obj := range s.save {
		if err := r.save(ctx, obj); errors.Is(err, errBehind) {
			return nil
		} else if err != nil {
			return err
		}
	}
	for _, obj := range s.remove {
		// A conflict means that the object is gone, and that another has its name.
		err := r.writer.Delete(ctx, obj, client.Preconditions{UID: ptr.To(obj.GetUID())})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func (r *Runner) save(ctx context.Context, obj client.Object) error {
	var err error
	if obj.GetResourceVersion() == "" {
		err = r.writer.Create(ctx, obj)
	} else {
		err = r.writer.Update(ctx, obj)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) && r.madeBefore(ctx, obj) {
		return errBehind
	}
	return err
}

// madeBefore tells an object that this pass has not seen from another's of the same name.
func (r *Runner) madeBefore(ctx context.Context, obj client.Object) bool {
	stored, ok := obj.DeepCopyObject().(client.Object)
	if !ok {
		return false
	}
	stored.SetLabels(nil)
	err := r.fresh.Get(ctx, client.ObjectKeyFromObject(obj), stored)
	return err == nil && stored.GetLabels()[ownerLabel] == obj.GetLabels()[ownerLabel]
}

func report(result *lifecycle.Result, before *metav1.Condition, s step, generation int64) {
	if s.reason == "" {
		result.SaveStatus = result.SaveStatus || before != nil
		return
	}
	condition := metav1.Condition{
		Type: v1alpha1.ConditionSparkReady, Status: metav1.ConditionFalse, ObservedGeneration: generation,
		Reason: s.reason, Message: text.Head(s.message, 1024),
	}
	if s.reason == reasonRunning {
		condition.Status = metav1.ConditionTrue
	}
	conditions := slices.Clone(result.Status.Conditions)
	if before != nil {
		conditions = append(conditions, *before)
	}
	if meta.SetStatusCondition(&conditions, condition) {
		result.SaveStatus = true
	}
	result.Status.Conditions = conditions
}
