//go:build e2e

package tasks

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

// gatedSite has a webhook that adds a scheduling gate to each pod.
func gatedSite(t *testing.T) site {
	t.Helper()
	s := newSite(t)
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "example.com/queue"}]}]`),
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(webhook.Close)
	authority, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	require.NoError(t, err)
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
		name: gates.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[3]q, caBundle: %[4]s},
		namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%[1]s, %[2]s]}]},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`, s.tenant, s.own, webhook.URL, authority))
	labtest.Eventually(t, "the webhook is in force", func() error {
		probe := labtest.NewPod(s.tenant, "probe", "true")
		require.NoError(t, labtest.Client(t).Create(t.Context(), probe, client.DryRunAll))
		return unless(len(probe.Spec.SchedulingGates) == 1, probe.Spec)
	})
	return s
}

func (r run) lifted() run {
	r.Helper()
	require.NoError(r, labtest.Client(r).Patch(r.Context(), r.pod(), client.RawPatch(types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`))))
	return r
}

func TestAGatedPodRunsOnItsNodeOnceTheGateIsLifted(t *testing.T) {
	t.Parallel()
	f := setUpAt(t, gatedSite(t))
	pull := f.pull(f.pullRequest(claimed, labtest.Busybox()))
	f.requests.take()
	removed := f.pull(f.pullRequest(claimed, labtest.Busybox()))
	assert.Equal(t, []string{"POST pods"}, f.requests.take(), "the gate is remembered")

	restarted := f.restarted()
	pull.fixture, pull.backend = restarted, restarted.images
	assert.Equal(t, paddock.TaskRunning, pull.now().State)
	assert.Contains(t, pull.now().Message, "example.com/queue")
	run{restarted, restarted.images, removed.key}.remove()

	check := f.check(idle, `[ "$NODE_NAME" = node-2 ]`).lifted()
	f.dirs(claimed, f.dir("models", 1000)).lifted().ends(paddock.TaskDone)
	pull.lifted()
	f.warm(claimed, script(1000, "echo warm >/cache/file")).lifted().ends(paddock.TaskDone)
	assert.Equal(t, "warm\n", read(t, f.onDisk(claimed, "models/file")))
	pull.ends(paddock.TaskDone)
	check.ends(paddock.TaskDone)
	assert.Equal(t, idle, check.stored().Spec.NodeName)
	check.remove()
}

func TestAGatedPodThatComesLateTouchesNothing(t *testing.T) {
	t.Parallel()
	f := setUpAt(t, gatedSite(t))
	for _, node := range []string{claimed, idle} {
		require.NoError(t, os.MkdirAll(f.onDisk(node, "old"), 0o755))
	}
	request := warmup.Request{TaskRequest: f.request(idle, "", warmup.StepDirs), Dirs: []warmup.Dir{f.dir("models", 1000)}}
	dirs := f.cache(request)
	for _, late := range []run{dirs, f.wipe(claimed)} {
		task := late.lifted().ends(paddock.TaskAborted)
		assert.Equal(t, "Unschedulable", task.Reason)
		assert.Contains(t, task.Message, "affinity")
	}
	assert.DirExists(t, f.onDisk(claimed, "old"))
	assert.NoDirExists(t, f.onDisk(idle, "models"))

	request.Key.Attempt++
	f.cache(request)
	assert.Zero(t, dirs.now(), "the aborted pod could yet be bound, so it goes before the next attempt")

	f.wipe(idle).lifted().ends(paddock.TaskDone)
	assert.NoDirExists(t, f.onDisk(idle))
}

func TestWhereNothingObjectsAStartIsOneRequest(t *testing.T) {
	t.Parallel()
	f := setUpAt(t, newSite(t))
	f.ensureWorkspace("registry")
	f.readyVolume()
	f.requests.take()
	for _, task := range []run{
		f.pull(f.pullRequest(simulated, "a:1")), f.dirs(simulated, f.dir("models", 65532)),
		f.warm(simulated, byDefault("true")), f.check(simulated, "true"), f.wipe(simulated),
	} {
		task.ends(paddock.TaskDone)
		assert.Empty(t, task.stored().Spec.PriorityClassName)
	}
	assert.Equal(t, slices.Repeat([]string{"POST pods"}, 5), f.requests.take())
}
