//go:build e2e

package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/jobs"
	"github.com/paddock/paddock/test/labtest"
)

// team is the namespace of the jobs, and their queue.
const team = "team"

// withJobs runs fn beside an operator that has already run one job on the pool that a selector gives it.
func (b *bench) withJobs(pool, limits string, fn func()) {
	labtest.NewTeam(b.t, team, limits)
	b.withOperator(func() {
		labtest.WaitWebhook(b.t)
		b.runJobs(jobs.QueueLabel, 1)
		fn()
	}, labtest.InstallWebhook(b.t), "--pool="+pool)
}

// newJob returns one that has no label yet.
func (b *bench) newJob(image, script string) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: b.name()},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: ptr.To[int64](1),
			Containers: []corev1.Container{{Name: "main", Image: image, Command: []string{"sh", "-c", script}}},
		}}},
	}
}

// submit creates a job, and puts it in the queue if it is given the key of a label.
func (b *bench) submit(job *batchv1.Job, label string) error {
	if label != "" {
		job.Labels = map[string]string{label: team}
	}
	_, err := b.api.BatchV1().Jobs(team).Create(b.t.Context(), job, metav1.CreateOptions{})
	return err
}

// until watches the team's pods or jobs until one satisfies done.
func until[T runtime.Object](b *bench, from cache.Getter, resource string, done func(T) bool) {
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*labtest.Patience)
	defer cancel()
	var empty T
	source := cache.NewFilteredListWatchFromClient(from, resource, team, func(list *metav1.ListOptions) {
		if resource == "pods" {
			list.LabelSelector = "!paddock.dev/task"
		}
	})
	_, err := watchtools.UntilWithSync(ctx, source, empty, nil, func(event watch.Event) (bool, error) { return done(event.Object.(T)), nil })
	if err != nil {
		labtest.Dump(b.t)
	}
	require.NoError(b.t, err)
}

// awaitRunning returns a pod of the job once it runs, on any node but the one named.
func (b *bench) awaitRunning(job *batchv1.Job, notOn string) (found *corev1.Pod) {
	until(b, b.api.CoreV1().RESTClient(), "pods", func(pod *corev1.Pod) bool {
		found = pod
		return pod.Labels[batchv1.JobNameLabel] == job.Name && pod.Status.Phase == corev1.PodRunning && pod.Spec.NodeName != notOn
	})
	return found
}

func (b *bench) awaitComplete(count int) {
	complete := map[string]bool{}
	until(b, b.api.BatchV1().RESTClient(), "jobs", func(job *batchv1.Job) bool {
		if job.Status.CompletionTime != nil {
			complete[job.Name] = true
		}
		return len(complete) == count
	})
}

// clearJobs deletes the team's jobs, and waits until they have left nothing.
func (b *bench) clearJobs() {
	background := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	require.NoError(b.t, b.api.BatchV1().Jobs(team).DeleteCollection(b.t.Context(), background, metav1.ListOptions{}))
	labtest.Eventually(b.t, "the jobs have left nothing", func() error {
		if left := labtest.Kubectl(b.t, "get", "pods,tenantclusters", "-n", team, "-o", "name"); left != "" {
			return fmt.Errorf("there is %.100s", left)
		}
		return nil
	})
}

// job times a labelled Job's way to a running pod on one real node, when that is free and when another Job has it.
func (b *bench) job() {
	const node = "node-1"
	image := func() string { return labtest.Push(b.t, labtest.Image{Name: b.name() + ":1", Shell: true}) }
	var floor, free, next samples
	b.withJobs(corev1.LabelHostname+"="+node, "", func() {
		for range *rounds {
			floor = append(floor, b.bareJob(node, image()))

			job := b.newJob(image(), labtest.Forever)
			free = append(free, b.measure(func() {
				require.NoError(b.t, b.submit(job, jobs.QueueLabel))
				b.awaitRunning(job, "")
			}))
			b.clearJobs()

			first, second := b.newJob(labtest.Busybox(), "sleep 3"), b.newJob(image(), labtest.Forever)
			require.NoError(b.t, b.submit(first, jobs.QueueLabel))
			b.awaitRunning(first, "")
			require.NoError(b.t, b.submit(second, jobs.QueueLabel))
			b.awaitComplete(1)
			next = append(next, b.time(func() { b.awaitRunning(second, "") }))
			b.clearJobs()
		}
	})
	within := func(more time.Duration) string { return "floor + " + seconds(more) }
	b.compare("a Job's pod runs, from apply", free, "floor", floor, within(time.Second))
	b.compare("the next Job's pod runs, from the last one's end", next, "floor", floor, within(2*time.Second))
}

// bareJob times one pull pod and then a Job with no label.
func (b *bench) bareJob(node, image string) sample {
	job, pull := b.newJob(image, labtest.Forever), floorPod(pullStep, node, image)
	job.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	defer b.clearJobs()
	defer labtest.Kubectl(b.t, "delete", "pod", "-n", team, pull.Name, "--ignore-not-found", "--wait=false")
	return b.measure(func() {
		_, err := b.api.CoreV1().Pods(team).Create(b.t.Context(), pull, metav1.CreateOptions{})
		require.NoError(b.t, err)
		until(b, b.api.CoreV1().RESTClient(), "pods", func(pod *corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].State.Terminated != nil
		})
		require.NoError(b.t, b.submit(job, ""))
		b.awaitRunning(job, "")
	})
}

// dead times a Job's way to a standby node, from the moment at which its own has been dead for replaceAfter.
func (b *bench) dead() {
	// This outlasts the 10 s for which Kubernetes holds back a new pod, as the default does.
	const replaceAfter = 12 * time.Second
	var got samples
	b.withJobs("!lab/simulated", "", func() {
		labtest.Apply(b.t, fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: ClusterTemplate\nmetadata: {namespace: %s, name: eager}\nspec: {nodes: {replaceAfter: %s}}", team, replaceAfter))
		for range *rounds {
			job, spare := b.newJob(labtest.Busybox(), labtest.Forever), b.name()
			job.Annotations = map[string]string{jobs.TemplateAnnotation: "eager"}
			job.Spec.PodReplacementPolicy = ptr.To(batchv1.Failed)
			require.NoError(b.t, b.submit(job, jobs.QueueLabel))
			pod := b.awaitRunning(job, "")
			b.standBy(spare, fmt.Sprintf("{namespace: %s, nodes: {count: 1}, prePull: {images: [%q]}}", team, labtest.Busybox()))

			time.Sleep(time.Until(b.kill(pod).Add(replaceAfter)))
			got = append(got, b.time(func() { b.awaitRunning(job, pod.Spec.NodeName) }))
			labtest.StartKubelet(b.t, pod.Spec.NodeName)
			b.down(spare)
			b.clearJobs()
			labtest.WaitCleanPool(b.t)
		}
	})
	b.report("a Job's pod runs on a standby node, from the decision to replace", seconds(got.median().took), "", "", "5 s")
	b.t.Logf("rounds: %s", got)
}

// kill stops the kubelet of a pod's node, and returns since when that counts as dead. It writes what
// Kubernetes's node controller would, which waits a day in a lab that has simulated nodes.
func (b *bench) kill(pod *corev1.Pod) time.Time {
	labtest.StopKubelet(b.t, pod.Spec.NodeName)
	now := time.Now().Truncate(time.Second)
	ready := func(status corev1.ConditionStatus) []byte {
		return fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`, status, now.Format(time.RFC3339))
	}
	_, err := b.api.CoreV1().Nodes().PatchStatus(b.t.Context(), pod.Spec.NodeName, ready(corev1.ConditionUnknown))
	require.NoError(b.t, err)
	_, err = b.api.CoreV1().Pods(team).Patch(b.t.Context(), pod.Name, types.StrategicMergePatchType, ready(corev1.ConditionFalse), metav1.PatchOptions{}, "status")
	require.NoError(b.t, err)
	return now
}

// jobs times a line of Jobs on their way through a small pool, and the same Jobs under Kueue with no Paddock.
func (b *bench) jobs() {
	b.makeQueuedPool()
	var got, kueue samples
	b.withJobs(queuedPool, fmt.Sprint("max: ", queuedNodes), func() {
		for range *rounds {
			got = append(got, b.runJobs(jobs.QueueLabel, *queuedClusters))
		}
	})
	b.withKueue(team, team, "cpu", 32*queuedNodes, func() {
		const label = "kueue.x-k8s.io/queue-name"
		b.runJobs(label, 1)
		for range *rounds {
			kueue = append(kueue, b.runJobs(label, *queuedClusters))
		}
	})
	b.compare(fmt.Sprintf("%d Jobs through %d nodes", *queuedClusters, queuedNodes), got, "Kueue", kueue, "1")
}

// runJobs creates Jobs of one to four pods at once, and times them until all are complete. Each but the first needs a simulated node for each pod.
func (b *bench) runJobs(label string, count int) sample {
	all := make([]*batchv1.Job, count)
	for i := range all {
		all[i] = b.newJob(labtest.Busybox(), "true")
		spec := &all[i].Spec
		spec.Parallelism, spec.Completions = ptr.To(int32(1+i%4)), ptr.To(int32(1+i%4))
		if i > 0 {
			spec.Template.Spec.NodeSelector = map[string]string{queuedPool: ""}
			spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("32")}
		}
	}
	defer b.clearJobs()
	return b.measure(func() {
		b.each(count, func(i int) error { return b.submit(all[i], label) })
		b.awaitComplete(count)
	})
}
