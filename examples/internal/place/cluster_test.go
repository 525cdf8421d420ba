package place

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

const resource = `apiVersion: paddock.dev/v1alpha1
kind: VirtualCluster
metadata: {name: etl}
spec:
  warmups: [{name: models, mountPath: /cache}]
  scratch: [{name: tmp, mountPath: /scratch}]
status:
  phase: Ready
  namespace: team
  problems: []
  placement:
    nodeSelector: {KEY: etl}
    tolerations: [{key: KEY, value: etl}]
    serviceAccountName: runner
    caches: [{name: models, claimName: c1, mountPath: /cache}]
    scratch: [{name: tmp, claimName: c2, mountPath: /scratch}]
`

func TestAResourceTakesPodsOnlyWithAWholePlacement(t *testing.T) {
	edited := func(edits ...string) Cluster {
		return FromResource(parse(t, strings.NewReplacer(edits...).Replace(resource)))
	}
	assert.Equal(t, *etl(), edited())

	scaling := edited("phase: Ready", "phase: Scaling")
	assert.NoError(t, scaling.Unusable)
	assert.Contains(t, scaling.Warning, "is Scaling")
	assert.NoError(t, edited("warmups: [", "warmups: [{name: more, mountPath: /more}, ", "problems: [", "problems: [reason: InvalidSpec").Unusable,
		"a refused edit stops no pod")

	for want, edits := range map[string][]string{
		"is Releasing, and takes no pods":  {"phase: Ready", "phase: Releasing"},
		"is Standby, and takes no pods":    {"phase: Ready", "phase: Standby"},
		"is being deleted":                 {"{name: etl}", "{name: etl, deletionTimestamp: '2026-01-02T03:04:05Z'}"},
		"is Pending, and has no placement": {"status:", "other:"},
		"is Ready, and has no placement":   {"{name: models, mountPath: /cache}", "{name: models, mountPath: /moved}"},
		"has no placement for its spec":    {"    scratch:", "    other:"},
	} {
		assert.ErrorContains(t, edited(edits...).Unusable, want)
	}
}

func TestAServicesClusterHasItsSparkSettingsWithoutTheRepositorysPassword(t *testing.T) {
	notes, err := Notes(&v1alpha1.Spark{RunAsUser: 1000, Version: "4.1.2", Conf: map[string]string{
		"spark.jars.repositories": "https://reader:hunter2@maven.example.com/",
	}})
	require.NoError(t, err)
	entry := &specstore.Entry{
		Owner: paddock.Owner{Name: "etl", Manager: "trainer"},
		Spec:  lifecycle.Spec{Warmups: []warmup.Spec{{Name: "models", MountPath: "/cache"}}},
		Notes: notes, Served: specstore.Served{Namespace: "team", Placement: etl().Placement},
	}
	want := etl()
	want.Spark = Spark{RunAsUser: 1000, Version: "4.1.2", Conf: map[string]string{"spark.jars.repositories": "https://maven.example.com/"}}
	assert.Equal(t, *want, FromEntry(entry))

	entry.Spec.Warmups[0].MountPath = "/moved"
	assert.ErrorContains(t, FromEntry(entry).Unusable, "bring it up again with trainer")
	entry.Releasing = true
	assert.ErrorContains(t, FromEntry(entry).Unusable, "is Releasing")
}
