package kubeengine

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
)

// nowhere is never dialled, since New makes no request.
var nowhere = &rest.Config{Host: "https://127.0.0.1:1"}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"Manager":                  func(o *Options) { o.Lifecycle.Manager = "" },
		`no store "etcd"`:          func(o *Options) { o.Store = "etcd" },
		`no queue "fifo"`:          func(o *Options) { o.Queue = "fifo" },
		"NodeClaim":                func(o *Options) { o.KarpenterNodeClaim = &unstructured.Unstructured{} },
		`namespace "Not Valid" is`: func(o *Options) { o.Namespace = "Not Valid" },
		`level "strict"`:           func(o *Options) { o.PodSecurity = "strict" },
		"relative/root":            func(o *Options) { o.CacheRoot = "relative/root" },
		"no database": func(o *Options) {
			o.Backends = func(*kube.Client, *lifecycle.Backends) error { return errors.New("no database") }
		},
	} {
		opts := Options{Lifecycle: lifecycle.Options{Manager: "test"}}
		spoil(&opts)
		_, err := New(nowhere, opts)
		assert.ErrorContains(t, err, want)
	}
	_, err := New(nil, Options{})
	assert.ErrorContains(t, err, "rest.Config is nil")
}

func TestManagersShareARegistry(t *testing.T) {
	registry := prometheus.NewRegistry()
	build := func(manager string) error {
		_, err := New(nowhere, Options{Lifecycle: lifecycle.Options{Manager: manager}, Metrics: registry})
		return err
	}
	require.NoError(t, build("a"))
	require.NoError(t, build("b"))
	assert.ErrorContains(t, build("a"), `register the metrics of manager "a"`)
}

func TestTheMarkersGrantTheRulesOfAllOptions(t *testing.T) {
	source, err := os.ReadFile("rbac.go")
	require.NoError(t, err)
	var markers, rules []string
	for _, m := range regexp.MustCompile(`rbac:(groups=.*?)(,namespace=.*)?\n`).FindAllStringSubmatch(string(source), -1) {
		markers = append(markers, strings.ReplaceAll(m[1], `"`, ""))
	}
	for _, r := range Rules(Options{Store: StoreInventory, Queue: QueueBuiltin, AgentImage: "agent", OwnerKind: schema.GroupVersionKind{Kind: "Team"}}) {
		rule := "groups=" + r.APIGroups[0] + ",resources=" + strings.Join(r.Resources, ";")
		if len(r.ResourceNames) > 0 {
			rule += ",resourceNames=" + strings.Join(r.ResourceNames, ";")
		}
		rules = append(rules, rule+",verbs="+strings.Join(r.Verbs, ";"))
	}
	assert.Equal(t, markers, rules)
}

func TestAnOptionThatIsOffNeedsNoRight(t *testing.T) {
	verbs := func(opts Options, resource string) (all []string) {
		for _, rule := range Rules(opts) {
			if slices.Contains(rule.Resources, resource) {
				all = append(all, rule.Verbs...)
			}
		}
		return all
	}
	for resource, opts := range map[string]Options{
		"workloads":  {Queue: QueueKueue},
		"nodeclaims": {KarpenterNodeClaim: &unstructured.Unstructured{}},
	} {
		assert.Empty(t, verbs(Options{}, resource), resource)
		opts.ReadOnly = true
		assert.Equal(t, []string{"list", "watch"}, verbs(opts, resource), resource)
	}
	for _, resource := range []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"} {
		assert.NotEmpty(t, verbs(Options{}, resource), resource)
		assert.Empty(t, verbs(Options{NoGuard: true}, resource), resource)
	}
}
