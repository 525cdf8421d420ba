package sim

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

func TestEachStepRunsOnceThoughFinishedPodsAreCollected(t *testing.T) {
	// The steps are the pull, making the directories, two warm-ups, and showing their versions.
	const nodes, steps = 20, 5
	s := New(t.Context())
	starts := 0
	s.Trace = func(call world.Call) {
		if call.Method == "Start" {
			starts++
		}
	}
	for i := range nodes {
		s.Do(fmt.Sprint("node add n", i))
	}
	s.Do("tasks stall step=Warmup/a")
	s.Do("tasks stall step=Warmup/b")
	s.Do(fmt.Sprintf("apply etl {nodes: {count: %d}, prePull: {images: [spark]}, warmups: [%s, %s]}", nodes,
		"{name: a, image: tools, mountPath: /a}", "{name: b, image: tools, mountPath: /b}"))
	for _, name := range []string{"a", "b"} {
		for range 3 {
			s.Do("wait 20s")
			s.Do("crash")
			s.Do("collect 10")
		}
		s.Do("tasks succeed step=Warmup/" + name)
	}
	s.Do("settle")
	require.NoError(t, s.Err())
	assert.Equal(t, lifecycle.PhaseReady, s.find("etl").Status.Phase)
	assert.Equal(t, nodes*steps, starts)
}
