//go:build e2e

package chart

import (
	"encoding/base64"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/test/labtest"
)

// operatorFlags returns the default of each of the operator's flags, as its help shows it.
func operatorFlags(t *testing.T) map[string]string {
	help, err := exec.CommandContext(t.Context(), labtest.Binary("operator"), "--help").CombinedOutput()
	require.NoError(t, err)
	flags := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^  -(\S+).*\n.*?(?:\(default "?(.*?)"?\))?$`).FindAllStringSubmatch(string(help), -1) {
		flags[m[1]] = m[2]
	}
	return flags
}

func flagsOf(t *testing.T, all manifests) map[string]string {
	flags := map[string]string{}
	for _, arg := range all.pod(t).Spec.Containers[0].Args {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		flags[name] = value
	}
	return flags
}

func TestTheChartAndTheManualHaveEveryFlagOfTheOperator(t *testing.T) {
	t.Parallel()
	want := operatorFlags(t)
	manual, err := os.ReadFile(labtest.Path("docs/reference/flags.md"))
	require.NoError(t, err)
	for name := range want {
		assert.Contains(t, string(manual), "`--"+name+"`", "the manual lacks --%s", name)
	}
	delete(want, "kubeconfig") // A pod has its ServiceAccount.
	assert.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(flagsOf(t, render(t, everything)))))
}

func TestTheChartsDefaultsAreThoseOfTheManifests(t *testing.T) {
	t.Parallel()
	want := operatorFlags(t)
	kustomized := parse(t, labtest.Kubectl(t, "kustomize", labtest.Path("examples/operator/config")))
	maps.Copy(want, flagsOf(t, kustomized))
	want["namespace"], want["leader-elect"] = labtest.OperatorNamespace, "true"
	want["webhook-bind-address"] = ":9443"   // With kustomize, that takes the component.
	want["agent-image"] = "paddock-operator" // Kustomize cannot put an image's name into a flag, so an overlay adds this one.

	for name, value := range flagsOf(t, render(t, "--set", "karpenter.max=1,karpenter.nodeClaim.kind=NodeClaim")) {
		if d, err := duration.Parse(value); err == nil {
			value = d.String()
		}
		if name != "provision-max" && name != "karpenter-nodeclaim" {
			assert.Equal(t, want[name], value, name)
		}
	}
}

func TestTheOperatorAcceptsWhatTheChartMakesOfEveryValue(t *testing.T) {
	t.Parallel()
	all, root := render(t, everything), t.TempDir()
	pod := all.pod(t).Spec
	volumes := map[string]map[string]string{
		"files": get[corev1.ConfigMap](t, all, "ConfigMap/paddock-operator").Data,
		"slurm": {"token": "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sun": "slurm"}`)) + ".e30"},
	}
	for _, mount := range pod.Containers[0].VolumeMounts {
		require.NoError(t, os.MkdirAll(filepath.Join(root, mount.MountPath), 0o700))
		for name, text := range volumes[mount.Name] {
			require.NoError(t, os.WriteFile(filepath.Join(root, mount.MountPath, name), []byte(text), 0o600))
		}
	}
	args := []string{"--kubeconfig", filepath.Join(root, "absent")}
	for _, arg := range pod.Containers[0].Args {
		args = append(args, strings.Replace(arg, "=/etc/", "="+root+"/etc/", 1))
	}
	assert.Contains(t, args, `--cache-root=/mnt/$$(HOME)/a "b"`)
	// It looks for the cluster once it has accepted all flags and files.
	out, _ := exec.CommandContext(t.Context(), labtest.Binary("operator"), args...).CombinedOutput()
	assert.Contains(t, string(out), "operator: no cluster to connect to")
}

func TestTheGuardIsOnUnlessTheValuesTurnItOff(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "true", flagsOf(t, render(t))["guard"])
	assert.Equal(t, "false", flagsOf(t, render(t, "--set", "guard=false"))["guard"])
}

func TestTheOperatorCanStartOnTheIdleNodesOfAnExclusivePool(t *testing.T) {
	t.Parallel()
	idle := corev1.Toleration{Key: "paddock.dev/closed", Value: "idle", Effect: corev1.TaintEffectNoSchedule}
	assert.Equal(t, []corev1.Toleration{idle}, render(t).pod(t).Spec.Tolerations, "also once the flag is off again")
	assert.Equal(t, []corev1.Toleration{{Key: "role", Operator: corev1.TolerationOpExists}, idle}, render(t, everything).pod(t).Spec.Tolerations)
}

func TestTheWebhooksAskAKSToLeaveTheirSelectorsAlone(t *testing.T) {
	t.Parallel()
	webhooks := render(t, "--set", "webhook.enabled=true")["MutatingWebhookConfiguration/paddock-webhook"]
	assert.Equal(t, "true", webhooks.GetAnnotations()["admissions.enforcer/disabled"])
}

func TestTheWebhooksHearOfConfiguredKinds(t *testing.T) {
	t.Parallel()
	var hearing []string
	for _, hook := range get[admissionv1.MutatingWebhookConfiguration](t, render(t, everything), "MutatingWebhookConfiguration/paddock-webhook").Webhooks {
		if slices.Contains(hook.Rules[len(hook.Rules)-1].APIGroups, "example.com") {
			hearing = append(hearing, hook.Name)
		}
	}
	assert.Equal(t, []string{"workloads.jobs.paddock.dev", "workloads.place.paddock.dev"}, hearing)
}

func TestAnEditedFileRestartsThePods(t *testing.T) {
	t.Parallel()
	before := render(t, "--set", "helperPodPatch.metadata.labels.team=a").pod(t)
	after := render(t, "--set", "helperPodPatch.metadata.labels.team=b").pod(t)
	assert.NotEqual(t, before.Annotations, after.Annotations)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--set=image=":                   "set image",
		"--set=guards=true":              "guards",
		"--set=queue=research":           "queue",
		"--set=maxKeep=7y":               "maxKeep",
		"--set=maxGrace=0s":              "maxGrace",
		"--set=karpenter.max=3":          "both karpenter.nodeClaim and karpenter.max",
		"--set=slurm.url=http://slurm:1": "both slurm.url and slurm.tokenSecret",
		"--namespace=default":            "add --namespace paddock-system",
	} {
		_, complaint := tryRender(t, flag)
		assert.Contains(t, complaint, want, flag)
	}
}

func TestTheOperatorPrefersJustTheNodesThatAreOutsideThePool(t *testing.T) {
	t.Parallel()
	nodes := []labels.Set{{}, {"a.io/b": "x"}, {"a.io/b": "y"}, {"a.io/b": "z"}, {"a.io/b": ""}, {"a.io/b": "x", "main": "1"}, {"main": "1"}}
	for _, pool := range []string{"a.io/b", "!main", "a.io/b=x", "a.io/b=", "a.io/b == x, main", "a.io/b!=x", "a.io/b in (x, y),!main", "main,a.io/b notin (x)"} {
		selector, err := labels.Parse(pool)
		require.NoError(t, err)
		affinity := render(t, "--set-literal", "pool="+pool).pod(t).Spec.Affinity.NodeAffinity
		terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution)
		require.NoError(t, err, pool)
		for _, set := range nodes {
			var node corev1.Node
			node.Labels = set
			assert.Equal(t, !selector.Matches(set), terms.Score(&node) > 0, "pool %s, node %v", pool, set)
		}
	}
}
