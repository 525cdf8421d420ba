package world

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
)

const reservationsBackend = "Reservations"

type reservations struct{ backend }

// Reservations returns the connection's backend for them. Its cache lags with that of the tickets.
func (c *Conn) Reservations() reservation.Backend {
	return reservations{backend{c, reservationsBackend}}
}

// Reserve makes a reservation, or edits the one of that name. It sets r.Created itself.
func (w *World) Reserve(r queue.Reservation) {
	defer w.lock()()
	e := w.state.Reservation(r.Name)
	if e.UID == "" {
		e.UID, e.Created = types.UID(w.state.nextUID("reservation")), w.state.Now
	}
	r.Created = e.Created
	e.Reservation, e.Generation = r, e.Generation+1
	w.state.setReservation(r.Name, e)
	w.emit(Tickets, reservationsBackend, paddock.Event{Pool: true, All: true})
}

// DeleteReservation deletes one.
func (w *World) DeleteReservation(name string) {
	defer w.lock()()
	w.state.setReservation(name, reservation.Entry{})
	w.emit(Tickets, reservationsBackend, paddock.Event{Pool: true, All: true})
}

// Reservation returns the one of that name, which is zero if there is none.
func (s *State) Reservation(name string) reservation.Entry {
	if i := slices.IndexFunc(s.Reservations, func(e reservation.Entry) bool { return e.Name == name }); i >= 0 {
		return s.Reservations[i]
	}
	return reservation.Entry{}
}

// setReservation removes it if to has no UID.
func (s *State) setReservation(name string, to reservation.Entry) {
	s.Reservations = except(s.Reservations, func(e reservation.Entry) bool { return e.Name == name })
	if to.UID != "" {
		s.Reservations = append(s.Reservations, to)
		slices.SortFunc(s.Reservations, func(a, b reservation.Entry) int { return strings.Compare(a.Name, b.Name) })
	}
}

func (r reservations) List(ctx context.Context) ([]reservation.Entry, error) {
	return read(ctx, r.backend, Call{Method: "List", Kind: Tickets}, func() []reservation.Entry {
		return slices.Clone(r.view(Tickets).Reservations)
	})
}

func (r reservations) Report(ctx context.Context, e reservation.Entry) error {
	return write(ctx, r.backend, Call{Method: "Report", Kind: Tickets, Arg: e}, func() error {
		if stored := r.w.state.Reservation(e.Name); stored.UID == e.UID {
			stored.Status = e.Status
			r.w.state.setReservation(e.Name, stored)
			r.w.emit(Tickets, r.name, paddock.Event{Pool: true})
		}
		return nil
	}, func() {
		if view := r.views[Tickets]; view != nil {
			view.setReservation(e.Name, r.w.state.Reservation(e.Name))
		}
	})
}
