// Package kubereservation is the [reservation.Backend] whose reservations are Reservation resources.
package kubereservation

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

// Rules returns the rights that [New] needs, cluster-wide. To read, list and watch are enough.
func Rules() []rbacv1.PolicyRule {
	group := []string{v1alpha1.GroupVersion.Group}
	return []rbacv1.PolicyRule{
		{APIGroups: group, Resources: []string{"reservations"}, Verbs: []string{"list", "watch"}},
		{APIGroups: group, Resources: []string{"reservations/status"}, Verbs: []string{"patch"}},
	}
}

// Backend is a [reservation.Backend] and a [paddock.Notifier].
type Backend struct {
	view *kubecache.View[*reservation.Entry]
}

// New returns a backend, and adds a watch of Reservations to the client.
func New(c *kube.Client) (*Backend, error) {
	view, err := kubecache.WatchCustom(kubecache.Of(c), v1alpha1.GroupVersion.WithKind("Reservation"), kubecache.Scope{}, entryOf)
	if err != nil {
		return nil, err
	}
	return &Backend{view}, nil
}

func entryOf(r *v1alpha1.Reservation, faults field.ErrorList) *reservation.Entry {
	spec, start := &r.Spec, r.Start()
	e := &reservation.Entry{
		UID: r.UID, Generation: r.Generation, Status: r.Status,
		Reservation: queue.Reservation{
			Name: r.Name, Created: r.CreationTimestamp.UTC(), Start: start, End: start.Add(spec.Duration.Duration),
			Names: spec.Nodes.Names, Selector: spec.Nodes.Selector, Count: int(spec.Nodes.Count), Queues: spec.Queues,
		},
	}
	// A damaged status is only written again.
	faults = slices.DeleteFunc(faults, func(f *field.Error) bool { return strings.HasPrefix(f.Field, "status") })
	at := field.NewPath("spec", "nodes", "selector")
	faults = append(faults, metav1validation.ValidateLabelSelector(e.Selector, metav1validation.LabelSelectorValidationOptions{}, at)...)
	// The first in a fixed order, so that the status does not change by itself.
	for _, f := range faults {
		if e.Fault == "" || f.Error() < e.Fault {
			e.Fault = f.Error()
		}
	}
	return e
}

// List implements [reservation.Backend].
func (b *Backend) List(ctx context.Context) ([]reservation.Entry, error) {
	stored, err := b.view.List(ctx)
	entries := make([]reservation.Entry, len(stored))
	for i, e := range stored {
		entries[i] = *e
	}
	slices.SortFunc(entries, func(a, b reservation.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// Report implements [reservation.Backend].
func (b *Backend) Report(ctx context.Context, e reservation.Entry) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", e.UID}, {"add", "/status", e.Status}})
	if err != nil {
		return err
	}
	key := kubecache.Key{Name: e.Name}
	_, err = b.view.Patch(ctx, key, types.JSONPatchType, patch, "status")
	if !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return err
	}
	// A failed test and a refused status have the same code.
	if now, unknown := b.view.Fetch(ctx, key); unknown == nil && (now == nil || now.UID != e.UID) {
		return nil
	}
	return err
}

// Notify implements [paddock.Notifier].
func (b *Backend) Notify(fn func(paddock.Event)) {
	b.view.OnChange(func(before, after *reservation.Entry) {
		switch {
		case before == nil, after == nil, !reflect.DeepEqual(before.Reservation, after.Reservation), before.Fault != after.Fault:
			fn(paddock.Event{Pool: true, All: true}) // Each waiter's standing may have changed.
		case !reflect.DeepEqual(before, after):
			fn(paddock.Event{Pool: true})
		}
	})
}
