// Package size lets a cluster's size follow its pods, with a [Scaler], and the pool's follow its waiters, with a [Fleet].
//
// Its invariants:
//
//   - No target is stored. Each pass works a size out from the nodes that are held, the pods that wait, and the records' clocks.
//   - A cluster asks only for nodes that a waiting pod would fit, and gives up only nodes that run no job.
//   - Machines are named by the lowest numbers that are free, so a purchase that is repeated after a
//     crash or from a stale cache names the same machine, and no more than the most allowed can exist.
//   - A machine that has a Node is retired only after its record has gone from idle or quarantined
//     to Retiring, which no claim can cross, and an uncached read has found it empty.
//   - A machine that has failed is counted before it is deleted.
package size
