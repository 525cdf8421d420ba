package share

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

const manyNodes = 1000

func nodeName(i int) string { return fmt.Sprintf("node-%04d", i) }
func zoneOf(i int) string   { return fmt.Sprint("zone-", i%3) }

func firstNodes(count int) (candidates []candidate) {
	for i := range count {
		candidates = append(candidates, candidate{name: nodeName(i), zone: zoneOf(i)})
	}
	return candidates
}

// choices returns the holder of each of a thousand nodes, from the first that is none.
func choices(candidates []candidate, first, failures int) map[int]string {
	byZone, chosen := map[string]lines{}, map[int]string{}
	for i := first; i < manyNodes; i++ {
		if byZone[zoneOf(i)] == nil {
			byZone[zoneOf(i)] = linesFor(candidates, zoneOf(i), failures, manyNodes)
		}
		chosen[i] = byZone[zoneOf(i)].holderOf(nodeName(i))
	}
	return chosen
}

func TestAThousandNodesShareTheHoldersOfTheirZones(t *testing.T) {
	for holders, longest := range map[int]int{1: 999, 2: 666, 3: 333, 30: 2 * lineLength, 500: lineLength} {
		candidates, lengths := firstNodes(holders), map[string]int{}
		for copier, holder := range choices(candidates, holders, 0) {
			lengths[holder]++
			if i := slices.IndexFunc(candidates, func(c candidate) bool { return c.name == holder }); copier%3 < holders {
				assert.Equal(t, zoneOf(copier), candidates[i].zone)
			}
		}
		assert.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(lengths))), longest, "the longest line with %d holders", holders)
		assert.LessOrEqual(t, len(lengths), 3*(manyNodes/lineLength+1), "the servers with %d holders", holders)
	}
}

func TestAChoiceStandsWhileOthersBecomeHolders(t *testing.T) {
	for failures := range 3 {
		before := choices(firstNodes(300)[150:], 600, failures)
		later := firstNodes(600)
		for i := range later {
			later[i].serving = slices.Contains(slices.Collect(maps.Values(before)), later[i].name)
		}
		assert.Equal(t, before, choices(later, 600, failures), "after %d failures", failures)
	}
}

func TestARetryGoesToAnotherHolder(t *testing.T) {
	candidates := []candidate{{name: "a", zone: "near"}, {name: "b", zone: "far"}}
	assert.Equal(t, "a", linesFor(candidates, "near", 0, 8).holderOf("c"))
	assert.Equal(t, "b", linesFor(candidates, "near", 1, 8).holderOf("c"))
	assert.Equal(t, "a", linesFor(candidates[:1], "near", 1, 8).holderOf("c"), "if there is one")
	assert.Empty(t, linesFor(nil, "near", 0, 8))
}
