//go:build e2e

package bench

// This file has the rows in which work is done before the request, or a cluster follows its pods.

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// serveModel returns the address of a download, and a count of the bytes that it has sent.
func (b *bench) serveModel(from io.Reader) (url string, sent *atomic.Int64) {
	sent = new(atomic.Int64)
	return labtest.Serve(b.t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n, _ := io.CopyN(w, from, int64(*imageMB)<<20)
		sent.Add(n)
	})), sent
}

func (b *bench) kept() {
	url, sent := b.serveModel(rand.Reader)
	for i := range realNodes {
		labtest.ThrottleLink(b.t, fmt.Sprintf("node-%d", i+1), linkRate)
	}
	labtest.Namespace(b.t, "kept")
	spec := fmt.Sprintf(`{namespace: kept, nodes: {count: 1, selector: %s},
  warmups: [{name: model, image: %q, command: [wget, -qO, /model/weights, %q], mountPath: /model, runAsUser: 1000, keep: 1h}]}`, onReal, labtest.Busybox(), url)
	b.withOperator(func() {
		life := func() sample {
			name := b.name()
			defer b.down(name)
			return b.measure(func() { b.up(name, spec) })
		}
		cold := life()
		sent.Store(0)
		var got samples
		for range *rounds {
			got = append(got, life())
		}
		b.compare(fmt.Sprintf("a rerun, %d MB cache at %s", *imageMB, linkRate), got, "cold", samples{cold}, "0.05")
		b.report("what those reruns downloaded", fmt.Sprint(sent.Load(), " bytes"), "", "", "0")
	})
}

// with adds fields to a spec.
func with(fields, spec string) string { return "{" + fields + ", " + strings.TrimPrefix(spec, "{") }

// standBy keeps the nodes of a spec prepared, and waits until they are.
func (b *bench) standBy(name, spec string) {
	labtest.Apply(b.t, manifest(name, with("desiredState: Standby", spec)))
	b.await([]string{name}, func(c *cluster) bool { return c != nil && c.Status.Phase == lifecycle.PhaseStandby })
}

func (b *bench) standby() {
	nodes, image := b.simulate(*size), labtest.Busybox()
	labtest.Namespace(b.t, "standby")
	spec := with("namespace: standby", withSteps(*size, onSimulated, image))
	var got, floor samples
	for range *rounds {
		floor = append(floor, b.floor(nodes, image))
	}
	b.withOperator(func() {
		for range *rounds {
			spare, name := b.name(), b.name()
			b.standBy(spare, spec)
			got = append(got, b.measure(func() { b.up(name, spec) }))
			b.down(spare)
			b.down(name)
		}
	})
	b.compare(fmt.Sprintf("%d nodes from standby, pull and warm-up", *size), got, "floor", floor, "0.35")
}

// alone measures a cluster of one node with only a fence.
func (b *bench) alone() sample {
	name := b.name()
	defer b.down(name)
	return b.measure(func() { b.up(name, fenceOnly(1)) })
}

func (b *bench) spare() {
	b.simulate(*size)
	labtest.Namespace(b.t, "spare")
	spec := func(count int) string {
		steps := withSteps(count, onSimulated, labtest.Busybox())
		more := strings.NewReplacer("count:", "replaceAfter: 1ms, count:", "mountPath:", "keep: 1s, mountPath:")
		return with("namespace: spare", more.Replace(steps))
	}
	b.withOperator(func() {
		var got, single samples
		for range *rounds {
			single = append(single, b.alone())
			name, spare := b.name(), b.name()
			b.up(name, spec(smallCluster))
			b.standBy(spare, spec(1))
			lost := b.get(name).Status.AssignedNodes[0]
			got = append(got, b.measure(func() {
				labtest.PatchNode(b.t, lost, `{"spec": {"unschedulable": true}}`)
				b.await([]string{name}, func(c *cluster) bool {
					others := slices.DeleteFunc(slices.Clone(c.Status.AssignedNodes), func(n string) bool { return n == lost })
					return len(others) == smallCluster && c.Status.ReadyNodes == smallCluster
				})
			}))
			b.down(spare, name)
			labtest.PatchNode(b.t, lost, `{"spec": {"unschedulable": null}}`)
		}
		b.compare("a lost node replaced from standby", got, "1-node cluster", single, "2")
	})
}

// runPod returns once a placed pod runs.
func (b *bench) runPod(status *lifecycle.Status) (name string) {
	pod := labtest.NewPod(status.Namespace, b.name(), labtest.Forever)
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	status.Placement.Apply(&pod.Spec)
	pods := b.api.CoreV1().Pods(pod.Namespace)
	created, err := pods.Create(b.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(b.t, err)
	events, err := pods.Watch(b.t.Context(), metav1.SingleObject(created.ObjectMeta))
	require.NoError(b.t, err)
	defer events.Stop()
	for event := range events.ResultChan() {
		if now, ok := event.Object.(*corev1.Pod); ok && now.Status.Phase == corev1.PodRunning {
			return pod.Name
		}
	}
	b.t.Fatalf("the watch ended before pod %s ran", pod.Name)
	return ""
}

func (b *bench) demand() {
	b.simulate(*size)
	b.withOperator(func() {
		// A pod goes to a cluster that has a node for it, or to one that must add it.
		run := func(spec string) sample {
			name := b.name()
			b.up(name, spec)
			status, pod := b.get(name).Status, ""
			measured := b.measure(func() { pod = b.runPod(&status) })
			labtest.Kubectl(b.t, "delete", "pod", "-n", status.Namespace, pod, "--force")
			b.down(name)
			return measured
		}
		var got, bound samples
		for range *rounds {
			bound = append(bound, sample{took: 3*b.alone().took + run(fenceOnly(1)).took})
			got = append(got, run(fmt.Sprintf("{nodes: {count: 0, autoscale: {max: 1}, selector: %s}}", onSimulated)))
		}
		b.compare("a pending pod runs on an added node", got, "three 1-node clusters and the scheduler", bound, "1")
	})
}
