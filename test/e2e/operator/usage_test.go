//go:build e2e

package operator

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// billed returns the node-seconds of a namespace, from paddockctl's CSV.
func billed(t *testing.T, namespace string) (seconds float64) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(labtest.Run(t, labtest.Binary("paddockctl"), "usage", "-o", "csv"))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"day", "queue", "namespace", "type", "node_seconds"}, rows[0])
	for _, row := range rows[1:] {
		if row[2] == namespace {
			used, err := strconv.ParseFloat(row[4], 64)
			require.NoError(t, err)
			seconds += used
		}
	}
	return seconds
}

// watchHolds returns a function that waits until so many holds of a namespace have ended, and says how long
// they were. It goes by a watch of the Nodes, and so knows neither the records' times nor the operator's.
func watchHolds(t *testing.T, namespace string) func(holds int) time.Duration {
	t.Helper()
	nodes, err := labtest.Clientset(t).CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	ended := make(chan time.Duration, 100)
	go func() {
		since := map[string]time.Time{}
		for event := range nodes.ResultChan() {
			node, isNode := event.Object.(*corev1.Node)
			if !isNode {
				continue
			}
			r, _ := allocator.Decode(node.Annotations[paddock.ClaimAnnotation])
			switch from, wasHeld := since[node.Name]; {
			case r.Namespace == namespace && !wasHeld:
				since[node.Name] = time.Now()
			case r.Namespace != namespace && wasHeld:
				ended <- time.Since(from)
				delete(since, node.Name)
			}
		}
	}()
	return func(holds int) (sum time.Duration) {
		labtest.Eventually(t, "the watch has seen each release", func() error { return same(holds, len(ended)) })
		for range holds {
			sum += <-ended
		}
		return sum
	}
}

func TestUsageIsRightAcrossKills(t *testing.T) {
	// With no Lease, the next operator need not wait for that of the one that was killed.
	const noLease, namespace = "--leader-elect=false", "paddock-billed"
	operator := start(t, noLease)
	held := watchHolds(t, namespace)
	restart := func(meanwhile func()) {
		operator.Kill()
		meanwhile()
		operator = labtest.StartOperator(t, noLease)
	}
	// Nodes are held for long enough that the delay of a write on a busy machine is well within the tolerance.
	stayDown := func() {
		labtest.Consistently(t, 30*time.Second, "the nodes stay held", func() error { return same(namespace, record(t, "node-1").Namespace) })
	}

	t.Log("it is killed before it has counted a claim, and just after a release")
	labtest.ApplyCluster(t, "billed", "{nodes: {count: 3}}")
	labtest.WaitPhase(t, "billed", lifecycle.PhaseReady)
	restart(func() {
		stayDown()
		assert.Greater(t, billed(t, namespace), 90.0, "the report has the use up to now")
	})
	labtest.PatchCluster(t, "billed", `{"nodes": {"count": null, "names": ["node-1", "node-2"]}}`)
	waitState(t, "node-3", allocator.Idle)
	restart(stayDown)

	t.Log("it is killed while the cluster goes")
	labtest.WaitPhase(t, "billed", lifecycle.PhaseReady)
	labtest.Kubectl(t, "delete", "virtualcluster", "billed", "--wait=false")
	restart(func() {})
	labtest.DeleteCluster(t, "billed")
	want := held(3).Seconds()
	operator.Kill()
	got := billed(t, namespace)
	t.Logf("held for %.3f node-seconds, and billed for %.3f:\n%s", want, got, labtest.Run(t, labtest.Binary("paddockctl"), "usage"))
	assert.InEpsilon(t, want, got, 0.01)
}

func TestADamagedLedgerStopsNoCluster(t *testing.T) {
	operator := start(t)
	labtest.ApplyCluster(t, "first", "{nodes: {count: 3}}")
	labtest.WaitPhase(t, "first", lifecycle.PhaseReady)
	labtest.DeleteCluster(t, "first")
	inSystem := func(args ...string) string { return labtest.Kubectl(t, append(args, "-n", kube.DefaultNamespace)...) }
	const ledgers = "paddock.dev/usage-of,!paddock.dev/usage-day"
	for ledger := range strings.FieldsSeq(inSystem("get", "configmaps", "-l", ledgers, "-o", "name")) {
		inSystem("patch", ledger, "-p", `{"binaryData": null}`)
	}

	labtest.ApplyCluster(t, "unstored", "{nodes: {count: 3}}")
	labtest.WaitPhase(t, "unstored", lifecycle.PhaseReady)
	operator.WaitLog(t, "cannot be read, so restore or delete it")
	labtest.DeleteCluster(t, "unstored")
	inSystem("delete", "configmaps", "-l", ledgers)
	labtest.Eventually(t, "what was counted meanwhile is stored", func() error { return same(true, billed(t, "paddock-unstored") > 0) })
}

func TestATeamWithTheRoleViewSeesItsQueue(t *testing.T) {
	for _, node := range labtest.Nodes(t) {
		labtest.PatchNode(t, node.Name, `{"metadata": {"labels": {"node.kubernetes.io/instance-type": "h100"}}}`)
		t.Cleanup(func() {
			labtest.PatchNode(t, node.Name, `{"metadata": {"labels": {"node.kubernetes.io/instance-type": null}}}`)
		})
	}
	startTeam(t)
	const manifest = "{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: shared}, spec: %s}"
	for spec, fault := range map[string]string{
		"{weight: 0}": "spec.weight", "{types: {h100: {guaranteed: 3, max: 2}}}": "guaranteed is above max", "{types: {'h 100': {max: 1}}}": "value of a label",
	} {
		assert.ErrorContains(t, labtest.TryApply(t, fmt.Sprintf(manifest, spec)), fault)
	}
	labtest.ApplyQueue(t, "shared", "{namespaces: [tenant, outsider, missing], max: 2, weight: 3, types: {h100: {max: 2}}}")
	for _, c := range []struct {
		name  string
		phase lifecycle.Phase
	}{{"tenant/train", lifecycle.PhaseReady}, {"outsider/secret", lifecycle.PhasePending}, {"tenant/tune", lifecycle.PhasePending}} {
		labtest.ApplyCluster(t, c.name, "{queue: shared, duration: 1h, nodes: {count: 2}}")
		labtest.WaitPhase(t, c.name, c.phase)
	}

	asViewer := func(args ...string) string {
		return labtest.Kubectl(t, append([]string{"--as", viewer, "--namespace", tenant, "get"}, args...)...)
	}
	labtest.Eventually(t, "the team sees how its queue stands", func() error {
		return same("2 2 2 2 2 2 tune", asViewer("tq", "--field-selector=metadata.name=shared", "-o",
			"jsonpath={range .items[*].status}{.nodes} {.waiting} {.types.h100.nodes} {.limits.types.h100.max} {.own.nodes} {.line[1].position} {.line[*].cluster}{end}"))
	})
	labtest.Kubectl(t, "wait", "queues.paddock.dev/shared", "--for=jsonpath={.status.waiting}=2")
	labtest.Kubectl(t, "wait", "queues.paddock.dev/sales", "--for=jsonpath={.status.nodes}=0")
	all, queues := asViewer("tq", "-o", "yaml"), labtest.Kubectl(t, "get", "queues.paddock.dev")
	t.Logf("\n%s\n%s\n%s", queues, asViewer("tq"), all)
	assert.Regexp(t, `shared +2 +2 +(\d+% +)?3 +2 `, queues)
	for _, word := range []string{outsider, "secret", "sales"} {
		assert.NotContains(t, all, word)
	}
	for _, resource := range []string{"queues", "tickets"} {
		assert.False(t, may(t, viewer, "list", "paddock.dev", resource), resource)
	}
	assert.False(t, may(t, editor, "update", "paddock.dev", "tenantqueues"))

	labtest.Eventually(t, "nothing is written at rest", func() error {
		audit := labtest.StartAudit(t, labtest.OperatorUser)
		<-time.After(quiet)
		return same("[]", fmt.Sprint(audit.Writes(t)))
	})

	labtest.Kubectl(t, "patch", "queues.paddock.dev", "shared", "--type=merge", "-p", `{"spec": {"namespaces": ["outsider"]}}`)
	labtest.Eventually(t, "a namespace that is no longer listed no longer sees it", func() error {
		return same("tenantqueue.paddock.dev/research", asViewer("tq", "-o", "name"))
	})
}
