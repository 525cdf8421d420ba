package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
)

func pass(phase lifecycle.Phase, problems []lifecycle.Problem, nodes ...lifecycle.NodeStatus) lifecycle.Result {
	result := lifecycle.Result{Status: lifecycle.Status{Phase: phase, Problems: problems}, Nodes: nodes}
	for _, n := range nodes {
		if n.Ready {
			result.Status.ReadyNodes++
		}
	}
	return result
}

func open(name string) lifecycle.NodeStatus {
	return lifecycle.NodeStatus{Name: name, State: allocator.Open, Ready: true}
}

func pulling(name string) lifecycle.NodeStatus {
	return lifecycle.NodeStatus{Name: name, State: allocator.Preparing, Step: "PrePull"}
}

func TestAPipeGetsOneLineForEachChange(t *testing.T) {
	var out strings.Builder
	d := New(&out)
	short := []lifecycle.Problem{{Step: "Claim", Reason: "NotEnoughNodes", Message: "1 of 2"}}
	failing := []lifecycle.Problem{{Node: "b", Step: "PrePull", Reason: "ErrImagePull", Message: "not\n\x1b[2Jfound"}}
	for _, result := range []lifecycle.Result{
		pass(lifecycle.PhasePending, short),
		pass(lifecycle.PhasePending, short),
		pass(lifecycle.PhaseCreating, nil, pulling("a"), pulling("b")),
		pass(lifecycle.PhaseFailed, failing, open("a"), pulling("b")),
		pass(lifecycle.PhaseFailed, failing, open("a"), pulling("b")),
		pass(lifecycle.PhaseReady, nil, open("a")),
	} {
		d.Update("etl", result)
	}
	d.Close()
	assert.Equal(t, `etl: Claim: NotEnoughNodes: 1 of 2
etl: Pending
etl: a Preparing PrePull
etl: b Preparing PrePull
etl: Creating, 0 of 2 nodes ready
etl: a Open
etl: b Preparing PrePull: ErrImagePull: not [2Jfound
etl: Failed, 1 of 2 nodes ready
etl: b left
etl: Ready, 1 of 1 nodes ready
`, out.String())
}

func TestTheSummaryShowsTheWaitAndTheNodesAtEachStep(t *testing.T) {
	start := metav1.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC)
	for want, status := range map[string]lifecycle.Status{
		"Scaling, 2 of 2 nodes ready, WaitingForNodes, position 3 in line, estimated start 2030-01-02T03:04:05Z": {
			Phase: lifecycle.PhaseScaling, ReadyNodes: 2, Queue: &lifecycle.QueueStatus{Reason: queue.WaitingForNodes, Position: 3, EstimatedStart: &start},
		},
		"Scaling, 2 of 2 nodes ready, OverQuota": {Phase: lifecycle.PhaseScaling, ReadyNodes: 2, Queue: &lifecycle.QueueStatus{Reason: queue.OverQuota}},
		"Creating, 0 of 2 nodes ready, 1 at PrePull, 1 at Warmup/data": {
			Phase: lifecycle.PhaseCreating, Steps: []lifecycle.StepCount{{Step: "PrePull", Nodes: 1}, {Step: "Warmup/data", Nodes: 1}},
		},
		"Standby, nodes prepared: 2": {Phase: lifecycle.PhaseStandby},
	} {
		assert.Equal(t, want, summaryOf(&status, 2))
	}
}

func TestATableTooLongForTheScreenKeepsTheNodesInTrouble(t *testing.T) {
	var nodes []lifecycle.NodeStatus
	for i := range 50 {
		nodes = append(nodes, open(fmt.Sprintf("n%02d", i)))
	}
	nodes[30], nodes[40] = pulling("n30"), pulling("n40")
	problems := []lifecycle.Problem{{Node: "n40", Step: "PrePull", Reason: "ErrImagePull"}}
	assert.Equal(t, []string{
		"  n40  Preparing  PrePull: ErrImagePull",
		"  n30  Preparing  PrePull",
		"  n00  Open",
		"  and 47 more",
	}, viewOf(pass(lifecycle.PhaseFailed, problems, nodes...)).table(4))
}

func TestAFrameFitsTheScreenAndReplacesTheLast(t *testing.T) {
	for height := 1; height < 12; height++ {
		var out strings.Builder
		d := New(&out)
		d.height = func() int { return height }
		for _, name := range []string{"etl", "ml", "web"} {
			d.Update(name, pass(lifecycle.PhaseCreating, nil, pulling("a"), pulling("b"), pulling("c")))
		}
		d.draw()
		lines := strings.Count(out.String(), "\n")
		assert.Less(t, lines, max(height, 2))
		assert.Positive(t, lines)
		out.Reset()
		d.draw()
		assert.Equal(t, lines, strings.Count(out.String(), "\x1b[A"))
	}
}

func TestTheSummarySaysHowFarACopyHasCome(t *testing.T) {
	copying := &lifecycle.CopyProgress{Bytes: 43 << 29, TotalBytes: 140 << 30}
	status := &lifecycle.Status{Phase: lifecycle.PhaseCreating, ReadyNodes: 1, Steps: []lifecycle.StepCount{{Step: "Warmup/model", Nodes: 7, Copy: copying}}}
	assert.Equal(t, "Creating, 1 of 8 nodes ready, 7 at Warmup/model (21.5 GiB of 140.0 GiB)", summaryOf(status, 8))
	copying.BytesPerSecond, copying.SecondsLeft = 1126<<20, 108
	assert.Equal(t, "Creating, 1 of 8 nodes ready, 7 at Warmup/model (21.5 GiB of 140.0 GiB, 1.1 GiB/s, 1m48s left)", summaryOf(status, 8))
}
