package size_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
)

func TestBuyingMachines(t *testing.T) {
	needs := func(w *world, count int) {
		w.PoolSeen.Machines.Needs = map[types.UID]size.MachineNeed{plantest.Train.UID: {New: count}}
	}
	failed := func(w *world, machines ...types.UID) {
		w.PoolSeen.Machines.Failures = provision.Failures{Machines: machines, At: plantest.Noon, Bought: plantest.Noon, Message: "machine did not join"}
	}
	buy := func(n int) string { return "buy Provision (" + plantest.Slot(n) + ")" }
	told := func(reason string) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, reason, w.PoolPlan.Provisioning[plantest.Train.UID].Reason)
		}
	}
	table{
		"none without a need": {},
		"as many as waiters need, under the lowest numbers that are free": {
			Given:  func(w *world) { plantest.Bought(w, 2, ""); needs(w, 2) },
			Writes: lines{buy(1), buy(3)}, Wake: plantest.JoinTimeout, Then: told("Provisioning"),
		},
		"never more than max": {
			Given:  func(w *world) { needs(w, 9) },
			Writes: lines{buy(1), buy(2), buy(3)},
		},
		"one that does not join is counted first": {
			Given:  func(w *world) { plantest.Bought(w, 1, ""); w.After(plantest.JoinTimeout) },
			Writes: lines{"ensure Provision (1 failed in a row)"}, Wake: 30 * time.Second,
		},
		"and then given up": {
			Given:  func(w *world) { plantest.Bought(w, 1, ""); w.After(plantest.JoinTimeout); w.PoolPass() },
			Writes: lines{"retire Provision (" + plantest.Slot(1) + ")"}, Wake: 30 * time.Second,
		},
		"one whose node never gets ready is closed, counted and given up": {
			Given: func(w *world) {
				w.Idle("a")
				w.Node("a").Ready = false
				plantest.Bought(w, 1, "a")
				w.After(plantest.JoinTimeout)
				w.PoolPass()
				w.PoolPass()
			},
			Writes: lines{"retire a Provision (" + plantest.Slot(1) + ") [if unchanged, if empty]"}, Wake: 30 * time.Second,
			Then: func(t *testing.T, w *world) { assert.Len(t, w.PoolSeen.Machines.Failures.Machines, 1) },
		},
		"after a failure the next waits": {
			Given: func(w *world) { failed(w, "x"); needs(w, 1) },
			Wake:  30 * time.Second, Then: told("ProvisioningFailed"),
		},
		"and is then bought": {
			Given:  func(w *world) { failed(w, "x"); needs(w, 1); w.After(30 * time.Second) },
			Writes: lines{buy(1)},
		},
		"after three in a row buying stops": {
			Given:    func(w *world) { failed(w, "x", "y", "z"); needs(w, 1); w.After(1000 * time.Hour) },
			Problems: lines{"Provision ProvisioningStopped"}, Then: told("ProvisioningStopped"),
		},
		"one that joins ends the run of failures": {
			Given:  func(w *world) { failed(w, "x"); w.Open("a"); plantest.Bought(w, 1, "a") },
			Writes: lines{"ensure Provision (0 failed in a row)"},
		},
		"but if the last had joined too, it must first last": {
			Given: func(w *world) {
				failed(w, "x")
				w.PoolSeen.Machines.Failures.Joined = true
				w.Open("a")
				plantest.Bought(w, 1, "a")
				w.After(59 * time.Minute)
			},
		},
	}.OfPool(t, plantest.Provisions)
}

func TestRetiringAMachine(t *testing.T) {
	due := func(w *world) { w.SettlePool(); w.After(10 * time.Minute) }
	closed := func(w *world) { due(w); w.PoolPass() }
	table{
		"its clock starts in the record, and no other node's does": {
			Given:  func(w *world) { w.Idle("b") },
			Writes: lines{"record a Provision (idle)"},
		},
		"and runs for the idle time": {
			Given: (*world).SettlePool, Wake: 10 * time.Minute,
		},
		"anybody's pod stops it": {
			Given:  func(w *world) { due(w); w.Runs("a", "web/shop") },
			Writes: lines{"record a Provision (in use)"},
		},
		"a daemon does not, and the node is closed first": {
			Given:  func(w *world) { due(w); w.Runs("a", "system/proxy").DaemonSet = true },
			Writes: lines{"close a Provision (to retire it) > Retiring"},
		},
		"not while a waiter wants it": {
			Given: func(w *world) { due(w); w.PoolSeen.Machines.Spare.Delete("a") },
		},
		"one with a kept cache goes after one without": {
			Given: func(w *world) {
				w.Record("a").Kept = []allocator.Kept{plantest.KeptFor("team", time.Hour)}
				w.Idle("b")
				plantest.Bought(w, 2, "b")
				due(w)
			},
			Writes: lines{"close b Provision (to retire it) > Retiring"},
		},
		"it is deleted if an uncached read finds it closed and empty": {
			Given:  closed,
			Writes: lines{"retire a Provision (" + plantest.Slot(1) + ") [if unchanged, if empty]"},
		},
		"once": {
			Given: func(w *world) { closed(w); w.PoolPass() },
		},
		"it returns to the pool if a pod has landed meanwhile": {
			Given:  func(w *world) { closed(w); w.Runs("a", "web/shop") },
			Writes: lines{"release a Release > Idle"},
		},
		"or if no provisioner has known it for long": {
			Given:  func(w *world) { closed(w); plantest.Provisions(w); w.After(plantest.StuckTimeout) },
			Writes: lines{"release a Release > Idle"},
		},
	}.OfPool(t, func(w *world) { plantest.Provisions(w); w.Idle("a"); plantest.Bought(w, 1, "a") })
}
