// Package nodeset has sets of nodes, which are known by their index in the pool.
//
// One decision compares a thousand sets of thousands of nodes each, so they are bit sets.
package nodeset

import (
	"iter"
	"math/bits"
)

// Set holds nodes. Sets that are combined must be of one pool. Only Add, AddAll and Remove change one.
type Set []uint64

// New returns a set with these nodes, of a pool of that size.
func New(size int, nodes ...int) Set {
	s := make(Set, (size+63)/64)
	for _, node := range nodes {
		s.Add(node)
	}
	return s
}

// Add puts a node in the set.
func (s Set) Add(node int) { s[node/64] |= 1 << (node % 64) }

// AddAll puts the nodes of another in the set.
func (s Set) AddAll(other Set) {
	for i := range s {
		s[i] |= other[i]
	}
}

// Remove takes a node out of the set.
func (s Set) Remove(node int) { s[node/64] &^= 1 << (node % 64) }

// Has reports whether a node is in the set.
func (s Set) Has(node int) bool { return s[node/64]&(1<<(node%64)) != 0 }

// None returns an empty set of the same pool.
func (s Set) None() Set { return make(Set, len(s)) }

// And returns the nodes that are in both.
func (s Set) And(other Set) Set {
	out := s.None()
	for i := range out {
		out[i] = s[i] & other[i]
	}
	return out
}

// Or returns the nodes that are in either.
func (s Set) Or(other Set) Set {
	out := s.None()
	for i := range out {
		out[i] = s[i] | other[i]
	}
	return out
}

// Without returns the nodes that are not in the other.
func (s Set) Without(other Set) Set {
	out := s.None()
	for i := range out {
		out[i] = s[i] &^ other[i]
	}
	return out
}

// Where returns the nodes for which the condition holds.
func (s Set) Where(holds func(node int) bool) Set {
	out := s.None()
	for node := range s.All() {
		if holds(node) {
			out.Add(node)
		}
	}
	return out
}

// Count returns the number of nodes.
func (s Set) Count() int { return s.Shared(s) }

// Shared counts the nodes that are in both.
func (s Set) Shared(other Set) (count int) {
	for i := range s {
		count += bits.OnesCount64(s[i] & other[i])
	}
	return count
}

// All yields the nodes in order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Cap allows at most so many of some nodes to be taken.
type Cap struct {
	Nodes Set
	Most  int
}
