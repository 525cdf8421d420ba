package cache_test

import "github.com/paddock/paddock/lifecycle/internal/plan/plantest"

type (
	world = plantest.World
	table = plantest.Table
	lines = []string
)
