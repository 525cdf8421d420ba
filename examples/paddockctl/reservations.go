package main

// This file finds the reservations of the pool's nodes, as the scheduler has reported them.

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	queuev1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/internal/decode"
)

// nodeReservation is what scripts read, so its fields stay as they are.
type nodeReservation struct {
	Name  string    `json:"name"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Queues is empty for maintenance.
	Queues []string `json:"queues,omitempty"`
}

// reservationsByNode returns the first of each that is not over.
func (c *connection) reservationsByNode(ctx context.Context) (map[string]*nodeReservation, error) {
	// Discovery comes first, so that a pool with none of Paddock's resources takes no right.
	if _, err := c.client.Discovery().ServerResourcesForGroupVersion(queuev1.GroupVersion.String()); apierrors.IsNotFound(err) {
		return nil, nil
	}
	stored, err := c.list(ctx, queuev1.GroupVersion.WithResource("reservations"))
	byNode := map[string]*nodeReservation{}
	for i := range stored {
		var r queuev1.Reservation
		decode.Into(stored[i].Object, &r, nil) // One that is faulty has no nodes in its status.
		if r.Status.End == nil || r.Status.End.Time.Before(time.Now()) {
			continue
		}
		found := &nodeReservation{Name: r.Name, Start: r.Start(), End: r.Status.End.UTC(), Queues: r.Spec.Queues}
		for _, node := range r.Status.Nodes {
			if byNode[node] == nil || found.Start.Before(byNode[node].Start) {
				byNode[node] = found
			}
		}
	}
	return byNode, err
}

// isKeeping reports whether a reservation, which may be nil, has begun.
func (r *nodeReservation) isKeeping(now time.Time) bool { return r != nil && !now.Before(r.Start) }

func (row *nodeRow) addReservation(r *nodeReservation) {
	if row.Reservation = r; r == nil || row.Note != "" {
		return
	}
	purpose := "maintenance"
	if len(r.Queues) > 0 {
		purpose = strings.Join(r.Queues, ",")
	}
	if now := time.Now(); r.isKeeping(now) {
		row.Note = fmt.Sprintf("reservation %s, for %s, ends %s", r.Name, purpose, timeUntil(r.End, now))
	} else {
		row.Note = fmt.Sprintf("reservation %s, for %s, starts %s", r.Name, purpose, timeUntil(r.Start, now))
	}
}
