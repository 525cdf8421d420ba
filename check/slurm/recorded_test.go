package slurm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check/slurm"
)

// recording is a reply of a real slurmrestd, less the fields that are not read:
// v0.0.38 from Slurm 22.05.8, and the others from 25.11.7.
type recording struct {
	Status int
	JSON   json.RawMessage
	Text   string
}

// replay answers each route with the recording named for it.
type replay struct {
	*client
	version    string
	recordings map[string]recording

	mu     sync.Mutex
	routes map[string]string
	bodies map[string]string
}

func eachVersion(t *testing.T, test func(*testing.T, *replay)) {
	for _, version := range []string{"v0.0.38", "v0.0.41", "v0.0.44"} {
		t.Run(version, func(t *testing.T) { test(t, newReplay(t, version)) })
	}
}

func newReplay(t *testing.T, version string) *replay {
	p := &replay{version: version, bodies: map[string]string{}, routes: map[string]string{
		"GET ping": "ping", "GET jobs": "job-completed", "GET node/w3": "node-idle", "POST job/submit": "submit",
	}}
	data, err := os.ReadFile("testdata/" + version + ".json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &p.recordings))
	p.client = newClient(t, slurm.Options{Scontrol: "/no/such/scontrol", URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		reply := p.recordings["version-not-served"]
		if path, ok := strings.CutPrefix(r.URL.Path, "/slurm/"+p.version+"/"); ok {
			body, _ := io.ReadAll(r.Body)
			p.bodies[r.Method+" "+path] = string(body)
			reply, ok = p.recordings[p.routes[r.Method+" "+path]]
			assert.True(t, ok, "no recording for %s %s", r.Method, path)
		}
		w.WriteHeader(reply.Status)
		_, _ = io.WriteString(w, string(reply.JSON)+reply.Text)
	})})
	return p
}

func (p *replay) route(route, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes[route] = name
}

// record answers a route with a reply that is not among the recordings.
func (p *replay) record(route string, reply recording) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes[route], p.recordings[route] = route, reply
}

func (p *replay) body(route string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bodies[route]
}

func (p *replay) jobs(name string) []slurm.Job {
	p.route("GET job/1", name)
	jobs, err := p.Jobs(p.t.Context(), 1)
	require.NoError(p.t, err, name)
	return jobs
}

func TestReadsRecordedJobs(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		for name, want := range map[string]string{
			"job-running": "RUNNING 0 0 1", "job-completed": "COMPLETED 0 0 1", "job-failed": "FAILED 3 0 1",
			"job-signal": "FAILED 0 9 1", "job-timeout": "TIMEOUT 0 15 1", "job-on-drained": "PENDING 0 0 0",
		} {
			jobs := p.jobs(name)
			require.Len(t, jobs, 1)
			j := jobs[0]
			assert.Equal(t, want, fmt.Sprintf("%s %d %d %d", j.State, j.ExitCode, j.Signal, len(j.Nodes)), name)
			assert.Equal(t, -1, j.Task)
			assert.WithinDuration(t, time.Unix(1798175000, 0), j.Submitted, 2*time.Hour)
		}
		p.route("GET job/1", "job-unknown")
		_, err := p.Jobs(t.Context(), 1)
		assert.ErrorIs(t, err, paddock.ErrGone)
	})
}

func TestReadsEveryTaskOfARecordedArray(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		want := []string{"0 COMPLETED 0 [w2]", "1 FAILED 3 [w2]", "2 COMPLETED 0 [w2]"}
		if p.version == "v0.0.38" {
			want = []string{"0 COMPLETED 0 [w1]", "1 FAILED 1 [w1]", "2 FAILED 2 [w1]", "3 FAILED 3 [w1]"}
		}
		var got []string
		for _, j := range p.jobs("array-done") {
			got = append(got, fmt.Sprintf("%d %s %d %v", j.Task, j.State, j.ExitCode, j.Nodes))
		}
		assert.Equal(t, want, got)
	})
}

func TestRecordedJobsGiveTheirVerdicts(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		wants := map[string]string{
			"job-running":           `^Running: $`,
			"array-pending":         `^Running: $`,
			"job-on-drained":        `^Running: job \d+ waits for w3 \(ReqNodeNotAvail, .*\)$`,
			"job-just-cancelled":    `^Stopping: $`,
			"job-completed":         `^Done: $`,
			"job-failed":            `^Failed: job \d+ on w3 exited with status 3$`,
			"job-signal":            `^Failed: job \d+ on w3 was killed by signal 9$`,
			"array-done":            `^Failed: job \d+_1 on w3 exited with status [13]$`,
			"job-timeout":           `^Aborted: job \d+ ended as TIMEOUT \(TimeLimit\)$`,
			"job-cancelled-pending": `^Aborted: job \d+ ended as CANCELLED`,
		}
		require.NoError(t, p.Start(t.Context(), request("w3")))
		var submitted struct{ Job record }
		require.NoError(t, json.Unmarshal([]byte(p.body("POST job/submit")), &submitted))
		for name, recorded := range p.recordings {
			if wants[name] == "" {
				continue
			}
			// The recorded job becomes the one that was submitted.
			var reply struct {
				Errors []object `json:"errors"`
				Jobs   []object `json:"jobs"`
			}
			require.NoError(t, json.Unmarshal(recorded.JSON, &reply))
			for _, job := range reply.Jobs {
				if job["name"], job["comment"] = submitted.Job.Name, submitted.Job.Comment; job["nodes"] != "" {
					job["nodes"] = "w3"
				}
			}
			body, err := json.Marshal(reply)
			require.NoError(t, err)
			mux := http.NewServeMux()
			mux.Handle("/slurm/"+p.version+"/", answer(http.StatusOK, string(body)))
			task := only(t, newClient(t, slurm.Options{URL: serve(t, mux.ServeHTTP)}).tasks())
			assert.Regexp(t, wants[name], fmt.Sprintf("%s: %s", task.State, task.Message), name)
		}
	})
}

func TestRecordedBadTokenIsNotAnUnknownJob(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		for _, name := range []string{"bad-token-job", "no-token"} {
			p.route("GET job/1", name)
			_, err := p.Jobs(t.Context(), 1)
			require.ErrorContains(t, err, `token of user "root" was refused`)
			require.NotErrorIs(t, err, paddock.ErrGone)
		}
	})
	eachVersion(t, func(t *testing.T, p *replay) {
		p.route("GET ping", "bad-token-ping")
		p.route("GET jobs", "bad-token-job")
		assert.Contains(t, refusal(t, p.Start(t.Context(), request("w3"))).Message, "was refused")
	})
}

func TestSubmitsWithTheKeysOfEachVersion(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		r := request("w3")
		r.Check.Timeout = &metav1.Duration{Duration: 61 * time.Second}
		r.Check.Slurm.Partition, r.Check.Slurm.Array, r.Check.Slurm.Env = "main", "0-1", map[string]string{"PATH": "/bin"}
		require.NoError(t, p.Start(t.Context(), r))
		shared := `"name": "paddock-gpu-` + r.Key.Hash() + `", "partition": "main", "array": "0-1",
			"current_working_directory": "/tmp", "standard_output": "/dev/null",
			"comment": "{\"paddock\":1,\"manager\":\"prod\",\"owner\":\"uid-1\",\"node\":\"w3\",\"step\":\"Check/gpu\",\"fingerprint\":\"f00d\",\"attempt\":2,\"worker\":\"w3\",\"tasks\":2}"`
		want := `{"job": {` + shared + `, "script": "#!/bin/sh\ntrue\n", "required_nodes": ["w3"], "requeue": false,
			"time_limit": {"set": true, "number": 2}, "environment": ["NODE_NAME=w3", "PATH=/bin"]}}`
		if p.version == "v0.0.38" {
			want = `{"script": "#!/bin/sh\ntrue\n", "job": {` + shared + `, "nodelist": "w3", "no_requeue": true,
				"time_limit": 2, "environment": {"NODE_NAME": "w3", "PATH": "/bin"}}}`
		}
		assert.JSONEq(t, want, p.body("POST job/submit"))
	})
}

func TestRecordedRefusals(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		p.route("GET node/w3", "node-unknown")
		assert.Equal(t, "SlurmNodeUnknown", refusal(t, p.Start(t.Context(), request("w3"))).Reason)
		p.route("GET node/w3", "node-drained")
		assert.Contains(t, refusal(t, p.Start(t.Context(), request("w3"))).Message, "IDLE+DRAIN (check failed)")
		p.route("GET node/w3", "node-idle")
		p.route("POST job/submit", "submit-unknown-node")
		assert.Contains(t, refusal(t, p.Start(t.Context(), request("w3"))).Message, "Invalid node name")
		assert.Empty(t, p.tasks())
	})
}

func TestJobAcceptedWithAComplaintIsTrackedAndCancelled(t *testing.T) {
	for _, cancel := range []string{"cancel", "cancel-again", "cancel-unknown"} {
		eachVersion(t, func(t *testing.T, p *replay) {
			p.route("POST job/submit", "submit-drained-node")
			require.NoError(t, p.Start(t.Context(), request("w3")))
			task := only(t, p.tasks())
			p.route("DELETE job/"+task.ID, cancel)
			require.NoError(t, p.Remove(t.Context(), task.Key))
			assert.Equal(t, paddock.TaskStopping, only(t, p.tasks()).State)
		})
	}
}

func TestDrainsOverRESTWhereItCan(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		p.route("POST node/w3", "drain")
		err := p.Drain(t.Context(), drain("w3", "gpu"))
		if p.version == "v0.0.38" {
			assert.Contains(t, refusal(t, err).Message, "install scontrol")
			return
		}
		require.NoError(t, err)
		assert.JSONEq(t, `{"state": ["DRAIN"], "reason": "`+storedReason+`"}`, p.body("POST node/w3"))
	})
}

func TestFindsTheVersionAgainAfterAnUpgrade(t *testing.T) {
	p := newReplay(t, "v0.0.41")
	upgrade := func(version string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.version = version
	}
	for _, version := range []string{"v0.0.41", "v0.0.42", "v0.0.43"} {
		upgrade(version)
		assert.Len(t, p.jobs("job-failed"), 1)
	}
	upgrade("v0.0.40")
	assert.Equal(t, "SlurmVersionUnknown", refusal(t, p.Start(t.Context(), request("w3"))).Reason)
}

func TestSubmitsAGroupWithGRESOnWholeNodesWithTheKeysOfEachVersion(t *testing.T) {
	eachVersion(t, func(t *testing.T, p *replay) {
		r := request("w3")
		r.Check.Slurm.GRES, r.Check.Slurm.Exclusive, r.Peers = "gpu:a100:8,nic", true, peers("w2")
		// The recording is that of w3, so the first start shows that each worker is looked at.
		p.route("GET node/w2", "node-unknown")
		assert.Contains(t, refusal(t, p.Start(t.Context(), r)).Message, `no node "w2"`)
		idle := p.recordings["node-idle"]
		idle.JSON = bytes.ReplaceAll(idle.JSON, []byte(`"w3"`), []byte(`"w2"`))
		p.record("GET node/w2", idle)
		require.NoError(t, p.Start(t.Context(), r))

		want := object{
			"required_nodes": []any{"w3", "w2"}, "minimum_nodes": 2.0, "maximum_nodes": 2.0, "tasks": 2.0, "tasks_per_node": 1.0,
			"tres_per_node": "gres/gpu:a100:8,gres/nic", "shared": []any{"none"},
		}
		if p.version == "v0.0.38" {
			want = object{"nodelist": "w3,w2", "nodes": []any{2.0, 2.0}, "tasks_per_node": 1.0, "gres": "gpu:a100:8,nic", "exclusive": "exclusive"}
		}
		var submitted struct{ Job object }
		require.NoError(t, json.Unmarshal([]byte(p.body("POST job/submit")), &submitted))
		assert.Subset(t, submitted.Job, want)
	})
}

func TestAMalformedRequestIsRefusedAsThatAndNotForItsToken(t *testing.T) {
	p := newReplay(t, "v0.0.38")
	// Error -1 is also what this version says of a bad token.
	p.record("POST job/submit", recording{Status: http.StatusBadRequest, JSON: json.RawMessage(`{"errors": [
		{"error": "Invalid time specification", "error_code": -1}, {"error_code": 9001, "error": "Failure during parsing"}]}`)})
	refused := refusal(t, p.Start(t.Context(), request("w3")))
	assert.Equal(t, "SlurmRequestMalformed", refused.Reason)
	assert.Contains(t, refused.Message, "Invalid time specification")
	assert.NotContains(t, refused.Message, "token")
	assert.Empty(t, p.tasks())
}

func TestARefusalOfSlurmctldsKeepsItsCauseUnderAnyStatus(t *testing.T) {
	for number, cause := range map[int]string{
		2000: "Invalid partition name specified",
		2045: "Invalid account or account/partition combination specified",
		2066: "Invalid qos specification",
	} {
		for _, status := range []int{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError} {
			t.Run(fmt.Sprint(number, " under ", status), func(t *testing.T) {
				p := newReplay(t, "v0.0.44")
				p.record("POST job/submit", recording{Status: status, JSON: fmt.Appendf(nil,
					`{"errors": [{"description": "Batch job submission failed", "error_number": %d, "error": %q}]}`, number, cause)})
				refused := refusal(t, p.Start(t.Context(), request("w3")))
				assert.Equal(t, "SlurmError", refused.Reason)
				assert.Contains(t, refused.Message, cause)
				assert.NotContains(t, refused.Message, "malformed")
				assert.Empty(t, p.tasks())
			})
		}
	}
}
