//go:build e2e

package slurm_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm"
	"github.com/paddock/paddock/test/labtest"
)

func newChecker(t *testing.T, opts slurm.Options) *slurm.Checker {
	t.Helper()
	opts.URL, opts.TokenFile = cmp.Or(opts.URL, restURL), cmp.Or(opts.TokenFile, slurmPath("token"))
	opts.PollInterval, opts.Timeout = 100*time.Millisecond, time.Minute
	checker, err := slurm.New(opts)
	require.NoError(t, err)
	return checker
}

// request has an owner for each test, and a Kubernetes name that is not the worker's.
func request(t *testing.T, worker, script string) check.Request {
	owner, node := paddock.Owner{Manager: "lab", UID: types.UID(t.Name())}, "node-"+worker
	return check.Request{
		TaskRequest: paddock.TaskRequest{
			Key:   paddock.TaskKey{Owner: owner.UID, Node: node, Step: check.StepPrefix + "probe", Fingerprint: "f00d"},
			Owner: owner,
			Node:  paddock.NodeRef{ID: node, Name: node},
		},
		NodeLabels: map[string]string{slurm.NodeLabel: worker},
		Check:      check.Definition{Name: "probe", Spec: check.Spec{Slurm: &check.Slurm{Script: "#!/bin/sh\n" + script}}},
	}
}

// await waits for the task to be in a state. The empty state is that of no task.
func await(t *testing.T, checker *slurm.Checker, r check.Request, state paddock.TaskState) (task paddock.Task) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("the task on %s is %q", r.Node, state), func() error {
		tasks, err := checker.Observe(t.Context(), r.Owner)
		task = paddock.Task{}
		for _, have := range tasks {
			if have.Key == r.Key {
				task = have
			}
		}
		if err != nil || task.State != state {
			return errors.Join(err, fmt.Errorf("it is %+v", task))
		}
		return nil
	})
	return task
}

func jobsOf(t *testing.T, checker *slurm.Checker, task paddock.Task) []slurm.Job {
	t.Helper()
	id, err := strconv.ParseInt(task.ID, 10, 64)
	require.NoError(t, err)
	jobs, err := checker.Jobs(t.Context(), id)
	require.NoError(t, err)
	return jobs
}

func refusal(t *testing.T, err error) *paddock.RefusedError {
	t.Helper()
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	return refused
}

func TestEachWorkerGetsItsOwnVerdictAcrossARestart(t *testing.T) {
	useSlurm(t)
	const odd = `a "b" $(c), d=e`
	out := filepath.Join(t.TempDir(), "out")
	checker := newChecker(t, slurm.Options{URL: "unix://" + slurmPath("rest/socket")})
	var requests []check.Request
	for _, worker := range []string{"w1", "w2", "w3"} {
		r := request(t, worker, `[ $SLURMD_NODENAME != w2 ] || { printf '%s' "$NODE_NAME $ODD" >"$OUT"; exit 3; }`)
		r.Check.Slurm.Env, r.Check.Slurm.Partition = map[string]string{"ODD": odd, "OUT": out}, "main"
		require.NoError(t, checker.Start(t.Context(), r))
		requests = append(requests, r)
	}

	checker = newChecker(t, slurm.Options{})
	await(t, checker, requests[0], paddock.TaskDone)
	await(t, checker, requests[2], paddock.TaskDone)
	failed := await(t, checker, requests[1], paddock.TaskFailed)
	assert.Equal(t, "job "+failed.ID+" on w2 exited with status 3", failed.Message)
	seen, err := os.ReadFile(out)
	require.NoError(t, err)
	assert.Equal(t, "node-w2 "+odd, string(seen))
	assert.Subset(t, strings.Fields(labtest.Run(t, "scontrol", "show", "job", failed.ID)), []string{"Requeue=0", "TimeLimit=00:10:00"})

	require.NoError(t, checker.Remove(t.Context(), failed.Key))
	await(t, checker, requests[1], "")
	_, err = checker.Jobs(t.Context(), 99999)
	assert.ErrorIs(t, err, paddock.ErrGone)
}

func TestEveryTaskOfAnArrayIsRead(t *testing.T) {
	useSlurm(t)
	checker := newChecker(t, slurm.Options{})
	// The last task has the array's own ID, and passes.
	failing, passing := request(t, "w1", `[ $SLURM_ARRAY_TASK_ID != 1 ] || exit 7`), request(t, "w2", "true")
	failing.Check.Slurm.Array, passing.Check.Slurm.Array = "0-2", "1-5:2%2"
	require.NoError(t, checker.Start(t.Context(), failing))
	require.NoError(t, checker.Start(t.Context(), passing))

	task := await(t, checker, failing, paddock.TaskFailed)
	assert.Equal(t, "job "+task.ID+"_1 on w1 exited with status 7", task.Message)
	labtest.Eventually(t, "all tasks have ended", func() error {
		var got string
		for _, job := range jobsOf(t, checker, task) {
			require.WithinDuration(t, time.Now(), job.Submitted, time.Hour)
			got += fmt.Sprintf("%d %s %d %v; ", job.Task, job.State, job.ExitCode, job.Nodes)
		}
		return equal("0 COMPLETED 0 [w1]; 1 FAILED 7 [w1]; 2 COMPLETED 0 [w1]; ", got)
	})
	assert.Len(t, jobsOf(t, checker, await(t, checker, passing, paddock.TaskDone)), 3)
}

func TestCancelledAndWaitingJobsGiveNoVerdict(t *testing.T) {
	useSlurm(t)
	checker := newChecker(t, slurm.Options{})
	cancelled, array, waiting := request(t, "w1", "sleep 600"), request(t, "w2", "sleep 600"), request(t, "w2", "exit 1")
	array.Check.Slurm.Array, waiting.Key.Attempt = "0-3", 1
	require.NoError(t, checker.Start(t.Context(), cancelled))
	require.NoError(t, checker.Start(t.Context(), array))
	labtest.Eventually(t, "w1 runs its job and w2 is full", func() error {
		return equal("w1\nw2\nw2", labtest.Run(t, "squeue", "--noheader", "--states", "running", "--sort", "N", "--format", "%N"))
	})

	labtest.Run(t, "scancel", await(t, checker, cancelled, paddock.TaskRunning).ID)
	assert.Contains(t, await(t, checker, cancelled, paddock.TaskAborted).Message, "CANCELLED")

	require.NoError(t, checker.Start(t.Context(), waiting))
	labtest.Eventually(t, "the task says that it waits", func() error {
		return equal("JobPending", await(t, checker, waiting, paddock.TaskRunning).Reason)
	})
	for _, r := range []check.Request{waiting, array} {
		require.NoError(t, checker.Remove(t.Context(), r.Key))
		await(t, checker, r, "")
	}
	assert.Empty(t, labtest.Run(t, "squeue", "--noheader"))
}

func TestRefusalsNameTheirCause(t *testing.T) {
	useSlurm(t)
	good, err := os.ReadFile(slurmPath("token"))
	require.NoError(t, err)
	bad := strings.TrimSpace(string(good)) + "x"
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), bad)
	checker := newChecker(t, slurm.Options{TokenFile: file})
	r := request(t, "w1", "true")
	message := refusal(t, checker.Start(t.Context(), r)).Message
	assert.Contains(t, message, `the token of user "root" was refused`)
	assert.NotContains(t, message, bad[len(bad)-20:])

	writeFile(t, file, string(good))
	await(t, checker, r, "")
	assert.Equal(t, "SlurmNodeUnknown", refusal(t, checker.Start(t.Context(), request(t, "w9", "true"))).Reason)
	r.Check.Slurm.Partition = "none"
	assert.Contains(t, refusal(t, checker.Start(t.Context(), r)).Message, "partition")
	await(t, checker, r, "")
}

func TestLostReplySubmitsOnce(t *testing.T) {
	useSlurm(t)
	target, err := url.Parse(restURL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	r := request(t, "w3", "true")
	checker := newChecker(t, slurm.Options{URL: proxy.URL})
	require.ErrorContains(t, checker.Start(t.Context(), r), "no answer")
	require.NoError(t, checker.Start(t.Context(), r))
	require.NoError(t, newChecker(t, slurm.Options{URL: proxy.URL}).Start(t.Context(), r))
	task := await(t, checker, r, paddock.TaskDone)
	assert.Equal(t, task.ID, labtest.Run(t, "squeue", "--noheader", "--states", "all", "--name", "paddock-probe-"+r.Key.Hash(), "--format", "%i"))
}

func TestAnotherUsersJobIsNeitherReadNorCancelled(t *testing.T) {
	useSlurm(t)
	token := writeFile(t, filepath.Join(t.TempDir(), "token"), labtest.Run(t, "scontrol", "token", "username=nobody"))
	theirs, ours := newChecker(t, slurm.Options{TokenFile: token}), newChecker(t, slurm.Options{})
	r := request(t, "w1", "sleep 600")
	require.NoError(t, theirs.Start(t.Context(), r))
	task := await(t, theirs, r, paddock.TaskRunning)

	tasks, err := ours.Observe(t.Context(), r.Owner)
	require.NoError(t, err)
	assert.Empty(t, tasks)
	require.NoError(t, ours.Remove(t.Context(), r.Key))
	assert.Contains(t, []string{"PENDING", "RUNNING"}, jobsOf(t, ours, task)[0].State)

	require.NoError(t, theirs.Remove(t.Context(), r.Key))
	await(t, theirs, r, "")
}

func TestDrainsAreSharedByChecksAndSpareTheAdministrators(t *testing.T) {
	useSlurm(t)
	checker := newChecker(t, slurm.Options{})
	gpu := check.DrainRequest{Node: paddock.NodeRef{Name: "w2"}, Manager: "lab", Check: "gpu", Message: "\"it\" broke;\n$(badly) é"}
	disk := gpu
	disk.Check = "disk"

	require.NoError(t, checker.Drain(t.Context(), gpu))
	require.NoError(t, checker.Drain(t.Context(), disk))
	assert.Regexp(t, `^w2 paddock\[lab:gpu,disk\] it broke \(badly\) #\w+$`, drained(t))
	assert.Equal(t, "SlurmNodeUnavailable", refusal(t, checker.Start(t.Context(), request(t, "w2", "true"))).Reason)
	require.NoError(t, checker.Undrain(t.Context(), gpu))
	assert.Regexp(t, `^w2 paddock\[lab:disk\] #\w+$`, drained(t))
	require.NoError(t, checker.Undrain(t.Context(), disk))
	assert.Empty(t, drained(t))

	// The administrator takes the drain over.
	require.NoError(t, checker.Drain(t.Context(), gpu))
	labtest.Run(t, "scontrol", "update", "nodename=w2", "state=drain", "reason=replace the fan")
	require.NoError(t, checker.Drain(t.Context(), disk))
	require.NoError(t, checker.Undrain(t.Context(), gpu))
	require.NoError(t, checker.Undrain(t.Context(), disk))
	assert.Equal(t, "w2 replace the fan", drained(t))
}
