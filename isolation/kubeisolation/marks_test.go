package kubeisolation

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
)

var etl = paddock.Owner{Manager: "demo", Name: "etl.v2", UID: "uid-1", Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}

func TestStoredNamesAndMarksStayAsTheyAre(t *testing.T) {
	var want corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
metadata:
  namespace: paddock-system
  name: paddock-etl-v2-b883709ea7e0a739
  labels: {paddock.dev/guard: uid-1}
  annotations:
    paddock.dev/owner: '{"manager":"demo","name":"etl.v2","uid":"uid-1","created":"2026-01-02T03:04:05Z"}'
data: {_namespace: etl, node-1: "", node-2: ""}
`), &want))
	guard := isolation.Guarded{Owner: etl, Namespace: "etl", Nodes: []string{"node-1", "node-2"}}
	assert.Equal(t, &want, guardParams(guard, "paddock-system"))
	assert.Equal(t, etl, madeFor(&want))
	assert.Equal(t, guard.Nodes, guardedNodes(&want))

	account, _, _ := workspaceObjects(isolation.Tenancy{Owner: etl, Namespace: "etl"})
	want.Namespace, want.Labels = "etl", map[string]string{"paddock.dev/workspace": "uid-1"}
	assert.Equal(t, want.ObjectMeta, account.ObjectMeta)
}

// Two versions that disagreed on a policy would repair it back and forth for ever.
func TestAPolicysContentIsFixedByItsName(t *testing.T) {
	var objects []string
	for _, obj := range []any{
		anchorPolicy(), policyBinding(anchorName, "paddock-system"), guardPolicy(), policyBinding(policyName, "paddock-system"),
	} {
		text, err := yaml.Marshal(obj)
		require.NoError(t, err)
		objects = append(objects, string(text))
	}
	want, err := os.ReadFile("testdata/guard-v1.yaml")
	require.NoError(t, err)
	assert.Equal(t, string(want), strings.Join(objects, "---\n"))
}

func TestObjectNamesAreValidAndDistinct(t *testing.T) {
	seen := sets.New[string]()
	for _, name := range []string{"", "a", "a", "a.b", "a-b", "A_B", "-", "ünï/côde\x00", strings.Repeat("a.", 126) + "a", strings.Repeat("é", 200)} {
		got := objectName(paddock.Owner{Name: name, UID: uuid.NewUUID()})
		assert.Empty(t, validation.IsDNS1123Label(got), got)
		assert.False(t, seen.Has(got), got)
		seen.Insert(got)
	}
}

func TestEitherMarkIdentifiesTheOwner(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*metav1.ObjectMeta)
		want paddock.Owner
	}{
		"no label":         {func(m *metav1.ObjectMeta) { m.Labels = nil }, etl},
		"another label":    {func(m *metav1.ObjectMeta) { m.Labels[workspaceLabel] = "uid-2" }, etl},
		"no annotation":    {func(m *metav1.ObjectMeta) { m.Annotations = nil }, paddock.Owner{UID: etl.UID}},
		"a bad annotation": {func(m *metav1.ObjectMeta) { m.Annotations[ownerAnnotation] = `{"uid": 7}` }, paddock.Owner{UID: etl.UID}},
		"neither":          {func(m *metav1.ObjectMeta) { m.Labels, m.Annotations = nil, nil }, paddock.Owner{}},
	} {
		intact := ownedMeta(etl, workspaceLabel, "etl", objectName(etl))
		damaged := intact.DeepCopy()
		c.edit(damaged)
		assert.Equal(t, c.want, madeFor(damaged), name)
		assert.False(t, sameMarks(damaged, &intact), name)
		copyMarks(damaged, &intact)
		assert.Equal(t, &intact, damaged, name)
	}
}

func TestALaterVersionsFieldsAreNoDrift(t *testing.T) {
	want := ownedMeta(etl, workspaceLabel, "etl", objectName(etl))
	later := want.DeepCopy()
	later.Annotations[ownerAnnotation] = `{"manager":"demo","name":"etl.v2","uid":"uid-1","team":"data"}`
	later.Labels["example.com/team"] = "data"
	assert.True(t, sameMarks(later, &want))
}
