package settings

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/paddock/paddock/check"
)

func newStore(namespaces ...string) (Store, *fake.Clientset) {
	var objects []runtime.Object
	for _, name := range append(namespaces, Index) {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}})
	}
	api := fake.NewClientset(objects...)
	return Store{api.CoreV1()}, api
}

func in(namespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: "settings"}
}

func list(t *testing.T, store Store) []Publication {
	t.Helper()
	found, _, err := store.List(t.Context())
	require.NoError(t, err)
	return found
}

func TestSettingsComeBackAsTheyWerePublishedAndAreWrittenOnce(t *testing.T) {
	store, api := newStore("ops")
	published := Settings{
		Pool: "gpu in (a,b)", HelperImage: "1e3", ExemptNamespaces: []string{"no", "007"},
		HelperPodPatch: json.RawMessage(`{"metadata":{"labels":{"gone":null,"on":"yes"}}}`),
		RequiredChecks: []Check{{Name: "gpu", Spec: check.Spec{Required: true, Pod: &check.Pod{Command: []string{"a\n  b: c # d"}}}}},
	}
	require.NoError(t, store.Publish(t.Context(), "operator", in("ops"), &published))
	assert.Equal(t, []Publication{{Manager: "operator", ConfigMap: in("ops"), Settings: published}}, list(t, store))

	api.ClearActions()
	require.NoError(t, store.Publish(t.Context(), "operator", in("ops"), &published))
	for _, action := range api.Actions() {
		assert.Equal(t, "list", action.GetVerb())
	}
}

func TestAManagerThatMovesLeavesNothingToFollowBehind(t *testing.T) {
	store, _ := newStore("old", "new")
	for _, namespace := range []string{"old", "new"} {
		require.NoError(t, store.Publish(t.Context(), "operator", in(namespace), &Settings{Pool: namespace}))
	}
	found := list(t, store)
	require.Len(t, found, 1)
	assert.Equal(t, "new", found[0].Pool)

	require.NoError(t, store.Withdraw(t.Context(), "operator"))
	assert.Empty(t, list(t, store))
}

func TestSettingsOfALaterVersionOrDamagedOnesHaveAFault(t *testing.T) {
	for text, pool := range map[string]string{"pool: gpu\nnovelty: 1": "gpu", "pool: [": "", "": ""} {
		p := read("operator", &corev1.ConfigMap{Data: map[string]string{dataKey: text}})
		assert.NotEmpty(t, p.Fault, text)
		assert.Equal(t, pool, p.Pool, text)
	}
}
