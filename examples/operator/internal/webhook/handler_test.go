package webhook

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"
)

// The manifests keep most of these from the handler, which must not rely on that.
func TestWhatIsSettledPassesAlthoughItsClusterIsGone(t *testing.T) {
	const (
		pod      = "{apiVersion: v1, kind: Pod, metadata: {labels: {paddock.dev/place: etl}}, spec: {nodeSelector: {paddock.node-restriction.kubernetes.io/cluster: etl}}}"
		app      = "{apiVersion: spark.apache.org/v1, kind: SparkApplication, metadata: {labels: {paddock.dev/place: etl}}, spec: {a: 1}}"
		labels   = "labels: {"
		deleting = "deletionTimestamp: '2026-01-02T03:04:05Z', " + labels
	)
	edit := func(text string, edits ...string) string { return strings.NewReplacer(edits...).Replace(text) }
	h := &handler{reader: fake.NewClientBuilder().Build()}
	for name, c := range map[string]struct {
		old, now string
		allowed  bool
	}{
		"a new pod":               {"", pod, false},
		"a placed executor":       {"", edit(pod, labels, labels+"spark-role: executor, "), true},
		"an update of a pod":      {pod, pod, true},
		"a new application":       {"", app, false},
		"an edit of its spec":     {app, edit(app, "a: 1", "a: 2"), false},
		"another cluster's label": {app, edit(app, "etl", "ml"), false},
		"another label":           {app, edit(app, labels, labels+"team: ml, "), true},
		"the label taken off":     {app, edit(app, "paddock.dev/place", "team", "a: 1", "a: 2"), true},
		"its deletion":            {app, edit(app, labels, deleting, "a: 1", "a: 2"), true},
	} {
		req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Namespace: "team", Operation: admissionv1.Create}}
		var err error
		req.Object.Raw, err = yaml.YAMLToJSON([]byte(c.now))
		require.NoError(t, err)
		if c.old != "" {
			req.Operation = admissionv1.Update
			req.OldObject.Raw, err = yaml.YAMLToJSON([]byte(c.old))
			require.NoError(t, err)
		}
		response := h.Handle(t.Context(), req)
		assert.Equal(t, c.allowed, response.Allowed, name)
		assert.Empty(t, response.Patches, name)
		if !c.allowed {
			assert.Contains(t, response.Result.Message, "has no such cluster", name)
		}
	}
}

func TestOnlyTheOperatorCompilesTheCertificatesLibrary(t *testing.T) {
	const module = "github.com/paddock/paddock/"
	const users = `{{range .Deps}}{{if eq . "github.com/open-policy-agent/cert-controller/pkg/rotator"}}{{$.ImportPath}}{{end}}{{end}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", users, module+"...").Output()
	require.NoError(t, err)
	assert.Equal(t, []string{module + "examples/operator", module + "examples/operator/internal/webhook"}, strings.Fields(string(out)))
}

func TestAWorkloadPassesItsLabelOnOrIsRefused(t *testing.T) {
	const pod = "{spec: {containers: [image: a]}}"
	h := &handler{reader: fake.NewClientBuilder().Build()}
	for text, want := range map[string]struct {
		patched []string
		refusal string
	}{
		"ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: " + pod + "}, workerGroupSpecs: [template: " + pod + "]}": {
			patched: []string{"/spec/headGroupSpec/template/metadata", "/spec/workerGroupSpecs/0/template/metadata"},
		},
		"argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [container: {image: a}]}":       {patched: []string{"/spec/podMetadata"}},
		"argoproj.io/v1alpha1, kind: Application, spec: {}":                                      {},
		"argoproj.io/v1alpha1, kind: Rollout, spec: {template: " + pod + "}":                     {refusal: "of no kind that can be placed"},
		"apps/v1, kind: DaemonSet, spec: {template: " + pod + "}":                                {refusal: "place it with paddockctl place"},
		"trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {runtimeRef: {name: nonexistent}}": {refusal: `ClusterTrainingRuntime "nonexistent"`},
	} {
		req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Namespace: "team", Operation: admissionv1.Create}}
		var err error
		req.Object.Raw, err = yaml.YAMLToJSON([]byte("{metadata: {labels: {paddock.dev/place: etl}}, apiVersion: " + text + "}"))
		require.NoError(t, err)
		response := h.Handle(t.Context(), req)
		require.Equal(t, want.refusal == "", response.Allowed, text)
		if !response.Allowed {
			assert.Contains(t, response.Result.Message, want.refusal)
		}
		var patched []string
		for _, patch := range response.Patches {
			patched = append(patched, patch.Path)
			assert.Equal(t, map[string]any{"labels": map[string]any{"paddock.dev/place": "etl"}}, patch.Value, text)
		}
		assert.ElementsMatch(t, want.patched, patched, text)
	}
}
