package ticketstore

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/paddock/paddock/internal/decode"
)

// sampleEnd is the agreed end of each pinned sample.
var sampleEnd = time.Date(2030, time.January, 2, 9, 4, 5, 3e6, time.UTC)

var inPaddocks = configMaps{"paddock-system"}

// load reads a pinned sample, after some replacements.
func load(t *testing.T, name string, into any, oldNew ...string) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer(oldNew...).Replace(string(data))), into))
}

// readTicket reads a sample as the cache does.
func readTicket(t *testing.T, name string, oldNew ...string) (*entry, map[string]any) {
	t.Helper()
	var fields map[string]any
	load(t, name, &fields, oldNew...)
	var o Ticket
	report := decode.Into(fields, &o, nil)
	return resources{}.decode(&o, report.Faults()), fields
}

func TestAnEarlierVersionsTicketLosesOnlyItsRetiredFields(t *testing.T) {
	for _, name := range []string{"ticket-v1.yaml", "ticket-v2.yaml"} {
		e, stored := readTicket(t, name)
		require.NoError(t, e.fault, name)
		assert.Equal(t, sampleEnd, e.ticket.End(), name)

		written, err := resources{}.encode(&e.ticket)
		require.NoError(t, err)
		unstructured.RemoveNestedField(stored, "spec", "request", "batch")
		unstructured.RemoveNestedField(stored, "spec", "passedOver")
		assert.Equal(t, &unstructured.Unstructured{Object: stored}, written, name)
	}
}

func TestATicketInAConfigMapIsReadAndWrittenBackWhole(t *testing.T) {
	var stored corev1.ConfigMap
	load(t, "configmap-v1.yaml", &stored)
	e := inPaddocks.decode(&stored)
	require.NoError(t, e.fault)
	assert.Equal(t, sampleEnd, e.ticket.End())

	written, err := inPaddocks.encode(&e.ticket)
	require.NoError(t, err)
	assert.Equal(t, stored.ObjectMeta, written.ObjectMeta)
	assert.JSONEq(t, stored.Data[dataKey], written.Data[dataKey])
}

func TestATicketWithAPartThatDoesNotFitIsNotTrusted(t *testing.T) {
	for _, test := range []struct{ old, damaged, cause string }{
		{"size: 3", "size: 3.5", "spec.size"},
		{`started: "2030-01-02T03:04:05.003Z"`, "started: today", "spec.started"},
		{"uid: uid-train", "uid: uid-copy", "owner.uid"},
	} {
		e, _ := readTicket(t, "ticket-v1.yaml", test.old, test.damaged)
		assert.ErrorContains(t, e.fault, test.cause)
	}
}

func TestADamagedConfigMapIsNotTrusted(t *testing.T) {
	for _, test := range []struct{ old, damaged, cause string }{
		{`"size": 3`, `"size": 3.5`, "size"},
		{`"size": 3}`, `"size": 3`, "JSON"},
		{"ticket.json", "ticket.yaml", "JSON"},
		{`"count": 1`, `"fits": {"cpu": "1e-999999999"}`, "request.fits"},
		{"uid-train", "uid-copy", "owner.uid"},
	} {
		var stored corev1.ConfigMap
		load(t, "configmap-v1.yaml", &stored, test.old, test.damaged)
		fault := inPaddocks.decode(&stored).fault
		assert.ErrorContains(t, fault, `ConfigMap "paddock-system/paddock-ticket-69c49d0707b815ca" cannot be read`)
		assert.ErrorContains(t, fault, test.cause)
	}
}

func TestOnlyAnObjectOfTheSameNamespaceCanGoWithAConfigMap(t *testing.T) {
	var stored corev1.ConfigMap
	load(t, "configmap-v1.yaml", &stored)
	holder := inPaddocks.decode(&stored).holder
	assert.Len(t, holder.References("paddock-system"), 1)
	assert.Empty(t, holder.References("research"))

	e, _ := readTicket(t, "ticket-v1.yaml")
	assert.Len(t, e.holder.References("research"), 1)
}
