package timeline_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

const size = 5

var (
	q         = timeline.Payer{Queue: "q"}
	everyNode = nodeset.New(size, 0, 1, 2, 3, 4)
	times     = []timeline.Time{timeline.Now, 10, 20, 30, timeline.Unknown}
)

type hold struct {
	Node  int
	Queue string
	Until timeline.Time
}

func TestATimelineAgreesWithAListOfHoldsWhateverWasTriedOnIt(t *testing.T) {
	holds := rapid.SliceOf(rapid.Custom(func(t *rapid.T) hold {
		return hold{rapid.IntRange(0, size-1).Draw(t, "node"), rapid.SampledFrom([]string{"", "q"}).Draw(t, "queue"), rapid.SampledFrom(times).Draw(t, "until")}
	}))
	rapid.Check(t, func(t *rapid.T) {
		line, want := timeline.New(size), slices.Repeat([]hold{{Until: timeline.Unknown}}, size)
		for range 3 {
			keep, changes := rapid.Bool().Draw(t, "keep"), holds.Draw(t, "holds")
			line.Try(func() bool {
				for _, h := range changes {
					if line.Hold(h.Node, timeline.Payer{Queue: h.Queue}, h.Until); keep {
						want[h.Node] = h
					}
				}
				return keep
			})
		}

		request := timeline.Request{Count: rapid.IntRange(1, size).Draw(t, "count"), Nodes: everyNode, Payer: q, Limit: rapid.IntRange(0, size).Draw(t, "limit")}
		earliest := timeline.Unknown
		for _, at := range times[:len(times)-1] {
			free := everyNode.Where(func(node int) bool { return want[node].Until <= at })
			use := everyNode.Without(free).Where(func(node int) bool { return want[node].Queue == "q" }).Count()
			require.Equal(t, free, line.FreeBy(at, everyNode))
			require.Equal(t, use, line.Use("q", at))
			if free.Count() >= request.Count && use+request.Count <= request.Limit {
				earliest = min(earliest, at)
			}
		}
		got, _ := line.Earliest(request)
		require.Equal(t, earliest, got)
	})
}

// promised has three idle nodes, two that are held until 10, and a promise of four.
func promised(at timeline.Time) (*timeline.Timeline, *timeline.Promise) {
	line := timeline.New(size)
	for node, until := range []timeline.Time{0, 0, 0, 10, 10} {
		line.Hold(node, q, until)
	}
	p := &timeline.Promise{Request: timeline.Request{Count: 4, Nodes: everyNode, Payer: q, Limit: size}, At: at}
	line.Promise(p)
	return line, p
}

func TestAPromiseLeavesOthersOnlyWhatItCanSpare(t *testing.T) {
	line, p := promised(10)
	long := timeline.Stay{Until: 11}
	assert.Equal(t, []nodeset.Cap{{Nodes: everyNode, Most: 1}}, line.Caps(p.Request, long))
	assert.Equal(t, 1, line.Room(p.Request, long))

	line.Take([]int{0}, q, long)
	assert.Zero(t, line.Caps(p.Request, long)[0].Most)
	assert.Zero(t, line.Room(p.Request, long))
	assert.False(t, line.Prolong([]int{3}, q, 11))
	assert.Equal(t, timeline.Time(10), line.FreeAt(3))
}

func TestAPromiseIsNothingToAStayThatIsOverInTime(t *testing.T) {
	line, p := promised(10)
	for _, stay := range []timeline.Stay{{Until: 10}, {Until: timeline.Unknown, Passes: []*timeline.Promise{p}}} {
		assert.Empty(t, line.Caps(p.Request, stay))
		assert.Equal(t, 3, line.Room(p.Request, stay))
	}
}

func TestNoStayIsOverBeforeATimeThatIsUnknown(t *testing.T) {
	line, p := promised(timeline.Unknown)
	brief := timeline.Stay{Until: timeline.Soon}
	assert.Len(t, line.Caps(p.Request, brief), 1)
	assert.Negative(t, line.Room(p.Request, brief))
}
