package allocator_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

func node(name, zone string, images ...string) *allocator.Node {
	return &allocator.Node{NodeRef: paddock.NodeRef{Name: name}, Labels: map[string]string{"zone": zone}, Images: images}
}

func names(nodes []*allocator.Node) []string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.Name)
	}
	return list
}

func TestChooseRanksReservedHealthyEmptyAndWarmNodes(t *testing.T) {
	failed := node("a-failed", "", "example.com/app:latest")
	failed.Record.Checks = []allocator.CheckResult{{Failure: "Xid 79"}}
	candidates := []allocator.Candidate{
		{Node: node("0-replaced-last", ""), Replaced: 2},
		{Node: node("1-replaced", ""), Replaced: 1},
		{Node: failed},
		{Node: node("b-busy", "", "example.com/app:latest"), Pods: 1},
		{Node: node("c-cold", "", "example.com/app:old")},
		{Node: node("d-warm", "", "example.com/app:latest")},
		{Node: node("e-reserved", ""), Reserved: true, Pods: 2},
	}
	assert.Equal(t, []string{"e-reserved", "d-warm", "c-cold", "b-busy", "a-failed", "1-replaced", "0-replaced-last"},
		names(allocator.Choose(candidates, allocator.Need{Count: 9, Images: []string{"example.com/app"}})))
}

func TestChooseTakesTheSmallestDomainThatFitsInAnyOrder(t *testing.T) {
	draw := rapid.Custom(func(t *rapid.T) []allocator.Candidate {
		var candidates []allocator.Candidate
		for i, zone := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 12).Draw(t, "zones") {
			candidates = append(candidates, allocator.Candidate{Node: node(fmt.Sprint(i), zone), Pods: rapid.IntRange(0, 1).Draw(t, "pods")})
		}
		return candidates
	})
	for seed := range 300 {
		candidates, need := draw.Example(seed), allocator.Need{Count: 1 + seed%6, TopologyKey: "zone"}
		chosen := allocator.Choose(candidates, need)
		sizes := map[string]int{}
		for _, c := range candidates {
			sizes[c.Node.Labels["zone"]]++
		}
		zone := chosen[0].Labels["zone"]
		assert.False(t, slices.ContainsFunc(chosen, func(n *allocator.Node) bool { return n.Labels["zone"] != zone }), "seed %d", seed)
		assert.Len(t, chosen, min(need.Count, sizes[zone]), "seed %d", seed)
		for _, size := range sizes {
			assert.False(t, size >= need.Count && size < sizes[zone], "seed %d: a smaller domain fits", seed)
			assert.False(t, sizes[zone] < need.Count && size > sizes[zone], "seed %d: a larger domain comes closer", seed)
		}
		slices.Reverse(candidates)
		assert.Equal(t, names(chosen), names(allocator.Choose(candidates, need)), "seed %d", seed)
	}
}

func ExampleChoose() {
	cold := &allocator.Node{NodeRef: paddock.NodeRef{Name: "node-1"}}
	warm := &allocator.Node{NodeRef: paddock.NodeRef{Name: "node-2"}, Images: []string{"example.com/app:1"}}
	chosen := allocator.Choose([]allocator.Candidate{{Node: cold}, {Node: warm}}, allocator.Need{Count: 1, Images: []string{"example.com/app:1"}})
	fmt.Println(chosen[0].Name)
	// Output: node-2
}
