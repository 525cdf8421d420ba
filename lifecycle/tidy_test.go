package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func TestFinishedTasksWaitForOtherNodesButNotForASlowOne(t *testing.T) {
	s := newSite(t, 2)
	s.backends.Images = slowToStart{s.Images()}
	s.restart()
	s.SetOutcome(fake.Outcome{Node: "n2", Step: "PrePull", Result: fake.Stall})
	s.create("a", warmed(counted(2)))
	s.wait(10 * time.Second)
	assert.Equal(t, allocator.Open, s.state("n1"))
	assert.Len(t, s.Node("n1").Tasks, 4)
	s.wait(30 * time.Second)
	assert.Equal(t, []string{"PrePull"}, s.tasks("n1"))
}

func TestFinishedTasksWaitASecondForReadyToBeSaved(t *testing.T) {
	s := newSite(t, 1)
	c := s.create("a", warmed(counted(1)))
	s.until(func() bool { return c.Status.Phase == lifecycle.PhaseReady })
	passWithUnsavedStatus := func() lifecycle.Result {
		c.Status.Phase = lifecycle.PhaseCreating
		return s.pass(c)
	}
	result := passWithUnsavedStatus()
	assert.Empty(t, result.Actions)
	assert.Equal(t, time.Second, result.RequeueAfter)
	s.Advance(time.Second)
	assert.Len(t, passWithUnsavedStatus().Actions, 3)
}
