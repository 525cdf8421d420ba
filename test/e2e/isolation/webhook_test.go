//go:build e2e

package isolation_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/test/labtest"
)

func TestAWebhookThatUndoesEachRepairIsNamed(t *testing.T) {
	w, _ := startWorkspace(t)
	want := tenancy(newOwner("", "etl"), unique("etl"))
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "replace", "path": "/rules/0/verbs", "value": ["watch"]}]`),
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(webhook.Close)
	authority, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
		name: roles.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[2]q, caBundle: %[3]s},
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
		rules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles], operations: [CREATE, UPDATE]}]}]}`,
		want.Namespace, webhook.URL, authority))
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "mutatingwebhookconfiguration", want.Namespace) })

	var err error
	labtest.Eventually(t, "a repair is refused", func() error {
		if err = w.Ensure(t.Context(), want); err != nil {
			return nil
		}
		labtest.Kubectl(t, "annotate", "roles", "--all", "-n", want.Namespace, "--overwrite", "example.com/touched=yes")
		return errors.New("the webhook is not in force yet")
	})
	requireRefused(t, err, "Mutated", "Role")
}
