package kubeengine

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
	"github.com/paddock/paddock/workload"
)

// unusual has no setting at its default.
var unusual = Options{
	Pool: labels.SelectorFromSet(labels.Set{"gpu": "yes"}), Store: StoreInventory, Queue: QueueKueue, NoGuard: true,
	CacheRoot: "/mnt/caches", HelperImage: "mirror/busybox:1", HelperPodPatch: json.RawMessage(`{"metadata":{"labels":{"a":"1","b":"2"}}}`),
	ExemptNamespaces: []string{"logging", "openshift-*"}, PodSecurity: kubeisolation.Restricted,
	AgentImage: "mirror/paddock:1", AgentPullSecrets: []string{"mirror"},
	Kinds: []workload.Config{{Kind: "Simulation"}},
	Lifecycle: lifecycle.Options{
		MaxAfter: time.Second, MaxNotice: 2 * time.Second, MaxGrace: 3 * time.Second, MaxKeep: 4 * time.Second,
		Sharing:     queue.Policy{TypeLabel: "gpu", Topology: []string{"row", "rack"}, HalfLife: time.Minute},
		ForeignPods: isolation.Evict, Tolerations: []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}},
	},
}

func under(publisher Options) *findings {
	publisher = withDefaults(publisher)
	return &findings{followed: &settings.Publication{Manager: "operator", Settings: settingsOf(&publisher)}}
}

func TestAnEngineWithNoOptionsTakesEverySetting(t *testing.T) {
	found := under(unusual)
	published, usual := reflect.ValueOf(found.followed.Settings), reflect.ValueOf(under(Options{}).followed.Settings)
	for _, field := range reflect.VisibleFields(published.Type()) {
		if isOption := field.Name != "Tickets" && field.Name != "RequiredChecks" && field.Name != "Lease"; isOption {
			require.NotEqual(t, usual.FieldByIndex(field.Index).Interface(), published.FieldByIndex(field.Index).Interface(), field.Name)
		}
	}
	r := found.resolve(Options{})
	require.NoError(t, r.Refusal)
	assert.Equal(t, found.followed.Settings, settingsOf(&r.Options))
}

func TestAnEngineThatIsToldOtherwiseRefusesAndSaysWhat(t *testing.T) {
	for want, told := range map[string]Options{
		`the selector is "gpu=yes", not "gpu=no"`:     {Pool: labels.SelectorFromSet(labels.Set{"gpu": "no"})},
		`the store is "inventory", not "nodes"`:       {Store: StoreNodes},
		`the queue is "kueue", not "builtin"`:         {Queue: QueueBuiltin},
		`the cache root is "/mnt/caches", not "/tmp"`: {CacheRoot: "/tmp"},
		"the helper image":                            {HelperImage: "busybox"},
		"the patch for helper pods":                   {HelperPodPatch: json.RawMessage(`{}`)},
		`the guard is "off", not "on"`:                {Guard: true},
		"the list of exempt namespaces":               {ExemptNamespaces: []string{}},
		"preemptible.after":                           {Lifecycle: lifecycle.Options{MaxAfter: time.Hour}},
		"notice":                                      {Lifecycle: lifecycle.Options{MaxNotice: time.Hour}},
		"grace":                                       {Lifecycle: lifecycle.Options{MaxGrace: time.Hour}},
		"keep":                                        {Lifecycle: lifecycle.Options{MaxKeep: time.Hour}},
		"the label of node types":                     {Lifecycle: lifecycle.Options{Sharing: queue.Policy{TypeLabel: "cpu"}}},
		`the topology is "row,rack", not "rack,row"`:  {Lifecycle: lifecycle.Options{Sharing: queue.Policy{Topology: []string{"rack", "row"}}}},
		`fair share is "1m0s", not "0s"`:              {Lifecycle: lifecycle.Options{NoFairShare: true}},
	} {
		assert.ErrorContains(t, under(unusual).resolve(told).Refusal, want)
	}
}

func TestTheSameSettingsInOtherWordsAndAManagersOwnPoliciesAreNoDifference(t *testing.T) {
	told := unusual
	told.CacheRoot, told.ExemptNamespaces = "/mnt//caches/", []string{"openshift-*", "logging", "logging"}
	told.HelperPodPatch = json.RawMessage(`{"metadata": {"labels": {"b": "2", "a": "1"}}}`)
	told.Lifecycle.ForeignPods, told.Lifecycle.Tolerations, told.PodSecurity = isolation.Wait, []corev1.Toleration{}, kubeisolation.Baseline
	r := under(unusual).resolve(told)
	require.NoError(t, r.Refusal)
	assert.Equal(t, isolation.Wait, r.Options.Lifecycle.ForeignPods)
	assert.Empty(t, r.Options.Lifecycle.Tolerations)
}

func TestWhatThePoolTurnsOffIsNotReplacedByADefault(t *testing.T) {
	r := under(Options{Lifecycle: lifecycle.Options{NoFairShare: true, Sharing: queue.Policy{Topology: []string{}}}}).resolve(Options{})
	require.NoError(t, r.Refusal)
	assert.Empty(t, r.Options.Lifecycle.Sharing.Topology)
	assert.Zero(t, r.Options.Lifecycle.WithDefaults().Sharing.HalfLife)
}

func TestSettingsThatSayNothingOfSharingLeaveItAtItsDefaults(t *testing.T) {
	found := under(unusual)
	found.followed.Sharing = nil
	r := found.resolve(Options{})
	require.NoError(t, r.Refusal)
	want := queue.Policy{TypeLabel: "node.kubernetes.io/instance-type", Topology: []string{"topology.kubernetes.io/zone"}, HalfLife: 7 * 24 * time.Hour}
	assert.Equal(t, want, r.Options.Lifecycle.Sharing)
}
