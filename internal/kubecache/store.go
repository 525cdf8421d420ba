package kubecache

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
)

// Key names an object. Namespace is empty for one that is cluster-scoped.
type Key = types.NamespacedName

// entry is the newest that is known of a name, as of resourceVersion version.
type entry[T comparable] struct {
	key     Key
	value   T // zero if there is no such object
	uid     types.UID
	version uint64
	// buried says that the object with uid is deleted, at a version that is not known.
	buried bool
}

func (e entry[T]) exists() bool {
	var none T
	return e.value != none
}

// supersedes reports whether e is news. The same version is not, except that an
// absence outranks the last state of what was deleted.
func (e entry[T]) supersedes(have entry[T]) bool {
	if !e.exists() {
		return e.version >= have.version
	}
	return e.version > have.version && (!have.buried || have.uid != e.uid)
}

// request is what a store has learned while one request was under way.
//
// A reply is at least as new as all that was known when its request began,
// whatever the versions say: a restore of etcd takes them back, or uses them
// again. So a reply is compared by version only with what arrived meanwhile.
type request[T comparable] struct {
	// reached is the watch's position when the request began.
	reached uint64
	learned map[Key]entry[T]
	// listed is the version of a full list that arrived meanwhile, or zero.
	listed uint64
}

// overtaken reports whether the store already knows e, or something newer.
func (r *request[T]) overtaken(e entry[T]) bool {
	learned, ok := r.learned[e.key]
	return e.version <= r.listed || ok && !e.supersedes(learned)
}

// store merges a watch with replies that may be ahead of it or behind it.
type store[T comparable] struct {
	// mu makes a change and its trackers one step.
	mu sync.RWMutex
	// objects has the entry of each object that exists, and the indexes.
	objects toolscache.ThreadSafeStore
	// absences are those that a late event of the watch could otherwise undo.
	absences map[Key]entry[T]
	// reached is the watch's position. The store knows all that happened up to it.
	reached  uint64
	requests sets.Set[*request[T]]
	// trackers run under the lock, and handlers after it.
	trackers, handlers []func(before, after T)
}

func newStore[T comparable]() store[T] {
	return store[T]{
		objects:  toolscache.NewThreadSafeStore(toolscache.Indexers{}, toolscache.Indices{}),
		absences: map[Key]entry[T]{}, requests: sets.New[*request[T]](),
	}
}

// begin is called before a request is sent, and end once its reply is taken in.
func (s *store[T]) begin() *request[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &request[T]{reached: s.reached, learned: map[Key]entry[T]{}}
	s.requests.Insert(r)
	return r
}

func (s *store[T]) end(r *request[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests.Delete(r)
}

// edit runs fn under the lock, and then the handlers outside it. source is the
// request whose reply fn takes in, or nil.
func (s *store[T]) edit(source *request[T], fn func(set func(entry[T]))) {
	type change struct{ before, after T }
	var changes []change
	s.mu.Lock()
	fn(func(e entry[T]) {
		before := s.get(e.key)
		if before == e {
			return
		}
		s.put(e)
		for r := range s.requests {
			if r != source {
				r.learned[e.key] = e
			}
		}
		if before.value != e.value {
			for _, track := range s.trackers {
				track(before.value, e.value)
			}
			changes = append(changes, change{before.value, e.value})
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

// get needs the lock. It returns the zero entry for a name of which nothing is known.
func (s *store[T]) get(key Key) entry[T] {
	if stored, ok := s.objects.Get(toolscache.ObjectName(key).String()); ok {
		return stored.(entry[T])
	}
	return s.absences[key]
}

// put needs the lock.
func (s *store[T]) put(e entry[T]) {
	name := toolscache.ObjectName(e.key).String()
	delete(s.absences, e.key)
	if e.exists() {
		s.objects.Update(name, e)
		return
	}
	s.objects.Delete(name)
	if !s.passed(e) {
		s.absences[e.key] = e
	}
}

// passed reports whether the watch is past an absence, so that no event can undo it.
func (s *store[T]) passed(absence entry[T]) bool {
	return !absence.buried && absence.version <= s.reached
}

func (s *store[T]) peek(key Key) entry[T] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.get(key)
}

func (s *store[T]) position() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.reached
}

// replied takes in what a request returned. It reports whether that contradicts
// the history that the store has seen, which only a restore can cause.
func (s *store[T]) replied(r *request[T], e entry[T]) (contradicts bool) {
	s.edit(r, func(set func(entry[T])) {
		if !r.overtaken(e) {
			have := s.get(e.key)
			contradicts = have.value != e.value && (e.version <= s.reached || !e.supersedes(have))
			set(e)
		}
	})
	return contradicts
}

// watched takes in an event of the watch.
func (s *store[T]) watched(e entry[T]) {
	s.edit(nil, func(set func(entry[T])) {
		s.reached = max(s.reached, e.version)
		if e.supersedes(s.get(e.key)) {
			set(e)
		}
	})
}

// bookmark moves the watch on, and forgets the absences that it has passed.
func (s *store[T]) bookmark(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reached = max(s.reached, version)
	maps.DeleteFunc(s.absences, func(_ Key, e entry[T]) bool { return s.passed(e) })
}

// listed takes in the full list from which a watch starts.
func (s *store[T]) listed(r *request[T], all map[Key]entry[T], version uint64) {
	s.edit(r, func(set func(entry[T])) {
		s.reached = version
		known := sets.KeySet(s.absences)
		for _, stored := range s.objects.List() {
			known.Insert(stored.(entry[T]).key)
		}
		for key := range known {
			absence := entry[T]{key: key, version: version}
			if _, ok := all[key]; !ok && !r.overtaken(absence) {
				set(absence)
			}
		}
		for _, e := range all {
			if !r.overtaken(e) {
				set(e)
			}
		}
		for other := range s.requests {
			other.listed = version
		}
	})
}

// bury hides the object with this UID until the watch reports its deletion,
// which is still to come as long as the store holds the object.
func (s *store[T]) bury(key Key, uid types.UID) {
	s.edit(nil, func(set func(entry[T])) {
		if have := s.get(key); have.uid == uid && uid != "" {
			set(entry[T]{key: key, uid: uid, version: have.version, buried: true})
		}
	})
}

// appendValues appends those of the entries that the indexer has returned.
func appendValues[T comparable](values []T, entries []any) []T {
	values = slices.Grow(values, len(entries))
	for _, stored := range entries {
		values = append(values, stored.(entry[T]).value)
	}
	return values
}
