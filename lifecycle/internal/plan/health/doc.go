// Package health runs the platform's checks on nodes, alone and in groups, and decides what follows
// from their verdicts: conditions, quarantine and repairs.
//
// A [Panel] is the checks, and an [Exam] runs them on one node. [Cluster] and [Pool] add what takes a
// look at many nodes: who runs with whom, which links are in doubt, and the budget.
//
// Its invariants:
//
//   - A run's key depends on the last verdict, so no run is ever counted twice.
//   - A pass lets a node open only in the claim and boot that it was for, or as [Exam.AdoptPasses] allows.
//   - A group runs only on nodes that have no workload, and no node is claimed for the sake of a run.
//   - A node's trial is either its cluster's or the pool's to carry on, and its record says whose.
//   - A node fails a group check only if no single partner could be to blame instead.
//   - A cluster never opens both ends of a link that is in doubt.
//   - Only the pool reacts to a verdict, so that one budget covers all clusters.
//   - A rung of a repair runs at most once, and only for a fault that the node has now.
package health
