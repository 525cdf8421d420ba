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
		Owner: paddock.Owner{Name: name, UID: types.UID(name)}, Started: now, Size: size, Request: queue.Request{Count: count},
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

// nodesOf returns nodes n0, n1 and so on, each claimed later than the last. Those that are not idle are the ticket's.
func nodesOf(t *queue.Ticket, states ...allocator.State) (nodes []queue.Node) {
	for i, state := range states {
		name := fmt.Sprint("n", i)
		n := &allocator.Node{NodeRef: paddock.NodeRef{ID: name, Name: name, UID: types.UID(name)}, InPool: true, Ready: true}
		if state != allocator.Idle {
			n.Record = allocator.Record{State: state, Owner: t.Owner, Claimed: now.Add(time.Duration(i-len(states)) * time.Second)}
		}
		nodes = append(nodes, queue.Node{Node: n})
	}
	return nodes
}

func admissionOf(t *queue.Ticket, workloads ...*workload) queue.Admission {
	admission, _ := newAccount(t, "ns", workloads, flavors).admission(now)
	return admission
}

// decideFor returns the ticket as the decision leaves it.
func decideFor(t *queue.Ticket, nodes []queue.Node, workloads ...*workload) (queue.Ticket, queue.Decision) {
	decision := decide(queue.Pool{Now: now, Nodes: nodes, Tickets: []queue.Ticket{*t}}, []*account{newAccount(t, "ns", workloads, flavors)})
	if len(decision.Changed) > 0 {
		return decision.Changed[0], decision
	}
	return *t, decision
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
		workloads := []*workload{inState(admitted, 1, 2), inState(evicted, 2, 1)}
		assert.Equal(t, queue.Admission{GiveUp: 1}, admissionOf(victim, workloads...), name)
		decided, _ := decideFor(victim, nodesOf(victim, test.states...), workloads...)
		assert.Equal(t, &queue.Notice{Until: now.Add(time.Minute), Nodes: test.want}, decided.Notice, name)
	}
}

func TestNoticeWaitsForTheTimeThatAClusterRunsUndisturbed(t *testing.T) {
	victim := ticket("victim", 1, 1)
	victim.Terms.After.Duration = time.Hour
	decided, decision := decideFor(victim, nodesOf(victim, open, idle), inState(evicted, 1, 1), inState(pending, 2, 1))
	assert.Nil(t, decided.Notice)
	assert.Equal(t, now.Add(time.Hour), decision.Again)
	assert.Equal(t, queue.OverQuota, decision.Standings["victim"].Reason)
}

func TestAReplacementUsesTheQuotaOfTheLostNode(t *testing.T) {
	c := ticket("c", 2, 1)
	c.Request.Replacement, c.Request.Extra = true, 1
	assert.Equal(t, queue.Admission{Nodes: 1}, admissionOf(c, inState(admitted, 1, 2)), "it needs no Workload")
	decided, _ := decideFor(c, nodesOf(c, open, draining, idle, idle), inState(admitted, 1, 2))
	require.NotNil(t, decided.Grant)
	assert.Equal(t, []string{"n2"}, decided.Grant.Nodes)
}

func TestOnlyAnAdmittedWorkloadForTheSameRequestGivesNodes(t *testing.T) {
	ofUnknownFlavor := inState(admitted, 1, 1)
	ofUnknownFlavor.flavor = "new"
	for message, w := range map[string]*workload{
		"yet to consider": inState(pending, 1, 1), "admission checks": inState(checking, 1, 1),
		"yet to be created": inState(admitted, 1, 2), `ResourceFlavor "new"`: ofUnknownFlavor,
	} {
		c := ticket("c", 0, 1)
		decided, decision := decideFor(c, nodesOf(c, idle, idle), w)
		assert.Nil(t, decided.Grant, message)
		assert.Contains(t, decision.Standings["c"].Message, message)
		assert.Equal(t, 1, decision.Standings["c"].Position, message)
	}
}

func TestARequestKeepsItsWorkloadUntilItsGrantIsClaimed(t *testing.T) {
	c, w := ticket("c", 0, 2), inState(admitted, 1, 2)
	for _, state := range []queue.GrantState{queue.Offered, queue.Accepted} {
		c.Grant = &queue.Grant{State: state, Nodes: []string{"n0", "n1"}}
		assert.Equal(t, queue.Admission{Nodes: 2}, admissionOf(c, w), state)
	}
	c.Grant.State, c.Size, c.Request = queue.Claimed, 2, queue.Request{}
	assert.Zero(t, admissionOf(c, w))
}

func TestALapsedGrantGivesItsQuotaBack(t *testing.T) {
	c, w := ticket("c", 0, 2), inState(admitted, 1, 2)
	c.Grant = &queue.Grant{State: queue.Lapsed}
	assert.Equal(t, []change{{remove: w.uid}}, newAccount(c, "ns", []*workload{w}, flavors).changes())
}

func TestQuotaThatIsEvictedDuringAGrantStaysUntilNoNodeCanBeClaimed(t *testing.T) {
	c, w := ticket("c", 0, 1), inState(evicted, 1, 1)
	c.Grant = &queue.Grant{State: queue.Accepted, At: now, Nodes: []string{"n0"}}
	assert.False(t, admissionOf(c, w).Rewrite)

	c.Grant.State = queue.Offered
	withdrawn, _ := decideFor(c, nodesOf(c, idle), w)
	require.Nil(t, withdrawn.Grant)
	changes := newAccount(&withdrawn, "ns", []*workload{w}, flavors).changes()
	require.Len(t, changes, 1)
	assert.True(t, changes[0].status.unreserve)
}

func TestTheOldestAdmittedRequestGoesFirst(t *testing.T) {
	pool := queue.Pool{Now: now, Nodes: nodesOf(ticket("other", 0, 0), idle, open)}
	var accounts []*account
	for i, count := range []int{1, 1, 1, 1} {
		c, w := ticket(fmt.Sprint("c", i), 0, count), inState(admitted, 1, count)
		c.Arrived, c.Started, c.Terms.Priority = now.Add(time.Duration(i)), time.Time{}, int32(i)
		if w.ask = digest.JSON(ask{Queue: "q", Count: count, Priority: int32(i)}); i == 0 {
			w = inState(pending, 1, count)
		}
		pool.Tickets, accounts = append(pool.Tickets, *c), append(accounts, newAccount(c, "ns", []*workload{w}, flavors))
	}
	decision := decide(pool, accounts)
	granted := slices.DeleteFunc(decision.Changed, func(t queue.Ticket) bool { return t.Grant == nil })
	require.Len(t, granted, 1)
	assert.Equal(t, "c1", granted[0].Owner.Name)
	assert.Equal(t, accounts[1].Terms, granted[0].Terms)
	standings := decision.Standings
	assert.Equal(t, []int{1, 2, 3}, []int{standings["c2"].Position, standings["c3"].Position, standings["c0"].Position})
}

func TestAnExtensionIsGranted(t *testing.T) {
	c := ticket("c", 1, 0)
	c.Terms.Duration.Duration, c.Extension = time.Hour, &metav1.Duration{Duration: 2 * time.Hour}
	decided, _ := decideFor(c, nodesOf(c, open), inState(admitted, 1, 1))
	assert.Equal(t, 2*time.Hour, decided.Terms.Duration.Duration)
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
		assert.Equal(t, want, admissionOf(c, w).Reason, kueues)
	}
}

func TestARequestGoesOnWithoutExtraNodesThatKueueDoesNotLookAt(t *testing.T) {
	c, needed := ticket("c", 0, 1), inState(admitted, 1, 1)
	c.Request.Extra = 2
	admittedAt := func(at time.Time) (queue.Ticket, queue.Decision) {
		meta.FindStatusCondition(needed.conditions, conditionAdmitted).LastTransitionTime.Time = at
		return decideFor(c, nodesOf(c, idle, idle, idle), needed)
	}
	decided, decision := admittedAt(now)
	assert.Nil(t, decided.Grant)
	assert.Equal(t, now.Add(optionalWait), decision.Again)
	decided, _ = admittedAt(now.Add(-optionalWait))
	require.NotNil(t, decided.Grant)
	assert.Equal(t, []string{"n0"}, decided.Grant.Nodes)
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
	c.Size, c.Grant = 0, &queue.Grant{State: queue.Offered}
	assert.Equal(t, []corev1.Toleration{gpu}, tolerant.tolerationsFor(c, nil), "its Workload may not be in this cache yet")
	c.Grant = nil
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
		assert.Equal(t, test.kept, !admissionOf(c, w).Rewrite, name)
	}
}

func BenchmarkDecideFor1000Waiters(b *testing.B) {
	nodes := nodesOf(nil, slices.Repeat([]allocator.State{idle}, 5000)...)
	tickets, w := make([]queue.Ticket, 1000), inState(pending, 1, 8)
	for i := range tickets {
		tickets[i] = *ticket(fmt.Sprint("c", i), 0, 8)
	}
	for b.Loop() {
		accounts := make([]*account, len(tickets))
		for i := range tickets {
			accounts[i] = newAccount(&tickets[i], "ns", []*workload{w}, flavors)
		}
		require.Len(b, decide(queue.Pool{Now: now, Nodes: nodes, Tickets: tickets}, accounts).Standings, len(tickets))
	}
}
