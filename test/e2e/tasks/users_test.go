//go:build e2e

package tasks

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

const (
	inRange = "has(object.spec.securityContext.runAsUser) && object.spec.securityContext.runAsUser >= 1000700000"
	noUser  = "!has(object.spec.securityContext.runAsUser)"
)

// restrictUsers returns once a policy refuses the tenant's pods that run as user 1000.
func (s site) restrictUsers(t *testing.T, expression, message string) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
  validations: [{expression: %[2]q, message: %[3]q}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`, s.tenant, expression, message))
	labtest.Eventually(t, "the policy is in force", func() error {
		probe := labtest.NewPod(s.tenant, "probe", "true")
		probe.Spec.SecurityContext.RunAsUser = ptr.To[int64](1000)
		if labtest.Client(t).Create(t.Context(), probe, client.DryRunAll) == nil {
			return errors.New("it admits user 1000")
		}
		return nil
	})
}

func TestAWarmupThatNamesNoUserTakesOneThatTheNamespaceAdmits(t *testing.T) {
	t.Parallel()
	image := labtest.Push(t, labtest.Image{Name: "own-user:1", Shell: true, User: "185:185"})
	for name, c := range map[string]struct {
		declared, expression, message string
		mutate                        func(*corev1.Pod)
		runsAs, directoryOwner        int
	}{
		"from the namespace's range": {
			declared: "1000700000/10000", expression: inRange, message: "not allowed", runsAs: 1000700000, directoryOwner: 1000700000,
		},
		"from the refusal": {expression: inRange, message: "users start at 1000700000", runsAs: 1000700000, directoryOwner: 65532},
		"from the image":   {expression: noUser, message: "not allowed", runsAs: 185, directoryOwner: 65532},
		"from the platform's mutation": {
			expression: inRange, message: "not allowed", runsAs: 1000700042, directoryOwner: 1000700042,
			mutate: func(pod *corev1.Pod) {
				if pod.Spec.SecurityContext != nil {
					pod.Spec.SecurityContext.RunAsUser = ptr.To[int64](1000700042)
				}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.mutate = c.mutate
			labtest.Kubectl(t, "annotate", "namespace", s.tenant, "openshift.io/sa.scc.uid-range="+c.declared)
			s.restrictUsers(t, c.expression, c.message)
			f := setUpAt(t, s)
			f.ensureWorkspace()

			dirs := f.dirs(claimed, f.dir("models", 65532), f.dir("named", 1000700042))
			pull := f.pull(f.pullRequest(claimed, labtest.Busybox()))
			dirs.ends(paddock.TaskDone)
			spec := byDefault("touch /cache/file")
			spec.Image = image
			f.warm(claimed, spec).ends(paddock.TaskDone)
			pull.ends(paddock.TaskDone)
			pull.remove()
			assert.Equal(t, c.runsAs, userOf(t, f.onDisk(claimed, "models/file")))
			assert.Equal(t, c.directoryOwner, userOf(t, f.onDisk(claimed, "models")))
			assert.Equal(t, 1000700042, userOf(t, f.onDisk(claimed, "named")))

			if c.mutate == nil {
				spec.RunAsUser, spec.Name, spec.MountPath = ptr.To[int64](1000), "models", "/cache"
				named := warmup.Request{TaskRequest: f.request(claimed, f.tenant, "Warmup/models"), Run: &spec, ClaimName: "c"}
				assert.Contains(t, refusal(t, f.caches.Start(t.Context(), named)).Message, c.message, "a user that was named is kept")
			}
		})
	}
}
