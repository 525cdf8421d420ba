// Package node is one node's life. Its record's state says which list of gates applies:
//
//	Idle         claimed by a cluster, in claim.go; or else resting, in pool.go
//	Preparing    opening, in stay.go; or leaving, in leave.go, which closes it
//	Open         kept open, in stay.go; or leaving
//	Draining     taken back, in stay.go; or leaving, which waits for its jobs
//	Wiping       leaving, which cleans and checks it and lets it go
//	Unfencing    released, once the fence is off
//	Quarantined  recovering, in pool.go
//	Retiring     given back by package size, or idle again
//
// A gate either passes the node on to the next, or stops it and so makes its move: whatever the gate has
// drafted to get the node past it. So a new condition on a node's opening is a new gate in the list [opening],
// and a line in [Cluster.PreparedButForGuard], which asks the same of a record without drafting anything.
// One that comes before the checks also goes into [Cluster.Standing], which tells a group whom to wait for.
//
// Whether a held node stays or leaves is decided beforehand, by package member. A few changes of state are made
// by the packages below: a lost or outdated cache closes a node, and a repair or idleness may retire one.
//
// Its invariants:
//
//   - A node opens only from [opening], or in a claim that finds it [Cluster.Prepared].
//   - It is closed before its jobs are counted, and wiped only after an uncached read has found none.
//   - It returns to the pool only when it owes nothing. Otherwise it goes to quarantine, with its debts.
//   - Only a [PodPolicy] ends a pod.
//   - Every write to a claim notes the generation of the spec, which stops every pass with an older one.
package node

// verdict is a gate's.
type verdict bool

const (
	pass verdict = true
	stop verdict = false
)

// through takes a node through gates in their order, until one stops it.
func through[Node any](n Node, gates []func(Node) verdict) {
	for _, gate := range gates {
		if gate(n) == stop {
			return
		}
	}
}
