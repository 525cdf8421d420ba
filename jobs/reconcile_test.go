package jobs

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/workload"
)

const (
	waiting = "Waiting, suspended, with a cluster"
	running = "Started, running, with a cluster"
)

func inLine(position int32) lifecycle.Status {
	return lifecycle.Status{Phase: lifecycle.PhasePending, Queue: &lifecycle.QueueStatus{Position: position, Reason: queue.WaitingForNodes}}
}

func startedWorld(t *testing.T) *world {
	w := newWorld(t)
	w.create("{}")
	w.report(ready())
	require.Equal(t, running, w.standing())
	return w
}

func TestAJobWaitsRunsAndGivesItsNodesBack(t *testing.T) {
	w := newWorld(t)
	w.create("{spec: {suspend: false}}")
	assert.Equal(t, waiting, w.standing())
	spec := w.cluster().spec
	assert.Equal(t, []any{"research", int32(2), []string{"trainer:1"}, 2 * time.Minute, true, "default"},
		[]any{spec.Queue, *spec.Nodes.Count, spec.PrePull.Images, spec.Nodes.ReplaceAfter.Duration, spec.FailStrandedPods, spec.ServiceAccountName})
	assert.True(t, metav1.IsControlledBy(w.cluster(), w.job()))

	status := inLine(3)
	status.Queue.EstimatedStart = &metav1.Time{Time: noon.Add(time.Hour)}
	w.report(status)
	w.report(lifecycle.Status{Phase: lifecycle.PhaseCreating, ReadyNodes: 1, Steps: []lifecycle.StepCount{{Step: "PrePull", Nodes: 1}}})
	assert.Equal(t, waiting, w.standing())

	before := w.job()
	w.report(ready())
	assert.Equal(t, running, w.standing())
	w.merge(before, "{spec: {suspend: false}}")
	assert.Equal(t, before.Object["spec"], w.job().Object["spec"], "nothing else of the spec is written")

	w.complete()
	assert.Equal(t, "Started, running", w.standing())
	assert.Equal(t, map[string]string{
		"Queued":        `waits for 2 nodes in queue "research", as number 3 in line, and should start at 2030-01-01T13:00:00Z`,
		"Preparing":     "1 of 2 nodes are ready, 1 at PrePull",
		"NodesReady":    "the job starts on node-0, node-1",
		"NodesReleased": "the job is Complete, and gives its nodes back",
	}, w.events())
}

func TestNoJobStartsOnAReadyThatIsOutdated(t *testing.T) {
	for name, edit := range map[string]func(*lifecycle.Status){
		"of another spec":     func(s *lifecycle.Status) { s.ObservedGeneration = 7 },
		"beyond the duration": func(s *lifecycle.Status) { s.EndsAt = &metav1.Time{Time: noon} },
		"under a notice":      func(s *lifecycle.Status) { *s = troubled(lifecycle.PhaseReady, reason.Preempted) },
	} {
		w, status := newWorld(t), ready()
		w.create("{}")
		edit(&status)
		w.report(status)
		assert.Equal(t, waiting, w.standing(), name)
	}
}

func TestAJobDoesNotWaitForAReplacedNodeToLeave(t *testing.T) {
	w, status := newWorld(t), troubled(lifecycle.PhaseCreating, reason.NodeUnreachable)
	w.create("{}")
	status.Steps = []lifecycle.StepCount{{Step: "Drain", Nodes: 1}}
	w.report(status)
	assert.Equal(t, waiting, w.standing())
	status.Conditions = []metav1.Condition{{Type: lifecycle.ConditionAvailable, Status: metav1.ConditionTrue}}
	w.report(status)
	assert.Equal(t, running, w.standing())
}

func TestWhatBecomesOfARunningJob(t *testing.T) {
	reports := func(status lifecycle.Status) func(*world) { return func(w *world) { w.report(status) } }
	edits := func(patch string) func(*world) { return func(w *world) { w.edit(patch) } }
	for name, c := range map[string]struct {
		happens         func(*world)
		standing, event string
	}{
		"it is pre-empted":          {reports(troubled(lifecycle.PhaseScaling, reason.Preempted)), waiting, "Preempted"},
		"it was, unseen":            {reports(inLine(1)), waiting, "Preempted"},
		"its duration is over":      {reports(troubled(lifecycle.PhaseReleasing, reason.DurationOver)), "Expired, suspended", "DurationOver"},
		"it was, unseen too":        {reports(lifecycle.Status{Phase: lifecycle.PhaseReleased}), "Expired, suspended", "DurationOver"},
		"a node dies":               {reports(troubled(lifecycle.PhaseScaling, reason.NodeUnreachable)), running, "NodeUnreachable"},
		"its user suspends it":      {edits("{spec: {suspend: true}}"), "Started, suspended", "NodesReleased"},
		"its duration is misspelt":  {edits("{metadata: {annotations: {paddock.dev/duration: soon}}}"), running, "InvalidAnnotation"},
		"it names a lost template":  {edits("{metadata: {annotations: {paddock.dev/template: gone}}}"), running, "NodesReady"},
		"its cluster is taken away": {func(w *world) { require.NoError(t, w.api.Delete(t.Context(), w.cluster().Unstructured)); w.settle() }, "Waiting, suspended", "ClusterDeleted"},
	} {
		w := startedWorld(t)
		c.happens(w)
		assert.Equal(t, c.standing, w.standing(), name)
		assert.Contains(t, w.events(), c.event, name)
	}
}

func TestAJobWhoseClusterGivesUpWhatItHasGrownByStopsOnlyIfItHasPodsThere(t *testing.T) {
	w, status := startedWorld(t), troubled(lifecycle.PhaseScaling, reason.Preempted)
	status.Conditions = []metav1.Condition{{Type: lifecycle.ConditionAvailable, Status: metav1.ConditionTrue}}
	w.report(status)
	assert.Equal(t, running, w.standing())
	status.Problems = append(status.Problems, lifecycle.Problem{Reason: reason.PodsRunning})
	w.report(status)
	assert.Equal(t, waiting, w.standing())
}

func TestNoJobStartsOnAClusterThatOnlyACacheStillShows(t *testing.T) {
	w := startedWorld(t)
	stale := w.cluster().Unstructured
	w.edit("{spec: {suspend: true}}")
	w.cached = func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
		if kind == clusterKind.GroupKind() {
			return stale.DeepCopy(), nil
		}
		return w.fresh(ctx, kind, key)
	}
	w.edit("{spec: {suspend: false}}")
	assert.Equal(t, "Waiting, suspended", w.standing())
}

func TestAJobWhosePodsHaveLostTheirLabelDoesNotStart(t *testing.T) {
	w := newWorld(t)
	w.create("{}")
	pruned := w.job()
	unstructured.RemoveNestedField(pruned.Object, "spec", "template", "metadata")
	require.NoError(t, w.api.Update(t.Context(), pruned))
	w.report(ready())
	assert.Equal(t, "Waiting, suspended", w.standing())
	assert.Contains(t, w.events()["InvalidJob"], "has lost the label")
}

func TestWhereKueueDecidesTheLabelIsEnough(t *testing.T) {
	w := newWorld(t)
	w.create("{}")
	assert.Nil(t, w.cluster().spec.Preemptible)

	w = newWorld(t)
	w.opts.Engine = pool{kubeengine.Options{Queue: kubeengine.QueueKueue}}
	w.create("{}")
	assert.NotNil(t, w.cluster().spec.Preemptible)
}

func TestARunningJobsClusterFollowsOnlyItsDuration(t *testing.T) {
	w := startedWorld(t)
	want := w.cluster().spec
	w.addTemplate(DefaultTemplate, "{priority: 5}")
	w.edit(`{metadata: {annotations: {paddock.dev/duration: 1d, paddock.dev/nodes: "4"}}}`)
	want.Duration = &metav1.Duration{Duration: 24 * time.Hour}
	assert.Equal(t, want, w.cluster().spec)
}

func TestAJobThatItsUserResumesWaitsForANewCluster(t *testing.T) {
	for _, stop := range []func(*world){
		func(w *world) { w.edit("{spec: {suspend: true}}") },
		func(w *world) { w.report(troubled(lifecycle.PhaseReleasing, reason.DurationOver)) },
	} {
		w := startedWorld(t)
		stop(w)
		w.edit("{spec: {suspend: false}}")
		assert.Equal(t, "Waiting, suspended", w.standing(), "while the last one is released")
		w.finishRelease()
		w.settle()
		assert.Equal(t, waiting, w.standing())
		w.report(ready())
		assert.Equal(t, running, w.standing())
	}
}

func TestPodsThatOutliveTheirJobDoNotKeepItsNodes(t *testing.T) {
	w := startedWorld(t)
	w.report(troubled(lifecycle.PhaseScaling, reason.PodsRunning))
	assert.Empty(t, w.cluster().spec.ScaleInPolicy, "while the job runs, none is evicted")
	w.complete()
	assert.Equal(t, isolation.Drain, w.cluster().spec.ScaleInPolicy)
}

func TestOnlyTheClusterOfAJobThatIsGoneIsDeleted(t *testing.T) {
	w := startedWorld(t)
	w.cached = func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
		if kind == jobKind.GroupKind() {
			return nil, nil
		}
		return w.fresh(ctx, kind, key)
	}
	w.settle()
	assert.Equal(t, running, w.standing(), "a cache that lacks the job proves nothing")

	w.cached = w.fresh
	earlier := w.key
	require.NoError(t, w.api.Delete(t.Context(), w.job()))
	w.create("{}")
	assert.Equal(t, waiting, w.standing(), "a new job of that name inherits nothing")
	w.key = earlier
	w.settle()
	assert.False(t, w.cluster().isLive())
}

func TestAJobCannotHaveAnothersClusterUsedOrDeleted(t *testing.T) {
	w := startedWorld(t)
	theirs, copied := w.key, w.job()
	copied.SetName("copy")
	copied.SetResourceVersion("")
	require.NoError(t, w.api.Create(t.Context(), copied), "as while the webhook is off")
	w.key = pairOfJob(copied)
	w.settle()
	assert.Equal(t, Waiting, stateOf(w.job()))
	w.complete()
	w.key = theirs
	assert.Equal(t, running, w.standing())
}

func TestAJobThatMissedTheWebhookIsToldSoAndLeftAlone(t *testing.T) {
	w := newWorld(t)
	job := w.parse(train)
	require.NoError(t, w.api.Create(t.Context(), job))
	w.key = pairOfJob(job)
	w.settle()
	assert.Equal(t, job, w.job())
	assert.Contains(t, w.events()["NotQueued"], "webhook was off")
}

func TestTheClusterHasTheTemplateUnderWhatTheJobSays(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.api.Create(t.Context(), &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "trainer"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "login"}},
	}))
	w.addTemplate(DefaultTemplate, `{queue: other, desiredState: Standby, namespace: other, duration: 1d, priority: 5, ownField: x,
		nodes: {count: 9, minReady: 1, replaceAfter: 1m}, prePull: {images: ["tools:1"]}}`)
	w.create("{metadata: {annotations: {paddock.dev/duration: 6h}}, spec: {template: {spec: {serviceAccountName: trainer}}}}")
	stored := w.cluster().Object["spec"].(map[string]any)
	unstructured.RemoveNestedField(stored, "nodes", "selector")
	assert.JSONEq(t, `{"queue": "research", "duration": "6h0m0s", "priority": 5, "ownField": "x", "failStrandedPods": true, "endsOwnPods": true, "pinCaches": true, "serviceAccountName": "default",
		"nodes": {"count": 2, "replaceAfter": "1m0s"}, "prePull": {"images": ["tools:1", "trainer:1"], "pullSecrets": ["login"]}}`, string(w.encode(stored)))
}

func TestAJobIsSizedByItsNamespacesDefaultsAndItsQueuesTypes(t *testing.T) {
	w := newWorld(t)
	for _, manifest := range []string{
		"{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: research}, spec: {types: {a: {max: 1}}}}",
		"{apiVersion: v1, kind: LimitRange, metadata: {namespace: research, name: cpu}, spec: {limits: [{type: Container, defaultRequest: {cpu: '4'}}]}}",
	} {
		require.NoError(t, w.api.Create(t.Context(), w.parse(manifest)))
	}
	w.create(`{spec: {template: {spec: {containers: [{name: main, image: "trainer:1"}]}}}}`)
	nodes := w.cluster().spec.Nodes
	assert.Equal(t, int32(2), *nodes.Count)
	assert.Equal(t, corev1.LabelInstanceTypeStable+" in (b)", metav1.FormatLabelSelector(nodes.Selector))
}

func TestAFaultIsNamedAndTheJobWaitsUntilItIsMended(t *testing.T) {
	annotated := func(key, value string) [2]string {
		return [2]string{`{metadata: {annotations: {paddock.dev/` + key + `: "` + value + `"}}}`, "{metadata: {annotations: {paddock.dev/" + key + ": null}}}"}
	}
	for _, c := range []struct {
		faultAndRemedy [2]string
		event, message string
	}{
		{annotated("duration", "6"), "InvalidAnnotation", "such as 90m"},
		{annotated("duration", "-1h"), "InvalidAnnotation", "from 1s"},
		{annotated("duration", ""), "InvalidAnnotation", `is ""`},
		{annotated("nodes", "0"), "InvalidAnnotation", "from 1 to 5000"},
		{annotated("nodes", "2.5"), "InvalidAnnotation", "a whole number"},
		{annotated("nodes", "4294967297"), "InvalidAnnotation", "a whole number"},
		{annotated("template", "other/llm"), "InvalidAnnotation", "own namespace"},
		{annotated("template", "llm"), "TemplateNotFound", `has no Template "llm"`},
		{annotated("template", "odd"), "InvalidTemplate", "spec.priority"},
		{[2]string{"{spec: {template: {spec: {nodeSelector: {gpu: h100}}}}}", "{spec: {template: {spec: {nodeSelector: null}}}}"}, "PodDoesNotFit", "no node of the pool could hold"},
		{[2]string{"{spec: {template: {spec: {nodeName: node-0}}}}", "{spec: {template: {spec: {nodeName: null}}}}"}, "InvalidJob", "nodeName"},
		{[2]string{"{spec: {parallelism: 0}}", "{spec: {parallelism: 1}}"}, "PodDoesNotFit", NodesAnnotation},
	} {
		w, fault := newWorld(t), c.faultAndRemedy[0]
		w.addTemplate("odd", "{priority: 1.5}")
		w.create(fault)
		assert.Equal(t, "Waiting, suspended", w.standing(), fault)
		assert.Contains(t, w.events()[c.event], c.message, fault)
		w.edit(c.faultAndRemedy[1])
		assert.Equal(t, waiting, w.standing(), fault)
	}
}

func TestAJobWithAFaultKeepsItsPlaceButNoNodes(t *testing.T) {
	w := newWorld(t)
	w.create("{}")
	w.report(inLine(1))
	w.edit("{metadata: {annotations: {paddock.dev/template: llm}}}")
	assert.Equal(t, waiting, w.standing())
	w.report(ready())
	assert.Equal(t, "Waiting, suspended", w.standing())
}

func TestEachStartBeginsFromTheJobAsItsUserWroteIt(t *testing.T) {
	w := newWorld(t)
	w.opts.BeforeStart = func(job *workload.Workload, _ *unstructured.Unstructured) error {
		moved, _, _ := unstructured.NestedString(job.Object.Object, "spec", "packages")
		w.merge(job.Object, `{spec: {packages: null, cached: "`+moved+`", template: {spec: {nodeSelector: {cluster: gone}}}}}`)
		return nil
	}
	runAgain := func() any {
		w.edit("{spec: {suspend: true}}")
		w.finishRelease()
		w.edit("{spec: {suspend: false}}")
		require.Equal(t, waiting, w.standing(), "it is sized without the selector of its last start")
		w.report(ready())
		return w.job().Object["spec"].(map[string]any)["cached"]
	}
	w.create("{spec: {packages: first}}")
	w.report(ready())
	assert.Equal(t, "first", runAgain())
	w.edit("{spec: {packages: second}}")
	assert.Equal(t, "second", runAgain())
}

func TestTheEventOfAWaitFollowsTheLineAndNeverExpires(t *testing.T) {
	w := newWorld(t)
	w.create("{}")
	w.report(inLine(9))
	pass := func() time.Duration {
		result, err := w.reconcile(t.Context(), w.key)
		require.NoError(t, err)
		w.time.SetTime(w.time.Now().Add(result.RequeueAfter))
		return result.RequeueAfter
	}
	w.save(inLine(8))
	assert.Equal(t, rewriteAfter, pass())
	assert.Contains(t, w.events()["Queued"], "number 9")
	assert.Equal(t, repeatAfter, pass())

	require.NoError(t, w.api.DeleteAllOf(t.Context(), &corev1.Event{}, client.InNamespace(team)))
	pass()
	assert.Contains(t, w.events()["Queued"], "number 8")
}

// killer returns a client whose writes may fail, before or after they are stored.
func killer(api client.WithWatch, random *rand.Rand) client.Client {
	maybe := func(write func() error) error {
		killed := errors.New("killed")
		switch random.IntN(4) {
		case 0:
			return killed
		case 1:
			return errors.Join(write(), killed)
		}
		return write()
	}
	return interceptor.NewClient(api, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return maybe(func() error { return c.Create(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return maybe(func() error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return maybe(func() error { return c.Delete(ctx, obj, opts...) })
		},
	})
}

func TestNoKillStartsAJobEarlyOverrulesItsUserOrLeaksItsCluster(t *testing.T) {
	statuses := []lifecycle.Status{
		inLine(1), ready(), ready(), ready(), troubled(lifecycle.PhaseScaling, reason.Preempted), troubled(lifecycle.PhaseReleasing, reason.DurationOver),
	}
	starts := 0
	for seed := range uint64(20) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		runs := func() bool { return !w.open(t.Context(), w.job()).Suspended() }
		w.create("{}")
		heldByUser := false
		for range 40 {
			ran := runs()
			switch cluster, choice := w.cluster(), random.IntN(8); {
			case choice == 0 && ran:
				w.store("{spec: {suspend: true}}")
				heldByUser = true
			case choice == 1:
				w.store("{spec: {suspend: false}}")
				heldByUser = false
				require.Equal(t, ran, runs(), "seed %d: a user has started it", seed)
			case choice < 4 && cluster.isLive():
				w.save(statuses[random.IntN(len(statuses))])
			case choice < 4 && cluster != nil:
				w.finishRelease()
			default:
				w.restart(killer(w.api, random))
				_, _ = w.reconcile(t.Context(), w.key)
				if !ran && runs() {
					starts++
					require.False(t, heldByUser, "seed %d", seed)
					require.True(t, cluster.isLive() && cluster.status.Phase == lifecycle.PhaseReady, "seed %d", seed)
				}
			}
		}
		require.NoError(t, w.api.Delete(t.Context(), w.job()))
		w.restart(w.api)
		w.settle()
		require.False(t, w.cluster().isLive(), "seed %d", seed)
	}
	assert.Positive(t, starts)
}
