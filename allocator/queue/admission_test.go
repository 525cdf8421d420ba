package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
)

func TestWhereAnotherSystemKeepsTheQuotas(t *testing.T) {
	admits := func(p *pool, name string, count int, options ...option) *queue.Ticket {
		p.Admissions[types.UID(name)] = queue.Admission{Nodes: count}
		return p.waits(name, count, options...)
	}
	evicts := func(p *pool, count int, options ...option) {
		p.holds("a", 3, append(options, preemptible)...)[0].Pods = 1
		p.Admissions["a"] = queue.Admission{GiveUp: count}
	}
	table{
		"the oldest that is admitted goes first, whatever the Queues say": {
			given: func(p *pool) { admits(p, "old", 2, in("elsewhere")); admits(p, "urgent", 1, priority(9)) },
			want:  verdicts{"old": "gets n00 n01", "urgent": "#1"},
		},
		"a large one is not overtaken, and pre-empts nobody": {
			given: func(p *pool) {
				p.holds("low", 1, preemptible, priority(-1))
				admits(p, "large", 3)
				admits(p, "small", 1, preemptible)
			},
			want: verdicts{"large": "#1", "small": "#2"},
		},
		"extra nodes stop at what is admitted": {
			given: func(p *pool) { admits(p, "a", 1).Request.Extra = 1 },
			want:  verdicts{"a": "gets n00"},
		},
		"the labels and tolerations of its quota count": {
			given: func(p *pool) {
				p.idle(1).label("gpu", "h100")[0].Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
				a := p.waits("a", 1)
				a.Request.Tolerations, a.Tolerations = []corev1.Toleration{{Key: "other"}}, []corev1.Toleration{{Key: "gpu"}}
				p.Admissions["a"] = queue.Admission{Nodes: 1, Labels: map[string]string{"gpu": "h100"}}
			},
			want: verdicts{"a": "gets n02"},
		},
		"those that are not admitted come last, by priority": {
			given: func(p *pool) {
				p.holds("busy", 1)
				p.waits("low", 1)
				p.waits("high", 1, priority(1))
				p.waits("never", 1)
				p.Admissions["never"] = queue.Admission{Reason: queue.Unsatisfiable, Message: "no flavor"}
				admits(p, "admitted", 3)
			},
			want: verdicts{"admitted": "#1", "high": "#2 OverQuota", "low": "#3 OverQuota", "never": "Unsatisfiable: no flavor"},
		},
		"and lose what they were offered": {
			given: func(p *pool) { p.granted("a", queue.Offered, "n00") },
			want:  verdicts{"a": "taken back"},
		},
		"standby needs no admission": {
			given: func(p *pool) { p.waits("warm", 1, standby) },
			want:  verdicts{"warm": "gets n00"},
		},
		"one that must give up nodes is shrunk, if it can go on": {
			given: func(p *pool) { evicts(p, 2, shrinksTo(1)) },
			want:  verdicts{"a": "loses n03 n04"},
		},
		"and is otherwise ended": {
			given: func(p *pool) { evicts(p, 2, shrinksTo(2)) },
			want:  verdicts{"a": "loses all"},
		},
		"once its safe time is over": {
			given: func(p *pool) { evicts(p, 1, after(time.Hour)) },
			want:  verdicts{}, then: again(time.Hour),
		},
		"a ticket is written again on request": {
			given: func(p *pool) { p.holds("a", 1); p.Admissions["a"] = queue.Admission{Rewrite: true} },
			want:  verdicts{},
			then:  func(t *testing.T, d decided) { assert.Len(t, d.Changed, 1) },
		},
	}.check(t, func(p *pool) {
		p.Admissions = map[types.UID]queue.Admission{}
		p.limit(queue.Default, 0, 0)
		p.idle(2)
	})
}
