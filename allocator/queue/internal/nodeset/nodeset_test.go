package nodeset_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

func TestASetAgreesWithAMap(t *testing.T) {
	const size = 130
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOf(rapid.IntRange(0, size-1))
		as, bs := nodes.Draw(t, "a"), nodes.Draw(t, "b")
		a, b, wantA, wantB := nodeset.New(size, as...), nodeset.New(size, bs...), sets.New(as...), sets.New(bs...)
		same := func(want sets.Set[int], got nodeset.Set) {
			require.Equal(t, sets.List(want), slices.AppendSeq([]int{}, got.All()))
			require.Equal(t, want.Len(), got.Count())
		}
		same(wantA.Intersection(wantB), a.And(b))
		same(wantA.Intersection(wantB), a.Where(b.Has))
		same(wantA.Union(wantB), a.Or(b))
		same(wantA.Difference(wantB), a.Without(b))
		same(wantA, a)
		require.Equal(t, wantA.Intersection(wantB).Len(), a.Shared(b))
	})
}

func TestOnlyDomainsThatAreLargeEnoughHoldARequest(t *testing.T) {
	racks := &nodeset.Domains{Of: []int{0, 0, 1, 1}, Members: []nodeset.Set{nodeset.New(4, 0, 1), nodeset.New(4, 2, 3)}}
	nodes := nodeset.New(4, 0, 2, 3)
	assert.Equal(t, nodeset.New(4, 2, 3), racks.Holding(2, nodes))
	assert.Nil(t, racks.Holding(3, nodes))

	var whole *nodeset.Domains
	assert.Equal(t, nodes, whole.Holding(3, nodes))
	assert.Nil(t, whole.Holding(4, nodes))
}
