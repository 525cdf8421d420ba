package workload

import (
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachJobIsSuspendedByItsOwnField(t *testing.T) {
	const direct, inPolicy = `{"spec":{"suspend":true}}`, `{"spec":{"runPolicy":{"suspend":true}}}`
	fields := map[string]string{
		jobHead: direct, jobSetHead: direct, rayJobHead: direct, rayClusterHead: direct, trainJobHead: direct, sparkHead: direct,
		pyTorchHead: inPolicy, mpiHead: inPolicy,
	}
	require.Len(t, Kinds{}.Jobs(), len(fields))
	for head, patch := range fields {
		w := open(t, head+"{}")
		assert.JSONEq(t, patch, string(w.Kind.SuspendPatch(true)))
		assert.False(t, w.Suspended())
		require.NoError(t, w.Adopt())
		assert.True(t, w.Suspended())

		data, err := json.Marshal(w.Object)
		require.NoError(t, err)
		data, err = jsonpatch.MergePatch(data, w.Kind.SuspendPatch(false))
		require.NoError(t, err)
		require.NoError(t, w.SetSuspended(false))
		assert.Equal(t, w.Object, parse(t, string(data)))
	}
}

func TestWhatCannotWaitForNodesIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		workflowHead + "{}": "a Workflow has no field that stops its pods",
		rayJobHead + "{shutdownAfterJobFinishes: false}":      "set it to true, or remove it",
		rayJobHead + "{clusterSelector: {ray.io/cluster: a}}": "queue that RayCluster instead",
	} {
		assert.ErrorContains(t, open(t, text).Adopt(), want)
	}
}

func TestAnAdoptedRayJobShutsItsClusterDown(t *testing.T) {
	w := open(t, rayJobHead+"{}")
	require.NoError(t, w.Adopt())
	assert.Equal(t, parse(t, rayJobHead+"{suspend: true, shutdownAfterJobFinishes: true}"), w.Object)
}

func TestAJobHasEndedOnlyWhenItWillRunNoMore(t *testing.T) {
	for _, c := range []struct{ head, status, want string }{
		{jobHead, "{}", ""},
		{jobHead, "{conditions: [{type: FailureTarget, status: 'True'}, {type: Failed, status: 'False'}]}", ""},
		{jobHead, "{conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}", "Complete"},
		{jobSetHead, "{conditions: [{type: Completed, status: 'True'}]}", "Completed"},
		{trainJobHead, "{conditions: [{type: Failed, status: 'True'}]}", "Failed"},
		{pyTorchHead, "{conditions: [{type: Succeeded, status: 'True'}]}", "Succeeded"},
		{mpiHead, "{conditions: [{type: Running, status: 'True'}]}", ""},
		{rayJobHead, "{jobStatus: FAILED, jobDeploymentStatus: Retrying}", ""},
		{rayJobHead, "{jobDeploymentStatus: ValidationFailed}", "ValidationFailed"},
		{rayClusterHead, "{state: failed}", ""},
		{sparkHead, "{applicationState: {state: SUBMISSION_FAILED}}", ""},
		{sparkHead, "{applicationState: {state: FAILED}}", "FAILED"},
	} {
		how, ended := open(t, c.head+"{}\nstatus: "+c.status).Ended()
		assert.Equal(t, c.want, how, c.status)
		assert.Equal(t, c.want != "", ended, c.status)
	}
}

func TestALabelReachesEveryPod(t *testing.T) {
	for _, text := range []string{
		jobHead + "{template: {metadata: null, spec: {}}}",
		jobHead + "{template: {metadata: {labels: null}, spec: {}}}",
		rayJobHead + "{rayClusterSpec: {headGroupSpec: {POD}, workerGroupSpecs: [{POD}]}}",
		sparkHead + "{driver: {labels: {a: b}}}",
	} {
		w := open(t, text)
		require.NoError(t, w.Label("example.com/job", "one"))
		sets := podSets(t, w)
		require.NotEmpty(t, sets)
		for _, set := range sets {
			assert.Equal(t, "one", set.Template.Labels["example.com/job"], text)
		}
	}
}

func TestAPartOfAWorkloadIsToldFromWhatIsOnlyStartedByOne(t *testing.T) {
	for owner, want := range map[string]bool{
		"apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, controller: true": true,
		"apiVersion: ray.io/v1, kind: RayService, controller: true":            true,
		"apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet":                   false,
		"apiVersion: batch/v1, kind: CronJob, controller: true":                false,
		"apiVersion: batch/v1, kind: Job, controller: true":                    false,
		"apiVersion: v1, kind: Pod, controller: true":                          false,
		"apiVersion: example.com/v1, kind: Pipeline, controller: true":         false,
	} {
		assert.Equal(t, want, Kinds{}.MadeByWorkload(parse(t, "metadata: {ownerReferences: [{"+owner+"}]}")), owner)
	}
}
