//go:build e2e

// Package demo runs test/lab/demo on a lab as it would run on somebody's own cluster.
package demo

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 2, Build: []string{labtest.OperatorPackage}})
}

// demo returns the command as it runs outside a lab, in a process group of its own as under a terminal.
func demo(t *testing.T, flags ...string) *exec.Cmd {
	args := append([]string{"--image", labtest.Busybox()}, flags...)
	cmd := exec.CommandContext(t.Context(), labtest.Path("test/lab/demo"), append(args, labtest.Binary("operator"))...)
	cmd.Env = append(os.Environ(), "LAB_DIR=", "LAB_REGISTRY=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// state describes all that the demo could leave behind.
func state(t *testing.T) []string {
	const kinds = "namespaces,crd,clusterroles,clusterrolebindings,pv,pods,serviceaccounts,validatingadmissionpolicies"
	lines := []string{
		labtest.Kubectl(t, "get", kinds, "-A", "-o", "name"),
		labtest.Kubectl(t, "get", "events", "-A", "--field-selector", "involvedObject.kind=VirtualCluster", "-o", "name"),
		labtest.Kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.labels}{.metadata.annotations}{.spec}{"\n"}{end}`),
		labtest.Kubectl(t, "config", "view"),
	}
	caches, err := filepath.Glob(labtest.VarLib("node-*", "paddock*"))
	require.NoError(t, err)
	return append(lines, caches...)
}

// requireNoTrace compares the cluster at the end of the test with how it is now.
func requireNoTrace(t *testing.T) {
	before := state(t)
	t.Cleanup(func() { assert.Equal(t, before, state(t)) })
}

func TestTheDemoRunsBesideOthersPodsAndLeavesNoTrace(t *testing.T) {
	labtest.PatchNode(t, "node-1", `{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
		"spec": {"taints": [{"key": "example.com/old", "effect": "PreferNoSchedule"}]}}`)
	resident := labtest.NewPod("default", "resident", labtest.Forever)
	resident.Spec.NodeName = "node-1"
	require.NoError(t, labtest.Client(t).Create(t.Context(), resident))
	requireNoTrace(t)

	out, err := demo(t, "--context", "lab").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `(?s)\nweights from \d.*etl +Ready +2 .*untolerated taint.*node-1 +Idle.*node-2 +Idle`, string(out))
	labtest.WaitPod(t, resident, corev1.PodRunning)
}

func TestCtrlCLeavesNoTraceEvenIfItIsPressedTwice(t *testing.T) {
	// One usable node is what kind has by default.
	labtest.Kubectl(t, "cordon", "node-2")
	t.Cleanup(func() { labtest.Kubectl(t, "uncordon", "node-2") })
	labtest.Kubectl(t, "wait", "node/node-2", "--for", "jsonpath={.spec.taints[0].key}="+corev1.TaintNodeUnschedulable)
	requireNoTrace(t)

	cmd := demo(t, "--context", "lab")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	presses := 0
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		t.Log(lines.Text())
		if strings.HasPrefix(lines.Text(), "== The team's pod") || strings.HasPrefix(lines.Text(), "== The demo removes") {
			require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
			presses++
		}
	}
	require.EqualError(t, cmd.Wait(), "exit status 130")
	assert.Equal(t, 2, presses)
}

func TestAFailureNamesItsCauseAndLeavesNoTrace(t *testing.T) {
	requireNoTrace(t)
	out, err := demo(t, "--context", "lab", "--image", labtest.Registry()+"/missing:1").CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `(?s)node-\d: \w*ImagePull.*the nodes cannot run \S+/missing:1`, string(out))
}

func TestTheDemoTouchesNoClusterUnaskedAndNoneThatHasPaddock(t *testing.T) {
	refused := func(t *testing.T, want string, flags ...string) {
		before := state(t)
		out, err := demo(t, flags...).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), want)
		assert.Equal(t, before, state(t))
	}
	t.Run("no context", func(t *testing.T) { refused(t, "name its context") })
	t.Run("an unknown context", func(t *testing.T) { refused(t, `cannot use the context "lba"`, "--context", "lba") })
	t.Run("a pool", func(t *testing.T) {
		labtest.AddToPool(t, "node-2")
		t.Cleanup(func() { labtest.Kubectl(t, "label", "node", "node-2", "paddock.dev/pool-") })
		refused(t, "Found:\nnode/node-2", "--context", "lab")
	})
	t.Run("a CRD", func(t *testing.T) {
		crd := labtest.Path("examples/operator/config/crd/paddock.dev_activechecks.yaml")
		labtest.Kubectl(t, "create", "-f", crd)
		t.Cleanup(func() { labtest.Kubectl(t, "delete", "-f", crd) })
		refused(t, "/activechecks.paddock.dev", "--context", "lab")
	})
}

// This comes last, since in a lab the demo leaves the guard's policies and the webhook's configuration.
func TestInALabTheDemoRunsTwoJobsInTurn(t *testing.T) {
	out := labtest.Run(t, labtest.Path("test/lab/demo"), labtest.Binary("operator"))
	assert.Regexp(t, `(?s)node-1 +\w+ +paddock-etl_job-first-.*number 1 in line.*NodesReleased.*\nweights from \d.*node-1 +Idle.*node-2 +Idle`, out)
}
