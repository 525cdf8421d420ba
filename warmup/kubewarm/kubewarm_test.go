package kubewarm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

var (
	etl     = paddock.Owner{Manager: "operator", Name: "etl", UID: "u1"}
	options = Options{CacheRoot: "/data", HelperImage: "tools:1"}
)

func TestBadOptionsAreRefused(t *testing.T) {
	for _, bad := range []Options{{CacheRoot: "relative"}, {CacheRoot: "/"}, {CacheRoot: "/a/.."}, {HelperImage: "no spaces"}} {
		_, err := bad.complete()
		assert.Error(t, err, "%+v", bad)
	}
	_, err := New(nil, Options{})
	assert.ErrorContains(t, err, "kube.New")
}

func TestARequestInTheWrongPlaceOrShapeIsRefused(t *testing.T) {
	inTenant := paddock.TaskRequest{Owner: etl, Key: paddock.TaskKey{Namespace: "tenant"}}
	purge := []warmup.Location{{Root: "/data", Path: kept}}
	for want, r := range map[string]warmup.Request{
		"needs the tenant's namespace": {Run: &warmup.Spec{}, ClaimName: "c"},
		"the key must name none":       {TaskRequest: inTenant, Purge: purge},
		"exactly one of Dirs":          {TaskRequest: inTenant, Purge: purge, Run: &warmup.Spec{}},
		"exactly one of configMap":     {TaskRequest: inTenant, ClaimName: "c", Run: &warmup.Spec{Files: []warmup.Files{{}}}},
		"must be at least 1":           {TaskRequest: paddock.TaskRequest{Owner: etl}, Dirs: []warmup.Dir{{Path: kept, Link: filling}}},
	} {
		_, err := options.pod(r)
		assert.ErrorContains(t, err, want)
	}
}

const (
	storedMarks = `
  labels: {paddock.dev/cache: models, paddock.dev/namespace: tenant, paddock.dev/owner: u1, paddock.dev/manager: operator}
  annotations: {paddock.dev/cluster: '{"manager":"operator","name":"etl","uid":"u1"}'}`
	storedClaim = `
metadata:
  namespace: tenant
  name: paddock-models-c8f70e743c83a4dc
  uid: c1` + storedMarks + `
spec:
  selector: {matchLabels: {paddock.dev/cache: models, paddock.dev/namespace: tenant, paddock.dev/owner: u1}}
  volumeName: paddock-models-32a26ce0fca9f71f
status: {phase: Bound}`
	storedDisk = `
metadata:
  name: paddock-models-32a26ce0fca9f71f` + storedMarks + `
spec: {claimRef: {uid: c1}}`
)

func stored(t *testing.T) (claim *corev1.PersistentVolumeClaim, disk *corev1.PersistentVolume) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(storedClaim), &claim))
	require.NoError(t, yaml.UnmarshalStrict([]byte(storedDisk), &disk))
	return claim, disk
}

func TestTheStoredFormOfAVolumeStaysReadable(t *testing.T) {
	claim, disk := stored(t)
	id := volumeID{owner: "u1", namespace: "tenant", name: "models"}
	assert.Equal(t, &part{id: id, owner: etl, claim: "c1", bound: true}, claimPart(claim))
	assert.Equal(t, &part{id: id, owner: etl, claim: "c1"}, diskPart(disk))

	claim.Namespace = "forger"
	assert.Equal(t, &part{}, claimPart(claim), "a copy in another namespace")
}

func TestAVolumesStateFollowsFromItsParts(t *testing.T) {
	good, going := &part{claim: "c1", bound: true}, &part{claim: "c1", bound: true, deleting: true}
	for name, c := range map[string]struct {
		claim, disk *part
		want        warmup.VolumeState
	}{
		"bound":                {good, good, warmup.VolumeReady},
		"new":                  {&part{claim: "c1"}, good, warmup.VolumeBinding},
		"no claim":             {nil, good, warmup.VolumeBroken},
		"no disk":              {good, nil, warmup.VolumeBroken},
		"claim being deleted":  {going, good, warmup.VolumeBroken},
		"disk being deleted":   {good, going, warmup.VolumeBroken},
		"a former claim's":     {good, &part{claim: "c0"}, warmup.VolumeBroken},
		"both being deleted":   {going, going, warmup.VolumeRemoved},
		"the last one leaving": {nil, going, warmup.VolumeRemoved},
	} {
		assert.Equal(t, c.want, stateOf(c.claim, c.disk), name)
	}
}

func TestTheStoredFormOfAKeptVolumeStaysReadable(t *testing.T) {
	claim, disk := stored(t)
	for _, labels := range []map[string]string{claim.Labels, claim.Spec.Selector.MatchLabels, disk.Labels} {
		labels["paddock.dev/tenant"], labels["paddock.dev/directory"] = tenantUID, "models-0123456789abcdef"
	}
	assert.Equal(t, &part{}, diskPart(disk), "under the name of the volume with no path")
	claim.Name, disk.Name = "paddock-models-445ef93acb1e8795", "paddock-models-c2e3a0cd8c6db4b9"
	claim.Spec.VolumeName = disk.Name
	id := volumeID{owner: "u1", namespace: "tenant", name: "models", path: kept}
	assert.Equal(t, &part{id: id, owner: etl, claim: "c1", bound: true}, claimPart(claim))
	assert.Equal(t, &part{id: id, owner: etl, claim: "c1"}, diskPart(disk))
}
