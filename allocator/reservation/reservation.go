// Package reservation says where an engine finds the pool's reservations, and what it reports of them.
//
// Which nodes a reservation has is the scheduler's to say: see [queue.Reservation]. Package kubereservation
// is the [Backend] for Kubernetes, and package reservationtest tests any other. docs/reservations.md has the rules in words.
package reservation

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
)

// Backend keeps the reservations. As a [paddock.Notifier] it sends an event with Pool set when
// one has changed, and with All set too unless only its status has.
type Backend interface {
	// List returns all, also those that are over, sorted by name. It answers from memory,
	// and shows what Report has stored. Their slices and pointers are shared.
	List(ctx context.Context) ([]Entry, error)
	// Report replaces the stored status with e.Status. It does nothing, and is no error,
	// if the reservation is gone or another has taken its name.
	Report(ctx context.Context, e Entry) error
}

// Entry is a reservation as it is stored.
type Entry struct {
	queue.Reservation
	UID types.UID
	// Generation grows with each edit.
	Generation int64
	// Fault says why it could not be read. It then reserves nothing.
	Fault  string
	Status Status
}
