package base

// This file says whose a pod is.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

// Pods says which of a node's pods count. It is data, so that a [Write] can have them counted again.
type Pods struct {
	// Namespace is the only one in which any does, or empty for all.
	Namespace string
	kind      podKind
	// claim is the record of the tenant whose pods count.
	claim *allocator.Record
	// versions are the hidden ones whose readers count.
	versions []allocator.Kept
}

type podKind int

const (
	tenantJobs podKind = iota
	tenantPods
	helperPods
	workloads
	readers
)

// JobsOf counts the pods that hold up a drain.
func JobsOf(r *allocator.Record) *Pods {
	return &Pods{Namespace: r.Namespace, kind: tenantJobs, claim: r}
}

// AllOf counts every pod that could still touch the tenant's caches.
func AllOf(r *allocator.Record) *Pods {
	return &Pods{Namespace: r.Namespace, kind: tenantPods, claim: r}
}

// AnyHelper counts Paddock's own pods, whichever cluster or program started them.
func AnyHelper() *Pods { return &Pods{kind: helperPods} }

// AnyWorkload counts the pods that make a node not empty.
func AnyWorkload() *Pods { return &Pods{kind: workloads} }

// ReadersOf counts the pods that may have got one of these versions of caches before it was hidden.
func ReadersOf(versions ...allocator.Kept) *Pods { return &Pods{kind: readers, versions: versions} }

// Counts reports whether a pod is one of them.
func (ps *Pods) Counts(p *isolation.Pod) bool {
	switch {
	case ps.kind == workloads:
		return IsWorkload(p)
	case ps.kind == readers:
		return slices.ContainsFunc(ps.versions, func(k allocator.Kept) bool { return mayRead(p, &k) })
	case ps.kind == helperPods:
		return p.Helper
	case p.Namespace != ps.Namespace, p.Static:
		return false
	case ps.kind == tenantJobs && (p.DaemonSet || p.Helper):
		return false
	}
	return !Predates(p, ps.claim)
}

// MayMount reports whether a pod could have a claim that leads to a version of a cache.
func MayMount(p *isolation.Pod, k *allocator.Kept) bool {
	if p.Helper || p.Static {
		return false
	}
	if k.Namespace == "" {
		return p.Cluster != "" // Nobody knows whose it is.
	}
	return p.Namespace == k.Namespace
}

// mayRead goes by the list for the pods that were seen, and by the time for those that a cache had yet to show.
func mayRead(p *isolation.Pod, k *allocator.Kept) bool {
	return MayMount(p, k) && (slices.Contains(k.Readers, p.UID) || !p.Created.After(k.Hidden))
}

// Unplaced reports whether a pod is of a tenant's namespace, and yet has no placement.
func Unplaced(p *isolation.Pod, namespace string) bool {
	return p.Namespace == namespace && p.Cluster == "" && !p.Helper
}

// Predates reports whether a pod of the tenant's namespace has no placement and is older
// than the claim. Such a pod came to the node by chance, and is not the cluster's.
func Predates(p *isolation.Pod, r *allocator.Record) bool {
	if !Unplaced(p, r.Namespace) {
		return false
	}
	// The list is exact for the pods that the claim saw. The time, which Kubernetes
	// cuts to the second, catches those that were still on their way.
	older := !p.Created.IsZero() && p.Created.Before(r.Claimed.Truncate(time.Second))
	return older || slices.Contains(r.EarlierPods, p.UID)
}

// IsWorkload reports whether a pod makes a node not empty, whoever's it is.
func IsWorkload(p *isolation.Pod) bool { return !p.Exempt && !p.Static && !p.DaemonSet && !p.Helper }

// Has reports whether one of the node's pods counts.
func (n *Node) Has(counts func(*isolation.Pod) bool) bool {
	for i := range n.Pods {
		if counts(&n.Pods[i]) {
			return true
		}
	}
	return false
}

// HasJobs reports whether the node runs a job of its tenant's.
func (n *Node) HasJobs() bool { return n.Has(JobsOf(&n.Record).Counts) }

// Empty reports whether the node runs no workload, of anybody's.
func (n *Node) Empty() bool { return !n.Has(IsWorkload) }

// PodsThat returns the node's pods that count.
func (n *Node) PodsThat(counts func(*isolation.Pod) bool) (pods []isolation.Pod) {
	for i := range n.Pods {
		if counts(&n.Pods[i]) {
			pods = append(pods, n.Pods[i])
		}
	}
	return pods
}

// WaitingFor names the first few of the node's pods that count.
func (n *Node) WaitingFor(counts func(*isolation.Pod) bool) string {
	const shown = 3
	pods := n.PodsThat(counts)
	names := make([]string, min(len(pods), shown))
	for i := range names {
		names[i] = pods[i].String()
		if pods[i].Gone {
			names[i] += " (deleted, but may run until " + pods[i].StopBy.Format(time.RFC3339) + ")"
		}
	}
	message := "waiting for pod " + strings.Join(names, ", ")
	if len(pods) > shown {
		message += fmt.Sprintf(" and %d more", len(pods)-shown)
	}
	return message
}
