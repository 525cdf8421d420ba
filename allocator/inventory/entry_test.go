package inventory

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/inventory/v1alpha1"
)

func TestAStoredEntryIsReadAndWrittenBackWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/entry-v1.yaml")
	require.NoError(t, err)
	var stored, written v1alpha1.NodeInventory
	require.NoError(t, yaml.UnmarshalStrict(data, &stored))

	e := trim(&stored, nil)
	assert.Empty(t, e.unreadable)
	assert.Equal(t, "gpu-7", e.nodeName)
	assert.Equal(t, allocator.Record{
		State: allocator.Preparing, Owner: paddock.Owner{Manager: "test", Name: "etl", UID: "uid-etl"}, Claim: "c1", Epoch: 3,
	}, e.record)

	patch, err := encodePatch(e, e.record)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(patch, &written))
	stored.Status.Record = strings.Replace(stored.Status.Record, `"version":1`, `"version":4`, 1)
	assert.Equal(t, stored.Status, written.Status)
	assert.Equal(t, stored.Finalizers, written.Finalizers)
}
