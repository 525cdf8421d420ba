//go:build e2e

package isolation_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

const denial = "is claimed by a cluster of another namespace"

func startGuard(t *testing.T) (*kubeisolation.Guard, *spy) {
	t.Helper()
	return start(t, kube.DefaultNamespace, kubeisolation.NewGuard)
}

// tryPod asks whether the server would admit a pod, without creating it.
func tryPod(t *testing.T, pod *corev1.Pod) error {
	t.Helper()
	return labtest.Client(t).Create(t.Context(), pod, client.DryRunAll)
}

// awaitGuarded waits until the API server refuses, or admits, an outsider's pod on the node.
func awaitGuarded(t *testing.T, node string, want bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s is guarded: %v", node, want), func() error {
		err := tryPod(t, newPod("default", "probe", node))
		if want && apierrors.IsForbidden(err) && strings.Contains(err.Error(), denial) || !want && err == nil {
			return nil
		}
		return fmt.Errorf("the server answers %w", err)
	})
}

// setGuard guards nodes until the test ends, and waits until that is enforced.
func setGuard(t *testing.T, g isolation.Guard, owner paddock.Owner, namespace string, nodes ...string) isolation.Guarded {
	t.Helper()
	guard := isolation.Guarded{Owner: owner, Namespace: namespace, Nodes: nodes}
	require.NoError(t, g.Set(t.Context(), guard))
	t.Cleanup(func() {
		require.NoError(t, labtest.Client(t).DeleteAllOf(context.Background(), &corev1.ConfigMap{},
			client.InNamespace(kube.DefaultNamespace), client.MatchingLabels{"paddock.dev/guard": string(owner.UID)}))
	})
	awaitGuarded(t, nodes[len(nodes)-1], true)
	return guard
}

func listGuards(t *testing.T, g isolation.Guard, owner paddock.Owner) []isolation.Guarded {
	t.Helper()
	guards, err := g.List(t.Context(), owner)
	require.NoError(t, err)
	return guards
}

func clusterTaint(owner paddock.Owner) corev1.Taint {
	return corev1.Taint{Key: paddock.ClusterKey, Value: owner.Label(), Effect: corev1.TaintEffectNoSchedule}
}

func fencedNode(t *testing.T, owner paddock.Owner) string {
	t.Helper()
	return newNode(t, map[string]string{paddock.ClusterKey: owner.Label()}, clusterTaint(owner))
}

// placed returns a pod with the placement of owner's cluster.
func placed(namespace string, owner paddock.Owner) *corev1.Pod {
	pod := newPod(namespace, unique("placed"), "")
	pod.Spec.NodeSelector = map[string]string{paddock.ClusterKey: owner.Label()}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: paddock.ClusterKey, Value: owner.Label()}}
	return pod
}

// schedule returns the node that the pod is bound to, or "" once the guard has turned the scheduler down.
func schedule(t *testing.T, pod *corev1.Pod) string {
	t.Helper()
	create(t, pod)
	labtest.Eventually(t, "the scheduler has tried "+pod.Name, func() error {
		if conditions := fmt.Sprint(read(t, pod).Status.Conditions); pod.Spec.NodeName == "" && !strings.Contains(conditions, denial) {
			return fmt.Errorf("its conditions are %s", conditions)
		}
		return nil
	})
	remove(t, pod)
	return pod.Spec.NodeName
}

func TestTheGuardStopsEachWayPastATaint(t *testing.T) {
	g, _ := startGuard(t)
	tenant, outsider := newNamespace(t, "tenant"), newNamespace(t, "outsider")
	owner := newOwner("", unique("etl"))
	node := fencedNode(t, owner)
	lands := func(err error) bool {
		if err != nil {
			require.ErrorContains(t, err, fmt.Sprintf("node %q %s", node, denial))
		}
		return err == nil
	}
	binding := func(namespace string) *corev1.Binding {
		pod := newPod(namespace, unique("bound"), "")
		pod.Spec.SchedulerName = "none"
		create(t, pod)
		// A binding's annotations are the caller's to choose, so they exempt nothing.
		return &corev1.Binding{ObjectMeta: mirror(newPod(namespace, pod.Name, "")).ObjectMeta, Target: corev1.ObjectReference{Name: node}}
	}
	ways := map[string]func(namespace string) bool{
		"nodeName": func(namespace string) bool { return lands(tryPod(t, newPod(namespace, "named", node))) },
		"wildcard toleration": func(namespace string) bool {
			pod := placed(namespace, owner)
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			return schedule(t, pod) == node
		},
		"pods/binding": func(namespace string) bool {
			return lands(labtest.Clientset(t).CoreV1().Pods(namespace).Bind(t.Context(), binding(namespace), metav1.CreateOptions{}))
		},
		"bindings": func(namespace string) bool { return lands(labtest.Client(t).Create(t.Context(), binding(namespace))) },
	}
	check := func(namespace string, want bool, why string) {
		for name, way := range ways {
			assert.Equal(t, want, way(namespace), "%s, %s", why, name)
		}
	}

	check(outsider, true, "unguarded")
	exempt := newNamespace(t, "exempt")
	setExempt(t, exempt, true)
	setExempt(t, outsider, false)
	labtest.Namespace(t, "kube-system")
	setGuard(t, g, owner, tenant, node)
	check(outsider, false, "guarded")
	for _, namespace := range []string{tenant, exempt, "kube-system", kube.DefaultNamespace} {
		check(namespace, true, namespace)
	}
	require.NoError(t, tryPod(t, mirror(newPod(outsider, "static", node))))
	require.NoError(t, tryPod(t, newPod(outsider, "elsewhere", "another-node")))

	require.NoError(t, g.Set(t.Context(), isolation.Guarded{Owner: owner}))
	assert.Empty(t, listGuards(t, g, owner))
	awaitGuarded(t, node, false)
	check(outsider, true, "the policy with no parameters")
}

func TestNamesakesInTwoNamespacesCannotUseEachOthersNodes(t *testing.T) {
	g, _ := startGuard(t)
	a, b := newOwner(newNamespace(t, "a"), "train"), newOwner(newNamespace(t, "b"), "train")
	nodeA, nodeB := fencedNode(t, a), fencedNode(t, b)
	setGuard(t, g, a, a.Namespace, nodeA)
	setGuard(t, g, b, b.Namespace, nodeB)

	assert.Equal(t, nodeA, schedule(t, placed(a.Namespace, a)))
	assert.Equal(t, nodeB, schedule(t, placed(b.Namespace, b)))
	assert.Empty(t, schedule(t, placed(a.Namespace, b)), "with the other's placement")
	assert.Empty(t, schedule(t, placed(b.Namespace, a)), "with the other's placement")
}

func TestAStaleListDoesNotRefuseTheNodesNextTenant(t *testing.T) {
	g, _ := startGuard(t)
	first, next := newOwner(newNamespace(t, "first"), "train"), newOwner(newNamespace(t, "next"), "train")
	lost, kept := unique("a"), unique("b")
	setGuard(t, g, first, first.Namespace, lost, kept)

	setGuard(t, g, next, next.Namespace, lost)
	labtest.Eventually(t, "the next tenant is admitted", func() error { return tryPod(t, newPod(next.Namespace, "job", lost)) })
	assert.Equal(t, []string{kept}, listGuards(t, g, first)[0].Nodes)
}

func TestAGuardHoldsFiveThousandOfTheLongestNames(t *testing.T) {
	g, spy := startGuard(t)
	owner := newOwner(strings.Repeat("n", 63), strings.Repeat("a.b-c", 50)+"xyz")
	nodes := make([]string, 5000)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("%s.%04d", strings.Repeat("n", 248), i)
	}
	want := setGuard(t, g, owner, owner.Namespace, nodes...)
	spy.takeRequests()
	assert.Equal(t, []isolation.Guarded{want}, listGuards(t, g, owner))
	require.NoError(t, g.Set(t.Context(), want))
	assert.Empty(t, spy.takeRequests())

	want.Nodes = nodes[1:]
	require.NoError(t, g.Set(t.Context(), want))
	assert.Len(t, spy.takeRequests(), 1)
	awaitGuarded(t, nodes[0], false)
	awaitGuarded(t, nodes[1], true)
}

func TestManagersShareThePolicyWithoutAWrite(t *testing.T) {
	first, _ := startGuard(t)
	tenant := newNamespace(t, "tenant")
	a, b, c := newOwner("", "etl"), newOwner("", "etl"), newOwner("", "etl")
	a.Manager, b.Manager, c.Manager = unique("a"), unique("b"), unique("c")
	guardA := setGuard(t, first, a, tenant, unique("node"))

	beside, besideSpy := startGuard(t)
	guardB := setGuard(t, beside, b, tenant, unique("node"))
	assert.Len(t, besideSpy.takeRequests(), 1, "its own ConfigMap")
	own := unique("paddock")
	apart, apartSpy := start(t, own, kubeisolation.NewGuard)
	guardC := setGuard(t, apart, c, tenant, unique("node"))
	assert.Len(t, apartSpy.takeRequests(), 3, "its own ConfigMap and two bindings")

	assert.Equal(t, []isolation.Guarded{guardA}, listGuards(t, first, paddock.Owner{Manager: a.Manager}))
	assert.Equal(t, []isolation.Guarded{guardB}, listGuards(t, beside, paddock.Owner{Manager: b.Manager}))
	assert.Equal(t, []isolation.Guarded{guardC}, listGuards(t, apart, paddock.Owner{Manager: c.Manager}))
	require.NoError(t, tryPod(t, newPod(own, "helper", guardC.Nodes[0])))
	require.ErrorContains(t, tryPod(t, newPod(own, "helper", guardA.Nodes[0])), denial)
	require.NoError(t, apart.Set(t.Context(), isolation.Guarded{Owner: c}))
	awaitGuarded(t, guardC.Nodes[0], false)
	awaitGuarded(t, guardA.Nodes[0], true)
}

func TestGuardDriftShowsInListAndIsRepaired(t *testing.T) {
	g, spy := startGuard(t)
	owner := newOwner("", "etl")
	want := setGuard(t, g, owner, "tenant", unique("node"))
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named("", "paddock-guard-v1")}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("", "paddock-guard-v1.paddock-system")}
	var found corev1.ConfigMapList
	require.NoError(t, labtest.Client(t).List(t.Context(), &found, client.MatchingLabels{"paddock.dev/guard": string(owner.UID)}))
	params := &found.Items[0]
	all, own := paddock.Event{All: true}, paddock.Event{Owner: owner.UID}

	for _, c := range []struct {
		name   string
		damage func()
		event  paddock.Event
	}{
		{"policy deleted", func() { remove(t, policy) }, all},
		{"binding deleted", func() { remove(t, binding) }, all},
		{"policy edited", func() { patch(t, policy, `{"spec": {"validations": [{"expression": "true"}]}}`) }, all},
		{"binding edited", func() { patch(t, binding, `{"spec": {"validationActions": ["Audit"]}}`) }, all},
		{"namespace edited", func() { patch(t, params, `{"data": {"_namespace": "default"}}`) }, own},
		{"list frozen", func() { patch(t, params, `{"immutable": true, "data": {"_namespace": "default"}}`) }, own},
		{"label removed", func() { patch(t, params, `{"metadata": {"labels": null}}`) }, own},
		{"list deleted", func() { remove(t, params) }, own},
	} {
		t.Log(c.name)
		spy.takeEvents()
		c.damage()
		spy.await(t, c.event)
		assert.NotEqual(t, []isolation.Guarded{want}, listGuards(t, g, owner), c.name)
		awaitGuarded(t, want.Nodes[0], false)

		// Another node proves that the server still follows the list after the repair.
		want.Nodes = []string{unique("node")}
		require.NoError(t, g.Set(t.Context(), want), c.name)
		assert.Equal(t, []isolation.Guarded{want}, listGuards(t, g, owner), c.name)
		awaitGuarded(t, want.Nodes[0], true)
	}
}
