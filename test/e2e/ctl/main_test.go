//go:build e2e

// Package ctl tests paddockctl and package lifecycle/service on real nodes.
package ctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 3, Build: []string{"./examples/paddockctl", labtest.OperatorPackage}})
}

// user has the rights that doctor asks for, and no more.
const user = "system:serviceaccount:default:ctl"

var (
	setUpOnce sync.Once
	asUser    string
	asAdmin   = "--kubeconfig=" + filepath.Join(labtest.Dir(), "kubeconfig")
)

func setUp(t *testing.T) {
	t.Helper()
	labtest.AddToPool(t)
	setUpOnce.Do(func() {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "ctl"}, Rules: kubeengine.Rules(kubeengine.Options{})}
		require.NoError(t, labtest.Client(t).Create(t.Context(), role))
		labtest.Kubectl(t, "create", "serviceaccount", "ctl")
		labtest.Kubectl(t, "create", "clusterrolebinding", "ctl", "--clusterrole=ctl", "--user="+user)
		asUser = "--kubeconfig=" + labtest.Kubeconfig(t, labtest.ConfigFor(t, "default", "ctl"))
	})
}

// command is a run of paddockctl. A later flag wins over an earlier one.
type command struct {
	*exec.Cmd
	stdout bytes.Buffer
	log    string
}

func start(t *testing.T, stdin string, args ...string) *command {
	t.Helper()
	args = append([]string{asUser, "--helper-image", labtest.Busybox(), "--timeout", labtest.Patience.String()}, args...)
	c := &command{Cmd: exec.CommandContext(t.Context(), labtest.Binary("paddockctl"), args...), log: filepath.Join(t.TempDir(), "stderr")}
	log, err := os.Create(c.log)
	require.NoError(t, err)
	defer log.Close()
	c.Stdin, c.Stdout, c.Stderr = strings.NewReader(stdin), &c.stdout, log
	require.NoError(t, c.Start())
	return c
}

func (c *command) stderr(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(c.log)
	require.NoError(t, err)
	return string(text)
}

// exits waits for the end, and returns both outputs.
func (c *command) exits(t *testing.T, code int) (stdout, stderr string) {
	t.Helper()
	_ = c.Wait()
	stdout, stderr = c.stdout.String(), c.stderr(t)
	t.Logf("paddockctl %s\n%s%s", strings.Join(c.Args[6:], " "), stderr, stdout)
	if c.ProcessState.ExitCode() != code {
		labtest.Dump(t)
		t.Fatalf("paddockctl ended with %v, not with exit status %d", c.ProcessState, code)
	}
	return stdout, stderr
}

// waitFor returns once the command has shown some text.
func (c *command) waitFor(t *testing.T, text string) {
	t.Helper()
	labtest.Eventually(t, "paddockctl shows "+text, func() error {
		if log := c.stderr(t); !strings.Contains(log, text) {
			return errors.New(log)
		}
		return nil
	})
}

// interruptAt presses Ctrl-C once the command has shown some text.
func (c *command) interruptAt(t *testing.T, text string) {
	t.Helper()
	c.waitFor(t, text)
	require.NoError(t, c.Process.Signal(os.Interrupt))
	_, stderr := c.exits(t, 130)
	assert.Contains(t, stderr, "the same command resumes")
}

func succeeds(t *testing.T, stdin string, args ...string) (stdout string) {
	t.Helper()
	stdout, _ = start(t, stdin, args...).exits(t, 0)
	return stdout
}

func fails(t *testing.T, stdin string, args ...string) (output string) {
	t.Helper()
	stdout, stderr := start(t, stdin, args...).exits(t, 1)
	return stdout + stderr
}

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: VirtualCluster\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

func warmups(script string) string {
	return fmt.Sprintf("warmups: [{name: data, image: %q, mountPath: /cache, command: [sh, -c, %q]}]", labtest.Busybox(), script)
}

func record(t *testing.T, node string) allocator.Record {
	t.Helper()
	r, err := allocator.Decode(labtest.Node(t, node).Annotations[paddock.ClaimAnnotation])
	require.NoError(t, err)
	return r
}

func cacheFile(t *testing.T, node, name string) string {
	t.Helper()
	return filepath.Join(labtest.Cache(t, node, "data"), name)
}

// assertNothingIsLeft waits only for what Kubernetes has been told to delete.
func assertNothingIsLeft(t *testing.T) {
	t.Helper()
	for _, node := range labtest.Nodes(t) {
		assert.Empty(t, node.Spec.Taints, node.Name)
		assert.NotContains(t, node.Labels, paddock.ClusterKey)
		assert.NotContains(t, node.Annotations, paddock.ClaimAnnotation)
		assert.NotContains(t, fmt.Sprint(node.Status.Conditions), "paddock.dev/")
		caches, err := filepath.Glob(labtest.VarLib(node.Name, "paddock", "*"))
		require.NoError(t, err)
		assert.Empty(t, caches)
	}
	labtest.Eventually(t, "Paddock's objects are gone", func() error {
		const marks = `jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.labels}{"\n"}{end}`
		for line := range strings.Lines(labtest.Kubectl(t, "get", "pods,pv,pvc,configmaps,serviceaccounts,namespaces", "-A", "-o", marks)) {
			isMeantToLast := strings.HasPrefix(line, "Namespace paddock-system ") || strings.HasPrefix(line, "ConfigMap paddock-usage-")
			if strings.Contains(line, "paddock.dev/") && !isMeantToLast {
				return errors.New(line)
			}
		}
		return nil
	})
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	t.Cleanup(cancel)
	return ctx
}
