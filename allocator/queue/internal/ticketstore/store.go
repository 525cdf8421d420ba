// Package ticketstore keeps tickets in Kubernetes, for the backends of the queue: in
// Ticket resources or, in a pool that lacks their definition, in ConfigMaps.
//
// A ticket stays in the object that it was made in. A store of Ticket resources therefore also
// serves the tickets that it finds in ConfigMaps. So nothing is moved, and nothing can be lost, when
// a pool gains the definition, and a manager that still reads only ConfigMaps sees its grants.
package ticketstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
)

// Label is on the other kinds of object that are made for a ticket. Its value is the ticket's [Name].
const Label = "paddock.dev/ticket"

// Name returns that of an owner's ticket. It depends on the UID alone, so no owner can have two.
func Name(owner types.UID) string { return digest.Of(string(owner)) }

// Rules returns the rights that [New] needs. Those on ConfigMaps are for Paddock's namespace alone.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{kind.Group}, Resources: []string{"tickets"}, Verbs: []string{"list", "watch", "create", "patch", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch", "update", "delete"}},
	}
}

// ConfigMapRules returns the rights that [NewOnConfigMaps] needs in its namespace.
func ConfigMapRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch", "create", "update", "delete"}},
	}
}

// Store holds the tickets of all managers.
type Store struct {
	// home takes the new tickets.
	home *shelf
	// former has those that were made before the pool had the Ticket resource. It is nil if home is the ConfigMaps.
	// Should two processes each make an owner's ticket, the one in home counts.
	former *shelf
}

// New returns a store of Ticket resources. It adds watches of those, and of the tickets in Paddock's namespace, to the cache.
func New(cache *kubecache.Cache) (*Store, error) {
	view, err := kubecache.WatchCustom(cache, kind, kubecache.Scope{}, resources{}.decode)
	if err != nil {
		return nil, err
	}
	former, err := watchConfigMaps(cache, cache.Namespace())
	if err != nil {
		return nil, err
	}
	return &Store{home: &shelf{resources{}, view}, former: former}, nil
}

// NewOnConfigMaps returns a store of ConfigMaps, and adds a watch of those to the cache.
func NewOnConfigMaps(cache *kubecache.Cache, namespace string) (*Store, error) {
	home, err := watchConfigMaps(cache, namespace)
	if err != nil {
		return nil, err
	}
	return &Store{home: home}, nil
}

func watchConfigMaps(cache *kubecache.Cache, namespace string) (*shelf, error) {
	maps := configMaps{namespace}
	view, err := kubecache.Watch(cache, &corev1.ConfigMap{}, kubecache.Scope{Namespace: namespace, Labels: Label}, maps.decode)
	return &shelf{maps, view}, err
}

func (s *Store) shelves() []*shelf {
	if s.former == nil {
		return []*shelf{s.home}
	}
	return []*shelf{s.home, s.former}
}

// Tickets is that of [queue.Backend]. A ticket that cannot be read is an error
// for its owner, and is left out for everybody else.
func (s *Store) Tickets(ctx context.Context, q queue.Query) ([]queue.Ticket, error) {
	if q.Owner == "" {
		return s.all(ctx, q.Fresh)
	}
	e, err := s.find(ctx, q)
	switch {
	case err != nil || e == nil:
		return nil, err
	case e.fault != nil:
		return nil, e.fault
	}
	return []queue.Ticket{e.ticket}, nil
}

// find returns nil if the owner has no ticket.
func (s *Store) find(ctx context.Context, q queue.Query) (*entry, error) {
	for _, shelf := range s.shelves() {
		if e, err := shelf.get(ctx, q); e != nil || err != nil {
			return e, err
		}
	}
	return nil, nil
}

func (s *Store) all(ctx context.Context, fresh bool) ([]queue.Ticket, error) {
	var tickets []queue.Ticket
	for _, shelf := range s.shelves() {
		entries, err := shelf.list(ctx, fresh)
		if err != nil {
			return nil, err
		}
		tickets = slices.Grow(tickets, len(entries))
		for _, e := range entries {
			hidden := shelf == s.former && s.home.has(e.ticket.Owner.UID)
			if e.fault == nil && !hidden {
				tickets = append(tickets, e.ticket)
			}
		}
	}
	return tickets, nil
}

// Put is that of [queue.Backend].
func (s *Store) Put(ctx context.Context, t *queue.Ticket) (Holder, error) {
	if t.Owner.UID == "" {
		return Holder{}, fmt.Errorf("the ticket of cluster %q has no owner UID", t.Owner)
	}
	stored, err := s.put(ctx, t)
	if err != nil {
		return Holder{}, fmt.Errorf("ticket of cluster %q: %w", t.Owner, err)
	}
	return stored.holder, nil
}

func (s *Store) put(ctx context.Context, t *queue.Ticket) (*entry, error) {
	switch {
	case s.former == nil:
	case strings.HasPrefix(t.Version, versionPrefix):
		return s.former.put(ctx, t)
	case t.Version == "":
		// The API server would not notice that the owner has a ticket of the other kind.
		switch stored, err := s.former.get(ctx, queue.Query{Owner: t.Owner.UID}); {
		case err != nil:
			return nil, err
		case stored != nil:
			return nil, conflictWith(stored)
		}
	}
	return s.home.put(ctx, t)
}

// Remove deletes an owner's ticket, in whatever state it is. One that is hidden goes first, so that it never shows.
func (s *Store) Remove(ctx context.Context, owner paddock.Owner) error {
	if s.former != nil && s.former.has(owner.UID) {
		if err := s.former.remove(ctx, owner); err != nil {
			return err
		}
	}
	return s.home.remove(ctx, owner)
}

// Notify reports each change of a ticket.
func (s *Store) Notify(fn func(paddock.Event)) {
	for _, shelf := range s.shelves() {
		shelf.notify(fn)
	}
}
