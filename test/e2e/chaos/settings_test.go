//go:build e2e

package chaos_test

// This file has other managers beside the operator, which are given no flag or option of the pool's.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

func ctl(t *testing.T, args ...string) *labtest.Process {
	t.Helper()
	return labtest.Start(t, labtest.Binary("paddockctl"), args...)
}

func ctlUp(t *testing.T, name, spec string, flags ...string) *labtest.Process {
	t.Helper()
	file := filepath.Join(t.TempDir(), name+".yaml")
	manifest := fmt.Sprintf("{apiVersion: paddock.dev/v1alpha1, kind: VirtualCluster, metadata: {name: %s}, spec: {%s}}", name, spec)
	require.NoError(t, os.WriteFile(file, []byte("---\n"+manifest), 0o600))
	return ctl(t, append([]string{"up", "-f", file}, flags...)...)
}

func succeeds(t *testing.T, p *labtest.Process) (output string) {
	t.Helper()
	require.NoError(t, p.Wait(t), p.Log(t))
	return p.Log(t)
}

func fails(t *testing.T, p *labtest.Process) (output string) {
	t.Helper()
	require.Error(t, p.Wait(t), p.Log(t))
	return p.Log(t)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func openService(t *testing.T, config *rest.Config) *service.Service {
	t.Helper()
	svc, err := service.Open(patient(t), config, service.Options{Manager: "trainer"})
	require.NoError(t, err)
	t.Cleanup(svc.Close)
	return svc
}

func onNodes(name string, nodes ...string) service.Request {
	return service.Request{Name: name, Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Names: nodes}}}
}

// waitForSettings waits until a manager with no options would find some that satisfy ok.
func waitForSettings(t *testing.T, ok func(kubeengine.Resolved) bool) {
	t.Helper()
	labtest.Eventually(t, "the settings are published", func() error {
		found, err := kubeengine.Resolve(t.Context(), labtest.Config(t), kubeengine.Options{})
		if err == nil && (found.Publisher == "" || !ok(found)) {
			err = fmt.Errorf("they are %+v", found)
		}
		return err
	})
}

func startPublisher(t *testing.T, flags ...string) *labtest.Process {
	t.Helper()
	operator := labtest.StartOperator(t, flags...)
	waitForSettings(t, func(kubeengine.Resolved) bool { return true })
	return operator
}

func waitForTickets(t *testing.T, count int) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint("there are tickets for ", count), func() error {
		if names := strings.Fields(labtest.Kubectl(t, "get", "tickets", "-o", "name")); len(names) != count {
			return fmt.Errorf("there are %v", names)
		}
		return nil
	})
}

func TestACommandAndAServiceWaitTheirTurnInTheOperatorsQueue(t *testing.T) {
	pool := newPool(t)
	labtest.ApplyQueue(t, queue.Default, "{max: 3}")
	svc := openService(t, labtest.Config(t)) // It notices what is published later.
	startPublisher(t)
	labtest.ApplyCluster(t, "holder", "{"+simulated(2)+"}")
	labtest.WaitPhase(t, "holder", lifecycle.PhaseReady)
	labtest.ApplyCluster(t, "first", "{"+simulated(2)+"}")
	labtest.WaitCluster(t, "first", "is over quota", func(s lifecycle.Status) bool { return s.Queue != nil && s.Queue.Reason == queue.OverQuota })

	command := ctlUp(t, "second", simulated(2))
	command.WaitLog(t, string(queue.OverQuota))
	// The lab's nodes cannot pull the default helper image, which a cache needs.
	request := onNodes("third", realNodes...)
	request.Spec.Warmups = []warmup.Spec{{Name: "data", Image: labtest.Busybox(), Command: []string{"true"}, MountPath: "/cache"}}
	acquired := make(chan error, 1)
	go func() {
		_, err := svc.Acquire(t.Context(), request, nil)
		acquired <- err
	}()
	waitForTickets(t, 4)

	holdsAlone := func(name string) {
		t.Helper()
		held := holdings(t)
		require.Len(t, held, 1)
		require.Len(t, held[name], 2)
	}
	holdsAlone("holder")
	labtest.DeleteCluster(t, "holder")
	labtest.WaitPhase(t, "first", lifecycle.PhaseReady)
	holdsAlone("first")
	labtest.DeleteCluster(t, "first")
	succeeds(t, command)
	holdsAlone("second")
	succeeds(t, ctl(t, "release", "second"))
	select {
	case err := <-acquired:
		require.NoError(t, err)
	case <-patient(t).Done():
		labtest.Dump(t)
		t.Fatal("the service's cluster never became ready")
	}
	require.NoError(t, svc.Release(patient(t), "third", nil))
	pool.requireClean(t)
}

func requireCheck(t *testing.T, spec string) {
	t.Helper()
	labtest.Apply(t, "{apiVersion: paddock.dev/v1alpha1, kind: ActiveCheck, metadata: {name: disk}, spec: {required: true, "+spec+"}}")
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "activecheck", "disk", "--ignore-not-found") })
}

func TestARequiredCheckKeepsANodeClosedForACommand(t *testing.T) {
	pool := newPool(t)
	script := func(script string) string {
		return fmt.Sprintf("pod: {image: %q, command: [sh, -c, %q]}", labtest.Busybox(), script)
	}
	requireCheck(t, script("echo the disk is read-only; exit 1"))
	startPublisher(t)
	labtest.ApplyCluster(t, "first", "{nodes: {names: [node-1]}}")
	labtest.WaitCheck(t, "disk", "has failed", func(s check.Status) bool { return s.FailedNodes == 1 })
	labtest.DeleteCluster(t, "first")

	command := ctlUp(t, "second", "nodes: {names: [node-1]}")
	command.WaitLog(t, "the disk is read-only")
	assert.Equal(t, allocator.Preparing, record(t, "node-1").State)

	t.Log("the command follows an edit of the check")
	requireCheck(t, script("true"))
	succeeds(t, command)
	succeeds(t, ctl(t, "release", "second"))

	t.Log("it claims nothing under a check that it cannot run")
	requireCheck(t, `custom: {backend: bespoke}`)
	labtest.Eventually(t, "a plan is refused", func() error {
		plan := ctlUp(t, "third", simulated(1), "--dry-run")
		if plan.Wait(t) == nil || !strings.Contains(plan.Log(t), `require check "disk", and this program has no "bespoke" backend`) {
			return errors.New(plan.Log(t))
		}
		return nil
	})
	labtest.Kubectl(t, "delete", "activecheck", "disk")
	pool.requireClean(t)
}

func TestACommandQuarantinesANodeThatFailsARequiredCheck(t *testing.T) {
	pool := newPool(t)
	requireCheck(t, fmt.Sprintf(`reactions: {quarantine: true}, pod: {image: %q, command: [sh, -c, 'test $NODE_NAME != node-1']}`, labtest.Busybox()))
	startPublisher(t)
	output := succeeds(t, ctlUp(t, "etl", "nodes: {count: 1, selector: {matchExpressions: [{key: lab/simulated, operator: DoesNotExist}]}}"))
	assert.Equal(t, []string{"node-2"}, holdings(t)["etl"])
	assert.Contains(t, output, "node node-1 is quarantined")
	succeeds(t, ctl(t, "release", "etl"))
	succeeds(t, ctl(t, "unquarantine", "node-1"))
	assert.Equal(t, allocator.Idle, record(t, "node-1").State)
	labtest.Kubectl(t, "delete", "activecheck", "disk")
	succeeds(t, ctl(t, "release", "--orphaned"))
	pool.requireClean(t)
}

func TestACommandThatIsToldOtherwiseOnlyReleases(t *testing.T) {
	pool := newPool(t)
	succeeds(t, ctlUp(t, "early", simulated(1), "--cache-root=/var/lib/early"))
	startPublisher(t, "--max-keep=1d")

	for flag, difference := range map[string]string{
		"--max-keep=7d":               `the longest keep is "24h0m0s", not "168h0m0s"`,
		"--guard=false":               `the guard is "on", not "off"`,
		"--pool=lab/simulated":        `the selector is "paddock.dev/pool", not "lab/simulated"`,
		"--exempt-namespaces=tenants": `the list of exempt namespaces is "", not "tenants"`,
	} {
		assert.Contains(t, fails(t, ctlUp(t, "rude", simulated(1), flag)), difference)
	}
	assert.Contains(t, fails(t, ctl(t, "doctor", "--max-keep=2d")), "no nodes can be claimed")
	assert.Len(t, holdings(t), 1)

	succeeds(t, ctl(t, "release", "early", "--cache-root=/var/lib/early", "--force"))
	pool.requireClean(t)
}

func TestAnOperatorInAnotherNamespaceIsFoundAndNoCopyOfItsSettingsIs(t *testing.T) {
	pool := newPool(t)
	labtest.Namespace(t, "platform")
	operator := startPublisher(t, "--namespace=platform", "--kubeconfig="+os.Getenv("KUBECONFIG"), "--pool=kubernetes.io/hostname="+sim(7))
	succeeds(t, ctlUp(t, "etl", "nodes: {count: 1}"))
	assert.Equal(t, map[string][]string{"etl": {sim(7)}}, holdings(t))
	succeeds(t, ctl(t, "release", "etl"))

	t.Log("a waiter is told that nobody schedules, and what to do")
	operator.Stop(t)
	waiter := ctlUp(t, "etl", "nodes: {count: 1}")
	waiter.WaitLog(t, "nobody schedules the pool")
	waiter.WaitLog(t, "kubectl delete configmap -n platform paddock-operator-settings")
	assert.Empty(t, holdings(t))
	stored := labtest.Kubectl(t, "get", "configmap", "-n", "platform", "paddock-operator-settings", "-o", `jsonpath={.data.settings\.yaml}`)
	labtest.Kubectl(t, "delete", "configmap", "-n", "platform", "paddock-operator-settings")
	succeeds(t, waiter)
	succeeds(t, ctl(t, "release", "etl"))

	t.Log("settings count neither in another namespace, nor in a later one of the same name")
	labtest.Kubectl(t, "delete", "namespace", "platform")
	for _, namespace := range []string{"platform", "copycat"} {
		labtest.Namespace(t, namespace)
		labtest.Kubectl(t, "create", "configmap", "-n", namespace, "paddock-operator-settings", "--from-literal=settings.yaml="+stored)
	}
	found, err := kubeengine.Resolve(t.Context(), labtest.Config(t), kubeengine.Options{})
	require.NoError(t, err)
	assert.Empty(t, found.Publisher)
	pool.requireClean(t)
}

func TestADisjointPoolHasItsOwnSettingsAndLine(t *testing.T) {
	pool := newPool(t)
	startPublisher(t, "--pool=lab/simulated")
	apart := []string{"--pool=kubernetes.io/hostname=node-2", "--max-keep=1h"}
	succeeds(t, ctlUp(t, "first", "nodes: {count: 1}", apart...))
	second := ctlUp(t, "second", "nodes: {count: 1}", apart...)
	second.WaitLog(t, string(queue.WaitingForNodes))

	// By the time that this is ready, the operator has seen the waiter's ticket.
	labtest.ApplyCluster(t, "later", "{nodes: {count: 1}}")
	labtest.WaitPhase(t, "later", lifecycle.PhaseReady)
	assert.NotContains(t, holdings(t), "second")
	succeeds(t, ctl(t, append(apart, "release", "first")...))
	succeeds(t, second)
	assert.Equal(t, []string{"node-2"}, holdings(t)["second"])
	succeeds(t, ctl(t, append(apart, "release", "second")...))
	labtest.DeleteCluster(t, "later")
	pool.requireClean(t)
}

func TestAServiceThatMayNotReadTheQueueIsToldSoAndPassesNobody(t *testing.T) {
	newPool(t)
	rules := slices.DeleteFunc(kubeengine.Rules(kubeengine.Options{}), func(rule rbacv1.PolicyRule) bool {
		return rule.APIGroups[0] == "paddock.dev" || rule.APIGroups[0] == "coordination.k8s.io"
	})
	labtest.Create(t, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "outdated"}, Rules: rules})
	labtest.Kubectl(t, "create", "serviceaccount", "outdated")
	labtest.Kubectl(t, "create", "clusterrolebinding", "outdated", "--clusterrole=outdated", "--serviceaccount=default:outdated")
	earlier := openService(t, labtest.Config(t))
	_, err := earlier.Acquire(patient(t), onNodes("held", sim(1)), nil)
	require.NoError(t, err)
	earlier.Close()
	labtest.Kubectl(t, "delete", "tickets", "--all")

	svc := openService(t, labtest.ConfigFor(t, "default", "outdated"))
	_, err = svc.Acquire(patient(t), onNodes("train", sim(2)), nil)
	require.ErrorIs(t, err, service.ErrRefused)
	assert.ErrorContains(t, err, "grant this program the rights of today's kubeengine.Rules")
	require.NoError(t, svc.Release(patient(t), "held", nil))
	assert.Empty(t, holdings(t))
}
