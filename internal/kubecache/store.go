package kubecache

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Key names an object. Namespace is empty for one that is cluster-scoped.
type Key = types.NamespacedName

// entry is the newest that is known of a name, as of resourceVersion version.
type entry[T comparable] struct {
	value   T // zero if there is no such object
	uid     types.UID
	version uint64
	// buried says that the object with uid is deleted, at a version that is not known.
	buried bool
}

type change[T any] struct{ before, after T }

// store merges a watch with replies that may be ahead of it or behind it.
type store[T comparable] struct {
	mu      sync.RWMutex
	entries map[Key]entry[T]
	// reached is the watch's position. The store knows all that happened up to it.
	reached  uint64
	indexes  []*Index[T]
	handlers []func(before, after T)
}

// edit runs fn under the lock, and then the handlers outside it.
func (s *store[T]) edit(fn func(set func(Key, entry[T]))) {
	var changes []change[T]
	var none T
	s.mu.Lock()
	fn(func(key Key, e entry[T]) {
		before := s.entries[key].value
		if e.value == none && !e.buried && e.version <= s.reached {
			delete(s.entries, key)
		} else {
			s.entries[key] = e
		}
		if before != e.value {
			for _, index := range s.indexes {
				index.move(key, before, e.value)
			}
			changes = append(changes, change[T]{before, e.value})
		}
	})
	handlers := s.handlers
	s.mu.Unlock()
	for _, c := range changes {
		for _, handle := range handlers {
			handle(c.before, c.after)
		}
	}
}

func (s *store[T]) peek(key Key) entry[T] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.entries[key]
}

// supersedes reports whether e is news. The same version is not, except that an
// absence outranks the last state of what was deleted.
func (e entry[T]) supersedes(have entry[T]) bool {
	var none T
	if e.value == none {
		return e.version >= have.version
	}
	return e.version > have.version && (!have.buried || have.uid != e.uid)
}

// replied takes in what a request returned.
func (s *store[T]) replied(key Key, e entry[T]) {
	s.edit(func(set func(Key, entry[T])) {
		if e.version > s.reached && e.supersedes(s.entries[key]) {
			set(key, e)
		}
	})
}

// watched takes in an event of the watch.
func (s *store[T]) watched(key Key, e entry[T]) {
	s.edit(func(set func(Key, entry[T])) {
		s.reached = max(s.reached, e.version)
		if e.supersedes(s.entries[key]) {
			set(key, e)
		}
	})
}

// bookmark moves the watch on, and forgets the absences that it has passed.
func (s *store[T]) bookmark(version uint64) {
	var none T
	s.edit(func(set func(Key, entry[T])) {
		s.reached = max(s.reached, version)
		for key, e := range s.entries {
			if e.value == none {
				set(key, e)
			}
		}
	})
}

// listed takes in the full list from which a watch starts.
func (s *store[T]) listed(all map[Key]entry[T], version uint64) {
	s.edit(func(set func(Key, entry[T])) {
		// Versions only go back when etcd was restored, which voids all that is known.
		restored := version < s.reached
		s.reached = version
		for key, have := range s.entries {
			if _, ok := all[key]; !ok && (restored || have.version <= version) {
				set(key, entry[T]{})
			}
		}
		for key, e := range all {
			if restored || e.supersedes(s.entries[key]) {
				set(key, e)
			}
		}
	})
}

// bury hides the object with this UID until the watch reports its deletion,
// which is still to come as long as the store holds the object.
func (s *store[T]) bury(key Key, uid types.UID) {
	s.edit(func(set func(Key, entry[T])) {
		if have := s.entries[key]; have.uid == uid && uid != "" {
			set(key, entry[T]{uid: uid, version: have.version, buried: true})
		}
	})
}
