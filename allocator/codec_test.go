package allocator_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

// upgraded returns a sample as today's version, without the fields that are no longer read.
func upgraded(t *testing.T, sample string, retired ...string) string {
	t.Helper()
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(sample), &fields))
	for _, name := range retired {
		require.Contains(t, fields, name)
		delete(fields, name)
	}
	fields["version"] = json.RawMessage("4")
	data, err := json.Marshal(fields)
	require.NoError(t, err)
	return string(data)
}

// The sample is what version 1 stores. It never changes: later formats get samples of their own.
func TestAVersion1RecordOpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/record-v1.json")
	require.NoError(t, err)
	r, err := allocator.Decode(string(sample))
	require.NoError(t, err)
	assert.Equal(t, paddock.Fence{Cluster: "team_etl"}, r.Fence())

	// Copying field by field leaves behind whatever was only carried along as unknown.
	stored, err := allocator.Encode(allocator.Record{
		State: r.State, Since: r.Since, Owner: r.Owner, Namespace: r.Namespace, Claim: r.Claim, Generation: r.Generation,
		Selector: r.Selector, Epoch: r.Epoch, NodeUID: r.NodeUID, BootID: r.BootID,
		Steps: r.Steps, Unwiped: r.Unwiped, StuckSince: r.StuckSince, Checks: r.Checks, Reason: r.Reason, Message: r.Message,
	})
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t, string(sample), "batch", "sealed"), stored)
}

// The sample has every field that version 2 came with, although no node has them all at once. It never changes either.
func TestAVersion2RecordOpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/record-v2.json")
	require.NoError(t, err)
	r, err := allocator.Decode(string(sample))
	require.NoError(t, err)

	// Plain JSON has only the fields that a Record knows, and none that was carried along.
	fields, err := json.Marshal(r)
	require.NoError(t, err)
	var known allocator.Record
	require.NoError(t, json.Unmarshal(fields, &known))
	assert.Equal(t, r, known)
	stored, err := allocator.Encode(known)
	require.NoError(t, err)
	withInputs := strings.Replace(string(sample), `"name": "model",`, `"name": "model", "inputs": "0123",`, 1)
	assert.JSONEq(t, upgraded(t, withInputs, "needs", "batch", "sealed", "sealer", "limit", "earmark", "partner"), stored)
}

// The sample has the fields of a cache that version 3 came with. It never changes either.
func TestAVersion3RecordOpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/record-v3.json")
	require.NoError(t, err)
	r, err := allocator.Decode(string(sample))
	require.NoError(t, err)
	stored, err := allocator.Encode(allocator.Record{Kept: r.Kept})
	require.NoError(t, err)
	assert.JSONEq(t, upgraded(t, string(sample)), stored)
}

func TestFieldsOfANewerVersionSurviveARewrite(t *testing.T) {
	r, err := allocator.Decode(`{"version":1,"state":"Open","owner":{"manager":"m","name":"a","uid":"u"},"lease":{"ends":9007199254740993}}`)
	require.NoError(t, err)
	r.State = allocator.Draining
	stored, err := allocator.Encode(r)
	require.NoError(t, err)
	assert.Equal(t, //nolint:testifylint // JSONEq would round the number.
		`{"version":4,"state":"Draining","owner":{"manager":"m","name":"a","uid":"u"},"lease":{"ends":9007199254740993}}`, stored)
}

func TestNoRecordIsStoredAsNothing(t *testing.T) {
	stored, err := allocator.Encode(allocator.Record{})
	require.NoError(t, err)
	assert.Empty(t, stored)
	r, err := allocator.Decode("")
	require.NoError(t, err)
	assert.Zero(t, r)
	assert.Equal(t, "Idle", r.State.String())
}

func TestARecordThatIsNotUnderstoodIsRefused(t *testing.T) {
	for stored, want := range map[string]string{
		`{"version":5,"state":7}`:           "version 5",
		`{}`:                                "version 0",
		`null`:                              "version 0",
		`taken`:                             "not valid",
		`{"version":1}x`:                    "not valid",
		`{"version":1,"state":7}`:           "not valid",
		`{"version":1,"state":"Leased"}`:    `unknown state "Leased"`,
		`{"version":1,"state":"Open"}`:      "no owner",
		`{"version":1,"owner":{"uid":"u"}}`: "has an owner",
	} {
		_, err := allocator.Decode(stored)
		assert.ErrorContains(t, err, want, stored)
	}
}

func TestEachStateHasItsFence(t *testing.T) {
	for state, want := range map[allocator.State]paddock.Fence{
		allocator.Idle:        {},
		allocator.Preparing:   {Cluster: "a", Closed: "preparing"},
		allocator.Open:        {Cluster: "a"},
		allocator.Draining:    {Cluster: "a", Closed: "draining"},
		allocator.Wiping:      {Closed: "draining"},
		allocator.Unfencing:   {},
		allocator.Quarantined: {Closed: "quarantined"},
	} {
		r := allocator.Record{State: state, Owner: paddock.Owner{Name: "a"}}
		assert.Equal(t, want, r.Fence(), state.String())
		assert.Equal(t, want != paddock.Fence{} && state != allocator.Quarantined, want.BlocksAutoscalers(), state.String())
	}
}

func TestUnusableNamesTheGravestCause(t *testing.T) {
	ref := paddock.NodeRef{UID: "u"}
	for want, n := range map[string]allocator.Node{
		"NodeMissing":     {},
		"NodeTerminating": {NodeRef: ref, Terminating: true},
		"NodeNotReady":    {NodeRef: ref, Cordoned: true},
		"NodeCordoned":    {NodeRef: ref, Ready: true, Cordoned: true},
		"":                {NodeRef: ref, Ready: true},
	} {
		assert.Equal(t, want, n.Unusable())
	}
}
