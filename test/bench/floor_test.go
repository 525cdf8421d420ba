//go:build e2e

package bench

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/test/labtest"
)

const (
	floorNamespace = "floor"
	floorFence     = `{"metadata": {"labels": {"floor": "a"}}, "spec": {"taints": [{"key": "floor", "value": "a", "effect": "NoSchedule"}]}}`
	floorUnfence   = `{"metadata": {"labels": {"floor": null}}, "spec": {"taints": null}}`
	pullStep       = "pull"
	warmStep       = "warm"
)

// floor sends one patch to each node and, given an image, runs a pull pod and
// then a warm-up pod on each. It undoes all that after the clock has stopped.
func (b *bench) floor(nodes []string, image string) sample {
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*labtest.Patience)
	defer cancel()
	pods := b.api.CoreV1().Pods(floorNamespace)
	patch := func(node, patch string) error {
		return b.api.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(node).Body([]byte(patch)).Do(ctx).Error()
	}
	create := func(step, node string) error {
		_, err := pods.Create(ctx, floorPod(step, node, image), metav1.CreateOptions{})
		return err
	}
	list, err := pods.List(ctx, metav1.ListOptions{})
	require.NoError(b.t, err)
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	require.NoError(b.t, err)
	defer events.Stop()
	ended := make(chan *corev1.Pod, 2*len(nodes))
	go reportEnded(events, ended)

	b.settle()
	measured := b.time(func() {
		var group errgroup.Group
		group.SetLimit(inFlight)
		for _, node := range nodes {
			group.Go(func() error {
				if err := patch(node, floorFence); err != nil || image == "" {
					return err
				}
				return create(pullStep, node)
			})
		}
		for warmed := 0; image != "" && warmed < len(nodes); {
			pod, ok := <-ended
			if !ok {
				b.t.Fatalf("only %d of the floor's warm-ups ended: %v", warmed, group.Wait())
			}
			if pod.Spec.Containers[0].Name == warmStep {
				warmed++
			} else {
				group.Go(func() error { return create(warmStep, pod.Spec.NodeName) })
			}
		}
		require.NoError(b.t, group.Wait())
	})

	b.each(len(nodes), func(i int) error { return patch(nodes[i], floorUnfence) })
	if image != "" {
		b.each(2*len(nodes), func(i int) error {
			return pods.Delete(ctx, [...]string{pullStep, warmStep}[i%2]+"-"+nodes[i/2], metav1.DeleteOptions{})
		})
		labtest.Eventually(b.t, "the floor's pods are gone", func() error {
			list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
			if err == nil && len(list.Items) > 0 {
				return fmt.Errorf("%s is left", list.Items[0].Name)
			}
			return err
		})
	}
	return measured
}

// reportEnded sends each pod once, when its container has ended. The pod's phase follows later.
func reportEnded(events watch.Interface, ended chan<- *corev1.Pod) {
	defer close(ended)
	seen := map[string]bool{}
	for event := range events.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if ok && !seen[pod.Name] && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil {
			seen[pod.Name] = true
			ended <- pod
		}
	}
}

func floorPod(step, node, image string) *corev1.Pod {
	command := map[string]string{pullStep: "/no-such-command", warmStep: "true"}[step]
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: step + "-" + node},
		Spec: corev1.PodSpec{
			NodeName: node, RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: ptr.To(false),
			Containers: []corev1.Container{{Name: step, Image: image, Command: []string{command}}},
		},
	}
}
