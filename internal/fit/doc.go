// Package fit says whether the scheduler would put a pod on a node, why not, and how many nodes some pods need.
// It does no I/O.
//
// A [Snapshot] holds the nodes with their pods, and the claims that pods refer to. [Snapshot.Filter] judges one pod
// against any node, as if that node were in the snapshot. [Snapshot.Bind] counts the pod there, so that it bears on
// the next.
//
// The rules are those of the default scheduler's filters, one file for each kind: the node itself in node.go, other
// pods in neighbours.go and spread.go, and claims in volumes.go and devices.go. Left out are a CSI driver's limits on
// attached volumes and on capacity, and what another scheduler adds, so "yes" is a forecast. "No" is reliable, but for extended
// resources that a DeviceClass stands behind and for shares of a device's capacity.
package fit
