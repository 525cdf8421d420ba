//go:build e2e

package isolation_test

// This file tests the fences as the operator sets them up with its default flags.

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

const enforce = "pod-security.kubernetes.io/enforce"

// site is a pool of its own, on which the guard has never been on.
type site struct {
	*testing.T
	pool     string
	operator *labtest.Process
}

func newSite(t *testing.T) *site {
	labtest.InstallOperator(t)
	forget := func() {
		labtest.Kubectl(t, "delete", "--ignore-not-found", "-n", labtest.OperatorNamespace, "configmap/paddock-guard-agents",
			"validatingadmissionpolicybinding/paddock-guard-v1."+labtest.OperatorNamespace)
	}
	forget()
	t.Cleanup(forget)
	return &site{T: t, pool: unique("pool")}
}

func (s *site) addNode() string {
	node := newNode(s.T, map[string]string{"pool": s.pool})
	labtest.Eventually(s, node+" is ready", func() error {
		if taints := labtest.Node(s, node).Spec.Taints; slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("its taints are %v", taints)
		}
		return nil
	})
	return node
}

// restart starts the operator, in place of any that runs.
func (s *site) restart(flags ...string) {
	if s.operator != nil {
		s.operator.Stop(s)
	}
	s.operator = labtest.StartOperator(s, append(flags, "--pool", "pool="+s.pool, "--queue", "builtin")...)
}

// acquire returns the name of a new cluster on the node, once it is Ready.
func (s *site) acquire(node, namespace string) string {
	name := unique("etl")
	labtest.ApplyCluster(s, name, fmt.Sprintf("{namespace: %s, nodes: {names: [%s]}}", namespace, node))
	labtest.WaitPhase(s, name, lifecycle.PhaseReady)
	return name
}

// up acquires a cluster with paddockctl, which ends once that is Ready.
func (s *site) up(name, node, namespace string) {
	up := exec.CommandContext(s.Context(), labtest.Binary("paddockctl"), "up", "-f", "-", "--pool", "pool="+s.pool, "--timeout", labtest.Patience.String())
	up.Stdin = strings.NewReader(labtest.ClusterManifest(name, fmt.Sprintf("{namespace: %s, nodes: {names: [%s]}}", namespace, node)))
	out, err := up.CombinedOutput()
	require.NoError(s, err, "%s", out)
}

func (s *site) release(name string) {
	labtest.Run(s, labtest.Binary("paddockctl"), "release", name, "--pool", "pool="+s.pool)
}

func (s *site) doctor() (report string, passed bool) {
	out, err := exec.CommandContext(s.Context(), labtest.Binary("paddockctl"), "doctor", "--pool", "pool="+s.pool).CombinedOutput()
	return string(out), err == nil
}

// addAgent returns a new namespace with a DaemonSet that tolerates every taint, for the nodes of a pool.
func (s *site) addAgent(prefix, pool string) string {
	name := newNamespace(s.T, prefix)
	labtest.Apply(s, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: agent}, spec: {
		selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {
			nodeSelector: {pool: %s}, terminationGracePeriodSeconds: 0, tolerations: [{operator: Exists}],
			containers: [{name: main, image: %q}]}}}}`, name, pool, labtest.Busybox()))
	s.Cleanup(func() { labtest.Kubectl(s, "delete", "-n", name, "daemonset/agent") })
	return name
}

// awaitAgent waits until the namespace's DaemonSet has a pod on the node.
func (s *site) awaitAgent(namespace, node string) {
	labtest.Eventually(s, "the agent of "+namespace+" is on "+node, func() error {
		if nodes := labtest.Kubectl(s, "get", "pods", "-n", namespace, "-o", "jsonpath={.items[*].spec.nodeName}"); !strings.Contains(nodes, node) {
			return fmt.Errorf("it is on %q", nodes)
		}
		return nil
	})
}

// awaitAdmitted waits until the API server admits, or the guard refuses, a namespace's pod on the node.
func (s *site) awaitAdmitted(namespace, node string, want bool) {
	s.Helper()
	labtest.Eventually(s, fmt.Sprintf("%s is admitted on %s: %v", namespace, node, want), func() error {
		err := tryPod(s.T, newPod(namespace, "probe", node))
		if want && err == nil || !want && err != nil && strings.Contains(err.Error(), "paddock-guard-") {
			return nil
		}
		return fmt.Errorf("the server answers %w", err)
	})
}

func TestByDefaultOnlyTheAgentsThatWereThereFirstPassTheGuard(t *testing.T) {
	s := newSite(t)
	node, other := s.addNode(), s.addNode()
	logs, devices := s.addAgent("logs", s.pool), s.addAgent("devices", "no-such-nodes-yet")
	team, laterTeam, laterTenant, shut := s.addAgent("team", "none"), s.addAgent("team", "none"), s.addAgent("tenant", "none"), s.addAgent("shut", "none")
	labtest.ApplyQueue(t, "first", "{namespaces: ["+team+"]}")
	s.awaitAgent(logs, node)
	report, _ := s.doctor()
	assert.Regexp(t, "exempt from the guard.*"+devices+".*"+logs, report, "doctor tells in advance")
	assert.NotContains(t, report, "DaemonSet "+logs)

	s.restart()
	etl := s.acquire(node, unique("tenant"))
	outsider := newNamespace(t, "outsider")
	s.awaitAdmitted(outsider, node, false)
	for _, namespace := range []string{logs, devices, laterTeam, laterTenant, shut} {
		require.NoError(t, tryPod(t, newPod(namespace, "probe", node)), namespace)
	}
	require.ErrorContains(t, tryPod(t, newPod(team, "probe", node)), denial)
	wildcard := newPod(outsider, "wildcard", "")
	wildcard.Spec.NodeSelector, wildcard.Spec.Tolerations = map[string]string{paddock.ClusterKey: etl}, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	assert.Empty(t, schedule(t, wildcard))
	labtest.Kubectl(t, "delete", "pods", "--all", "-n", logs)
	s.awaitAgent(logs, node)

	t.Log("a later DaemonSet is refused and named, also after a restart")
	late := s.addAgent("late", s.pool)
	labtest.WaitProblem(t, etl, "the agent", labtest.Mentions(node, "AgentRefused", late, "DaemonSet/agent"))
	s.restart()
	labtest.PatchCluster(t, etl, `{"ttl": "100h"}`)
	assert.Len(t, labtest.WaitPhase(t, etl, lifecycle.PhaseReady).Problems, 1)
	require.ErrorContains(t, tryPod(t, newPod(late, "probe", node)), denial)
	report, _ = s.doctor()
	assert.Contains(t, report, "FAIL  DaemonSet "+late+"/agent")
	assert.NotRegexp(t, "exempt from the guard.*("+late+"|"+team+")", report)
	setExempt(t, late, true)
	s.awaitAgent(late, node)
	labtest.WaitCluster(t, etl, "has no problem", func(s lifecycle.Status) bool { return len(s.Problems) == 0 })

	t.Log("a namespace that turns out to be a tenant's passes no more, also where a program that is not running keeps the list")
	unattended := s.addNode()
	s.up("unattended", unattended, unique("tenant"))
	awaitGuarded(t, unattended, true)
	require.NoError(t, tryPod(t, newPod(laterTeam, "probe", unattended)))
	labtest.ApplyQueue(t, "second", "{namespaces: ["+laterTeam+"]}")
	s.awaitAdmitted(laterTeam, node, false)
	s.awaitAdmitted(laterTeam, unattended, false)
	s.release("unattended")
	labtest.DeleteCluster(t, s.acquire(other, laterTenant))
	setExempt(t, shut, false)
	s.awaitAdmitted(shut, node, false)
	require.ErrorContains(t, tryPod(t, newPod(laterTenant, "probe", node)), denial)
	require.NoError(t, tryPod(t, newPod(logs, "probe", node)))
	labtest.DeleteCluster(t, etl)
}

func TestAGuardThatAnEarlierVersionHadOnOpensToNoAgent(t *testing.T) {
	s := newSite(t)
	node, agent := s.addNode(), s.addAgent("shut", "none")
	// A guard that spares no agents leaves what the earlier versions left: a binding, and no record.
	earlier, _ := startGuard(t)
	setGuard(t, earlier, newOwner("", "etl"), "tenant", unique("node"))

	s.restart()
	etl := s.acquire(node, unique("tenant"))
	awaitGuarded(t, node, true)
	require.ErrorContains(t, tryPod(t, newPod(agent, "probe", node)), denial)
	labtest.DeleteCluster(t, etl)
}

func TestTurningTheGuardOffLeavesNoListAndOnAgainLocksOutNoAgent(t *testing.T) {
	s := newSite(t)
	node := s.addNode()
	s.restart()
	etl := s.acquire(node, unique("tenant"))
	awaitGuarded(t, node, true)

	s.restart("--guard=false")
	awaitGuarded(t, node, false)
	labtest.Kubectl(t, "wait", "-n", labtest.OperatorNamespace, "configmap/paddock-guard-agents", "--for", "jsonpath={.data._off}=true")
	agent := s.addAgent("logs", "none")

	s.restart()
	awaitGuarded(t, node, true)
	require.NoError(t, tryPod(t, newPod(agent, "probe", node)))
	labtest.DeleteCluster(t, etl)
}

func TestAnExclusivePoolTakesPodsOnlyThroughAClusterUntilTheFlagIsOff(t *testing.T) {
	s := newSite(t)
	node, logs := s.addNode(), s.addAgent("logs", s.pool)
	outsider, tenant := newNamespace(t, "outsider"), newNamespace(t, "tenant")
	s.restart("--exclusive")
	s.awaitAdmitted(outsider, node, false)
	labtest.Kubectl(t, "wait", "node/"+node, "--for", "jsonpath={.spec.taints[0].value}=idle")
	require.ErrorContains(t, tryPod(t, newPod(tenant, "probe", node)), "is in a pool that is only for clusters")
	require.NoError(t, tryPod(t, newPod(outsider, "probe", newNode(t, nil))), "outside the pool")

	t.Log("a node that joins is closed too, but not to the agents that were there first")
	joined := s.addNode()
	s.awaitAdmitted(outsider, joined, false)
	s.awaitAgent(logs, joined)
	late := s.addAgent("late", s.pool)
	labtest.Eventually(t, "the later agent, which tolerates every taint, is named", func() error {
		if log := s.operator.Log(t); !strings.Contains(log, "AgentRefused") || !strings.Contains(log, late) {
			return errors.New(log)
		}
		return nil
	})

	t.Log("a helper pod passes for its author, and not for its label")
	labtest.Kubectl(t, "create", "rolebinding", "edit", "-n", outsider, "--clusterrole=edit", "--serviceaccount="+outsider+":default")
	waitAllowed(t, outsider, "default", "create", "pods", true)
	user, err := client.New(labtest.ConfigFor(t, outsider, "default"), client.Options{})
	require.NoError(t, err)
	helper := newPod(outsider, "helper", node)
	helper.Labels = map[string]string{"paddock.dev/task": "pull"}
	require.ErrorContains(t, user.Create(t.Context(), helper.DeepCopy(), client.DryRunAll), "only for clusters")
	require.NoError(t, tryPod(t, helper))

	t.Log("a cluster's node takes its tenant's pods, and is closed to them again once it is released")
	etl := s.acquire(node, tenant)
	assert.Equal(t, node, schedule(t, placed(tenant, paddock.Owner{Name: etl})))
	require.ErrorContains(t, tryPod(t, newPod(outsider, "probe", node)), denial)
	require.ErrorContains(t, tryPod(t, newPod(tenant, "probe", joined)), "only for clusters")
	labtest.DeleteCluster(t, etl)
	require.ErrorContains(t, tryPod(t, newPod(tenant, "probe", node)), "only for clusters")
	assert.NotContains(t, labtest.Kubectl(t, "get", "pods", "-n", late, "-o", "jsonpath={.items[*].spec.nodeName}"), node)

	t.Log("another manager takes a node once the operator and its settings are gone")
	s.operator.Stop(t)
	labtest.Kubectl(t, "delete", "configmap", "-n", labtest.OperatorNamespace, "paddock-operator-settings")
	s.up(etl, joined, tenant)
	s.awaitAdmitted(tenant, joined, true)
	s.release(etl)

	s.operator = nil
	s.restart()
	s.awaitAdmitted(outsider, node, true)
	s.awaitAgent(late, node)
}

func hostPathPod(namespace string) *corev1.Pod {
	pod := newPod(namespace, "reader", "")
	pod.Spec.Volumes = []corev1.Volume{{Name: "caches", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/paddock"}}}}
	return pod
}

func awaitLevel(t *testing.T, name, want string) {
	t.Helper()
	labtest.Eventually(t, name+" enforces "+want, func() error {
		if level := read(t, namespace(name)).Labels[enforce]; level != want {
			return fmt.Errorf("it enforces %q", level)
		}
		return nil
	})
}

func TestTheNamespacesThatPaddockCreatedRefuseHostPathUnlessAnAdministratorAllowsIt(t *testing.T) {
	s := newSite(t)
	// An earlier version has created this one and disowned it since.
	left := namespace(unique("left"))
	require.NoError(t, labtest.Client(t).Create(context.Background(), left, client.FieldOwner("paddock")))
	created, allowed, existing := unique("created"), unique("allowed"), newNamespace(t, "existing")
	s.restart()
	clusters := []string{s.acquire(s.addNode(), created), s.acquire(s.addNode(), allowed), s.acquire(s.addNode(), existing)}
	labtest.Namespace(t, created)
	require.ErrorContains(t, tryPod(t, hostPathPod(created)), `violates PodSecurity "baseline`)
	awaitLevel(t, left.Name, "baseline")

	t.Log("a level that is missing is set, and the flag moves only those that Paddock has set")
	labtest.Kubectl(t, "label", "namespace", created, enforce+"-")
	awaitLevel(t, created, "baseline")
	labtest.Kubectl(t, "label", "namespace", allowed, "--overwrite", enforce+"=privileged")
	s.restart("--pod-security", "restricted")
	awaitLevel(t, created, "restricted")

	report, passed := s.doctor()
	assert.False(t, passed)
	assert.Contains(t, report, "FAIL  the tenant's namespace "+allowed+" allows hostPath")
	assert.Contains(t, report, "FAIL  the tenant's namespace "+existing+" allows hostPath")
	assert.NotContains(t, report, created)

	for _, name := range clusters {
		labtest.DeleteCluster(t, name)
	}
	for name, want := range map[string]string{created: "restricted", allowed: "privileged", existing: ""} {
		assert.Equal(t, want, read(t, namespace(name)).Labels[enforce], name)
	}
}
