// Package plan decides what a pass does. It is pure, and so is every package below it: it takes what
// is wanted and what was observed, and returns writes as data. It holds no backend, takes no
// context, reads no clock, changes none of its arguments, and never depends on the order of a map.
//
// [Cluster] is the outline of a pass over one cluster, and [Pool] that of one over the nodes that no cluster
// holds. Both come down to a move for each node. The rest is in packages that import only downwards in this list:
//
//	member  which nodes a cluster keeps, claims and asks for
//	ticket  what its ticket says next
//	node    one node's life, as lists of gates: start here
//	size    autoscaling, and the pool's machines
//	health  checks, groups, reactions and repairs
//	debt    what a node owes: wipe, purge and undo
//	share   which node fills a version, and who copies it from whom
//	cache   the versions of caches, and where they lie
//	task    one step on one node, tried until it succeeds
//	base    what was observed of a node, writes, and the draft of a move
//
// Each states its invariants in its package comment, and docs/design.md says why the protocols are safe.
// Throughout, a function that takes a draft adds to it, and one that takes a node or a record only answers a question.
package plan
