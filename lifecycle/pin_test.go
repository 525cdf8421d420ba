package lifecycle_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPinnedCachesFollowTheirSourcesOnlyForANodeThatHasToBeFilled(t *testing.T) {
	s, spec := newSite(t, 2), reading(counted(1))
	spec.PinCaches = true
	c := s.ready("team/run", spec)
	first := s.shown("n1", "model")

	s.SetInput("team", "list", "two")
	s.settle()
	s.wantReadyOn(c, "n1")
	assert.Equal(t, first, s.shown("n1", "model"))

	c.scale(2)
	s.settle()
	s.wantReadyOn(c, "n1", "n2")
	assert.NotEqual(t, first, s.shown("n1", "model"), "no two nodes differ")
	assert.ElementsMatch(t, []string{"start n1 Warmup/model", "start n2 Warmup/model"}, s.took("start n1 Warmup", "start n2 Warmup"))

	s.SetInput("team", "list", "three")
	c.delete()
	s.settle()
	s.arrive("team/later", spec)
	assert.Len(t, s.took("start n1 Warmup", "start n2 Warmup"), 1, "a kept version pins no later cluster")
}
