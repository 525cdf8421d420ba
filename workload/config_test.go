package workload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	simulation = `
- group: example.com
  kind: Simulation
  resource: simulations
  pods:
    - {template: spec.leader.template}
    - {template: spec.groups.*.template, count: spec.groups.*.replicas}
  suspend: spec.run.paused
  ended: {field: status.phase, values: [Done]}
`
	simulationHead = "apiVersion: example.com/v3\nkind: Simulation\nspec: "
)

func readKinds(t *testing.T, text string) (Kinds, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kinds.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	configs, err := ReadConfig(path)
	if err != nil {
		return Kinds{}, err
	}
	return NewKinds(configs)
}

func TestAConfiguredKindIsAJobLikeAnyOther(t *testing.T) {
	kinds, err := readKinds(t, simulation)
	require.NoError(t, err)
	w := openIn(t, kinds, simulationHead+"{leader: {POD}, groups: {a: {POD, replicas: 3}, b: {POD}}}\nstatus: {phase: Done}", nil)
	assert.Contains(t, kinds.Jobs(), w.Kind)
	assert.Nil(t, Kinds{}.Find(w.Kind.GroupKind))
	assert.Equal(t, []int{1, 3, 1}, counts(t, w))
	assert.JSONEq(t, `{"spec": {"run": {"paused": true}}}`, string(w.Kind.SuspendPatch(true)))
	how, _ := w.Ended()
	assert.Equal(t, "Done", how)

	assert.Equal(t, []int{2}, counts(t, openIn(t, kinds, simulationHead+"{groups: [{POD, replicas: 2}]}", nil)))
	assert.ErrorContains(t, openIn(t, kinds, simulationHead+"{}", nil).Label("a", "b"), "spec.leader.template.spec must hold the spec of a pod")
}

func TestAFaultInAConfiguredKindIsNamed(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"group: example.com", "group: example.com/v1", "kinds[0].group"},
		{"kind: Simulation", "kind: simulation", "kinds[0].kind"},
		{"  resource: simulations\n", "", "kinds[0].resource"},
		{"example.com\n  kind: Simulation", "batch\n  kind: Job", "is known already"},
		{"spec.leader.template", ".spec.leader.template", "must be a path such as spec.template"},
		{"spec.groups.*.template", "'spec.groups[*].template'", "kinds[0].pods[1].template"},
		{"spec.groups.*.replicas", "spec.replicas", "must be a path such as spec.groups.*.replicas"},
		{"spec.groups.*.template, count: spec.groups.*.replicas", "spec.leader.template", "Duplicate"},
		{"spec.run.paused", "true", "kinds[0].suspend"},
		{"suspend:", "suspended:", "kinds[0].suspended: Forbidden: there is no such field"},
		{"[Done]", "['']", "none of them empty"},
		{"field: status.phase, ", "", "kinds[0].ended.field"},
		{simulation, simulation + simulation, "kinds[1].kind"},
		{simulation, "kinds: []", "give a list"},
	} {
		_, err := readKinds(t, strings.Replace(simulation, c.from, c.to, 1))
		assert.ErrorContains(t, err, c.want)
	}
}
