package fake

// These tests run the conformance suites of the backends that share out and add capacity.

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/provision/provisiontest"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/queuetest"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/reservation/reservationtest"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/allocator/usage/usagetest"
)

func TestQueueConforms(t *testing.T)       { queuetest.Run(t, newCapacityHarness()) }
func TestReservationsConform(t *testing.T) { reservationtest.Run(t, newCapacityHarness()) }
func TestProvisionerConforms(t *testing.T) { provisiontest.Run(t, newCapacityHarness()) }
func TestLedgerConforms(t *testing.T)      { provisiontest.RunLedger(t, newCapacityHarness()) }
func TestUsageConforms(t *testing.T)       { usagetest.Run(t, newCapacityHarness()) }

type capacityHarness struct{ harness }

func newCapacityHarness() capacityHarness { return capacityHarness{newHarness(Options{})} }

func (h capacityHarness) NewBackend(*testing.T) queue.Backend { return h.connect().Queue() }

func (h capacityHarness) AddQueue(_ *testing.T, name string, limit int32) {
	h.k.SetQueue(queue.Limits{Name: name, Max: &limit})
}

func (h capacityHarness) NewProvisioner(*testing.T) provision.Provisioner {
	return h.connect().Provisioner()
}

// Node returns nil for a Node that is gone, whose machine the fake still shows.
func (h capacityHarness) Node(_ *testing.T, name string) *corev1.Node {
	for _, n := range h.k.Nodes() {
		if n.Name == name {
			return &n.Node
		}
	}
	return nil
}

// NewLedgers starts another fake, since each has only one ledger.
func (capacityHarness) NewLedgers(*testing.T) (ledger, peer provision.Ledger) {
	h := newHarness(Options{})
	return h.connect().Ledger(), h.connect().Ledger()
}

func (h capacityHarness) NewReservations(*testing.T) reservation.Backend {
	return h.connect().Reservations()
}

func (h capacityHarness) Reserve(_ *testing.T, r queue.Reservation) { h.k.Reserve(r) }

func (h capacityHarness) Cancel(_ *testing.T, name string) { h.k.DeleteReservation(name) }

// NewStores starts another fake too.
func (capacityHarness) NewStores(*testing.T) (store, peer usage.Store) {
	h := newHarness(Options{})
	return h.connect().Usage(), h.connect().Usage()
}
