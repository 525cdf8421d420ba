// Package base has the data that all parts of the planner share: what was observed of a [Node],
// the [Write] that changes something, and the [Draft] in which a node's [Move] is worked out.
//
// Its invariants:
//
//   - Nothing changes what was observed. A draft copies a record before its first edit.
//   - A record changes at most once in a pass, by a write that is conditional on the version that was read.
//   - A move either stores the record or makes calls, never both. So a task starts only from
//     a stored record, and a crash cannot leave work that no record knows of.
//   - A task that no part of the planner asks to keep is removed.
//   - A move is final once it is returned.
package base
