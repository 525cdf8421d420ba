package slurm_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm"
)

func started(t *testing.T, r check.Request) (*fake, *client) {
	f := newFake(t)
	c := f.client(t)
	require.NoError(t, c.Start(t.Context(), r))
	return f, c
}

func TestStoredJobStaysReadable(t *testing.T) {
	stored := record{
		ID: 1, User: "root", State: []string{"RUNNING"}, Nodes: "w1", Name: "paddock-gpu-485c0b2fcc0df0d7",
		Comment: `{"paddock":1,"manager":"prod","owner":"uid-1","node":"node-1","step":"Check/gpu","fingerprint":"f00d","attempt":2,"worker":"w1","tasks":1}`,
	}
	r := request("node-1")
	r.NodeLabels = map[string]string{slurm.NodeLabel: "w1"}
	f, _ := started(t, r)
	assert.Equal(t, []record{stored}, read(f, &f.jobs))

	f.with(func() { f.jobs = []record{stored} })
	assert.Equal(t, paddock.Task{Key: r.Key, ID: "1", State: paddock.TaskRunning}, only(t, f.client(t).tasks()))
}

func TestOnlyCompletedAndFailedAreVerdicts(t *testing.T) {
	for state, want := range map[string]paddock.TaskState{
		"COMPLETED": paddock.TaskDone, "FAILED": paddock.TaskFailed,
		"CANCELLED": paddock.TaskAborted, "PREEMPTED": paddock.TaskAborted, "NODE_FAIL": paddock.TaskAborted, "TIMEOUT": paddock.TaskAborted,
		"DEADLINE": paddock.TaskAborted, "BOOT_FAIL": paddock.TaskAborted, "OUT_OF_MEMORY": paddock.TaskAborted,
		"PENDING": paddock.TaskRunning, "SUSPENDED": paddock.TaskRunning, "COMPLETING": paddock.TaskRunning, "NOT_YET_INVENTED": paddock.TaskRunning,
	} {
		f, c := started(t, request("w1"))
		f.setState(0, state)
		assert.Equal(t, want, only(t, c.poll()).State, state)
	}
}

func TestJobThatSlurmCouldNotLaunchGivesNoVerdict(t *testing.T) {
	const cannotOpenOutput = 4021
	for reason, status := range map[string]int{"RaisedSignal": cannotOpenOutput, "JobLaunchFailure": 1} {
		f, c := started(t, request("w1"))
		f.with(func() { f.jobs[0].State, f.jobs[0].Reason, f.jobs[0].Status = []string{"FAILED"}, reason, status })
		task := only(t, c.poll())
		assert.Equal(t, paddock.TaskAborted, task.State, reason)
		assert.Equal(t, "Slurm could not launch job 1 on w1 ("+reason+"); see slurmd's log there", task.Message)
	}
}

func TestJobOnAnotherNodeGivesNoVerdict(t *testing.T) {
	for _, job := range [][2]string{{"COMPLETED", "w2"}, {"FAILED", "w2"}, {"RUNNING", "w2"}, {"FAILED", "w[1-2]"}, {"COMPLETED", ""}} {
		f, c := started(t, request("w1"))
		f.with(func() { f.jobs[0].State, f.jobs[0].Nodes = job[:1], job[1] })
		task := only(t, c.poll())
		assert.Equal(t, paddock.TaskAborted, task.State, job)
		assert.Equal(t, "WrongNode", task.Reason, job)
	}
}

func TestArrayPassesOnlyIfAllItsTasksComplete(t *testing.T) {
	for name, tc := range map[string]struct {
		listings [][]string
		want     paddock.TaskState
	}{
		"all complete":            {[][]string{{"COMPLETED", "COMPLETED", "COMPLETED"}}, paddock.TaskDone},
		"one still runs":          {[][]string{{"COMPLETED", "RUNNING", "COMPLETED"}}, paddock.TaskRunning},
		"one fails":               {[][]string{{"COMPLETED", "FAILED", "COMPLETED"}}, paddock.TaskFailed},
		"one fails and one hangs": {[][]string{{"RUNNING", "FAILED", "CANCELLED"}}, paddock.TaskFailed},
		"one is cancelled":        {[][]string{{"COMPLETED", "CANCELLED", "COMPLETED"}}, paddock.TaskAborted},
		"one is purged unseen":    {[][]string{{"", "COMPLETED", "COMPLETED"}}, paddock.TaskAborted},
		"a pass is purged":        {[][]string{{"COMPLETED", "RUNNING", "RUNNING"}, {"", "COMPLETED", "COMPLETED"}}, paddock.TaskDone},
		"a fail is purged":        {[][]string{{"FAILED", "RUNNING", "RUNNING"}, {"", "COMPLETED", "COMPLETED"}}, paddock.TaskFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := request("w1")
			r.Check.Slurm.Array = "0-4:2,2%1"
			f, c := started(t, r)
			for _, states := range tc.listings {
				f.split(states...)
				c.poll()
			}
			assert.Equal(t, tc.want, only(t, c.tasks()).State)
		})
	}
}

func TestOthersJobsAreNeitherReadNorCancelled(t *testing.T) {
	r := request("w1")
	f, _ := started(t, r)
	f.with(func() {
		f.jobs[0].User = "someone"
		f.jobs = append(f.jobs,
			record{ID: 2, User: "root", Name: "paddock-gpu-1", Comment: f.jobs[0].Comment, State: []string{"FAILED"}},
			record{ID: 3, User: "root", Name: "training", Nodes: "n[1-999999999]"})
	})
	c := f.client(t)
	assert.Empty(t, c.tasks())
	require.NoError(t, c.Remove(t.Context(), r.Key))
	assert.Equal(t, []string{"RUNNING"}, read(f, &f.jobs)[0].State)
}

func TestObserveSelectsByManagerAndOwner(t *testing.T) {
	_, c := started(t, request("w1"))
	for who, want := range map[paddock.Owner]int{
		owner: 1, {Manager: "prod"}: 1, {Manager: "prod", UID: "uid-2"}: 0, {Manager: "test"}: 0, {Manager: "test", UID: owner.UID}: 0,
	} {
		tasks, err := c.Observe(t.Context(), who)
		require.NoError(t, err)
		assert.Len(t, tasks, want, "%+v", who)
	}
}

func TestKeyRunsOnceAcrossCallersAndRestarts(t *testing.T) {
	f := newFake(t)
	c := f.client(t)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { assert.NoError(t, c.Start(t.Context(), request("w1"))) })
	}
	callers.Wait()
	require.NoError(t, f.client(t).Start(t.Context(), request("w1")))
	assert.Equal(t, 1, read(f, &f.submitted))
}

func TestSharedListingShowsOwnWrites(t *testing.T) {
	r := request("w1")
	f, c := started(t, r)
	assert.Equal(t, paddock.TaskRunning, only(t, c.tasks()).State)
	require.NoError(t, c.Remove(t.Context(), r.Key))
	assert.Equal(t, paddock.TaskStopping, only(t, c.tasks()).State)
	assert.Equal(t, 1, read(f, &f.listings))
}

func TestRemovedJobStopsThenVanishesAndCanRunAgain(t *testing.T) {
	r := request("w1")
	f, c := started(t, r)
	c.poll()
	require.NoError(t, c.Remove(t.Context(), r.Key))
	assert.Equal(t, paddock.TaskStopping, only(t, c.poll()).State)
	assert.Equal(t, paddock.TaskStopping, only(t, f.client(t).tasks()).State, "also after a restart")
	f.setState(0, "CANCELLED")
	assert.Empty(t, c.poll())

	require.NoError(t, c.Start(t.Context(), r))
	f.setState(1, "COMPLETED")
	assert.Equal(t, paddock.TaskDone, only(t, c.poll()).State)
	assert.Equal(t, "2", only(t, f.client(t).tasks()).ID, "the newer job stands for the key after a restart")
	require.NoError(t, c.Remove(t.Context(), r.Key))
	assert.Empty(t, c.tasks())

	f.with(func() { f.jobs = []record{} })
	c.poll()
	assert.Zero(t, c.Remembered())
}

func TestPurgedJob(t *testing.T) {
	for state, want := range map[string]paddock.TaskState{"COMPLETED": paddock.TaskDone, "RUNNING": paddock.TaskAborted} {
		t.Run("last seen "+state, func(t *testing.T) {
			f, c := started(t, request("w1"))
			f.setState(0, state)
			c.poll()
			f.with(func() { f.jobs = []record{} })
			assert.Equal(t, want, only(t, c.poll()).State)
			c.advance(time.Hour)
			assert.Empty(t, c.poll())
			assert.Zero(t, c.Remembered())
		})
	}
}

func TestJobThatSlurmListsDifferentlySaysWhy(t *testing.T) {
	f, c := started(t, request("w1"))
	f.with(func() { f.jobs[0].User = "" })
	task := only(t, c.poll())
	assert.Equal(t, paddock.TaskAborted, task.State)
	assert.Contains(t, task.Message, "look up the user")
}

func TestLostReplyNeverSubmitsTwice(t *testing.T) {
	r := request("w1")
	// The job is held back, as if the request were still on its way.
	lose := func(t *testing.T) (f *fake, c *client, arrive func()) {
		f = newFake(t)
		f.with(func() { f.loseReply = true })
		c = f.client(t)
		err := c.Start(t.Context(), r)
		require.Error(t, err)
		require.False(t, isRefusal(err), "the job may exist")
		late := read(f, &f.jobs)
		f.with(func() { f.jobs = []record{} })
		require.Equal(t, "SubmissionUnconfirmed", only(t, c.poll()).Reason)
		require.NoError(t, c.Start(t.Context(), r))
		require.Equal(t, 1, read(f, &f.submitted))
		return f, c, func() { f.with(func() { f.jobs = late }) }
	}
	t.Run("the job turns up", func(t *testing.T) {
		f, c, arrive := lose(t)
		arrive()
		f.setState(0, "COMPLETED")
		assert.Equal(t, paddock.TaskDone, only(t, c.poll()).State)
	})
	t.Run("it never does", func(t *testing.T) {
		_, c, _ := lose(t)
		c.advance(time.Minute)
		task := only(t, c.tasks())
		assert.Equal(t, paddock.TaskAborted, task.State)
		assert.Contains(t, task.Message, "no answer")
	})
	t.Run("it turns up after a Remove", func(t *testing.T) {
		f, c, arrive := lose(t)
		require.NoError(t, c.Remove(t.Context(), r.Key))
		arrive()
		assert.Equal(t, paddock.TaskRunning, only(t, c.poll()).State)
		require.NoError(t, c.Remove(t.Context(), r.Key))
		assert.Contains(t, read(f, &f.jobs)[0].State, "CANCELLED")
	})
}

func TestBadRequestIsRefusedAndSubmitsNothing(t *testing.T) {
	f := newFake(t)
	c := f.client(t)
	const script = "#!/bin/sh"
	for want, spec := range map[string]*check.Slurm{
		"must start with":   nil,
		"slurm.script must": {Script: "true"},
		"must not contain":  {Script: script + "\x00"},
		`env["A=B"]`:        {Script: script, Env: map[string]string{"A=B": "c"}},
		`array "3-1"`:       {Script: script, Array: "3-1"},
		`array "0-3:0"`:     {Script: script, Array: "0-3:0"},
		"more than 10000":   {Script: script, Array: "0-9999999"},
	} {
		r := request("w1")
		r.Check.Slurm = spec
		assert.Contains(t, refusal(t, c.Start(t.Context(), r)).Message, want)
	}
	for _, node := range []string{"w2", "all", "w[1-3]", "w1,w2", "../jobs", ""} {
		assert.Contains(t, refusal(t, c.Start(t.Context(), request(node))).Message, slurm.NodeLabel, node)
	}
	assert.Zero(t, read(f, &f.submitted))
	assert.Empty(t, c.tasks())
}
