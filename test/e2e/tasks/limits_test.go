//go:build e2e

package tasks

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

// limit gives both of a site's namespaces one LimitRange for each item.
func (s site) limit(t *testing.T, items ...string) {
	t.Helper()
	manifests := ""
	for _, namespace := range []string{s.own, s.tenant} {
		for i, item := range items {
			manifests += fmt.Sprintf("---\n{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: l%d}, spec: {limits: [%s]}}\n", namespace, i, item)
		}
	}
	labtest.Apply(t, manifests)
}

// setQuota returns once the quota is in force.
func setQuota(t *testing.T, namespace, spec string) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: q}, spec: %s}`, namespace, spec))
	labtest.Eventually(t, "the quota has been counted", func() error {
		var quota corev1.ResourceQuota
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "q"}, &quota))
		return unless(len(quota.Status.Used) == len(quota.Spec.Hard), quota.Status)
	})
}

// byDefault is a warm-up as the engine asks for one that names no user.
func byDefault(text string) warmup.Spec { return script(65532, text) }

func fourImages() []string { return []string{"a:1", "b:1", "c:1", "d:1"} }

func cpuOf(pod *corev1.Pod) string {
	r := pod.Spec.Containers[0].Resources
	return fmt.Sprintf("%s/%s", r.Requests.Cpu(), r.Limits.Cpu())
}

func TestPodsAndClaimsFitLimitRangesAndQuotas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ranges []string
		quota  string
		// pullCPU is the request and limit of each of the pull's containers.
		pullCPU string
	}{
		"minimums": {ranges: []string{
			`{type: Container, min: {cpu: 50m, memory: 1Gi, ephemeral-storage: 1Gi}}, {type: PersistentVolumeClaim, min: {storage: 1Gi}}`,
			`{type: Pod, min: {cpu: 300m}}, {type: PersistentVolumeClaim, min: {storage: 2Gi}}`,
		}, quota: `{hard: {requests.storage: 2Gi, persistentvolumeclaims: "1"}}`, pullCPU: "75m/500m"},
		"maximums and defaults": {ranges: []string{
			`{type: Container, max: {cpu: 400m, memory: 48Mi}, default: {cpu: 5m, ephemeral-storage: 1Gi}}`,
			`{type: Pod, max: {cpu: 400m, memory: 128Mi, ephemeral-storage: 1Gi}}`,
		}, pullCPU: "1m/100m"},
		"ratios": {ranges: []string{
			`{type: Container, maxLimitRequestRatio: {cpu: "2", memory: 1500m, ephemeral-storage: "4"}}`,
			`{type: Pod, maxLimitRequestRatio: {memory: "1"}}`,
		}, pullCPU: "25m/50m"},
		"a small quota on limits": {
			ranges: []string{`{type: Container, maxLimitRequestRatio: {memory: "1"}}`},
			quota:  `{hard: {limits.cpu: 600m, limits.memory: 400Mi, requests.cpu: 100m, requests.memory: 256Mi}}`, pullCPU: "1m/150m",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.limit(t, c.ranges...)
			if c.quota != "" {
				setQuota(t, s.tenant, c.quota)
			}
			f := setUpAt(t, s)
			f.readyVolume()
			pull := f.pullOnceThereIsRoom(fourImages()...)
			assert.Equal(t, c.pullCPU, cpuOf(pull.stored()))
			f.dirs(simulated, f.dir("models", 65532)).ends(paddock.TaskDone)
			f.wipe(simulated).ends(paddock.TaskDone)
			f.check(simulated, "true").ends(paddock.TaskDone)

			spec := byDefault("true")
			spec.Name, spec.Image, spec.MountPath = "models", "a:1", "/cache"
			r := warmup.Request{TaskRequest: f.request(simulated, f.tenant, "Warmup/models"), Run: &spec, ClaimName: f.volume().ClaimName}
			f.onceThereIsRoom(func() error { return f.caches.Start(t.Context(), r) })
			run{f, f.caches, r.Key}.ends(paddock.TaskDone)
		})
	}
}

// onceThereIsRoom repeats a start that is refused, as long as a quota is the cause.
func (f *fixture) onceThereIsRoom(start func() error) {
	f.Helper()
	labtest.Eventually(f, "the pod is admitted", func() error {
		err := start()
		if err != nil && !errors.Is(err, paddock.ErrConflict) {
			// The API server may not yet have seen that the quota was counted.
			require.True(f, refusal(f.T, err).Quota || strings.Contains(err.Error(), "status unknown for quota"), err)
		}
		return err
	})
}

func (f *fixture) pullOnceThereIsRoom(images ...string) run {
	f.Helper()
	r := f.pullRequest(simulated, images...)
	f.onceThereIsRoom(func() error { return f.images.Start(f.Context(), r) })
	pull := run{f, f.images, r.Key}
	pull.ends(paddock.TaskDone)
	return pull
}

func TestALimitRangeIsLearnedOnceAndAgainWhenItChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.limit(t, `{type: Container, max: {cpu: 20m}}`)
	f := setUpAt(t, s)
	assert.Equal(t, "1m/20m", cpuOf(f.pullOnceThereIsRoom("a:1").stored()))
	assert.Equal(t, []string{"POST pods", "POST pods"}, f.requests.take())
	f.pullOnceThereIsRoom("a:1")
	assert.Equal(t, []string{"POST pods"}, f.requests.take())

	s.limit(t, `{type: Container, min: {cpu: 50m}}`)
	labtest.Eventually(t, "the new rule is kept", func() error {
		cpu := cpuOf(f.pullOnceThereIsRoom("a:1").stored())
		return unless(cpu == "50m/500m", cpu)
	})
}

func TestResourcesThatSomebodyChoseAreNeverChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.limit(t, `{type: Container, max: {cpu: 200m}}`)
	f := setUpAt(t, s)
	spec := byDefault("true")
	spec.Name, spec.Image, spec.MountPath = "models", "a:1", "/cache"
	spec.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}
	err := f.caches.Start(t.Context(), warmup.Request{TaskRequest: f.request(simulated, f.tenant, "Warmup/models"), Run: &spec, ClaimName: "c"})
	assert.Contains(t, refusal(t, err).Message, "maximum cpu usage per Container is 200m, but limit is 2")
	assert.False(t, refusal(t, err).Quota)
	assert.Equal(t, []string{"POST pods"}, f.requests.take())
}

func TestAQuotaThatIsUsedUpSaysSoAndAdmitsAgainOnceAPodHasGone(t *testing.T) {
	t.Parallel()
	f := setUpAt(t, newSite(t))
	setQuota(t, f.tenant, `{hard: {count/pods: "1", persistentvolumeclaims: "0"}}`)
	first := f.pullOnceThereIsRoom("a:1")

	for _, err := range []error{f.images.Start(t.Context(), f.pullRequest(simulated, "a:1")), f.volumes.Ensure(t.Context(), f.models())} {
		assert.Equal(t, "Forbidden", refusal(t, err).Reason)
		assert.True(t, refusal(t, err).Quota, err)
	}
	first.remove()
	f.pullOnceThereIsRoom("a:1")
}
