//go:build e2e

package slurm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm"
	"github.com/paddock/paddock/test/labtest"
)

func peer(worker string) check.Peer {
	return check.Peer{Node: paddock.NodeRef{ID: "node-" + worker, Name: "node-" + worker}, Labels: map[string]string{slurm.NodeLabel: worker}}
}

// meeting is no shell script, and has what a shell would take for its own.
const meeting = `#!/usr/bin/env python3
import os, socket, time
env = os.environ
address = (env["MASTER_ADDR"], int(env["MASTER_PORT"]))
socket.inet_aton(address[0])
for torchruns, plain in [("NNODES", "WORLD_SIZE"), ("NODE_RANK", "RANK"), ("MASTER_ADDR", "MASTER_ADDR"), ("MASTER_PORT", "MASTER_PORT")]:
    assert env["PET_" + torchruns] == env[plain]
me = " ".join(env[name] for name in ["RANK", "WORLD_SIZE", "NODE_NAME", "SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES"]) + """ $HOME \\ $(id)
SCRIPT
"""
if env["RANK"] == "0":
    other = socket.create_server(address).accept()[0].makefile().read()
    open(env["OUT"], "w").write(me + other)
while env["RANK"] != "0":
    try:
        socket.create_connection(address).sendall(me.encode())
        break
    except ConnectionRefusedError:
        time.sleep(0.1)
`

func TestTwoWorkersMeetWithTheirGPUsAndWholeNodes(t *testing.T) {
	useSlurm(t)
	out := filepath.Join(t.TempDir(), "out")
	// Slurm would give rank 0 to w1.
	r := request(t, "w3", "")
	r.Peers, r.Check.Slurm = []check.Peer{peer("w1")}, &check.Slurm{Script: meeting, GRES: "gpu:1", Exclusive: true, Env: map[string]string{"OUT": out}}
	require.NoError(t, newChecker(t, slurm.Options{}).Start(t.Context(), r))

	task := await(t, newChecker(t, slurm.Options{}), r, paddock.TaskDone)
	assert.Equal(t, []string{"node-w1"}, task.Peers)
	seen, err := os.ReadFile(out)
	require.NoError(t, err)
	const odd = " $HOME \\ $(id)\nSCRIPT\n"
	assert.Equal(t, "0 2 node-w3 w3 0"+odd+"1 2 node-w1 w1 0"+odd, string(seen))
	assert.Subset(t, strings.Fields(labtest.Run(t, "scontrol", "show", "job", task.ID)), []string{"NumCPUs=4", "OverSubscribe=NO"})
}

func TestOnlyARanksOwnFailureFailsAGroup(t *testing.T) {
	useSlurm(t)
	checker := newChecker(t, slurm.Options{})
	failing, unlaunched := request(t, "w1", `[ "$RANK" = 1 ] && exit 3; sleep 600`), request(t, "w2", "exit 1")
	failing.Peers, unlaunched.Peers = []check.Peer{peer("w3"), peer("w2")}, []check.Peer{peer("w3")}
	unlaunched.Check.Slurm.Env = map[string]string{"PATH": "/nowhere"}
	require.NoError(t, checker.Start(t.Context(), failing))
	require.NoError(t, checker.Start(t.Context(), unlaunched))

	task := await(t, checker, failing, paddock.TaskFailed)
	assert.Equal(t, "rank 1 on node-w3 was the first to fail in job "+task.ID, task.Message)
	assert.Equal(t, "RanksNotLaunched", await(t, checker, unlaunched, paddock.TaskAborted).Reason)
}

func TestAGRESThatSlurmDoesNotKnowIsAMalformedRequest(t *testing.T) {
	useSlurm(t)
	r := request(t, "w1", "true")
	r.Check.Slurm.GRES = "fpga:1"
	refused := refusal(t, newChecker(t, slurm.Options{}).Start(t.Context(), r))
	assert.Equal(t, "SlurmRequestMalformed", refused.Reason)
	assert.NotContains(t, refused.Message, "token")
}
