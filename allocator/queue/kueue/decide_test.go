package kueue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
)

var (
	now     = time.Date(2030, time.January, 2, 3, 0, 0, 0, time.UTC)
	flavors = flavorsByName{"any": {}}
)

// ticket has size nodes, and asks for count more.
func ticket(name string, size, count int) *queue.Ticket {
	return &queue.Ticket{
		Owner: paddock.Owner{Name: name, UID: types.UID(name)}, Started: now, Size: size, Request: queue.Request{Count: count, Batch: 9},
		Terms: queue.Terms{Queue: "q", Preemptible: true, Notice: metav1.Duration{Duration: time.Minute}},
	}
}

// inState returns a Workload that was made for count nodes of the queue "q".
func inState(s state, number, count int) *workload {
	w := &workload{number: number, uid: types.UID(fmt.Sprint(number)), count: count, nodes: count, state: s, flavor: "any", ask: digest.JSON(ask{Queue: "q", Count: count})}
	for _, condition := range map[state][]string{
		admitted: {conditionQuotaReserved, conditionAdmitted, conditionPodsReady},
		evicted:  {conditionQuotaReserved, conditionAdmitted, conditionEvicted},
		checking: {conditionQuotaReserved},
	}[s] {
		w.conditions = append(w.conditions, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	}
	return w
}

// nodesOf returns nodes n0, n1 and so on, each of a later batch. Those that are not idle are the ticket's.
func nodesOf(t *queue.Ticket, states ...allocator.State) (nodes []*allocator.Node) {
	for i, state := range states {
		name := fmt.Sprint("n", i)
		n := &allocator.Node{NodeRef: paddock.NodeRef{Name: name, UID: types.UID(name)}, InPool: true, Ready: true}
		if state != allocator.Idle {
			n.Record = allocator.Record{State: state, Owner: t.Owner, Batch: i}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func decideFor(t *queue.Ticket, nodes []*allocator.Node, workloads ...*workload) (queue.Verdict, queue.Decision) {
	decision := decide(queue.Pool{Now: now, Nodes: nodes}, []*account{newAccount(t, "ns", workloads, flavors)})
	return decision.Verdicts[t.Owner.UID], decision
}

const idle, open, draining = allocator.Idle, allocator.Open, allocator.Draining

func TestAnEvictionTakesNoMoreNodesThanItMust(t *testing.T) {
	for name, test := range map[string]struct {
		minNodes int
		states   []allocator.State
		want     []string
	}{
		"the newest":                            {2, []allocator.State{open, open, open}, []string{"n2"}},
		"all of one that would be too small":    {3, []allocator.State{open, open, open}, nil},
		"all of one that cannot shrink":         {0, []allocator.State{open, open, open}, nil},
		"one that is leaving anyway":            {0, []allocator.State{draining, open, open}, []string{"n0"}},
		"all of one that has lost all but that": {1, []allocator.State{open}, nil},
	} {
		victim := ticket("victim", 3, 0)
		victim.Terms.MinNodes = test.minNodes
		v, _ := decideFor(victim, nodesOf(victim, test.states...), inState(admitted, 1, 2), inState(evicted, 2, 1))
		assert.Equal(t, &queue.Notice{Until: now.Add(time.Minute), Nodes: test.want}, v.Notice, name)
		assert.False(t, v.Rewrite, name)
	}
}

func TestNoticeWaitsForTheTimeThatAClusterRunsUndisturbed(t *testing.T) {
	victim := ticket("victim", 1, 1)
	victim.Terms.After.Duration = time.Hour
	v, decision := decideFor(victim, nodesOf(victim, open, idle), inState(evicted, 1, 1), inState(pending, 2, 1))
	assert.Nil(t, v.Notice)
	assert.Equal(t, now.Add(time.Hour), decision.Again)
	assert.Equal(t, queue.OverQuota, v.Reason)
}

func TestAReplacementUsesTheQuotaOfANodeThatHasLeft(t *testing.T) {
	c := ticket("c", 2, 1)
	c.Request.Replacement, c.Request.Extra = true, 1
	v, _ := decideFor(c, nodesOf(c, open, draining, idle, idle), inState(admitted, 1, 2))
	assert.Equal(t, []string{"n2"}, v.Nodes)
	assert.False(t, v.Rewrite, "it needs no Workload")

	v, _ = decideFor(c, nodesOf(c, open, open, idle), inState(admitted, 1, 2))
	assert.Empty(t, v.Nodes)
	assert.Equal(t, queue.OverQuota, v.Reason)
}

func TestOnlyAnAdmittedWorkloadForTheSameRequestGivesNodes(t *testing.T) {
	ofUnknownFlavor := inState(admitted, 1, 1)
	ofUnknownFlavor.flavor = "new"
	for message, w := range map[string]*workload{
		"yet to consider": inState(pending, 1, 1), "admission checks": inState(checking, 1, 1),
		"yet to be created": inState(admitted, 1, 2), `ResourceFlavor "new"`: ofUnknownFlavor,
	} {
		c := ticket("c", 0, 1)
		v, _ := decideFor(c, nodesOf(c, idle, idle), w)
		assert.Empty(t, v.Nodes, message)
		assert.Contains(t, v.Message, message)
		assert.Equal(t, 1, v.Position)
	}
}

func TestTheOldestAdmittedRequestThatFitsGoesFirst(t *testing.T) {
	var accounts []*account
	for i, count := range []int{1, 2, 1, 1} {
		c, w := ticket(fmt.Sprint("c", i), 0, count), inState(admitted, 1, count)
		c.Arrived, c.Terms.Priority = now.Add(time.Duration(i)), int32(i)
		if w.ask = digest.JSON(ask{Queue: "q", Count: count, Priority: int32(i)}); i == 0 {
			w = inState(pending, 1, count)
		}
		accounts = append(accounts, newAccount(c, "ns", []*workload{w}, flavors))
	}
	nodes := nodesOf(ticket("other", 0, 0), idle, open)
	verdicts := decide(queue.Pool{Now: now, Nodes: nodes}, accounts).Verdicts
	assert.Equal(t, []string{"n0"}, verdicts["c2"].Nodes)
	assert.Equal(t, accounts[2].Terms, verdicts["c2"].Terms)
	assert.Equal(t, []int{1, 2, 3}, []int{verdicts["c1"].Position, verdicts["c3"].Position, verdicts["c0"].Position})
}

func TestAnExtensionIsGrantedAndTheDefaultQueueFilledIn(t *testing.T) {
	c := ticket("c", 1, 0)
	c.Terms.Queue, c.Terms.Duration.Duration, c.Extension = "", time.Hour, ptr.To(2*time.Hour)
	v, _ := decideFor(c, nodesOf(c, open), inState(admitted, 1, 1))
	want := c.Terms
	want.Queue, want.Duration.Duration = "default", 2*time.Hour
	assert.Equal(t, queue.Verdict{Terms: want}, v)
}

func TestAWaitIsHopefulIfAnyFlavorIsMerelyFull(t *testing.T) {
	const full, small = "insufficient unused quota for pods in flavor a, 1 more needed", "current podset request (4) > maximum capacity (3)"
	assert.Equal(t, queue.OverQuota, reasonOf(&metav1.Condition{Reason: "Pending", Message: full + ", " + small}))
	assert.Equal(t, queue.Unsatisfiable, reasonOf(&metav1.Condition{Reason: "Pending", Message: small}))
}

func TestEachOfKueuesReasonsIsShownAsTheBuiltInQueueWould(t *testing.T) {
	for kueues, want := range map[string]queue.Reason{
		"Misconfigured": queue.Unsatisfiable, "Suspended": queue.Unsatisfiable, "NoMatchingFlavor": queue.Unsatisfiable, "ExceedsMaxQuota": queue.Unsatisfiable,
		"WaitingForQuota": queue.OverQuota, "WaitingForPreemptedWorkloads": queue.OverQuota,
		"PendingEvaluation": queue.WaitingForNodes, "WaitingForPodsReady": queue.WaitingForNodes,
	} {
		c, w := ticket("c", 0, 1), inState(pending, 1, 1)
		w.conditions = []metav1.Condition{{Type: conditionQuotaReserved, Status: metav1.ConditionFalse, Reason: kueues}}
		v, _ := decideFor(c, nodesOf(c, idle), w)
		assert.Equal(t, want, v.Reason, kueues)
	}
}

func TestARequestGoesOnWithoutExtraNodesThatKueueDoesNotLookAt(t *testing.T) {
	c, needed := ticket("c", 0, 1), inState(admitted, 1, 1)
	c.Request.Extra = 2
	admittedAt := func(at time.Time) (queue.Verdict, queue.Decision) {
		meta.FindStatusCondition(needed.conditions, conditionAdmitted).LastTransitionTime.Time = at
		return decideFor(c, nodesOf(c, idle, idle, idle), needed)
	}
	v, decision := admittedAt(now)
	assert.Empty(t, v.Nodes)
	assert.Equal(t, now.Add(optionalWait), decision.Again)
	v, _ = admittedAt(now.Add(-optionalWait))
	assert.Equal(t, []string{"n0"}, v.Nodes)
}

func TestAFlavorsTolerationsPassNoFenceAndOutlastAWorkload(t *testing.T) {
	gpu := corev1.Toleration{Key: "gpu", Operator: corev1.TolerationOpExists}
	var o flavorObject
	o.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}, {Key: paddock.ClusterKey}, {Key: paddock.ClosedTaint}, gpu}
	tolerant := flavorsByName{"any": *trimFlavor(&o, nil)}

	c := ticket("c", 1, 0)
	c.Tolerations = tolerant.tolerationsFor(c, []*workload{inState(admitted, 1, 1), inState(admitted, 2, 1)})
	assert.Equal(t, []corev1.Toleration{gpu}, c.Tolerations)
	assert.Equal(t, []corev1.Toleration{gpu}, tolerant.tolerationsFor(c, nil))
	c.Size = 0
	assert.Empty(t, tolerant.tolerationsFor(c, nil), "its next nodes may be of another flavor")
}

func TestOnlyATolerationThatIsNotTheFlavorsMakesANewWorkload(t *testing.T) {
	own, given := corev1.Toleration{Key: "own"}, corev1.Toleration{Key: "given"}
	for name, test := range map[string]struct {
		madeWith, asked []corev1.Toleration
		kept            bool
	}{
		"the flavor's":                {[]corev1.Toleration{own}, []corev1.Toleration{own, given}, true},
		"the flavor's and the spec's": {[]corev1.Toleration{given}, []corev1.Toleration{given}, true},
		"one more":                    {nil, []corev1.Toleration{own, given}, false},
		"one less":                    {[]corev1.Toleration{own}, []corev1.Toleration{given}, false},
	} {
		c, w := ticket("c", 0, 1), inState(admitted, 1, 1)
		c.Tolerations, c.Request.Tolerations = []corev1.Toleration{given}, test.asked
		w.tolerations, w.ask = test.madeWith, digest.JSON(ask{Queue: "q", Count: 1, Tolerations: test.madeWith})
		v, _ := decideFor(c, nodesOf(c, idle), w)
		assert.Equal(t, test.kept, !v.Rewrite, name)
	}
}

func BenchmarkDecideFor1000Waiters(b *testing.B) {
	nodes := nodesOf(nil, slices.Repeat([]allocator.State{idle}, 5000)...)
	tickets, w := make([]*queue.Ticket, 1000), inState(pending, 1, 8)
	for i := range tickets {
		tickets[i] = ticket(fmt.Sprint("c", i), 0, 8)
	}
	for b.Loop() {
		accounts := make([]*account, len(tickets))
		for i, t := range tickets {
			accounts[i] = newAccount(t, "ns", []*workload{w}, flavors)
		}
		require.Len(b, decide(queue.Pool{Now: now, Nodes: nodes}, accounts).Verdicts, len(tickets))
	}
}
