package platform

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func options(t *testing.T, args ...string) (kubeengine.Options, error) {
	t.Helper()
	var flags Flags
	set := flag.NewFlagSet("test", flag.ContinueOnError)
	flags.Bind(set)
	require.NoError(t, set.Parse(args))
	return flags.Options("test")
}

func TestFlagsBecomeTheEnginesOptions(t *testing.T) {
	patch := filepath.Join(t.TempDir(), "patch.yaml")
	require.NoError(t, os.WriteFile(patch, []byte("metadata: {labels: {team: platform}}"), 0o600))
	opts, err := options(t, "--tolerations=spark=dedicated:NoSchedule, nvidia.com/gpu", "--tolerations=spot=:NoExecute",
		"--pool=gpu in (a,b)", "--cache-root=/mnt/caches", "--exempt-namespaces=openshift-*,gmp-system", "--helper-pod-patch="+patch)
	require.NoError(t, err)

	assert.Equal(t, []corev1.Toleration{
		{Key: "spark", Operator: "Equal", Value: "dedicated", Effect: "NoSchedule"},
		{Key: "nvidia.com/gpu", Operator: "Exists"},
		{Key: "spot", Operator: "Equal", Effect: "NoExecute"},
	}, opts.Lifecycle.Tolerations)
	assert.Equal(t, "gpu in (a,b)", opts.Pool.String())
	assert.Equal(t, "/mnt/caches", opts.CacheRoot)
	assert.Equal(t, []string{"openshift-*", "gmp-system"}, opts.ExemptNamespaces)
	assert.JSONEq(t, `{"metadata": {"labels": {"team": "platform"}}}`, string(opts.HelperPodPatch))
}

func TestAFollowerIsToldOnlyWhatItsFlagsGive(t *testing.T) {
	var flags Flags
	set := flag.NewFlagSet("test", flag.ContinueOnError)
	flags.Bind(set)
	silent, err := flags.Given("test", func(string) bool { return false })
	require.NoError(t, err)
	assert.Equal(t, kubeengine.Options{Lifecycle: lifecycle.Options{Manager: "test"}}, silent)

	require.NoError(t, set.Parse([]string{"--agent-image=paddock:1", "--agent-pull-secrets=registry"}))
	// Each flag counts as soon as it is given, also with its default. These two have none.
	set.VisitAll(func(f *flag.Flag) {
		if f.Name != "queue" && f.Name != "helper-pod-patch" {
			told, err := flags.Given("test", func(name string) bool { return name == f.Name })
			require.NoError(t, err)
			assert.NotEqual(t, silent, told, f.Name)
		}
	})
}

func TestOffNamesNoQueue(t *testing.T) {
	for args, want := range map[string]kubeengine.Queue{
		"": "", "--queue=": "", "--queue=builtin --queue=off": "", "--queue=builtin": kubeengine.QueueBuiltin, "--queue=kueue": kubeengine.QueueKueue,
	} {
		opts, err := options(t, strings.Fields(args)...)
		require.NoError(t, err)
		assert.Equal(t, want, opts.Queue, args)
	}
}

func TestTheGuardIsOnUnlessItIsTurnedOff(t *testing.T) {
	for args, off := range map[string]bool{"": false, "--guard": false, "--guard=false": true} {
		opts, err := options(t, strings.Fields(args)...)
		require.NoError(t, err)
		assert.Equal(t, off, opts.NoGuard, args)
	}
}

func TestEachCapReachesTheEngine(t *testing.T) {
	opts, err := options(t, "--max-after=1s", "--max-notice=2s", "--max-grace=3s", "--max-keep=4s")
	require.NoError(t, err)
	caps := []time.Duration{opts.Lifecycle.MaxAfter, opts.Lifecycle.MaxNotice, opts.Lifecycle.MaxGrace, opts.Lifecycle.MaxKeep}
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 4 * time.Second}, caps)
}

func TestSharingReachesTheEngineAndCanBeTurnedOff(t *testing.T) {
	for args, want := range map[string]queue.Policy{
		"": lifecycle.Options{}.WithDefaults().Sharing,
		"--node-type=gpu --topology=row,rack --fair-share-half-life=2d": {TypeLabel: "gpu", Topology: []string{"row", "rack"}, HalfLife: 48 * time.Hour},
		"--node-type=gpu --topology= --fair-share-half-life=0":          {TypeLabel: "gpu", Topology: []string{}},
	} {
		opts, err := options(t, strings.Fields(args)...)
		require.NoError(t, err)
		assert.Equal(t, want, opts.Lifecycle.WithDefaults().Sharing, args)
	}
}

func TestABadValueIsRefusedByItsFlag(t *testing.T) {
	for _, arg := range []string{
		"--tolerations=:NoSchedule", "--tolerations=a=b:noschedule", "--tolerations=a=b c", "--tolerations=a:NoSchedule-",
		"--tolerations=paddock.dev/closed", "--exempt-namespaces=*", "--helper-pod-patch=absent.yaml", "--pool=a in", "--cache-root=.",
		"--queue=research", "--max-after=0", "--max-notice=-1s", "--max-grace=0s", "--max-keep=0", "--pod-security=Baseline", "--pod-security=",
		"--node-type=", "--node-type=gpu=h100", "--topology=zone rack", "--topology=rack,rack", "--topology=node.kubernetes.io/instance-type",
		"--fair-share-half-life=-1d",
	} {
		name, _, _ := strings.Cut(arg, "=")
		_, err := options(t, arg)
		assert.ErrorContains(t, err, name, arg)
	}
}
