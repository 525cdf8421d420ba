//go:build e2e

package isolation_test

// This file has clusters follow pods that the real scheduler refuses.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

// elastic is an autoscaling cluster, with nodes that only it selects.
type elastic struct {
	*testing.T
	name   string
	nodes  []string
	status lifecycle.Status
}

// newElastic adds a node for each number of CPUs.
func newElastic(t *testing.T, pool string, sizes ...int64) *elastic {
	t.Helper()
	e := &elastic{T: t, name: unique("etl")}
	for i, size := range sizes {
		e.nodes = append(e.nodes, fmt.Sprint(e.name, "-", i))
		addSizedNode(t, e.nodes[i], size, 110, map[string]string{"pool": pool, "for": e.name})
	}
	awaitUntainted(t, e.nodes...)
	t.Cleanup(func() { labtest.DeleteCluster(t, e.name) })
	return e
}

func (e *elastic) start(settings string) {
	labtest.ApplyCluster(e, e.name, fmt.Sprintf("{nodes: {count: 0, selector: {matchLabels: {for: %s}}, autoscale: {max: 10, idleAfter: 1s}}, %s}", e.name, settings))
	e.status = labtest.WaitPhase(e, e.name, lifecycle.PhaseReady)
}

func (e *elastic) submit(name string, edit func(*corev1.Pod)) *corev1.Pod {
	pod := newPod(e.status.Namespace, name, "")
	pod.Spec.Affinity = &corev1.Affinity{}
	edit(pod)
	e.status.Placement.Apply(&pod.Spec)
	return e.add(pod)
}

// add creates a pod until the test ends. No kubelet would confirm a graceful deletion.
func (e *elastic) add(pod *corev1.Pod) *corev1.Pod {
	e.Cleanup(func() {
		assert.NoError(e, client.IgnoreNotFound(labtest.Client(e).Delete(context.Background(), pod, client.GracePeriodSeconds(0))))
	})
	return create(e.T, pod)
}

func (e *elastic) awaitNode(pod *corev1.Pod) string {
	labtest.Eventually(e, pod.Name+" is bound", func() error {
		if read(e.T, pod).Spec.NodeName == "" {
			return fmt.Errorf("its conditions are %v", pod.Status.Conditions)
		}
		return nil
	})
	return pod.Spec.NodeName
}

func (e *elastic) awaitNodes(want ...string) {
	labtest.WaitCluster(e, e.name, fmt.Sprint("has the nodes ", want), func(s lifecycle.Status) bool { return slices.Equal(s.AssignedNodes, want) })
}

func TestAClusterGrowsOnlyByNodesThatItsPodsFit(t *testing.T) {
	s := newSite(t)
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	s.restart()

	t.Run("a borrower keeps nodes that the pod's affinity rules out", func(t *testing.T) {
		e := newElastic(t, s.pool, 4, 4)
		owner, borrower := e.name+"-owner", e.name+"-borrower"
		labtest.ApplyQueue(t, owner, "{guaranteed: 1}")
		labtest.ApplyQueue(t, borrower, "{guaranteed: 0}")
		holder := unique("holder")
		labtest.ApplyQueue(t, holder, "{guaranteed: 1}")
		labtest.ApplyCluster(t, holder, fmt.Sprintf("{queue: %s, nodes: {names: [%s]}}", holder, e.nodes[1]))
		labtest.ApplyCluster(t, borrower, fmt.Sprintf("{queue: %s, preemptible: {notice: 0s}, nodes: {names: [%s]}}", borrower, e.nodes[0]))
		t.Cleanup(func() { labtest.DeleteCluster(t, holder); labtest.DeleteCluster(t, borrower) })
		labtest.WaitPhase(t, holder, lifecycle.PhaseReady)
		labtest.WaitPhase(t, borrower, lifecycle.PhaseReady)
		e.start("queue: " + owner)
		e.submit("picky", func(pod *corev1.Pod) {
			pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: where(corev1.LabelHostname, corev1.NodeSelectorOpNotIn, e.nodes[0]),
			}
		})
		labtest.WaitProblem(t, e.name, "that it waits", labtest.Mentions(reason.NotEnoughNodes))
		labtest.Consistently(t, 2*time.Second, "the borrower is left alone", func() error {
			status := labtest.WaitCluster(t, borrower, "has a status", func(lifecycle.Status) bool { return true })
			if status.Phase != lifecycle.PhaseReady || len(status.Problems) > 0 {
				return fmt.Errorf("its status is %+v", status)
			}
			return nil
		})

		t.Log("and loses them to a pod that can use them")
		remove(t, newPod(e.status.Namespace, "picky", ""))
		assert.Equal(t, e.nodes[0], e.awaitNode(e.submit("easy", func(*corev1.Pod) {})))
	})

	t.Run("a DaemonSet's share of a node is counted", func(t *testing.T) {
		e := newElastic(t, s.pool, 32, 64)
		labtest.Apply(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: %s}, spec: {
			selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {
				nodeSelector: {for: %[1]s}, terminationGracePeriodSeconds: 0, tolerations: [{operator: Exists}],
				containers: [{name: main, image: %q, resources: {limits: {cpu: 500m}}}]}}}}`, e.name, labtest.Busybox()))
		t.Cleanup(func() { labtest.Kubectl(t, "delete", "-n", "kube-system", "daemonset", e.name) })
		e.start("")
		pod := e.submit("large", func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = cpus("32") })
		assert.Equal(t, e.nodes[1], e.awaitNode(pod))
		e.awaitNodes(e.nodes[1])
	})

	t.Run("pods that keep apart get a node each, before any opens", func(t *testing.T) {
		e := newElastic(t, s.pool, 4, 4, 4, 4, 4, 4, 4)
		// A check that cannot run keeps each node from opening.
		defineCheck(t, e.name, `resources: {limits: {example.com/gpu: "8"}}`)
		e.start(fmt.Sprintf("checks: [%s]", e.name))
		for i := range 6 {
			e.submit(fmt.Sprint("apart-", i), func(pod *corev1.Pod) {
				pod.Labels = map[string]string{"app": "apart"}
				pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
					{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
				}}
			})
		}
		labtest.WaitCluster(t, e.name, "has six nodes", func(s lifecycle.Status) bool { return len(s.AssignedNodes) == 6 })
	})

	t.Run("a pod whose claim is not bound holds no node", func(t *testing.T) {
		e := newElastic(t, s.pool, 4)
		e.start("")
		e.awaitNode(e.submit("first", func(*corev1.Pod) {}))
		addVolumeClaim(t, e.status.Namespace, "data", "")
		e.submit("stuck", func(pod *corev1.Pod) { mount(pod, "data") })
		remove(t, newPod(e.status.Namespace, "first", ""))
		labtest.WaitProblem(t, e.name, "the claim", labtest.Mentions(reason.PodDoesNotFit, "stuck", `"data" is not bound`))
		e.awaitNodes()
	})

	t.Run("devices that come through DRA count, and a check gets them", func(t *testing.T) {
		e := newElastic(t, s.pool, 4, 4)
		addDeviceClass(t, e.name)
		publishDevices(t, e.name, e.nodes[1], "new", "new")
		template := func(namespace string, count int) {
			create(t, &resourcev1.ResourceClaimTemplate{
				ObjectMeta: named(namespace, fmt.Sprint("gpus-", count)), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: devicesOf(e.name, "new", count)},
			})
		}
		template(labtest.OperatorNamespace, 2)
		defineCheck(t, e.name, "resourceClaimTemplates: [gpus-2]")
		e.start(fmt.Sprintf("checks: [%s]", e.name))
		claiming := func(count int) *corev1.Pod {
			template(e.status.Namespace, count)
			name := fmt.Sprint("gpus-", count)
			return e.submit(name, func(pod *corev1.Pod) {
				pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: &name}}
			})
		}
		claiming(3)
		labtest.WaitProblem(t, e.name, "the devices", labtest.Mentions(reason.PodDoesNotFit, "gpus-3", "devices"))
		job := claiming(2)

		check := awaitHelper(t, e.nodes[1])
		require.Len(t, check.Status.ResourceClaimStatuses, 1)
		claim := read(t, &resourcev1.ResourceClaim{ObjectMeta: named(check.Namespace, *check.Status.ResourceClaimStatuses[0].ResourceClaimName)})
		require.NotNil(t, claim.Status.Allocation)
		assert.Len(t, claim.Status.Allocation.Devices.Results, 2)
		assert.Len(t, check.Spec.Containers[0].Resources.Claims, 1)
		suiteHarness{}.setStatus(t, check, `{"phase": "Succeeded", "containerStatuses": [{"name": "paddock-task", "state": {"terminated": {"exitCode": 0}}}]}`)
		assert.Equal(t, e.nodes[1], e.awaitNode(job))
		e.awaitNodes(e.nodes[1])
	})

	t.Run("a check does not run without a resource that its node has never had", func(t *testing.T) {
		e := newElastic(t, s.pool, 4)
		defineCheck(t, e.name, `resources: {limits: {example.com/gpu: "8"}}`)
		labtest.ApplyCluster(t, e.name, fmt.Sprintf("{checks: [%s], nodes: {names: [%s]}}", e.name, e.nodes[0]))
		labtest.WaitProblem(t, e.name, "the GPUs", labtest.Mentions(reason.CheckInconclusive, "example.com/gpu"))
	})
	audit.RequireAllowed(t)
}

func defineCheck(t *testing.T, name, settings string) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: paddock.dev/v1alpha1, kind: ActiveCheck, metadata: {name: %s},
		spec: {when: [BeforeOpen], pod: {image: %q, command: ["true"], %s}}}`, name, labtest.Busybox(), settings))
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "activecheck", name, "--wait=false") })
}

// awaitHelper returns Paddock's pod on a node.
func awaitHelper(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	labtest.Eventually(t, "a helper pod is on "+node, func() error {
		if err := labtest.Client(t).List(t.Context(), &pods, client.MatchingFields{"spec.nodeName": node}, client.HasLabels{"paddock.dev/task"}); err != nil {
			return err
		}
		if len(pods.Items) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	return &pods.Items[0]
}
