package share

// This file chooses a holder for each copier.

import (
	"slices"
	"strconv"
	"strings"

	"github.com/paddock/paddock/internal/digest"
)

// lineLength is how many copiers share a holder while there are others. A longer
// line takes hardly longer, but fewer have to start again if its holder dies.
const lineLength = 32

// candidate is a holder on which a server can run.
type candidate struct {
	name, zone string
	// serving says that it has one for the copiers in question.
	serving bool
}

// lines are the holders that some copiers share, sorted by name.
type lines []candidate

// linesFor chooses for the copiers of one zone that have failed equally often, in a cluster of so many nodes. The
// choice stays the same while its servers start, however many copiers finish and become candidates meanwhile.
func linesFor(candidates []candidate, zone string, failures, nodes int) lines {
	chosen := slices.Clone(candidates)
	elsewhere := func(c candidate) bool { return c.zone != zone }
	// Traffic between zones is slower, and often paid for. But a retry is to get away from the holder that it had.
	if failures == 0 && slices.ContainsFunc(chosen, func(c candidate) bool { return !elsewhere(c) }) {
		chosen = slices.DeleteFunc(chosen, elsewhere)
	}
	if len(chosen) == 0 {
		return nil
	}
	count := min(len(chosen), (nodes+lineLength-1)/lineLength)
	turn := failures * count % len(chosen)
	chosen = slices.Concat(chosen[turn:], chosen[:turn])
	serving := slices.DeleteFunc(slices.Clone(chosen), func(c candidate) bool { return !c.serving })
	others := slices.DeleteFunc(chosen, func(c candidate) bool { return c.serving })
	chosen = append(serving, others...)[:count]
	slices.SortFunc(chosen, func(a, b candidate) int { return strings.Compare(a.name, b.name) })
	return chosen
}

// holderOf returns the name of a copier's.
func (l lines) holderOf(copier string) string {
	hash, _ := strconv.ParseUint(digest.Of(copier), 16, 64)
	return l[hash%uint64(len(l))].name
}
