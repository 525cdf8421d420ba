//go:build e2e

package stores

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/test/labtest"
)

func entry(id string) *unstructured.Unstructured { return labtest.Resource("NodeInventory", id) }

// setEntry applies an entry as an administrator would.
func setEntry(t *testing.T, id, nodeName string) string {
	t.Helper()
	obj := entry(id)
	obj.Object["spec"] = map[string]any{"nodeName": nodeName}
	require.NoError(t, labtest.Client(t).Apply(t.Context(), client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("admin")))
	return id
}

func patchEntry(t *testing.T, id, patch string) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Patch(t.Context(), entry(id), client.RawPatch(types.MergePatchType, []byte(patch))))
}

func machine(t *testing.T, store allocator.NodeStore, id string) allocator.Node {
	t.Helper()
	all := list(t, store, allocator.Query{Fresh: true})
	i := slices.IndexFunc(all, func(n allocator.Node) bool { return n.ID == id })
	require.NotEqual(t, -1, i, "%s is not listed", id)
	return all[i]
}

func TestInventoryShowsPhaseAndOwnerInItsStoredFormat(t *testing.T) {
	store, name := start(t, config(t), inInventory), addNode(t, newName())
	id := setEntry(t, newName(), name)
	columns := func() []string { return strings.Fields(labtest.Kubectl(t, "get", "nodeinventory", id, "--no-headers")) }
	assert.Equal(t, []string{id, name, "Idle"}, columns()[:3])

	write(t, store, fresh(t, store, name), claimOf("etl"))
	assert.Equal(t, []string{id, name, "Preparing", "etl"}, columns()[:4])
	obj := entry(id)
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	assert.Equal(t, []string{"paddock.dev/claim"}, obj.GetFinalizers())
	assert.Equal(t, map[string]any{
		"phase": "Preparing", "owner": "etl", "nodeName": name,
		"record": `{"version":4,"state":"Preparing","owner":{"manager":"test","name":"etl","uid":"uid-etl"},"claim":"c1"}`,
	}, obj.Object["status"])
}

func TestAMachineIsListedBeforeItsNodeIsKnown(t *testing.T) {
	store, id, name := start(t, config(t), inInventory), setEntry(t, newName(), ""), newName()
	patchEntry(t, id, `{"metadata": {"labels": {"paddock.dev/pool": "", "rack": "r1"}}}`)
	assert.Equal(t, paddock.NodeRef{ID: id}, machine(t, store, id).NodeRef)

	setEntry(t, id, name)
	assert.Equal(t, paddock.NodeRef{ID: id, Name: name}, machine(t, store, id).NodeRef)

	addNode(t, name)
	n := machine(t, store, id)
	assert.Empty(t, n.Unusable())
	assert.Equal(t, "r1", n.Labels["rack"])
}

func TestAnEditedNodeNameWaitsForTheRelease(t *testing.T) {
	store, first, second := start(t, config(t), inInventory), addNode(t, newName()), addNode(t, newName())
	id := setEntry(t, newName(), first)
	idle := fresh(t, store, first)
	held := write(t, store, idle, claimOf(id))

	setEntry(t, id, second)
	assert.Equal(t, held.NodeRef, machine(t, store, id).NodeRef)
	assert.Empty(t, list(t, store, allocator.Query{Names: []string{second}}))

	assert.Equal(t, second, write(t, store, held, allocator.Record{}).Name)
	_, err := try(t, store, idle, claimOf(id))
	require.ErrorIs(t, err, paddock.ErrConflict, "a claim that was meant for the first node")
}

func TestADeletedEntryStaysUntilTheRelease(t *testing.T) {
	var watch lag
	store, name := start(t, watch.route(config(t)), inInventory), addNode(t, newName())
	id := setEntry(t, newName(), name)
	write(t, store, fresh(t, store, name), claimOf(id))
	watch.hold(t)

	require.NoError(t, labtest.Client(t).Delete(t.Context(), entry(id)))
	held := list(t, store, allocator.Query{Cluster: id, Fresh: true})
	require.Len(t, held, 1)
	assert.False(t, held[0].InPool)

	write(t, store, held[0], allocator.Record{})
	assert.Empty(t, list(t, store, allocator.Query{Names: []string{name}}))
	labtest.WaitGone(t, entry(id))
}

func TestTwoEntriesForOneNodeNeverBothTakeIt(t *testing.T) {
	var watch lag
	behind, store := start(t, watch.route(config(t)), inInventory), start(t, config(t), inInventory)
	watch.hold(t)
	name := addNode(t, newName())
	first := setEntry(t, "b-"+name, name)
	held := write(t, store, fresh(t, store, name), claimOf("a"))

	second := setEntry(t, "a-"+name, name)
	assert.Equal(t, held, fresh(t, store, name), "the holder still speaks for the node")
	rival := machine(t, store, second)
	assert.Empty(t, rival.Name)
	assert.Contains(t, rival.Unreadable, first)

	// As seen by a program whose cache has the second entry and not the first.
	rival.NodeRef, rival.InPool, rival.Unreadable = paddock.NodeRef{ID: second, Name: name, UID: held.UID}, true, ""
	_, err := try(t, behind, rival, claimOf("b"))
	require.ErrorIs(t, err, paddock.ErrConflict)

	write(t, store, held, allocator.Record{})
	assert.Contains(t, fresh(t, store, name).Unreadable, "delete or correct one")
	require.NoError(t, labtest.Client(t).Delete(t.Context(), entry(first)))
	assert.Equal(t, second, write(t, store, fresh(t, store, name), claimOf("b")).ID)
}

// The definition admits no such value, but what was stored under a looser one stays.
func TestAnEntryThatCannotBeDecodedHarmsOnlyItself(t *testing.T) {
	running, idle, held, sound := start(t, config(t), inInventory), addNode(t, newName()), addNode(t, newName()), addNode(t, newName())
	for _, name := range []string{idle, held, sound} {
		setEntry(t, name, name)
	}
	write(t, running, fresh(t, running, held), claimOf(held))
	labtest.Kubectl(t, "patch", "crd", "nodeinventories.paddock.dev", "--type=json", "-p", `[{"op": "replace",
		"path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/nodeName", "value": {"x-kubernetes-int-or-string": true}}]`)
	defer labtest.Kubectl(t, "apply", "--server-side", "--force-conflicts", "-f", labtest.Path("examples/operator/config/crd/paddock.dev_nodeinventories.yaml"))
	for _, id := range []string{idle, held} {
		labtest.Eventually(t, "the looser definition is in force", func() error {
			return labtest.Client(t).Patch(t.Context(), entry(id), client.RawPatch(types.MergePatchType, []byte(`{"spec": {"nodeName": 7}}`)))
		})
		defer labtest.Kubectl(t, "delete", "nodeinventory", id)
	}

	for _, store := range []allocator.NodeStore{running, start(t, config(t), inInventory)} {
		assert.Regexp(t, `^NodeInventory "`+idle+`": spec.nodeName: .*7 cannot be read`, machine(t, store, idle).Unreadable)
		assert.Equal(t, claimOf(held), fresh(t, store, held).Record)
		assert.Empty(t, fresh(t, store, sound).Unreadable)
	}
	write(t, running, fresh(t, running, held), allocator.Record{})
}
