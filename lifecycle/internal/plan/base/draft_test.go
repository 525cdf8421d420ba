package base_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

var pass = &base.Pass{Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Owner: paddock.Owner{UID: "train"}}

// withTasks returns an open node on which the owner has a running task of each step.
func withTasks(steps ...string) *base.Node {
	n := &base.Node{Node: &allocator.Node{NodeRef: paddock.NodeRef{Name: "a", UID: "a-uid"}, HoldsFence: true}}
	n.Record = allocator.Record{State: allocator.Open, Steps: map[string]allocator.Step{"PrePull": {Done: true}}}
	for _, step := range steps {
		key := paddock.TaskKey{Owner: pass.Owner.UID, Node: n.Name, Step: step}
		n.Tasks = append(n.Tasks, base.Task{Task: paddock.Task{Key: key, State: paddock.TaskRunning}})
	}
	return n
}

func spell(m base.Move) (writes []string) {
	for _, w := range m.Writes {
		writes = append(writes, string(w.Verb)+" "+w.Step)
	}
	return writes
}

func TestADraftLeavesTheObservedRecordAlone(t *testing.T) {
	n := withTasks()
	d := base.NewDraft(pass, n)
	d.SetStep("PrePull", allocator.Step{Attempt: 1})
	d.Enter(allocator.Draining, base.VerbClose, "Drain", "")
	assert.Equal(t, withTasks().Record, n.Record)
	assert.Equal(t, allocator.Draining, d.Move().Writes[0].Change.Record.State)
}

func TestAnEditThatNothingHasStoredIsDropped(t *testing.T) {
	d := base.NewDraft(pass, withTasks())
	d.Edit().Prepared = true
	assert.Empty(t, d.Move().Writes)
}

func TestAMoveThatStoresTheRecordMakesNoCall(t *testing.T) {
	d := base.NewDraft(pass, withTasks("Old"))
	d.Call(base.Write{Verb: base.VerbStart, Step: "New"})
	d.Site.Forget = true
	assert.Equal(t, []string{"remove Old", "start New"}, spell(d.Move()))

	d.Note("New", "to run again")
	assert.Equal(t, []string{"record New"}, spell(d.Move()))
	assert.Zero(t, d.Move().Site)
}

func TestOnlyTheOwnersTasksThatNobodyKeepsAreRemoved(t *testing.T) {
	n := withTasks("Kept", "Lost", "Others", "Stopping", "Unwanted")
	n.Tasks[1].Lost, n.Tasks[2].Key.Owner, n.Tasks[3].State = true, "pool", paddock.TaskStopping
	d := base.NewDraft(pass, n)
	d.Keep(&n.Tasks[0])
	d.Keep(&n.Tasks[1])
	m := d.Move()
	assert.Equal(t, []string{"remove Unwanted"}, spell(m))
	assert.Equal(t, []paddock.TaskKey{n.Tasks[1].Key}, m.Lost)
}

func TestAWriteIsNamedByItsChangeOfStateOrElseItsFirstReason(t *testing.T) {
	d := base.NewDraft(pass, withTasks())
	d.NoteAlong("Bookkeeping", "")
	d.Note("First", "")
	d.Note("Second", "")
	assert.Equal(t, []string{"record First"}, spell(d.Move()))

	d.Enter(allocator.Draining, base.VerbClose, "Drain", "")
	d.Note("Third", "")
	assert.Equal(t, []string{"close Drain"}, spell(d.Move()))
}

func TestAFenceThatIsKeptApartGetsANewEpochOnlyWhenItChanges(t *testing.T) {
	n := withTasks()
	n.HoldsFence, n.Record.Epoch = false, 3
	n.Fence = isolation.FenceState{Fence: n.Record.Fence(), Epoch: 3}
	d := base.NewDraft(pass, n)
	d.Note("Node", "")
	assert.False(t, d.Move().Writes[0].Change.Fence)

	d.Enter(allocator.Draining, base.VerbClose, "Drain", "")
	change := d.Move().Writes[0].Change
	assert.True(t, change.Fence)
	assert.EqualValues(t, 4, change.Record.Epoch)
}

func TestOnlyAStallAtTheFirstUnmetStepCounts(t *testing.T) {
	d := base.NewDraft(pass, withTasks())
	d.WaitAt("Guard")
	d.Stall("PrePull", "ErrImagePull", "")
	assert.False(t, d.Stalled)
	d.Stall("Guard", "Refused", "")
	assert.True(t, d.Stalled)
	assert.Equal(t, "Guard", d.Move().At)
}
