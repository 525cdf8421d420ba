package sparkjob

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clientset "k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/spark"
)

// kubelet is the finalizer by which a deleted pod takes a step to go.
const kubelet = "test/kubelet"

// site is a namespace whose job takes one step whenever its pods are listed.
type site struct {
	corev1client.PodInterface
	t      *testing.T
	server client.WithWatch

	// exit is how a driver ends, or nil for one that runs on.
	exit *int32
	// deadNode keeps deleted pods from going.
	deadNode bool
	// before is called ahead of each request of a run.
	before func()

	drivers int
}

func newSite(t *testing.T, exit *int32) *site {
	return &site{t: t, server: fake.NewClientBuilder().Build(), PodInterface: clientset.NewClientset().CoreV1().Pods("team"), exit: exit, before: func() {}}
}

func (s *site) List(ctx context.Context, opts metav1.ListOptions) (*corev1.PodList, error) {
	s.before()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var all, selected corev1.PodList
	require.NoError(s.t, s.server.List(ctx, &all))
	for i := range all.Items {
		s.step(ctx, &all.Items[i])
	}
	selector, err := labels.Parse(opts.LabelSelector)
	require.NoError(s.t, err)
	return &selected, s.server.List(ctx, &selected, client.MatchingLabelsSelector{Selector: selector})
}

func (s *site) step(ctx context.Context, pod *corev1.Pod) {
	start := func(role string) {
		require.NoError(s.t, s.server.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "team", Name: role, Finalizers: []string{kubelet},
				Labels: map[string]string{spark.SubmitterLabel: pod.Labels[spark.SubmitterLabel], "spark-role": role},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: role}}},
		}))
	}
	enter := func(state corev1.ContainerState) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: sparkContainer(pod), State: state}}
		require.NoError(s.t, s.server.Status().Update(ctx, pod))
	}
	switch role := pod.Labels["spark-role"]; {
	case !isLive(pod) && !s.deadNode:
		pod.Finalizers = nil
		require.NoError(s.t, s.server.Update(ctx, pod))
	case !isLive(pod), hasEnded(pod), role == "executor":
	case !hasStarted(pod):
		enter(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
		if role == "" {
			s.drivers++
			start("driver")
		} else if s.exit == nil {
			start("executor")
		}
	case role == "":
		enter(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	case s.exit != nil:
		enter(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: *s.exit}})
	}
}

// outcome is how a run has ended. That of a killed one is zero.
type outcome struct {
	returned bool
	status   int
	err      error
	log      string
}

func (s *site) run(ctx context.Context, id string) (result outcome) {
	placement := paddock.Placement{NodeSelector: map[string]string{paddock.ClusterKey: "etl"}}
	submission, err := spark.Submit(spark.Job{Namespace: "team", Conf: spark.Conf{"spark.kubernetes.container.image": "spark:4"}}, placement)
	require.NoError(s.t, err)
	submitter, err := submission.Submitter(Name("etl", id), "local:///job.jar")
	require.NoError(s.t, err)

	var log strings.Builder
	run := Run{Submitter: submitter, ID: id, Pods: s, Out: &log, Err: io.Discard, Tell: func(string) {}, Started: func() {}}
	run.Objects = interceptor.NewClient(s.server, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			s.before()
			return c.Create(ctx, obj.DeepCopyObject().(client.Object), opts...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			s.before()
			return c.Delete(ctx, obj, opts...)
		},
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		status, err := run.Do(ctx)
		result = outcome{returned: true, status: status, err: err, log: log.String()}
	}()
	<-done
	s.before = func() {}
	return result
}

// at makes the nth request of the next run wait for f.
func (s *site) at(n int, f func()) {
	earlier := s.before
	s.before = func() {
		earlier()
		if n--; n == 0 {
			f()
		}
	}
}

// left names what is neither gone nor going.
func (s *site) left() (names []string) {
	for _, list := range []client.ObjectList{&corev1.PodList{}, &corev1.SecretList{}, &corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{}} {
		require.NoError(s.t, s.server.List(s.t.Context(), list))
		items, err := meta.ExtractList(list)
		require.NoError(s.t, err)
		for _, item := range items {
			if obj := item.(client.Object); obj.GetDeletionTimestamp() == nil {
				names = append(names, obj.GetName())
			}
		}
	}
	return names
}

// manyRequests is more than a whole run makes.
const manyRequests = 24

func TestAJobWithAnIDRunsOnceWhereverItsCommandIsKilled(t *testing.T) {
	for exit, stays := range map[int32]string{0: Name("etl", "night:1") + "-receipt", 7: "driver"} {
		for n := 1; n <= manyRequests; n++ {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, &exit)
				s.at(n, runtime.Goexit)
				first := s.run(t.Context(), "night:1")
				require.True(t, first.returned || n < manyRequests, "some points are not tried")

				for range 2 {
					again := s.run(t.Context(), "night:1")
					assert.EqualValues(t, exit, again.status, "killed at %d: %v", n, again.err)
					assert.Contains(t, again.log, "fake logs", "killed at %d", n)
					assert.Equal(t, []string{stays}, s.left(), "killed at %d", n)
				}
				assert.Equal(t, 1, s.drivers, "killed at %d", n)
			})
		}
	}
}

func TestAnInterruptAtAnyPointLeavesNothingAndSaysWhetherThereWasADriver(t *testing.T) {
	for _, id := range []string{"", "night"} {
		for n := 1; n <= manyRequests; n++ {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t, nil)
				ctx, interrupt := context.WithCancel(t.Context())
				s.at(n, interrupt)
				result := s.run(ctx, id)

				require.Error(t, result.err)
				assert.Equal(t, s.drivers > 0, strings.Contains(result.err.Error(), "its driver and executors are gone"), "at %d: %v", n, result.err)
				assert.Empty(t, s.left(), "at %d", n)
			})
		}
	}
}

func TestARunAfterOneThatWasKilledWhileStoppingEndsWithOneDriver(t *testing.T) {
	const running = 16
	for n := 1; n <= 8; n++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, nil)
			ctx, interrupt := context.WithCancel(t.Context())
			s.at(running, interrupt)
			s.at(running+n, runtime.Goexit)
			s.run(ctx, "night")
			require.Equal(t, 1, s.drivers)

			s.exit = new(int32)
			assert.NoError(t, s.run(t.Context(), "night").err, "killed at %d", n)
		})
	}
}

func TestAnInterruptTakesNoResultFromAJobThatHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, nil)
		ctx, interrupt := context.WithCancel(t.Context())
		s.at(manyRequests, func() { s.exit = new(int32); interrupt() })
		assert.NoError(t, s.run(ctx, "").err)
	})
}

func TestAJobIsNotCalledStoppedWhileItsPodsRemain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, nil)
		s.deadNode = true
		ctx, interrupt := context.WithCancel(t.Context())
		s.at(manyRequests, interrupt)
		assert.ErrorContains(t, s.run(ctx, "").err, "still terminating: driver, executor")
	})
}

func TestADeletedDriverIsNoSuccessWhateverItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, nil)
		s.deadNode = true
		s.at(manyRequests, func() {
			var driver corev1.Pod
			require.NoError(t, s.server.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "driver"}, &driver))
			driver.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
			require.NoError(t, errors.Join(s.server.Status().Update(t.Context(), &driver), s.server.Delete(t.Context(), &driver)))
		})
		assert.ErrorIs(t, s.run(t.Context(), "night").err, errDriverDeleted)
		assert.Empty(t, s.left())
	})
}

func TestTheNameForAnIDNeverChanges(t *testing.T) {
	assert.Equal(t, "spark-submit-01278db36570c7b0", Name("etl", "night:1"))
	assert.NotEqual(t, Name("etl", "night:1"), Name("other", "night:1"))
}
