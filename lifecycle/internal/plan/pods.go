package plan

// This file says whose a pod is.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

// Pods says which of a node's pods count.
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

// jobsOf counts the pods that hold up a drain.
func jobsOf(r *allocator.Record) Pods {
	return Pods{Namespace: r.Namespace, kind: tenantJobs, claim: r}
}

// allOf counts every pod that could still touch the tenant's caches.
func allOf(r *allocator.Record) Pods { return Pods{Namespace: r.Namespace, kind: tenantPods, claim: r} }

// anyHelper counts Paddock's own pods, whichever cluster or program started them.
func anyHelper() *Pods { return &Pods{kind: helperPods} }

// anyWorkload counts the pods that make a node not empty.
func anyWorkload() *Pods { return &Pods{kind: workloads} }

// readersOf counts the pods that may have got one of these versions before it was hidden.
func readersOf(versions ...allocator.Kept) *Pods { return &Pods{kind: readers, versions: versions} }

// mayMount reports whether a pod could have a claim that leads to a version.
func mayMount(p *isolation.Pod, k *allocator.Kept) bool {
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
	return mayMount(p, k) && (slices.Contains(k.Readers, p.UID) || !p.Created.After(k.Hidden))
}

// Counts reports whether a pod is one of them.
func (ps Pods) Counts(p *isolation.Pod) bool {
	switch {
	case ps.kind == workloads:
		return workload(p)
	case ps.kind == readers:
		return slices.ContainsFunc(ps.versions, func(k allocator.Kept) bool { return mayRead(p, &k) })
	case ps.kind == helperPods:
		return p.Helper
	case p.Namespace != ps.Namespace || p.Static:
		return false
	case ps.kind == tenantJobs && (p.DaemonSet || p.Helper):
		return false
	}
	return !predates(p, ps.claim)
}

// predates reports whether a pod of the tenant's namespace has no placement and is older
// than the claim. Such a pod came to the node by chance, and is not the cluster's.
func predates(p *isolation.Pod, r *allocator.Record) bool {
	if p.Namespace != r.Namespace || p.Cluster != "" || p.Helper {
		return false
	}
	// The list is exact for the pods that the claim saw. The time, which Kubernetes
	// cuts to the second, catches those that were still on their way.
	older := !p.Created.IsZero() && p.Created.Before(r.Claimed.Truncate(time.Second))
	return older || slices.Contains(r.EarlierPods, p.UID)
}

// unplacedPods returns the pods of a namespace that are on the node with no placement.
func unplacedPods(n *Node, namespace string) (uids []types.UID) {
	for i := range n.Pods {
		if p := &n.Pods[i]; p.Namespace == namespace && p.Cluster == "" && !p.Helper {
			uids = append(uids, p.UID)
		}
	}
	return uids
}

// workload counts the pods that make a node not empty, whoever's they are.
func workload(p *isolation.Pod) bool { return !p.Exempt && !p.Static && !p.DaemonSet && !p.Helper }

// foreign reports whether the foreign-pod policy applies to a pod on a node with record r.
func (c *cluster) foreign(p *isolation.Pod, r *allocator.Record) bool {
	return c.ForeignPods != isolation.Ignore && (p.ForeignTo(c.Namespace) || workload(p) && predates(p, r))
}

func (c *cluster) hasForeignPods(n *Node, r *allocator.Record) bool {
	return n.has(func(p *isolation.Pod) bool { return c.foreign(p, r) })
}

func (n *Node) has(counts func(*isolation.Pod) bool) bool {
	for i := range n.Pods {
		if counts(&n.Pods[i]) {
			return true
		}
	}
	return false
}

func (n *Node) hasJobs() bool { return n.has(jobsOf(&n.Record).Counts) }

func (n *Node) podsThat(counts func(*isolation.Pod) bool) (pods []isolation.Pod) {
	for i := range n.Pods {
		if counts(&n.Pods[i]) {
			pods = append(pods, n.Pods[i])
		}
	}
	return pods
}

func waitingFor(pods []isolation.Pod) string {
	const shown = 3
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
