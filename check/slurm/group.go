package slurm

// A check on a group is one job on all of its workers. Slurm runs a job's script on
// one of them only, so the check's own script travels in the environment.

import (
	"bytes"
	"cmp"
	"compress/flate"
	_ "embed" // for the scripts
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/internal/rendezvous"
	"github.com/paddock/paddock/check/slurm/internal/rest"
	"github.com/paddock/paddock/internal/digest"
)

var (
	//go:embed launch.sh
	launchScript string
	//go:embed rank.sh
	rankScript string
)

const (
	// exitOfRankZero and a rank add up to the status of a job in which that rank failed first.
	exitOfRankZero = 100
	// maxRanks keeps that sum within an exit status.
	maxRanks = 256 - exitOfRankZero
	// maxGroupScript leaves the script within the kernel's limit for one variable.
	maxGroupScript = 120 << 10
	// addressVariable tells the ranks Slurm's address for the worker of rank 0.
	addressVariable = "PADDOCK_FIRST_ADDRESS"
)

// RunsGroups implements [check.GroupChecker].
func (*Checker) RunsGroups() {}

// member is a node of a run, and its name in Slurm.
type member struct {
	node   paddock.NodeRef
	worker string
}

// membersOf returns the request's nodes by rank. A check that runs alone has one.
func membersOf(r check.Request) ([]member, error) {
	var members []member
	for _, peer := range slices.Concat([]check.Peer{{Node: r.Node, Labels: r.NodeLabels}}, r.Peers) {
		worker, err := workerName(peer.Node, peer.Labels)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(members, func(m member) bool { return m.worker == worker }); i >= 0 {
			return nil, refuse(rest.ReasonUnknownNode, "nodes %q and %q are both Slurm node %q; correct their label %s", members[i].node, peer.Node, worker, NodeLabel)
		}
		members = append(members, member{peer.Node, worker})
	}
	return members, nil
}

func validateGroup(spec *check.Slurm, size int) error {
	switch {
	case spec.Array != "":
		return errors.New("slurm.array cannot run on a group; remove one of the two")
	case len(spec.Script) > maxGroupScript:
		return fmt.Errorf("on a group, slurm.script may have at most %d bytes", maxGroupScript)
	case size > maxRanks:
		return fmt.Errorf("a group may have at most %d nodes", maxRanks)
	}
	return nil
}

// spread turns the job of one worker into that of a group.
func spread(t *tag, job *rest.Submission, members []member) {
	var pairs []string
	job.Nodes = nil
	for rank, m := range members {
		job.Nodes = append(job.Nodes, m.worker)
		pairs = append(pairs, m.worker+"="+m.node.Name)
		if rank > 0 {
			t.Peers = append(t.Peers, m.node.Name)
		}
	}
	t.Workers = hashOfWorkers(job.Nodes)

	// As for the kernel, the first line has a program and at most one argument.
	firstLine, _, _ := strings.Cut(strings.TrimPrefix(job.Script, "#!"), "\n")
	interpreter, argument := strings.Trim(firstLine, " \t"), ""
	if i := strings.IndexAny(interpreter, " \t"); i >= 0 {
		interpreter, argument = interpreter[:i], strings.TrimLeft(interpreter[i:], " \t")
	}
	size, port := strconv.Itoa(len(members)), cmp.Or(job.Env[rendezvous.Port], rendezvous.PortFor(t.key()))
	maps.Copy(job.Env, map[string]string{
		rendezvous.Size: size, rendezvous.TorchrunSize: size,
		rendezvous.Port: port, rendezvous.TorchrunPort: port,
		"PADDOCK_GROUP": strings.Join(pairs, " "), "PADDOCK_RANK_SCRIPT": rankScript,
		"PADDOCK_SCRIPT": job.Script, "PADDOCK_INTERPRETER": interpreter, "PADDOCK_ARGUMENT": argument,
	})
	job.Script = launchScript
}

func hashOfWorkers(workers []string) string {
	return digest.Of(slices.Sorted(slices.Values(workers))...)
}

// groupFailure reads the status of a group's job that ended FAILED.
func (r *run) groupFailure(j rest.Job) (state paddock.TaskState, reason, message string) {
	nodes := slices.Concat([]string{r.tag.Node}, r.tag.Peers)
	if rank := j.ExitCode - exitOfRankZero; j.Signal == 0 && rank >= 0 && rank < len(nodes) {
		return paddock.TaskFailed, "JobFailed", fmt.Sprintf("rank %d on %s was the first to fail in %s", rank, nodes[rank], name(j))
	}
	return paddock.TaskAborted, "RanksNotLaunched", fmt.Sprintf(
		"%s ended with no result from its ranks; each worker needs srun and getent in PATH, and must resolve the address of %s", name(j), r.tag.Worker)
}

// packedNames are compressed in JSON. Slurm allows a comment 1,024 bytes, and the names of a pool's nodes are much alike.
type packedNames []string

// MarshalJSON implements [json.Marshaler].
func (p packedNames) MarshalJSON() ([]byte, error) {
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestCompression)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(w, strings.Join(p, ","))
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return json.Marshal(packed.Bytes())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (p *packedNames) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	const longestName = 253
	names, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxRanks*(longestName+1)))
	*p = strings.Split(string(names), ",")
	return err
}
