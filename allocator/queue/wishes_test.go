package queue_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
)

func TestWhichNodeIsBest(t *testing.T) {
	cache := func(namespace, inputs string) allocator.Kept {
		return allocator.Kept{Namespace: namespace, Inputs: inputs, BootID: "boot"}
	}
	// From the worst to the best, which is also against the order of their names.
	kinds := []struct {
		name string
		make func(n nodes)
	}{
		{"to be bought", func(n nodes) { n[0].Obtainable = true }},
		{"tainted", func(n nodes) { n[0].Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}} }},
		{"on a bad link", func(n nodes) { n[0].Record.Links = []allocator.Link{{Peer: "own"}} }},
		{"given up last", func(nodes) {}},
		{"given up before", func(nodes) {}},
		{"failed", func(n nodes) { n[0].Record.Checks = []allocator.CheckResult{{Failure: "Xid 79"}} }},
		{"on standby with other steps", func(n nodes) { n.standBy("other", "team"); n[0].Record.Recipe = "other" }},
		{"with another tenant's cache", func(n nodes) { n[0].Record.Kept = []allocator.Kept{cache("rivals", "x")} }},
		{"with two pods", func(n nodes) { n[0].Pods = 2 }},
		{"with one pod", func(n nodes) { n[0].Pods = 1 }},
		{"plain", func(nodes) {}},
		{"with one image", func(n nodes) { n[0].Images = []string{"docker.io/library/b:latest"} }},
		{"with both images", func(n nodes) { n[0].Images = []string{"example.com/a:1", "b"} }},
		{"with one cache", func(n nodes) { n[0].Record.Kept = []allocator.Kept{cache("team", "y")} }},
		{"with both caches", func(n nodes) { n[0].Record.Kept = []allocator.Kept{cache("team", "x"), cache("team", "y")} }},
		{"on standby with its steps", func(n nodes) { n.standBy("other", "team"); n[0].Record.Recipe = "steps" }},
	}
	p := newPool()
	for _, kind := range kinds {
		kind.make(p.idle(1))
	}
	p.holds("a", 1)[0].Name = "own"
	a := p.ticket("a")
	a.Namespace = "team"
	a.Request = queue.Request{
		Count: 1, Clears: queue.Clears{Pods: true, Caches: true},
		Prefers: queue.Prefers{Recipe: "steps", Caches: []string{"x", "y"}, Images: []string{"example.com/a:1", "b"}, Not: []string{"n04", "n03"}},
	}
	for i, kind := range slices.Backward(kinds) {
		require.Equal(t, []string{p.Nodes[i].Name}, p.decide(t).tickets["a"].Grant.Nodes, kind.name)
		p.Nodes[i].Cordoned = true
	}
}

func TestWhatElseCountsInTheChoice(t *testing.T) {
	table{
		"one end of a bad link is as good as any node": {
			given: func(p *pool) {
				n := p.idle(3)
				n[0].Record.Links, n[1].Record.Links = []allocator.Link{{Peer: "n01"}}, []allocator.Link{{Peer: "n00"}}
				p.waits("a", 2)
			},
			want: verdicts{"a": "gets n01 n02"},
		},
		"a later waiter is left the only node that it can use": {
			given: func(p *pool) { p.idle(2)[:1].label("gpu", "h100"); p.waits("a", 1); p.waits("b", 1, on("h100")) },
			want:  verdicts{"a": "gets n01", "b": "gets n00"},
		},
		"a rack with its standby nodes goes before a smaller one": {
			given: func(p *pool) {
				p.idle(1).label("rack", "1")
				p.idle(2).label("rack", "2")[1:].standBy("a", "")
				p.waits("a", 1, inOneRack)
			},
			want: verdicts{"a": "gets n02"},
		},
		"and one that exists before one that is to be bought": {
			given: func(p *pool) {
				p.idle(1).label("rack", "1")[0].Obtainable = true
				p.idle(2).label("rack", "2")
				p.waits("a", 1, inOneRack)
			},
			want: verdicts{"a": "gets n01"},
		},
	}.check(t)
}

func TestANodeThatHoldsSomethingIsFreeOnlyForThoseWhoCanClearIt(t *testing.T) {
	for name, c := range map[string]struct {
		litter func(n *queue.Node)
		clears queue.Clears
	}{
		"foreign pods": {func(n *queue.Node) { n.Pods = 1 }, queue.Clears{Pods: true}},
		"caches":       {func(n *queue.Node) { n.Record.Kept = []allocator.Kept{{}} }, queue.Clears{Caches: true}},
		"a step":       {func(n *queue.Node) { n.Record.Undo = []allocator.Undo{{Step: "mount"}} }, queue.Clears{Steps: []string{"mount"}}},
	} {
		t.Run(name, func(t *testing.T) {
			table{
				"others take an empty one": {
					given: func(p *pool) { p.waits("a", 1) },
					want:  verdicts{"a": "gets n01"},
				},
				"or keep their place, and hold up nobody": {
					given: func(p *pool) { p.waits("a", 2); p.waits("b", 1) },
					want:  verdicts{"a": "#1", "b": "gets n01"},
				},
				"one who can gets it": {
					given: func(p *pool) { p.waits("a", 2).Request.Clears = c.clears },
					want:  verdicts{"a": "gets n00 n01"},
				},
				"unless it is marked": {
					given: func(p *pool) { p.waits("a", 2).Request.Clears = c.clears; p.Nodes[0].Marked = true },
					want:  verdicts{"a": "#1"},
				},
			}.check(t, func(p *pool) { c.litter(&p.idle(2)[0]) })
		})
	}
}

func TestARequestForTestedNodes(t *testing.T) {
	result := func(p *pool) *allocator.CheckResult { return &p.Nodes[0].Record.Checks[0] }
	table{
		"gets one that has passed since it arrived": {given: func(*pool) {}, want: verdicts{"a": "gets n00"}},
		"not one that passed before": {
			given: func(p *pool) { result(p).At = p.ticket("a").Arrived.Add(-time.Second) },
			want:  verdicts{"a": "#1"},
		},
		"nor for another manager": {given: func(p *pool) { result(p).Manager = "other" }, want: verdicts{"a": "#1"}},
		"nor one that failed":     {given: func(p *pool) { result(p).Verdict = string(check.Fail) }, want: verdicts{"a": "#1"}},
		"keeps the node until it is tested, and pre-empts nobody in its place": {
			given: func(p *pool) {
				result(p).Check = "other"
				p.holds("low", 1, preemptible, priority(-1))
				p.waits("next", 1)
				p.waits("warm", 1, standby)
			},
			want: verdicts{"a": "#1", "next": "#2", "warm": "WaitingForNodes"},
			then: func(t *testing.T, d decided) { assert.Empty(t, d.Spare) },
		},
		"gets one on standby, which the pool does not test": {
			given: func(p *pool) { nodes(p.Nodes).standBy("warm", "") },
			want:  verdicts{"a": "gets n00"},
		},
	}.check(t, func(p *pool) {
		p.idle(1)[0].Record.Checks = []allocator.CheckResult{{Check: "pairs", Verdict: string(check.Pass), At: noon}}
		p.waits("a", 1).Request.Tested = []string{"pairs"}
	})
}

func TestANodeSuitsATicketWhateverItsRecordSays(t *testing.T) {
	p := newPool()
	p.idle(1)
	p.holds("other", 1).label("gpu", "h100")
	unfit := p.idle(3).label("gpu", "h100")
	unfit[0].Ready, unfit[1].InPool = false, false
	unfit[2].Taints = []corev1.Taint{{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule}}
	var all []*allocator.Node
	for _, n := range p.Nodes {
		all = append(all, n.Node)
	}
	assert.Equal(t, all[1:2], p.waits("a", 1, on("h100")).Suits(all))
}
