package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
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
