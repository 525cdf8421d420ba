package lifecycle_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

// counter is a warmer that notes where the command runs.
type counter struct {
	warmup.CacheWarmer
	nodes []string
}

func (c *counter) Start(ctx context.Context, r warmup.Request) error {
	if r.Run != nil {
		c.nodes = append(c.nodes, r.Key.Node)
	}
	return c.CacheWarmer.Start(ctx, r)
}

// withRelay gives a site one, and returns what counts its downloads.
func withRelay(s *site) *counter {
	downloads := &counter{CacheWarmer: s.backends.Caches}
	s.backends.Caches, s.backends.Relay = downloads, s.Relay()
	s.restart()
	return downloads
}

func once(spec lifecycle.Spec) lifecycle.Spec {
	spec = keeping("a", spec)
	spec.Warmups[0].Fill = warmup.Once
	return spec
}

func (s *site) runs(node, step string) bool {
	return slices.ContainsFunc(s.Node(node).Tasks, func(t paddock.Task) bool { return t.Key.Step == step && t.State == paddock.TaskRunning })
}

func (s *site) wantFilled(c *cluster, nodes ...string) {
	s.t.Helper()
	s.wantReadyOn(c, nodes...)
	for _, node := range nodes {
		assert.NotEmpty(s.t, s.shown(node, "model"), node)
		assert.False(s.t, s.runs(node, "Serve/model"), node)
	}
}

func TestOneNodeDownloadsForAllThatComeLater(t *testing.T) {
	bothStores(t, 6, func(t *testing.T, s *site) {
		downloads := withRelay(s)
		c := s.ready("team/run", once(named("n1", "n2", "n3")))
		s.wantFilled(c, "n1", "n2", "n3")
		assert.Empty(t, c.Status.Problems)
		s.wantNoWritesFor(time.Minute)

		t.Log("It grows, and loses the node that downloaded.")
		c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Names = []string{"n2", "n3", "n4"} })
		s.settle()
		s.wantFilled(c, "n2", "n3", "n4")

		t.Log("A standby cluster copies from the running one, and a later cluster from what is kept.")
		spare := once(named("n5"))
		spare.DesiredState = lifecycle.Standby
		standby := s.create("team/spare", spare)
		s.settle()
		s.wantPhase(standby, lifecycle.PhaseStandby)
		c.delete()
		standby.delete()
		s.settle()
		s.wantFilled(s.ready("team/later", once(named("n6"))), "n6")
		assert.Equal(t, []string{"n1"}, downloads.nodes)
		for _, node := range []string{"n1", "n2", "n3", "n4", "n5"} {
			assert.Empty(t, s.tasks(node), node)
		}
	})
}

func TestNoOtherTenantOrVersionIsASource(t *testing.T) {
	s := newSite(t, 3)
	downloads := withRelay(s)
	s.ready("red/run", once(named("n1")))
	s.ready("blue/run", once(named("n2")))
	other := once(named("n3"))
	other.Warmups[0].Refresh = "2"
	s.ready("red/other", other)
	assert.Equal(t, []string{"n1", "n2", "n3"}, downloads.nodes)
}

func TestANewVersionIsDownloadedOnceAndAChangeOfFillMakesNone(t *testing.T) {
	s := newSite(t, 3)
	downloads := withRelay(s)
	c := s.ready("team/run", keeping("a", counted(3)))
	downloads.nodes = nil
	before := s.shown("n2", "model")
	c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].Fill = warmup.Once })
	s.settle()
	assert.Equal(t, before, s.shown("n2", "model"))

	c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].Refresh = "2" })
	s.settle()
	s.wantFilled(c, "n1", "n2", "n3")
	assert.NotEqual(t, before, s.shown("n2", "model"))
	assert.Len(t, downloads.nodes, 1)
	assert.Empty(t, s.took("close"))
}

// An upgrade is such a change for Spark's packages, which fill Auto.
func TestAWarmupThatEndsJustBeforeItsFillChangesDoesNotRunAgain(t *testing.T) {
	for _, fills := range [][2]warmup.Fill{{warmup.EachNode, warmup.Once}, {warmup.Once, warmup.EachNode}} {
		s := newSite(t, 1)
		downloads := withRelay(s)
		spec := keeping("a", counted(1))
		spec.Warmups[0].Fill = fills[0]
		c := s.create("team/run", spec)
		s.until(func() bool { return s.runs("n1", "Warmup/model") })
		for s.runs("n1", "Warmup/model") {
			s.Step()
		}
		c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].Fill = fills[1] })
		s.restart()
		s.settle()
		s.wantFilled(c, "n1")
		assert.Len(t, downloads.nodes, 1, "from %s to %s", fills[0], fills[1])
	}
}

func TestAWarmupThatIsDeletedWhileNoManagerRunsGetsAnEmptyDirectory(t *testing.T) {
	for name, c := range map[string]struct {
		fill warmup.Fill
		node string
	}{"a command on each node": {warmup.EachNode, "n1"}, "the one command": {warmup.Once, "n1"}, "a copy": {warmup.Once, "n2"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			withRelay(s)
			spec := keeping("a", counted(2))
			spec.Warmups[0].Fill = c.fill
			run := s.create("team/run", spec)
			s.until(func() bool { return s.runs(c.node, "Warmup/model") }) // By then it has written its first part.
			partial := s.caches(c.node)
			require.Len(t, partial, 1)
			tasks := s.Node(c.node).Tasks
			key := tasks[slices.IndexFunc(tasks, func(t paddock.Task) bool { return t.Key.Step == "Warmup/model" })].Key
			if key.Namespace == "" {
				require.NoError(t, s.Relay().Remove(t.Context(), key))
			} else {
				require.NoError(t, s.Caches().Remove(t.Context(), key))
			}
			for s.Step() {
				continue
			}
			s.restart()
			s.wait(time.Minute)
			s.wantFilled(run, "n1", "n2")
			assert.NotContains(t, s.caches(c.node), partial[0])
		})
	}
}

func TestANodeOnWhichTheCommandCannotStartHoldsUpNoOther(t *testing.T) {
	s := newSite(t, 3)
	downloads := withRelay(s)
	s.SetOutcome(fake.Outcome{Node: "n1", Step: "Warmup/model", Result: fake.Stall, Reason: "CreateContainerError"})
	c := s.create("team/run", once(counted(3)))
	s.wait(time.Minute)
	assert.EqualValues(t, 2, c.Status.ReadyNodes)
	assert.Equal(t, []string{"n1", "n2"}, downloads.nodes)
}

func TestAPairWhoseAgentCannotStartSaysSo(t *testing.T) {
	s := newSite(t, 2)
	withRelay(s)
	s.SetOutcome(fake.Outcome{Step: "Serve/model", Result: fake.Stall, Reason: "ErrImagePull"})
	c := s.create("team/run", once(counted(2)))
	s.wait(5 * time.Minute)
	s.wantFilled(c, "n1", "n2")
	s.wantProblem(c.Status.Problems, "NotCopied", "1 of 2 nodes", "ErrImagePull")
}

func TestAFailedCopyCostsOnlyItsOwnRetry(t *testing.T) {
	s := newSite(t, 4)
	downloads := withRelay(s)
	s.SetOutcome(fake.Outcome{Node: "n3", Copies: true, Result: fake.Fail, Reason: warmup.ReasonNotEnoughDisk, Message: "no space left"})
	c := s.create("team/run", once(counted(4)))
	s.until(func() bool { return len(c.Status.Problems) > 0 })
	s.wantProblem(c.Status.Problems, "n3", "Warmup/model", "NotEnoughDisk", "no space left")
	assert.Equal(t, lifecycle.PhaseCreating, c.Status.Phase)
	assert.Empty(t, s.shown("n3", "model"))
	s.SetOutcome(fake.Outcome{Node: "n3", Copies: true})
	s.wait(time.Minute)
	s.wantFilled(c, "n1", "n2", "n3", "n4")
	assert.Equal(t, []string{"n1"}, downloads.nodes)
	assert.Len(t, s.took("start n2 Warmup", "start n4 Warmup"), 2)
}

func TestAnotherNodeTakesOverFromOneThatDies(t *testing.T) {
	for name, step := range map[string]string{"while it downloads": "Warmup/model", "while it serves": "Serve/model"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 4)
			downloads := withRelay(s)
			c := s.create("team/run", once(counted(4)))
			s.until(func() bool { return s.runs("n1", step) && (step == "Warmup/model" || s.runs("n2", "Warmup/model")) })
			s.SetNodeDown("n1", true)
			s.wait(5 * time.Minute)
			assert.EqualValues(t, 3, c.Status.ReadyNodes)
			assert.Equal(t, []string{"n1", "n2"}, downloads.nodes)
		})
	}
}

func TestADamagedHolderIsPassedOver(t *testing.T) {
	s := newSite(t, 3)
	downloads := withRelay(s)
	c := s.ready("team/run", once(named("n1", "n2")))
	s.EmptyCaches("n1")
	c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Names = []string{"n1", "n2", "n3"} })
	s.wait(time.Minute)
	assert.NotEmpty(t, s.shown("n3", "model"))
	assert.Equal(t, []string{"n1"}, downloads.nodes)
}

func TestNodesThatCannotCopyRunTheCommandAndSaySo(t *testing.T) {
	for why, outcome := range map[string]fake.Outcome{
		warmup.ReasonUnreachable: {Copies: true, Result: fake.Fail},
		"CreateContainerError":   {Copies: true, Result: fake.Stall},
		"ErrImagePull":           {Step: "Serve/model", Result: fake.Stall},
		"Forbidden":              {Step: "Serve/model", Result: fake.Refuse},
	} {
		t.Run(why, func(t *testing.T) {
			s := newSite(t, 4)
			downloads := withRelay(s)
			outcome.Reason = why
			s.SetOutcome(outcome)
			c := s.create("team/run", once(counted(4)))
			s.wait(5 * time.Minute)
			s.wantFilled(c, "n1", "n2", "n3", "n4")
			assert.ElementsMatch(t, []string{"n1", "n2", "n3", "n4"}, downloads.nodes)
			s.wantProblem(c.Status.Problems, "Warmup/model", "NotCopied", "run the command themselves", why)
			s.wantNoWritesFor(time.Minute)
		})
	}
}

func TestTheStatusSaysHowFarCopiesHaveCome(t *testing.T) {
	s := newSite(t, 3)
	withRelay(s)
	c := s.create("team/run", once(counted(3)))
	var step lifecycle.StepCount
	s.until(func() bool {
		i := slices.IndexFunc(c.last.Status.Steps, func(at lifecycle.StepCount) bool { return at.Copy != nil })
		if i >= 0 {
			step = c.last.Status.Steps[i]
		}
		return i >= 0
	})
	assert.Equal(t, lifecycle.StepCount{
		Step: "Warmup/model", Nodes: 2, Copy: &lifecycle.CopyProgress{Bytes: 1 << 20, TotalBytes: 2 << 20, BytesPerSecond: 1 << 20, SecondsLeft: 1},
	}, step)
	assert.LessOrEqual(t, c.last.RequeueAfter, 2*time.Second)
}

func TestOnceNeedsARelayAndAutoDoesNot(t *testing.T) {
	s := newSite(t, 4)
	c := s.create("team/run", once(counted(2)))
	s.settle()
	s.wantProblem(c.Status.Problems, "warmups[0].fill", "--agent-image")

	prefers := keeping("b", counted(2))
	prefers.Warmups[0].Fill = warmup.Auto
	c.edit(func(spec *lifecycle.Spec) { *spec = prefers })
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReady)
	downloads := withRelay(s)
	c.scale(4)
	s.settle()
	s.wantFilled(c, "n1", "n2", "n3", "n4")
	assert.Empty(t, downloads.nodes)
}

func TestAThousandNodesDownloadOnce(t *testing.T) {
	s := newSite(t, 1000)
	downloads := withRelay(s)
	c := s.create("team/run", once(counted(1000)))
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReady)
	require.Len(t, downloads.nodes, 1)
	servers := slices.DeleteFunc(s.took("start"), func(line string) bool { return !strings.Contains(line, "Serve/") })
	assert.LessOrEqual(t, len(servers), 1000/32+1)
}
