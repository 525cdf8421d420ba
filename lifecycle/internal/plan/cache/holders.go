package cache

// This file says which of a record's versions a copy could go to, or come from.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
)

// Current returns the version that a record has in use for a cache, filled or not.
func (s *Set) Current(r *allocator.Record, name string) (_ allocator.Kept, found bool) {
	return at(r, s.current(r, s.named(name)))
}

// Held returns a filled version that a cache asks for, whether the record is of this cluster, of another or of none.
func (s *Set) Held(r *allocator.Record, name string) (_ allocator.Kept, found bool) {
	c := s.named(name)
	// A version with no Contents is only taken to match, and that guess is not to spread.
	return at(r, slices.IndexFunc(r.Kept, func(k allocator.Kept) bool { return filled(k) && k.Contents == c.Contents && s.isVersionOf(c, k) }))
}

func at(r *allocator.Record, i int) (_ allocator.Kept, found bool) {
	if i < 0 {
		return allocator.Kept{}, false
	}
	return r.Kept[i], true
}
