package victims_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator/queue/internal/victims"
)

func TestWhoIsChosen(t *testing.T) {
	type (
		candidates = []victims.Candidate
		chosen     = []victims.Victim
	)
	holder := func(size, spare int) victims.Candidate {
		return victims.Candidate{Queue: "q", Account: "q", Size: size, Useful: size, Spare: spare}
	}
	borrower := func(size, spare int) victims.Candidate {
		c := holder(size, spare)
		c.Borrower = true
		return c
	}
	for name, c := range map[string]struct {
		candidates      candidates
		lacks, borrowed int
		want            chosen
	}{
		"nobody if all are too few":                            {candidates{holder(1, 0)}, 2, 0, nil},
		"one to shrink before one to end":                      {candidates{holder(2, 0), holder(4, 3)}, 2, 0, chosen{{1, 2, false}}},
		"those that waste the fewest nodes":                    {candidates{holder(5, 0), holder(2, 0), holder(1, 0)}, 3, 0, chosen{{1, 2, true}, {2, 1, true}}},
		"a borrower, even if it borrows less":                  {candidates{borrower(3, 2)}, 2, 1, chosen{{0, 3, true}}},
		"not two, if one could come back within the guarantee": {candidates{borrower(1, 0), borrower(3, 0)}, 4, 2, nil},
		"nor a borrower beside another of its queue, if so":    {candidates{borrower(1, 0), holder(1, 0)}, 2, 1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			lack := victims.Lack{Nodes: c.lacks, Borrowed: map[string]int{"q": c.borrowed}}
			assert.Equal(t, c.want, victims.Choose(c.candidates, lack))
		})
	}
}

func TestOneNodeThatBringsBothRoomAndQuotaIsEnough(t *testing.T) {
	both := []victims.Candidate{{Queue: "other", Size: 2, Useful: 2, Spare: 1}, {Queue: "own", Size: 2, Useful: 2, Spare: 1}}
	assert.Equal(t, []victims.Victim{{Candidate: 1, Count: 1}}, victims.Choose(both, victims.Lack{Nodes: 1, Quota: 1, Queue: "own"}))
}

func TestANodeThatTheWaiterCannotUseStillFreesQuota(t *testing.T) {
	elsewhere := []victims.Candidate{{Queue: "other", Size: 1}, {Queue: "own", Size: 1}}
	assert.Equal(t, []victims.Victim{{Candidate: 1, Count: 1, Ended: true}}, victims.Choose(elsewhere, victims.Lack{Quota: 1, Queue: "own"}))
}
