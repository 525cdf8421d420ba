package specstore

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Clusters hold this format. Add samples, and never change one.
const version1 = `
metadata:
  name: paddock-spec-etl
  namespace: paddock-system
  uid: 0b5c
  creationTimestamp: "2026-01-02T03:04:05Z"
  labels: {paddock.dev/spec-of: paddockctl}
  annotations: {paddock.dev/cluster-name: etl}
data:
  cluster.json: |
    {"version": 1, "generation": 3, "releasing": true, "store": "nodes", "cacheRoot": "/var/lib/paddock", "guard": true,
     "spec": {"ttl": "12h0m0s", "nodes": {"names": ["a"]}, "prePull": {"images": ["app:1"]}},
     "rules": [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]}
`

func configMap(t *testing.T, text string) *corev1.ConfigMap {
	t.Helper()
	var cm corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &cm))
	return &cm
}

func TestTheStoredFormatStaysReadable(t *testing.T) {
	cm := configMap(t, version1)
	e, err := Read(cm)
	require.NoError(t, err)
	assert.Equal(t, lifecycle.Cluster{
		Owner:      paddock.Owner{Manager: "paddockctl", Name: "etl", UID: "0b5c", Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)},
		Generation: 3,
		Deleting:   true,
		Spec: lifecycle.Spec{
			TTL:     &metav1.Duration{Duration: 12 * time.Hour},
			Nodes:   lifecycle.Nodes{Names: []string{"a"}},
			PrePull: prepull.Spec{Images: []string{"app:1"}},
		},
		Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
	}, e.Cluster())
	assert.Equal(t, Site{Store: "nodes", CacheRoot: "/var/lib/paddock", Guard: true}, e.Site)
	assert.Equal(t, cm.Name, ObjectName("etl"))

	again, err := encode(e)
	require.NoError(t, err)
	assert.JSONEq(t, cm.Data["cluster.json"], again)
}

func TestWhatCannotBeFullyReadIsRefused(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"version": 1`, `"version": 2`, "it has version 2"},
		{`"version": 1, "generation": 3`, `"version": 2, "generation": "x"`, "it has version 2"},
		{`"ttl"`, `"noSuchField"`, `unknown field "spec.noSuchField"`},
		{`"generation": 3,`, ``, "lacks a version or a generation"},
		{`cluster.json`, `other`, "mend it"},
	} {
		_, err := Read(configMap(t, strings.Replace(version1, c.from, c.to, 1)))
		require.ErrorContains(t, err, c.want)
		require.ErrorContains(t, err, "ConfigMap paddock-system/paddock-spec-etl")
	}
}

func TestAValueThatDoesNotFitRefusesTheSpecUntilItIsReplaced(t *testing.T) {
	for field, bad := range map[string]string{
		"spec.nodes.count":                      `"nodes": {"count": 7.000000000000001}`,
		"spec.warmups[0].resources.limits[cpu]": `"warmups": [{"resources": {"limits": {"cpu": "1e-999999999"}}}]`,
	} {
		cm := configMap(t, strings.Replace(version1, `"nodes": {"names": ["a"]}`, bad, 1))
		e, err := Read(cm)
		require.NoError(t, err)
		require.Len(t, e.Cluster().Faults, 1)
		assert.Equal(t, field, e.Cluster().Faults[0].Field)
		again, err := encode(e)
		require.NoError(t, err)
		assert.JSONEq(t, cm.Data["cluster.json"], again, "a release writes the spec back as it was")

		e.Spec = lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{"b"}}}
		assert.Empty(t, e.Cluster().Faults)
		again, err = encode(e)
		require.NoError(t, err)
		assert.Contains(t, again, `"names":["b"]`)
	}
}

// Clusters hold this too.
const extras1 = `  extras.json: |
    {"generation": 3, "notes": {"a": "b"}, "served": {"namespace": "team", "placement": {"serviceAccountName": "etl"}}}
`

func TestNotesAndPlacementUnderTheirOwnKeyAreMovedByTheNextWrite(t *testing.T) {
	cm := configMap(t, version1+extras1)
	store := Store{
		Client: fake.NewClientset(cm).CoreV1(), Namespace: cm.Namespace, Manager: "paddockctl",
		Site: Site{Store: "nodes", CacheRoot: "/var/lib/paddock", Guard: true},
	}
	for range 2 {
		e, err := store.Get(t.Context(), "etl")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"a": "b"}, e.Notes)
		assert.Equal(t, Served{Namespace: "team", Placement: paddock.Placement{ServiceAccountName: "etl"}}, e.Served)
		require.NoError(t, store.Put(t.Context(), e))
		assert.NotContains(t, e.object.Data, "extras.json")
	}
}

func TestLaunchersUnderTheirOwnKeyAreRead(t *testing.T) {
	text := strings.Replace(version1, `"ttl": "12h0m0s"`, `"warmups": [{"name": "jars"}]`, 1) +
		strings.Replace(extras1, `"notes"`, `"launchers": {"jars": ["env"]}, "notes"`, 1)
	e, err := Read(configMap(t, text))
	require.NoError(t, err)
	assert.Equal(t, []warmup.Spec{{Name: "jars", Launcher: []string{"env"}}}, e.Spec.Warmups)
}

func TestExtrasCountOnlyForTheSpecThatTheyWereStoredWith(t *testing.T) {
	for name, text := range map[string]string{
		"edited by a version that has no extras": strings.Replace(version1, `"generation": 3`, `"generation": 4`, 1) + extras1,
		"damaged":                                version1 + strings.Replace(extras1, `"team"`, "7", 1),
	} {
		e, err := Read(configMap(t, text))
		require.NoError(t, err, name)
		assert.Zero(t, e.Notes, name)
		assert.Zero(t, e.Served, name)
	}
}

func TestAPlacementIsNoEditOfTheSpec(t *testing.T) {
	edited := func(from, to string) *corev1.ConfigMap { return configMap(t, strings.Replace(version1, from, to, 1)) }
	stored := configMap(t, version1)
	assert.True(t, SameSpec(stored, edited(`"rules"`, `"served": {"namespace": "team"}, "rules"`)))
	assert.False(t, SameSpec(stored, edited(`"app:1"`, `"app:2"`)), "by hand, with the same generation")
	assert.False(t, SameSpec(stored, edited(`uid: 0b5c`, `uid: 1c6d`)))
	assert.False(t, SameSpec(edited(`"ttl"`, `"noSuchField"`), stored), "mended")
	assert.False(t, SameSpec(stored, nil))
}

func TestEveryFieldOfASpecIsReadAsItWasStored(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(1<<40), resource.BinarySI)
		},
		func(w *warmup.Spec, c randfill.Continue) {
			c.FillNoCustom(w)
			w.Name = strconv.FormatUint(c.Uint64(), 36) // No two of a valid spec have the same.
		},
	)
	for range 200 {
		stored := &Entry{Generation: 1}
		filler.Fill(&stored.Spec)
		filler.Fill(&stored.Site)
		data, err := encode(stored)
		require.NoError(t, err)

		read, err := Read(&corev1.ConfigMap{Data: map[string]string{dataKey: data}})
		require.NoError(t, err)
		require.Empty(t, read.Cluster().Faults)
		require.True(t, equality.Semantic.DeepEqual(stored.Spec, read.Spec), diff.Diff(stored.Spec, read.Spec))
		require.Equal(t, stored.Site, read.Site)
	}
}

func TestLongNamesGetValidAndDistinctConfigMaps(t *testing.T) {
	stem := strings.Repeat("a", 199) + "." + strings.Repeat("b", 52)
	assert.Equal(t, "paddock-spec-"+strings.Repeat("a", 199)+"-5c2e49706169d811", ObjectName(stem+"1"))
	assert.NotEqual(t, ObjectName(stem+"1"), ObjectName(stem+"2"))
	assert.Empty(t, validation.IsDNS1123Subdomain(ObjectName(stem+"1")))
}
