package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/workload"
)

func TestNoTwoJobsHaveOneClusterName(t *testing.T) {
	w, names := newWorld(t), map[string]bool{}
	long := strings.Repeat("a.", 100) + "a"
	patches := []string{"{}", "{}", "{metadata: {name: null, generateName: train-}}", "{metadata: {name: " + long + "}}", "{metadata: {name: " + long + "b}}",
		"{metadata: {annotations: {paddock.dev/job-cluster: chosen, paddock.dev/state: Started}}}"}
	for _, patch := range patches {
		job := w.parse(train)
		w.merge(job, patch)
		require.True(t, w.send(job, nil).Allowed)
		name := job.GetAnnotations()[ClusterKey]
		names[name] = true
		assert.Regexp(t, "^job-", name)
		assert.Empty(t, validation.IsDNS1123Label(name), name)
		assert.Equal(t, Waiting, stateOf(job))
		label, _, _ := unstructured.NestedString(job.Object, "spec", "template", "metadata", "labels", ClusterKey)
		assert.Equal(t, name, label)
	}
	assert.Len(t, names, len(patches))
}

func TestAManifestThatReplacesAJobLeavesItAsItStands(t *testing.T) {
	for _, w := range []*world{startedWorld(t), func() *world { w := newWorld(t); w.create("{}"); return w }()} {
		job, old := w.parse(train), w.job()
		require.True(t, w.send(job, old).Allowed)
		assert.Equal(t, old.Object["spec"], job.Object["spec"])
		assert.Equal(t, old.GetAnnotations(), job.GetAnnotations())
	}
}

func TestTheWriteThatStartsAJobPassesOnlyOnceItsClusterIsReady(t *testing.T) {
	const start = "{metadata: {annotations: {paddock.dev/state: Started}}, spec: {suspend: false}}"
	w := newWorld(t)
	w.create("{}")
	w.store(start)
	assert.Equal(t, waiting, w.standing())
	w.save(ready())
	w.store(start)
	assert.Equal(t, running, w.standing())
}

func TestTheWebhookPassesTheControllersOwnSuspensions(t *testing.T) {
	for _, state := range []State{Waiting, Expired} {
		w := startedWorld(t)
		w.store(fmt.Sprintf("{metadata: {annotations: {paddock.dev/state: %s}}, spec: {suspend: true}}", state))
		assert.Equal(t, state, stateOf(w.job()))
	}
}

func TestAnEditThatARunningJobsClusterDoesNotFollowDrawsAWarning(t *testing.T) {
	for patch, want := range map[string]string{
		"{metadata: {labels: {paddock.dev/queue: other}}}":      "its new queue",
		`{metadata: {annotations: {paddock.dev/nodes: "4"}}}`:   "the new value of paddock.dev/nodes",
		"{spec: {parallelism: 4}}":                              "its further pods",
		"{spec: {parallelism: 2}}":                              "",
		"{metadata: {annotations: {paddock.dev/duration: 6h}}}": "",
	} {
		w := newWorld(t)
		w.create("{}")
		assert.Empty(t, w.store(patch), "while it waits: %s", patch)
		if warnings := startedWorld(t).store(patch); want == "" {
			assert.Empty(t, warnings, patch)
		} else {
			assert.Contains(t, strings.Join(warnings, "\n"), want)
		}
	}
}

func TestWhatWouldSurpriseANewJobsUserDrawsAWarning(t *testing.T) {
	for patch, want := range map[string]string{
		"{spec: {suspend: true}}": "need not be created suspended",
		"{spec: {suspend: true}, metadata: {labels: {kueue.x-k8s.io/queue-name: default}}}": "both Kueue and Paddock",
		"{metadata: {labels: {paddock.dev/duration: 6h}}}":                                  "move it to the annotations",
	} {
		w := newWorld(t)
		job := w.parse(train)
		w.merge(job, patch)
		warnings := w.send(job, nil).Warnings
		require.Len(t, warnings, 1, patch)
		assert.Contains(t, warnings[0], want)
	}
}

func TestAStartedApplicationWaitsAgainOnlyAfterAnEditThatMakesSparkRunItAgain(t *testing.T) {
	w := newWorld(t)
	written := w.parse(`{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication,
		metadata: {namespace: research, name: etl, labels: {paddock.dev/queue: research}}, spec: {image: "spark:1", deps: {packages: [a], jars: [b]}}}`)
	require.True(t, w.send(written, nil).Allowed)
	placed := w.open(t.Context(), written.DeepCopy())
	w.merge(placed.Object, "{spec: {deps: {packages: null}, sparkConf: {spark.jars.ivy: /cache}}}")
	require.NoError(t, noteChanges(written, placed.Object))
	require.NoError(t, started.setOn(placed))

	for _, state := range []string{"RUNNING", "COMPLETED"} {
		w.merge(placed.Object, "{status: {applicationState: {state: "+state+"}}}")
		edited := func(patch string) *workload.Workload {
			app := placed.Copy()
			w.merge(app.Object, patch)
			require.True(t, w.send(app.Object, placed.Object).Allowed)
			return app
		}
		assert.Equal(t, placed.Object, edited("{spec: {deps: {packages: [a]}}}").Object, "its manifest is applied again")
		assert.Equal(t, started, standingOf(edited("{spec: {timeToLiveSeconds: 60}}")), state)
		assert.Equal(t, inWait, standingOf(edited(`{spec: {image: "spark:2"}}`)), state)
		assert.Equal(t, inWait, standingOf(edited("{spec: {deps: {packages: [c]}}}")), state)
		assert.Equal(t, standing{Started, true}, standingOf(edited(`{spec: {image: "spark:2", suspend: true}}`)), state)
	}
}

func TestASchedulerOfApplicationsMayHaveTheLabelToHandItDown(t *testing.T) {
	w := newWorld(t)
	answer := w.send(w.parse(`{apiVersion: sparkoperator.k8s.io/v1beta2, kind: ScheduledSparkApplication,
		metadata: {namespace: research, name: nightly, labels: {paddock.dev/queue: research}}, spec: {template: {}}}`), nil)
	assert.True(t, answer.Allowed)
	assert.Empty(t, answer.Patches)
}

func TestWhatCannotHaveTheLabelIsRefusedWithTheRemedy(t *testing.T) {
	const ofJobSet = "ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: set, controller: true}]"
	w := startedWorld(t)
	unlabelled := w.parse(train)
	unlabelled.SetLabels(nil)
	for _, c := range []struct {
		patch string
		old   *unstructured.Unstructured
		want  string
	}{
		{"{kind: CronJob}", nil, "spec.jobTemplate.metadata.labels"},
		{"{apiVersion: apps/v1, kind: Deployment}", nil, "a Deployment cannot be suspended"},
		{"{apiVersion: example.com/v1, kind: Unknown}", nil, "cannot be suspended"},
		{"{apiVersion: v1, kind: Pod}", nil, "a Pod cannot be suspended"},
		{"{metadata: {" + ofJobSet + "}}", nil, "on a part of a JobSet"},
		{"{spec: {template: null}}", nil, "spec.template"},
		{"{}", unlabelled, "only be given to a new job"},
		{"{metadata: {labels: null}}", w.job(), "cannot be removed"},
	} {
		obj := w.parse(train)
		w.merge(obj, c.patch)
		answer := w.send(obj, c.old)
		require.False(t, answer.Allowed, c.patch)
		assert.Contains(t, answer.Result.Message, c.want)
	}

	part := w.parse(train)
	w.merge(part, "{metadata: {"+ofJobSet+"}, spec: {template: {metadata: {labels: {paddock.dev/job-cluster: of-the-set}}}}}")
	answer := w.send(part, nil)
	assert.True(t, answer.Allowed)
	assert.Empty(t, answer.Patches, "a part of a labelled job gets no cluster of its own")

	scheduled := w.parse(train)
	w.merge(scheduled, "{metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: nightly, controller: true}]}}")
	assert.True(t, w.send(scheduled, nil).Allowed)
	assert.Equal(t, Waiting, stateOf(scheduled), "what a CronJob starts does")
}

func TestAPodIsPlacedOnlyWhileItsJobHasNodes(t *testing.T) {
	w := newWorld(t)
	w.create("{}")
	newPod := func(namespace string) *unstructured.Unstructured {
		return w.parse(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, labels: {paddock.dev/job-cluster: %s}},
			spec: {serviceAccountName: default, newField: 1, containers: [{name: main, newField: 2}]}}`, namespace, w.key.Cluster))
	}
	status := inLine(1)
	status.Placement = ready().Placement
	w.report(status)
	assert.False(t, w.send(newPod(team), nil).Allowed)

	w.report(ready())
	assert.False(t, w.send(newPod("other"), nil).Allowed)
	pod := newPod(team)
	require.True(t, w.send(pod, nil).Allowed)
	assert.JSONEq(t, `{"serviceAccountName": "tenant", "serviceAccount": "tenant", "newField": 1,
		"nodeSelector": {"paddock.node-restriction.kubernetes.io/cluster": "ours"},
		"volumes": [{"name": "paddock-cache-model", "persistentVolumeClaim": {"claimName": "claim"}}],
		"containers": [{"name": "main", "newField": 2, "volumeMounts": [{"name": "paddock-cache-model", "mountPath": "/model", "subPath": ".", "readOnly": true}]}]}`,
		string(w.encode(pod.Object["spec"])))
	assert.Empty(t, w.send(pod, nil).Patches)

	w.complete()
	assert.False(t, w.send(newPod(team), nil).Allowed)
}
