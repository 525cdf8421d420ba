//go:build e2e

package isolation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

func startDrainer(t *testing.T) (*kubeisolation.Drainer, *spy) {
	t.Helper()
	return start(t, kube.DefaultNamespace, kubeisolation.NewDrainer)
}

func podsOf(t *testing.T, d isolation.Drainer, q isolation.PodQuery) map[string]isolation.Pod {
	t.Helper()
	pods, err := d.Pods(t.Context(), q)
	require.NoError(t, err)
	byName := map[string]isolation.Pod{}
	for _, pod := range pods {
		byName[pod.Name] = pod
	}
	require.Len(t, byName, len(pods))
	return byName
}

func described(pod *corev1.Pod) isolation.Pod {
	return isolation.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.UTC()}
}

func setPhase(t *testing.T, pod *corev1.Pod, phase corev1.PodPhase) *corev1.Pod {
	t.Helper()
	pod.Status = corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	require.NoError(t, labtest.Client(t).Status().Update(t.Context(), pod))
	return pod
}

func mirror(pod *corev1.Pod) *corev1.Pod {
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	return pod
}

// newDaemon makes a DaemonSet for the node with the label, and returns its pod once that is bound.
func newDaemon(t *testing.T, namespace, label string) *corev1.Pod {
	t.Helper()
	labels := map[string]string{"daemon": label}
	spec := newPod("", "", "").Spec
	spec.RestartPolicy, spec.NodeSelector = corev1.RestartPolicyAlways, labels
	create(t, &appsv1.DaemonSet{ObjectMeta: named(namespace, "logs"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
	}})
	var pods *corev1.PodList
	labtest.Eventually(t, "the DaemonSet's pod is bound", func() (err error) {
		pods, err = labtest.Clientset(t).CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "daemon", FieldSelector: "spec.nodeName!="})
		if err == nil && len(pods.Items) == 0 {
			return fmt.Errorf("namespace %s has none", namespace)
		}
		return err
	})
	return &pods.Items[0]
}

// newBudget selects every pod of the namespace, and waits until it has counted them.
func newBudget(t *testing.T, namespace, name string, minAvailable, healthy int32) *policyv1.PodDisruptionBudget {
	t.Helper()
	budget := create(t, &policyv1.PodDisruptionBudget{ObjectMeta: named(namespace, name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{}, MinAvailable: ptr.To(intstr.FromInt32(minAvailable)),
	}})
	labtest.Eventually(t, "the budget is processed", func() error {
		if status := read(t, budget).Status; status.ObservedGeneration == 0 || status.CurrentHealthy != healthy {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	return budget
}

func TestPodsAreDescribedForThePolicies(t *testing.T) {
	d, _ := startDrainer(t)
	plain, exempt := newNamespace(t, "plain"), newNamespace(t, "exempt")
	setExempt(t, exempt, true)
	labtest.Namespace(t, "kube-system")
	node := newNode(t, map[string]string{"daemon": plain})

	want := map[string]isolation.Pod{}
	expect := func(pod *corev1.Pod, p isolation.Pod) {
		p.Namespace, p.Name, p.UID, p.Node, p.Created = pod.Namespace, pod.Name, pod.UID, node, pod.CreationTimestamp.UTC()
		want[pod.Name] = p
	}
	helper := newPod(plain, "helper", node)
	helper.Labels = map[string]string{"paddock.dev/task": "pull"}
	expect(create(t, helper), isolation.Pod{Helper: true})
	expect(create(t, newPod(plain, "job", node)), isolation.Pod{})
	expect(create(t, mirror(newPod(plain, "static", node))), isolation.Pod{Static: true})
	expect(newDaemon(t, plain, plain), isolation.Pod{DaemonSet: true, Controller: "DaemonSet/logs"})
	placed := newPod(plain, "placed", node)
	placed.Spec.NodeSelector = map[string]string{paddock.ClusterKey: "etl"}
	expect(create(t, placed), isolation.Pod{Cluster: "etl"})
	for _, namespace := range []string{exempt, "kube-system", kube.DefaultNamespace} {
		expect(create(t, newPod(namespace, unique("exempt"), node)), isolation.Pod{Exempt: true})
	}
	setPhase(t, create(t, newPod(plain, "succeeded", node)), corev1.PodSucceeded)
	setPhase(t, create(t, newPod(plain, "failed", node)), corev1.PodFailed)
	create(t, newPod(plain, "elsewhere", newNode(t, nil)))

	assert.Equal(t, want, podsOf(t, d, isolation.PodQuery{Nodes: []string{node, node}, Fresh: true}))
	assert.Equal(t, want, podsOf(t, d, isolation.PodQuery{Nodes: []string{node}}), "a cached read is not older than a fresh one")
	assert.Len(t, podsOf(t, d, isolation.PodQuery{Nodes: []string{node}, Namespace: exempt}), 1)
	assert.Empty(t, podsOf(t, d, isolation.PodQuery{Namespace: plain, Fresh: true}))
}

func TestReadsOfThousandsOfNodesTakeAtMostTwoRequests(t *testing.T) {
	d, spy := startDrainer(t)
	tenant, node := newNamespace(t, "tenant"), newNode(t, nil)
	nodes := []string{node}
	for i := range 4999 {
		nodes = append(nodes, fmt.Sprint("absent-", i))
	}
	create(t, newPod(tenant, "job", node))

	assert.Len(t, podsOf(t, d, isolation.PodQuery{Nodes: nodes, Namespace: tenant, Fresh: true}), 1)
	assert.Equal(t, []string{"GET /api/v1/namespaces/" + tenant + "/pods"}, spy.takeRequests())
	assert.Len(t, podsOf(t, d, isolation.PodQuery{Nodes: nodes}), 1)
	assert.Empty(t, spy.takeRequests())
	assert.Len(t, podsOf(t, d, isolation.PodQuery{Nodes: nodes, Fresh: true}), 1)
	requests := spy.takeRequests()
	slices.Sort(requests)
	assert.Equal(t, []string{"GET /api/v1/namespaces", "GET /api/v1/pods"}, slices.Compact(requests), "pages aside")
}

func TestOnlyChangesThatCountAreReported(t *testing.T) {
	plain, exempt := newNamespace(t, "plain"), newNamespace(t, "exempt")
	setExempt(t, exempt, true)
	node, other := newNode(t, nil), newNode(t, nil)
	_, spy := startDrainer(t)
	changed, marker := paddock.Event{Node: node, Namespace: plain}, paddock.Event{Node: other, Namespace: plain}
	// One watch brings all pods in order, so nothing sent before the marker is missed.
	reported := func() []paddock.Event {
		create(t, newPod(plain, unique("marker"), other))
		return slices.DeleteFunc(spy.await(t, marker), func(e paddock.Event) bool { return e == marker })
	}

	job := create(t, newPod(plain, "job", node))
	assert.Equal(t, []paddock.Event{changed}, reported(), "created")

	setPhase(t, job, corev1.PodRunning)
	patch(t, job, `{"metadata": {"labels": {"a": "b"}}}`)
	create(t, mirror(newPod(plain, "static", node)))
	create(t, newPod(exempt, "agent", node))
	create(t, newPod(kube.DefaultNamespace, unique("own"), node))
	assert.Empty(t, reported())

	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	stopping := paddock.Event{Node: node, Namespace: plain, Stopping: true}
	assert.Equal(t, []paddock.Event{stopping}, reported(), "terminating")
	setPhase(t, read(t, job), corev1.PodSucceeded)
	assert.Equal(t, []paddock.Event{stopping}, reported(), "finished")
	remove(t, job)
	assert.Empty(t, reported(), "deleted after it had finished")
}

func TestANamespacesStandingWakesEverythingOnlyIfItsPodsAreAffected(t *testing.T) {
	busy, daemons, empty := newNamespace(t, "busy"), newNamespace(t, "daemons"), newNamespace(t, "empty")
	node := newNode(t, map[string]string{"daemon": daemons})
	create(t, newPod(busy, "job", node))
	daemon := newDaemon(t, daemons, daemons)
	w, _ := startWorkspace(t)
	d, spy := startDrainer(t)
	all, query := paddock.Event{All: true}, isolation.PodQuery{Nodes: []string{node}}
	moveIn := func(namespace string) {
		require.NoError(t, w.Ensure(t.Context(), isolation.Tenancy{Owner: newOwner("", "etl"), Namespace: namespace}))
	}

	for range 10 {
		moveIn(unique("new"))
	}
	moveIn(busy)
	assert.False(t, podsOf(t, d, query)[daemon.Name].ForeignTo(busy))
	moveIn(daemons)
	assert.Equal(t, []paddock.Event{all}, spy.await(t, all))
	assert.True(t, podsOf(t, d, query)[daemon.Name].ForeignTo(busy), "a tenant's DaemonSet is foreign")

	setExempt(t, empty, true)
	setExempt(t, busy, true)
	assert.Equal(t, []paddock.Event{all}, spy.await(t, all))
	assert.True(t, podsOf(t, d, query)["job"].Exempt)
	setExempt(t, busy, false)
	spy.await(t, all)
	assert.False(t, podsOf(t, d, query)["job"].Exempt)
}

func TestRemovedPodsShowAtOnceAndNeverHaveZeroGrace(t *testing.T) {
	d, _ := startDrainer(t)
	tenant, node := newNamespace(t, "tenant"), newNode(t, nil)
	for verb, removePod := range map[string]func(isolation.Pod) error{
		"evict":  func(p isolation.Pod) error { return d.Evict(t.Context(), p) },
		"delete": func(p isolation.Pod) error { return d.Delete(t.Context(), p) },
	} {
		for own, want := range map[int64]int64{0: 1, 45: 45} {
			pod := newPod(tenant, fmt.Sprint(verb, own), node)
			pod.Spec.TerminationGracePeriodSeconds = &own
			setPhase(t, create(t, pod), corev1.PodRunning)

			require.NoError(t, removePod(described(pod)))
			seen := podsOf(t, d, isolation.PodQuery{Nodes: []string{node}})[pod.Name]
			assert.Equal(t, &want, read(t, pod).DeletionGracePeriodSeconds, pod.Name)
			assert.Equal(t, pod.DeletionTimestamp.UTC(), seen.StopBy, pod.Name)

			require.NoError(t, removePod(described(pod)), "again")
			remove(t, pod)
			require.NoError(t, removePod(described(pod)), "gone")
		}
	}
}

func TestBudgetsRefuseEvictionWithTheirCause(t *testing.T) {
	d, spy := startDrainer(t)
	tenant := newNamespace(t, "tenant")
	pod := setPhase(t, create(t, newPod(tenant, "job", newNode(t, nil))), corev1.PodRunning)
	evictions := func() int {
		return len(slices.DeleteFunc(spy.takeRequests(), func(r string) bool { return !strings.HasSuffix(r, "/eviction") }))
	}

	newBudget(t, tenant, "keep-one", 1, 1)
	requireRefused(t, d.Evict(t.Context(), described(pod)), "DisruptionBudget", "keep-one needs 1 healthy pods")
	assert.Equal(t, 1, evictions())

	newBudget(t, tenant, "second", 0, 1)
	requireRefused(t, d.Evict(t.Context(), described(pod)), "DisruptionBudget", "more than one PodDisruptionBudget")
	assert.Equal(t, 1, evictions())
	assert.Nil(t, read(t, pod).DeletionTimestamp)

	require.NoError(t, d.Delete(t.Context(), described(pod)))
	assert.NotNil(t, read(t, pod).DeletionTimestamp, "deleting does not ask budgets")
}

func TestABlockedPodsReplacementIsLeftAlone(t *testing.T) {
	d, _ := startDrainer(t)
	tenant := newNamespace(t, "tenant")
	old := setPhase(t, create(t, newPod(tenant, "db-0", newNode(t, nil))), corev1.PodRunning)
	budget := newBudget(t, tenant, "keep-one", 1, 1)
	requireRefused(t, d.Evict(t.Context(), described(old)), "DisruptionBudget", "keep-one")

	remove(t, old)
	replacement := setPhase(t, create(t, newPod(tenant, "db-0", newNode(t, nil))), corev1.PodRunning)
	require.NoError(t, d.Evict(t.Context(), described(old)), "the budget now guards another pod")
	remove(t, budget)
	require.NoError(t, d.Evict(t.Context(), described(old)))
	require.NoError(t, d.Delete(t.Context(), described(old)))
	assert.Nil(t, read(t, replacement).DeletionTimestamp)
}
