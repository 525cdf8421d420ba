//go:build e2e

package peers

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kueue"
	"github.com/paddock/paddock/allocator/queue/queuetest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

const kueueVersion = "kueue.x-k8s.io/v1beta2"

// flavor is a ResourceFlavor's spec, and a ClusterQueue's quota of it.
type flavor struct {
	spec  string
	quota int32
}

// addKueueQueue creates a ClusterQueue, and a LocalQueue of the same name. It counts resource.
func addKueueQueue(t *testing.T, namespace, name, resource string, flavors ...flavor) {
	t.Helper()
	var quotas []string
	for i, f := range flavors {
		applyf(t, "{apiVersion: %s, kind: ResourceFlavor, metadata: {name: %s-%d}, spec: {%s}}", kueueVersion, name, i, f.spec)
		quotas = append(quotas, fmt.Sprintf("{name: %s-%d, resources: [{name: %s, nominalQuota: %d}]}", name, i, resource, f.quota))
	}
	applyf(t, `
apiVersion: %[1]s
kind: ClusterQueue
metadata: {name: %[2]s}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [%[4]s], flavors: [%[5]s]}]
---
{apiVersion: %[1]s, kind: LocalQueue, metadata: {namespace: %[3]s, name: %[2]s}, spec: {clusterQueue: %[2]s}}
`, kueueVersion, name, namespace, resource, strings.Join(quotas, ", "))
}

type kueueHarness struct{ config *rest.Config }

func (h kueueHarness) NewBackend(t *testing.T) queue.Backend { return start(t, h.config, kueue.New) }

func (kueueHarness) AddQueue(t *testing.T, name string, limit int32) {
	addKueueQueue(t, kube.DefaultNamespace, name, "pods", flavor{quota: limit})
}

func kueueAccount(t *testing.T) *rest.Config {
	labtest.StartKueue(t)
	return account(t, "", kueue.Rules())
}

// kueuePool returns a pool, and the name of a queue with these flavors.
func kueuePool(t *testing.T, size int, flavors ...flavor) (*pool, string) {
	config := kueueAccount(t)
	name := conformance.Name()
	addKueueQueue(t, kube.DefaultNamespace, name, "pods", flavors...)
	return newPool(t, start(t, config, kueue.New), size), name
}

func (c cluster) workloads() []*unstructured.Unstructured {
	return list(c.t, kueueVersion, "Workload", func(w *unstructured.Unstructured) bool { return strings.HasPrefix(w.GetName(), c.owner.Name) })
}

// awaitUsage waits until Kueue itself counts so many nodes of each of a queue's flavors.
func awaitUsage(t *testing.T, name string, want ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		clusterQueue := &unstructured.Unstructured{Object: map[string]any{"apiVersion": kueueVersion, "kind": "ClusterQueue"}}
		require.NoError(c, labtest.Client(t).Get(t.Context(), client.ObjectKey{Name: name}, clusterQueue))
		flavors, _, _ := unstructured.NestedSlice(clusterQueue.Object, "status", "flavorsReservation")
		var totals []string
		for _, f := range flavors {
			resource := f.(map[string]any)["resources"].([]any)[0]
			totals = append(totals, fmt.Sprint(resource.(map[string]any)["total"]))
		}
		assert.Equal(c, want, totals)
	})
}

func (c cluster) awaitMessage(reason queue.Reason, words string) verdict {
	c.t.Helper()
	return c.await(fmt.Sprintf("it is %s and says %q", reason, words), func(v verdict) bool { return v.Reason == reason && strings.Contains(v.Message, words) })
}

func urgent(t *queue.Ticket) { t.Terms.Priority = 10 }

func TestKueueConforms(t *testing.T) {
	t.Parallel()
	config := kueueAccount(t)
	queuetest.Run(t, kueueHarness{config})
}

func TestKueueAdmitsWithinQuotaAndSaysWhyOthersWait(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 4, flavor{quota: 3})
	holder := pool.ask(name, 2, urgent)
	assert.Len(t, holder.claim(), 2)

	second, first := pool.ask(name, 2), pool.ask(name, 2, urgent)
	assert.Equal(t, 1, first.awaitMessage(queue.OverQuota, "insufficient unused quota for pods").Position)
	assert.Equal(t, 2, second.awaitReason(queue.OverQuota).Position)

	holder.release()
	assert.Empty(t, holder.workloads())
	assert.Len(t, first.claim(), 2)
	second.awaitReason(queue.OverQuota)
	awaitUsage(t, name, "2")
}

func TestKueueSaysWhatCanNeverStart(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 4, flavor{spec: "nodeLabels: {gpu: a100}", quota: 3})
	ofCPUs := conformance.Name()
	addKueueQueue(t, kube.DefaultNamespace, ofCPUs, "cpu", flavor{quota: 3})

	stubborn := pool.ask(name, 1, func(t *queue.Ticket) { t.Terms.Preemptible = false })
	for words, c := range map[string]cluster{
		"set preemptible":                  stubborn,
		"LocalQueue paddock doesn't exist": pool.ask("", 1),
		"maximum capacity":                 pool.ask(name, 4),
		"has no quota of pods":             pool.ask(ofCPUs, 1),
		"doesn't match node affinity": pool.ask(name, 1, func(t *queue.Ticket) {
			t.Request.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": "h100"}}
		}),
	} {
		v := c.awaitMessage(queue.Unsatisfiable, words)
		assert.Empty(t, v.Nodes)
		assert.Zero(t, v.Position)
	}
	assert.Empty(t, stubborn.workloads())
}

func TestKueueCountsAClusterAsItGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 8, flavor{quota: 5})
	c := pool.ask(name, 2)
	c.claim()
	c.grow(1, 9)
	assert.Len(t, c.claim(), 3, "as many extra nodes as the quota has room for")
	assert.Len(t, c.workloads(), 3)
	awaitUsage(t, name, "5")

	waiter := pool.ask(name, 1)
	waiter.awaitReason(queue.OverQuota)
	c.shrink("n4")
	assert.Equal(t, []string{"n4"}, waiter.claim())

	c.shrink("n1", "n2", "n3")
	awaitUsage(t, name, "2")
	assert.Len(t, c.workloads(), 1)

	t.Log("extra quota for which there are no nodes goes back")
	pool.nodes = pool.nodes[:2]
	c.grow(1, 2)
	assert.Equal(t, []string{"n1"}, c.claim())
	awaitUsage(t, name, "3")
}

func TestKueuePreemptsNobodyForExtraNodesAndThenGuardsThem(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 6, flavor{quota: 5})
	bystander := pool.ask(name, 2)
	bystander.claim()
	c := pool.ask(name, 1, urgent, func(t *queue.Ticket) { t.Request.Extra = 4 })
	assert.Len(t, c.claim(), 3)
	assert.Nil(t, bystander.settle().Notice)

	t.Log("the extra nodes have the cluster's priority, so one that is below it takes the bystander's")
	pool.ask(name, 2, func(t *queue.Ticket) { t.Terms.Priority = 5 })
	bystander.takeNotice()
	assert.Nil(t, c.settle().Notice)
}

// backdateAdmission makes Kueue's waitForPodsReady run out for a cluster's Workload, once that is admitted.
func (c cluster) backdateAdmission() {
	c.t.Helper()
	eventually(c.t, func(collect *assert.CollectT) {
		w := c.workloads()[0]
		conditions, _, _ := unstructured.NestedSlice(w.Object, "status", "conditions")
		at := slices.IndexFunc(conditions, func(condition any) bool {
			fields := condition.(map[string]any)
			return fields["type"] == "Admitted" && fields["status"] == "True"
		})
		require.GreaterOrEqual(collect, at, 0)
		conditions[at].(map[string]any)["lastTransitionTime"] = time.Now().Add(-time.Hour).Format(time.RFC3339)
		require.NoError(collect, unstructured.SetNestedSlice(w.Object, conditions, "status", "conditions"))
		assert.NoError(collect, labtest.Client(c.t).Status().Update(c.t.Context(), w))
	})
}

func TestKueueDoesNotEvictAnAdmittedClusterThatWaitsLongForNodes(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 1, flavor{quota: 3})
	holder := pool.ask(name, 1)
	holder.claim()
	waiter := pool.ask(name, 1)
	waiter.await("it is admitted", func(v verdict) bool { return v.Position > 0 && !strings.Contains(v.Message, "Workload") })
	waiter.backdateAdmission()

	t.Log("Kueue does evict one whose manager says nothing")
	unattended := pool.ask(name, 1)
	unattended.backdateAdmission()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, unattended.verdict().Message, "PodsReady timeout") })

	holder.release()
	assert.Len(t, waiter.verdict().Nodes, 1)
}

func TestAStoppedQueueIsNoMatterOfQuota(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 1, flavor{quota: 1})
	labtest.Kubectl(t, "patch", "clusterqueue", name, "--type=merge", "-p", `{"spec": {"stopPolicy": "Hold"}}`)
	labtest.Kubectl(t, "wait", "clusterqueue", name, "--for=jsonpath={.status.conditions[0].reason}=Stopped", "--timeout", labtest.Patience.String())
	pool.ask(name, 1).awaitMessage(queue.Unsatisfiable, "is inactive")
}

func TestKueuesFlavorNarrowsTheNodesAndAClusterGrowsWithinIt(t *testing.T) {
	t.Parallel()
	const tainted = "nodeLabels: {gpu: h100}, nodeTaints: [{key: dear, effect: NoSchedule}]"
	pool, name := kueuePool(t, 6, flavor{spec: tainted, quota: 1}, flavor{spec: "nodeLabels: {gpu: a100}", quota: 3})
	for i, gpu := range []string{"t4", "t4", "h100", "h100", "a100", "a100"} {
		pool.nodes[i].Labels = map[string]string{"gpu": gpu}
	}
	assert.Equal(t, []string{"n4"}, pool.ask(name, 1).claim())

	tolerations := []corev1.Toleration{{Key: "dear", Operator: corev1.TolerationOpExists}}
	c := pool.ask(name, 1, func(t *queue.Ticket) { t.Request.Tolerations = tolerations })
	assert.Equal(t, []string{"n2"}, c.claim())
	c.edit(func(t *queue.Ticket) { t.Request = queue.Request{Count: 1, Tolerations: tolerations} })
	c.awaitMessage(queue.OverQuota, "insufficient unused quota")
	awaitUsage(t, name, "1", "1")
}

func TestKueueGetsQuotaBackOnlyOnceTheVictimsNodesAreFree(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 4, flavor{quota: 2})
	victim := pool.ask(name, 2)
	victim.claim()
	place := victim.workloads()[0].GetUID()

	winner := pool.ask(name, 2, urgent)
	notice := victim.takeNotice()
	assert.Empty(t, notice.Nodes)
	assert.WithinRange(t, notice.Until, time.Now(), time.Now().Add(time.Minute))
	winner.awaitReason(queue.OverQuota)
	labtest.Consistently(t, time.Second, "the winner waits, although two nodes are idle", func() error {
		if v := winner.settle(); len(v.Nodes) > 0 || !victim.settle().Notice.Until.Equal(notice.Until) {
			return fmt.Errorf("its verdict is %+v", v)
		}
		return nil
	})

	victim.obeyNotice()
	assert.Len(t, winner.claim(), 2)
	victim.awaitReason(queue.OverQuota)
	winner.release()
	assert.Len(t, victim.claim(), 2)
	require.Len(t, victim.workloads(), 1)
	assert.Equal(t, place, victim.workloads()[0].GetUID(), "the same Workload has waited in its old place")
	assert.Nil(t, victim.settle().Notice)
}

func TestKueueTakesBackOnlyWhatAClusterHasGrownBy(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 4, flavor{quota: 4})
	victim := pool.ask(name, 2, func(t *queue.Ticket) { t.Terms.MinNodes = 2 })
	kept := victim.claim()
	victim.grow(2, 0)
	added := victim.claim()

	winner := pool.ask(name, 1, urgent)
	assert.Equal(t, added, victim.takeNotice().Nodes)
	victim.obeyNotice()
	assert.Len(t, winner.claim(), 1)
	assert.Nil(t, victim.settle().Notice)
	assert.Equal(t, kept, victim.held())
	awaitUsage(t, name, "3")
}

func TestAWorkloadThatIsDeactivatedStaysSoUntilItIsResumed(t *testing.T) {
	t.Parallel()
	pool, name := kueuePool(t, 2, flavor{quota: 2})
	c := pool.ask(name, 2)
	c.claim()
	patch(t, c.workloads()[0], `{"spec": {"active": false}}`)
	c.takeNotice()
	c.obeyNotice()
	c.awaitMessage(queue.Unsatisfiable, "it is deactivated")

	patch(t, c.workloads()[0], `{"spec": {"active": true}}`)
	assert.Len(t, c.claim(), 2)
}

func TestANamespacedOwnerUsesOnlyTheLocalQueuesOfItsNamespace(t *testing.T) {
	t.Parallel()
	pool, paddocks := kueuePool(t, 2, flavor{quota: 2})
	team := conformance.Name()
	labtest.Namespace(t, team)
	applyf(t, "{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}", team)
	addKueueQueue(t, team, team, "pods", flavor{quota: 2})
	ofTeam := func(t *queue.Ticket) { t.Owner.Namespace, t.Namespace, t.Terms.Restricted = team, team, true }

	pool.ask(paddocks, 1, ofTeam).awaitMessage(queue.Unsatisfiable, "doesn't exist")
	c := pool.ask(team, 1, ofTeam)
	assert.Len(t, c.claim(), 1)
	assert.Equal(t, team, c.workloads()[0].GetNamespace())

	homeless := pool.newTicket(team, 1)
	homeless.Owner.Namespace = "absent"
	var refusal *paddock.RefusedError
	require.ErrorAs(t, pool.backend.Put(t.Context(), homeless), &refusal)
	assert.Equal(t, "NamespaceNotFound", refusal.Reason)
	assert.Contains(t, cluster{pool, homeless.Owner}.verdict().Message, `namespaces "absent" not found`)
}

func TestWorkloadsAreRepairedAfterACrashAtAnyWrite(t *testing.T) {
	t.Parallel()
	for _, lostReply := range []bool{false, true} {
		t.Run(fmt.Sprint("lost reply ", lostReply), func(t *testing.T) {
			t.Parallel()
			var link faults
			config := kueueAccount(t)
			name := conformance.Name()
			pool := newPool(t, start(t, link.route(config), kueue.New), 3)
			// crash fails a call at its write to a resource, and goes on with a new process.
			crash := func(resource string, call func() error) {
				t.Helper()
				link.next.Store(&fault{resource, lostReply})
				require.ErrorIs(t, call(), errCut)
				pool.backend = start(t, link.route(config), kueue.New)
			}
			put := func(ticket queue.Ticket) func() error {
				return func() error { return pool.backend.Put(t.Context(), ticket) }
			}

			ticket := pool.newTicket(name, 3)
			c := cluster{pool, ticket.Owner}
			crash("workloads", put(ticket))
			assert.Equal(t, !lostReply, c.verdict().changed != nil)
			// The queue comes only now, since an admission calls for a write too.
			addKueueQueue(t, kube.DefaultNamespace, name, "pods", flavor{quota: 3})
			assert.Len(t, c.claim(), 3)
			assert.Len(t, c.workloads(), 1)

			c.free("n2")
			ticket = c.ticket()
			ticket.Size = 2
			crash("workloads", put(ticket))
			assert.Equal(t, !lostReply, c.verdict().changed != nil, "for a ticket that does not wait")
			c.settle()
			awaitUsage(t, name, "2")

			deleted := c.workloads()[0]
			require.NoError(t, labtest.Client(t).Delete(t.Context(), deleted))
			eventually(t, func(collect *assert.CollectT) { assert.NotNil(collect, c.verdict().changed) })
			c.grow(1, 0)
			c.claim()
			awaitUsage(t, name, "3")

			before := link.requests.Load()
			assert.Zero(t, c.settle())
			assert.Equal(t, before, link.requests.Load(), "at rest it makes no request")

			crash("tickets", func() error { return pool.backend.Remove(t.Context(), ticket) })
			if !lostReply {
				assert.NotEmpty(t, c.workloads(), "a ticket keeps its quota for as long as it is stored")
				c.release()
			}
			eventually(t, func(collect *assert.CollectT) { assert.Empty(collect, c.workloads(), "they go with their ticket") })
			awaitUsage(t, name, "0")
		})
	}
}
