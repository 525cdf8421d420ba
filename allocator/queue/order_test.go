package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

func TestTheOrderOfTheLine(t *testing.T) {
	table{
		"by arrival": {
			given: func(p *pool) { p.waits("z", 1); p.waits("y", 1); p.waits("x", 1) },
			want:  verdicts{"z": "gets n00", "y": "#1", "x": "#2"},
		},
		"by name within one moment": {
			given: func(p *pool) { p.waits("b", 1).Arrived = noon; p.waits("a", 1).Arrived = noon },
			want:  verdicts{"a": "gets n00", "b": "#1"},
		},
		"within the guarantee before an older borrower": {
			given: func(p *pool) {
				p.limit("guests", 0, 9)
				p.waits("old", 1, in("guests"), preemptible)
				p.waits("new", 1)
			},
			want: verdicts{"new": "gets n00", "old": "#1"},
		},
		"one that pre-empts its way within its quota is no borrower": {
			given: func(p *pool) {
				p.limit(queue.Default, 3, 3)
				p.holds("low", 2, preemptible, after(time.Hour))
				p.waits("old", 3, priority(1))
				p.waits("new", 1, priority(1))
			},
			want: verdicts{"old": "#1 in 1h1m0s", "new": "#2 OverQuota"},
		},
		"within the guarantee before a borrower of a higher priority": {
			given: func(p *pool) {
				p.limit("guests", 0, 9)
				p.waits("urgent", 1, in("guests"), preemptible, priority(1), promisedAt(noon))
				p.waits("owner", 1)
			},
			want: verdicts{"owner": "gets n00", "urgent": "#1"},
		},
		"a higher priority before an older request": {
			given: func(p *pool) { p.waits("old", 1); p.waits("urgent", 1, priority(1)) },
			want:  verdicts{"urgent": "gets n00", "old": "#1"},
		},
		"and before a head": {
			given: func(p *pool) { p.waits("head", 1, promisedAt(noon)); p.waits("urgent", 1, priority(1)) },
			want:  verdicts{"urgent": "gets n00", "head": "#1"},
		},
		"heads before older requests, the earliest promise first": {
			given: func(p *pool) {
				p.waits("old", 1)
				p.waits("second", 1, promisedAt(noon))
				p.waits("first", 1, promisedAt(noon.Add(-time.Second)))
			},
			want: verdicts{"first": "gets n00", "second": "#1", "old": "#2"},
		},
		"a borrower that has been displaced is a head no more, even once it would not borrow": {
			given: func(p *pool) {
				p.limit("guests", 0, 9)
				p.holds("busy", 1)
				p.waits("borrower", 2, in("guests"), preemptible, promisedAt(noon))
				p.waits("owner", 2)
			},
			want: verdicts{"owner": "#1", "borrower": "#2"},
			then: func(t *testing.T, d decided) { assert.Zero(t, d.tickets["borrower"].Promised) },
		},
		"one for which another has notice as a head": {
			given: func(p *pool) {
				p.waits("old", 1)
				p.waits("heir", 1)
				p.holds("victim", 1, preemptible)
				p.ticket("victim").Notice = &queue.Notice{Until: noon, For: "heir"}
			},
			want: verdicts{"heir": "gets n00", "old": "#1 in 1m0s"},
		},
		"one that a grant has made a borrower behind those that are none": {
			given: func(p *pool) {
				p.idle(1)
				p.limit("team", 1, 9)
				p.waits("first", 1, in("team"), preemptible)
				p.waits("second", 1, in("team"), preemptible)
				p.waits("owner", 1)
			},
			want: verdicts{"first": "gets n00", "owner": "gets n01", "second": "#1"},
		},
		"a replacement first of all": {
			given: func(p *pool) { p.waits("urgent", 1, priority(9)); p.waits("hurt", 1, replacement) },
			want:  verdicts{"hurt": "gets n00", "urgent": "#1"},
		},
		"one that names no queue as a borrower, if no Queue is the default": {
			given: func(p *pool) {
				p.queues[0].Name = "team"
				p.waits("stray", 1, priority(9))
				p.waits("member", 1, in("team"))
			},
			want: verdicts{"member": "gets n00", "stray": "#1"},
		},
		"one whose grant has lapsed is not in it": {
			given: func(p *pool) { p.waits("asleep", 1).Grant = &queue.Grant{State: queue.Lapsed}; p.waits("awake", 1) },
			want:  verdicts{"awake": "gets n00"},
		},
		"nor one that has notice, or has ended": {
			given: func(p *pool) {
				p.waits("victim", 1).Notice = &queue.Notice{Until: noon}
				p.waits("over", 1).Ended = queue.DurationOver
			},
			want: verdicts{},
		},
		"with no Queue, small requests do not overtake a large one": {
			given: func(p *pool) { p.queues = nil; p.holds("busy", 1); p.waits("large", 2); p.waits("small", 1) },
			want:  verdicts{"large": "#1", "small": "#2"},
		},
	}.check(t, func(p *pool) { p.idle(1) })
}

func TestWhichNodesAreGranted(t *testing.T) {
	requires := func(operator metav1.LabelSelectorOperator, values ...string) func(*pool) {
		return func(p *pool) {
			p.idle(1).label("gpu", "a100")
			p.idle(1)
			p.idle(1).label("gpu", "h100")
			r := &p.waits("a", 1).Request
			r.Extra = 9
			r.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "gpu", Operator: operator, Values: values}}}
		}
	}
	cpus := func(count string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(count)} }
	table{
		"In":           {given: requires(metav1.LabelSelectorOpIn, "h100"), want: verdicts{"a": "gets n02"}},
		"NotIn":        {given: requires(metav1.LabelSelectorOpNotIn, "h100"), want: verdicts{"a": "gets n00 n01"}},
		"Exists":       {given: requires(metav1.LabelSelectorOpExists), want: verdicts{"a": "gets n00 n02"}},
		"DoesNotExist": {given: requires(metav1.LabelSelectorOpDoesNotExist), want: verdicts{"a": "gets n01"}},
		"those that are named": {
			given: func(p *pool) { p.idle(3); p.waits("a", 1).Request.Names = []string{"n01"} },
			want:  verdicts{"a": "gets n01"},
		},
		"those that are large enough": {
			given: func(p *pool) {
				p.idle(1)[0].Allocatable = cpus("4")
				p.idle(1)[0].Allocatable = cpus("64")
				p.waits("a", 1).Request.Fits = cpus("8")
			},
			want: verdicts{"a": "gets n01"},
		},
		"none that is unwell, unreadable or outside the pool": {
			given: func(p *pool) {
				n := p.idle(6)
				n[0].Cordoned, n[1].Record.State, n[2].Unreadable, n[3].InPool = true, allocator.Quarantined, "version 9", false
				n[4].Taints = []corev1.Taint{{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule}}
				p.waits("a", 1)
			},
			want: verdicts{"a": "gets n05"},
		},
		"the smallest rack that fits": {
			given: func(p *pool) {
				p.idle(3).label("rack", "1")
				p.idle(1).label("rack", "2")
				p.idle(2).label("rack", "3")
				p.waits("a", 2, inOneRack)
			},
			want: verdicts{"a": "gets n04 n05"},
		},
		"the rack that the cluster is in already": {
			given: func(p *pool) {
				p.idle(1).label("rack", "1")
				p.idle(2).label("rack", "2")
				p.waits("a", 1, inOneRack).Request.Domain = ptr.To("2")
			},
			want: verdicts{"a": "gets n01"},
		},
		"more for a cluster whose last grant is claimed": {
			given: func(p *pool) {
				p.holds("a", 2)
				p.idle(2)
				p.ticket("a").Request.Count, p.ticket("a").Grant = 1, &queue.Grant{State: queue.Claimed, Nodes: []string{"n00", "n01"}}
			},
			want: verdicts{"a": "gets n02"},
		},
		"what is left is spare": {
			given: func(p *pool) { p.idle(4); p.waits("a", 1); p.waits("b", 1) },
			want:  verdicts{"a": "gets n00", "b": "gets n01"},
			then:  func(t *testing.T, d decided) { assert.Equal(t, []string{"n02", "n03"}, d.Spare) },
		},
		"a standby cluster gets those of the rack that has most": {
			given: func(p *pool) {
				p.idle(1).label("rack", "1")
				p.idle(2).label("rack", "2")
				p.waits("warm", 3, standby, inOneRack)
			},
			want: verdicts{"warm": "gets n01 n02"},
		},
		"but none that is on standby for another": {
			given: func(p *pool) { p.idle(1).standBy("rival", "rivals"); p.waits("warm", 1, standby) },
			want:  verdicts{"warm": "WaitingForNodes"},
		},
		"a standby cluster gets as many as no waiter could use": {
			given: func(p *pool) {
				p.idle(1).label("gpu", "h100")
				p.holds("busy", 1).label("gpu", "h100")
				p.idle(1)
				p.waits("warm", 3, standby)
				p.waits("a", 2, on("h100"))
			},
			want: verdicts{"warm": "gets n02", "a": "#1"},
		},
	}.check(t)
}

func TestARequestThatCannotStartSaysWhyAndBlocksNobody(t *testing.T) {
	tenant := func(t *queue.Ticket) { t.Owner.Namespace, t.Terms.Restricted = "team", true }
	two, three := ptr.To[int32](2), ptr.To[int32](3)
	for want, c := range map[string]struct {
		limits queue.Limits
		option option
	}{
		`there is no queue "typo"; create it, or name another`:                                            {option: in("typo")},
		`the cluster needs a queue that lists the namespace "team"; name one`:                             {option: func(t *queue.Ticket) { tenant(t); t.Terms.Queue = "" }},
		`queue "q" does not list the namespace "team"; name one that does`:                                {queue.Limits{Namespaces: []string{"rivals"}}, tenant},
		`queue "q" is not valid: max is not a number`:                                                     {queue.Limits{Fault: "max is not a number"}, preemptible},
		`queue "q" is not valid: guaranteed, 3, is above max, 2`:                                          {queue.Limits{Guaranteed: three, Max: two}, preemptible},
		`priority 3 is above the limit of queue "q", which is 2`:                                          {queue.Limits{MaxPriority: two}, priority(3)},
		`duration 2h0m0s is above the limit of queue "q", which is 1h0m0s`:                                {queue.Limits{MaxDuration: time.Hour}, lasts(2 * time.Hour)},
		`the cluster needs 3 nodes, and queue "q" may hold at most 2`:                                     {queue.Limits{Max: two}, preemptible},
		`the cluster needs 3 nodes, and queue "q" is guaranteed 2; only a preemptible cluster may borrow`: {queue.Limits{Guaranteed: two}, priority(0)},
		``: {option: on("no such GPU")},
	} {
		t.Run(want, func(t *testing.T) {
			p := newPool()
			c.limits.Name = "q"
			p.queues = []queue.Limits{c.limits, {Name: "open"}}
			p.idle(3)
			p.waits("refused", 3, in("q"), c.option)
			p.waits("next", 3, in("open"))
			d := p.decide(t)
			assert.Equal(t, queue.Standing{Reason: queue.Unsatisfiable, Message: want}, d.Standings["refused"])
			assert.Len(t, d.tickets["next"].Grant.Nodes, 3)
		})
	}
}

func TestARequestForNodesThatAreOnlyUnwellWaitsOutOfLine(t *testing.T) {
	p := newPool()
	p.idle(2)[0].Ready = false
	p.waits("large", 2)
	p.waits("small", 1)
	d := p.decide(t)
	assert.Equal(t, queue.WaitingForNodes, d.Standings["large"].Reason)
	assert.Zero(t, d.Standings["large"].Position)
	assert.Equal(t, []string{"n01"}, d.tickets["small"].Grant.Nodes)
}
