package ticketstore

// This file reads and writes the tickets that are kept in one kind of object.

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
)

// format says how a kind of object holds a ticket.
type format interface {
	key(owner types.UID) kubecache.Key
	// write creates the object of a ticket that has no Version. Otherwise it replaces the whole ticket, if the object still has that version.
	write(ctx context.Context, view *kubecache.View[*entry], t *queue.Ticket) (*entry, error)
}

// Holder is the object that a ticket is stored in.
type Holder struct {
	// namespace is empty for one that is cluster-scoped.
	namespace string
	reference metav1.OwnerReference
}

// References returns the owner references that make an object of this namespace go with the ticket. There
// are none if the holder is in another namespace, since Kubernetes would then delete the object at once.
func (h Holder) References(namespace string) []metav1.OwnerReference {
	if h.namespace != "" && h.namespace != namespace {
		return nil
	}
	return []metav1.OwnerReference{h.reference}
}

// entry is what the cache keeps of an object. It is decoded once, when it changes.
type entry struct {
	ticket queue.Ticket
	holder Holder
	// fault says why ticket cannot be trusted. The part that was lost may be its end.
	fault error
}

var errMisnamed = errors.New("it is not named for its owner.uid")

func unreadable(kind, name string, cause error) error {
	return fmt.Errorf("%s %q cannot be read, so correct or delete it: %w", kind, name, cause)
}

// shelf has the tickets of one format. Its view shows each write in the next read, and never goes back in time.
type shelf struct {
	format
	view *kubecache.View[*entry]
}

// get returns nil if the owner has no ticket here.
func (s *shelf) get(ctx context.Context, q queue.Query) (*entry, error) {
	if q.Fresh {
		return s.view.Fetch(ctx, s.key(q.Owner))
	}
	return s.view.Get(ctx, s.key(q.Owner))
}

func (s *shelf) list(ctx context.Context, fresh bool) ([]*entry, error) {
	if fresh {
		if err := s.view.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	return s.view.List(ctx)
}

func (s *shelf) has(owner types.UID) bool { return s.view.Peek(s.key(owner)) != nil }

// put leaves it to the API server to compare versions.
func (s *shelf) put(ctx context.Context, t *queue.Ticket) (*entry, error) {
	stored, err := s.write(ctx, s.view, t)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil, conflictWith(s.view.Peek(s.key(t.Owner.UID)))
	}
	return stored, apierr.Classify("write", err)
}

// conflictWith returns the error for a write that found something else stored. Reading
// again would not help with a ticket that cannot be read.
func conflictWith(stored *entry) error {
	if stored != nil && stored.fault != nil {
		return &paddock.RefusedError{Reason: "TicketUnreadable", Message: stored.fault.Error()}
	}
	return paddock.ErrConflict
}

func (s *shelf) remove(ctx context.Context, owner paddock.Owner) error {
	return apierr.Classify(fmt.Sprintf("delete the ticket of cluster %q", owner), s.view.Delete(ctx, s.key(owner.UID), ""))
}

func (s *shelf) notify(fn func(paddock.Event)) {
	s.view.OnChange(func(before, after *entry) {
		changed := after
		if after == nil || before != nil && after.fault != nil {
			changed = before // It still knows its owner.
		}
		fn(paddock.Event{Owner: changed.ticket.Owner.UID, Pool: true})
	})
}
