package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	queueapi "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
)

var (
	clusterKind  = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Cluster"}
	templateKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Template"}
	jobKind      = schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}

	noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

const (
	team      = "research"
	finalizer = "example.com/release"

	// train has three pods, of which two fit on a node.
	train = `
apiVersion: batch/v1
kind: Job
metadata: {namespace: research, name: train, labels: {paddock.dev/queue: research}}
spec:
  parallelism: 3
  template: {spec: {containers: [{name: main, image: "trainer:1", resources: {requests: {cpu: "4"}}}]}}`
)

// pool is an [Engine] with four nodes of 8 CPUs, two of the type a and two of the type b.
type pool struct{ settings kubeengine.Options }

func (pool) AwaitTurn(context.Context) error { return nil }

func (p pool) Resolved(context.Context) (kubeengine.Resolved, error) {
	return kubeengine.Resolved{Options: p.settings}, nil
}

func (pool) Nodes(context.Context) (nodes []allocator.Node, _ error) {
	for i := range 4 {
		room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourcePods: resource.MustParse("110")}
		nodes = append(nodes, allocator.Node{NodeRef: paddock.NodeRef{Name: fmt.Sprint("node-", i)}, InPool: true, Ready: true, Allocatable: room,
			Labels: map[string]string{corev1.LabelInstanceTypeStable: string("ab"[i/2])}})
	}
	return nodes, nil
}

// world is one job on a fake API server. The test plays its user, and the engine.
type world struct {
	*testing.T
	*Controller
	api      client.WithWatch
	time     *clocktesting.FakePassiveClock
	key      pair
	requests int
}

func newWorld(t *testing.T) *world {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{clusterKind.GroupVersion(), jobKind.GroupVersion(), queueapi.GroupVersion})
	mapper.Add(queueKind.WithVersion(queueapi.GroupVersion.Version), meta.RESTScopeRoot)
	for _, kind := range []schema.GroupVersionKind{clusterKind, templateKind, jobKind} {
		mapper.Add(kind, meta.RESTScopeNamespace)
	}
	// Jobs are left out of the scheme, so that they are stored as they are given.
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, appsv1.AddToScheme(scheme))
	api := fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).WithTypeConverters(managedfields.NewDeducedTypeConverter()).Build()
	w := &world{T: t, api: api, time: clocktesting.NewFakePassiveClock(noon)}
	w.restart(w.api)
	return w
}

// restart makes a controller that remembers nothing.
func (w *world) restart(api client.Client) {
	opts := Options{Engine: pool{}, ClusterKind: clusterKind.GroupKind(), TemplateKind: templateKind.GroupKind()}
	opts.Extend = func(_ *workload.Workload, cluster *unstructured.Unstructured) error {
		cluster.SetFinalizers([]string{finalizer})
		return nil
	}
	w.Controller = newController(api, opts, w.time)
	w.cached, w.builtIn = w.fresh, api
	w.versionsOf = func(schema.GroupKind) []string { return nil }
}

func (w *world) parse(manifest string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	require.NoError(w, yaml.Unmarshal([]byte(manifest), obj))
	return obj
}

func (w *world) encode(value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(w, err)
	return data
}

// send takes an object through the webhook. old is nil for a new one.
func (w *world) send(obj, old *unstructured.Unstructured) admission.Response {
	w.requests++
	req := admissionv1.AdmissionRequest{
		UID: types.UID(fmt.Sprint(w.requests)), Kind: metav1.GroupVersionKind(obj.GroupVersionKind()), Namespace: obj.GetNamespace(),
		Operation: admissionv1.Create, Object: runtime.RawExtension{Raw: w.encode(obj)},
	}
	if old != nil {
		req.Operation, req.OldObject.Raw = admissionv1.Update, w.encode(old)
	}
	answer := w.Webhook().Handle(w.Context(), admission.Request{AdmissionRequest: req})
	if len(answer.Patches) > 0 {
		patch, err := jsonpatch.DecodePatch(w.encode(answer.Patches))
		require.NoError(w, err)
		patched, err := patch.Apply(req.Object.Raw)
		require.NoError(w, err)
		require.NoError(w, obj.UnmarshalJSON(patched))
	}
	return answer
}

func (w *world) merge(obj *unstructured.Unstructured, patch string) {
	changes, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(w, err)
	merged, err := jsonpatch.MergePatch(w.encode(obj), changes)
	require.NoError(w, err)
	require.NoError(w, obj.UnmarshalJSON(merged))
}

// create stores the job train, with a merge patch, and lets the controller act.
func (w *world) create(patch string) {
	job := w.parse(train)
	w.merge(job, patch)
	require.True(w, w.send(job, nil).Allowed)
	job.SetUID(types.UID(fmt.Sprint("uid-", w.requests)))
	require.NoError(w, w.api.Create(w.Context(), job))
	w.key = pairOfJob(job)
	w.settle()
}

// store applies a user's merge patch to the job, and edit then lets the controller act.
func (w *world) store(patch string) (warnings []string) {
	job := w.job()
	w.merge(job, patch)
	answer := w.send(job, w.job())
	require.True(w, answer.Allowed, answer.Result)
	require.NoError(w, w.api.Update(w.Context(), job))
	return answer.Warnings
}

func (w *world) edit(patch string) {
	w.store(patch)
	w.settle()
}

// complete ends the job as its own controller would.
func (w *world) complete() {
	job := w.job()
	w.merge(job, `{status: {conditions: [{type: Complete, status: "True"}]}}`)
	require.NoError(w, w.api.Status().Update(w.Context(), job))
	w.settle()
}

func (w *world) addTemplate(name, spec string) {
	template := w.parse(fmt.Sprintf("{apiVersion: example.com/v1, kind: Template, metadata: {namespace: %s, name: %s}, spec: %s}", team, name, spec))
	require.NoError(w, w.api.Create(w.Context(), template))
}

// settle runs more passes than any change takes.
func (w *world) settle() {
	for range 4 {
		_, err := w.reconcile(w.Context(), w.key)
		require.NoError(w, err)
	}
}

func (w *world) get(kind schema.GroupVersionKind, key client.ObjectKey) *unstructured.Unstructured {
	obj, err := w.fresh(w.Context(), kind.GroupKind(), key)
	require.NoError(w, err)
	return obj
}

func (w *world) job() *unstructured.Unstructured { return w.get(jobKind, w.key.jobKey()) }

// cluster is nil if there is none.
func (w *world) cluster() *cluster {
	if stored := w.get(clusterKind, w.key.clusterKey()); stored != nil {
		return clusterOf(stored)
	}
	return nil
}

// standing returns a line such as "Waiting, suspended, with a cluster".
func (w *world) standing() string {
	job := w.job()
	line := string(stateOf(job)) + ", running"
	if w.open(w.Context(), job).Suspended() {
		line = string(stateOf(job)) + ", suspended"
	}
	if w.cluster().isLive() {
		line += ", with a cluster"
	}
	return line
}

// save stores the cluster's status, and report then lets the controller act.
func (w *world) save(status lifecycle.Status) {
	stored := w.cluster().Unstructured
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	require.NoError(w, err)
	stored.Object["status"] = fields
	require.NoError(w, w.api.Update(w.Context(), stored))
}

func (w *world) report(status lifecycle.Status) {
	w.save(status)
	w.settle()
}

// finishRelease lets a deleted cluster go.
func (w *world) finishRelease() {
	stored := w.cluster().Unstructured
	stored.SetFinalizers(nil)
	require.NoError(w, w.api.Update(w.Context(), stored))
}

func ready() lifecycle.Status {
	return lifecycle.Status{
		Phase: lifecycle.PhaseReady, AssignedNodes: []string{"node-0", "node-1"}, StartedAt: &metav1.Time{Time: noon},
		Placement: paddock.Placement{
			NodeSelector: map[string]string{paddock.ClusterKey: "ours"}, ServiceAccountName: "tenant",
			Caches: []paddock.Cache{{Name: "model", ClaimName: "claim", MountPath: "/model"}},
		},
	}
}

// troubled returns the status of a cluster that has started, and has a problem.
func troubled(phase lifecycle.Phase, why string) lifecycle.Status {
	status := ready()
	status.Phase, status.Problems = phase, []lifecycle.Problem{{Reason: why, Message: "the cause"}}
	return status
}

// events returns the message of each reason.
func (w *world) events() map[string]string {
	var list corev1.EventList
	require.NoError(w, w.api.List(w.Context(), &list))
	messages := map[string]string{}
	for _, event := range list.Items {
		messages[event.Reason] = event.Message
	}
	return messages
}
