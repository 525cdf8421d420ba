//go:build e2e

// Package isolation_test runs the drainer, the workspace and the guard against
// a real control plane, with only the rights that docs/security.md lists.
package isolation_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

// The tests make Nodes of their own, on which no pod moves unless they move it.
func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{NodeGrace: time.Hour, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

const rights = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: paddock, namespace: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: ["*"], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock}
subjects: [{kind: ServiceAccount, name: paddock, namespace: %[1]s}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: paddock, namespace: %[1]s}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock}
subjects: [{kind: ServiceAccount, name: paddock, namespace: %[1]s}]
`

// spy records what an adapter asks and what it reports.
type spy struct {
	mu       sync.Mutex
	requests []string
	events   []paddock.Event
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// start runs an adapter until the test ends, with own as Paddock's namespace.
func start[A paddock.Notifier](t *testing.T, own string, build func(*kube.Client) (A, error)) (A, *spy) {
	t.Helper()
	return startWith(t, kube.Options{Namespace: own}, build)
}

func startWith[A paddock.Notifier](t *testing.T, opts kube.Options, build func(*kube.Client) (A, error)) (A, *spy) {
	t.Helper()
	own := opts.Namespace
	labtest.Namespace(t, own)
	labtest.Apply(t, fmt.Sprintf(rights, own))
	waitAllowed(t, own, "paddock", "watch", "pods", true)
	waitAllowed(t, own, "paddock", "watch", "configmaps", true)

	s := &spy{}
	config := labtest.ConfigFor(t, own, "paddock")
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if !r.URL.Query().Has("watch") {
				s.mu.Lock()
				s.requests = append(s.requests, r.Method+" "+r.URL.Path)
				s.mu.Unlock()
			}
			return next.RoundTrip(r)
		})
	})
	c, err := kube.New(config, opts)
	require.NoError(t, err)
	adapter, err := build(c)
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, c.Start(t.Context())) })
	t.Cleanup(running.Wait)
	require.NoError(t, c.WaitForSync(t.Context()))
	adapter.Notify(func(e paddock.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
	})
	s.takeRequests()
	return adapter, s
}

func (s *spy) takeRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.requests
	s.requests = nil
	return taken
}

func (s *spy) takeEvents() []paddock.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.events
	s.events = nil
	return taken
}

// await waits for an event, and returns all that were sent since the last call.
func (s *spy) await(t *testing.T, want paddock.Event) []paddock.Event {
	t.Helper()
	var seen []paddock.Event
	labtest.Eventually(t, fmt.Sprintf("the event %+v is sent", want), func() error {
		if seen = append(seen, s.takeEvents()...); !slices.Contains(seen, want) {
			return fmt.Errorf("so far: %+v", seen)
		}
		return nil
	})
	return seen
}

func waitAllowed(t *testing.T, namespace, account, verb, resource string, want bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s may %s %s: %v", account, verb, resource, want), func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               labtest.ServiceAccountUser(namespace, account),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: resource},
		}}
		if err := labtest.Client(t).Create(t.Context(), review); err != nil || review.Status.Allowed == want {
			return err
		}
		return fmt.Errorf("the review says %+v", review.Status)
	})
}

func unique(prefix string) string { return prefix + "-" + rand.String(6) }

func newOwner(namespace, name string) paddock.Owner {
	return paddock.Owner{Manager: "test", Namespace: namespace, Name: name, UID: uuid.NewUUID(), Created: time.Unix(1e9, 0).UTC()}
}

func newNamespace(t *testing.T, prefix string) string {
	t.Helper()
	name := unique(prefix)
	labtest.Namespace(t, name)
	return name
}

// newNode adds a ready Node with no kubelet.
func newNode(t *testing.T, labels map[string]string, taints ...corev1.Taint) string {
	t.Helper()
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: unique("node"), Labels: labels},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		}},
	}
	require.NoError(t, labtest.Client(t).Create(t.Context(), node))
	return node.Name
}

func newPod(namespace, name, node string) *corev1.Pod {
	pod := labtest.NewPod(namespace, name, labtest.Forever)
	pod.Spec.NodeName = node
	return pod
}

func create[O client.Object](t *testing.T, obj O) O {
	t.Helper()
	require.NoError(t, labtest.Client(t).Create(t.Context(), obj))
	return obj
}

// read returns the server's copy of obj.
func read[O client.Object](t *testing.T, obj O) O {
	t.Helper()
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

func patch(t *testing.T, obj client.Object, merge string) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(merge))))
}

func remove(t *testing.T, obj client.Object) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Delete(context.Background(), obj, client.GracePeriodSeconds(0)))
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func namespace(name string) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: named("", name)} }

func setExempt(t *testing.T, name string, exempt bool) {
	t.Helper()
	patch(t, namespace(name), fmt.Sprintf(`{"metadata": {"labels": {%q: "%v"}}}`, paddock.ExemptLabel, exempt))
}

func requireRefused(t *testing.T, err error, reason, text string) {
	t.Helper()
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	require.NotNil(t, refused)
	assert.Equal(t, reason, refused.Reason)
	assert.Contains(t, refused.Message, text)
}
