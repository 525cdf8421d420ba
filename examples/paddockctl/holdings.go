package main

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// holding is what the records say of one cluster that holds nodes.
type holding struct {
	owner      paddock.Owner
	namespace  string
	generation int64
	nodes      []string
}

// holdingsOf returns a manager's, in the order of their first nodes.
func holdingsOf(manager string, nodes []allocator.Node) []*holding {
	var all []*holding
	byUID := map[types.UID]*holding{}
	for _, n := range nodes {
		r := &n.Record
		if r.Owner.Manager != manager || r.Owner.UID == "" {
			continue
		}
		h := byUID[r.Owner.UID]
		if h == nil {
			h = &holding{owner: r.Owner, namespace: r.Namespace}
			all, byUID[r.Owner.UID] = append(all, h), h
		}
		h.generation, h.nodes = max(h.generation, r.Generation), append(h.nodes, n.String())
	}
	return all
}

// deletion releases the cluster under the policy, and keeps its namespace.
func (h *holding) deletion(policy isolation.ScaleInPolicy) lifecycle.Cluster {
	return lifecycle.Cluster{
		Owner: h.owner, Generation: h.generation, Deleting: true,
		Spec: lifecycle.Spec{Namespace: h.namespace, Nodes: lifecycle.Nodes{Count: new(int32)}, ScaleInPolicy: policy},
	}
}

// object is what stands for a cluster in Kubernetes.
type object struct {
	cluster string
	// ref is how kubectl names it, as in "virtualcluster etl".
	ref        string
	finalizers []string
}

// clusters are those that exist. Only the UID says whose a claim is: a cluster
// that was restored from a backup has the old name and owns nothing.
type clusters map[types.UID]object

func (c clusters) orphansAmong(held []*holding) []*holding {
	return slices.DeleteFunc(slices.Clone(held), func(h *holding) bool {
		_, exists := c[h.owner.UID]
		return exists
	})
}

func (c clusters) sorted() []object {
	return slices.SortedFunc(maps.Values(c), func(a, b object) int { return strings.Compare(a.ref, b.ref) })
}

func (c clusters) hasName(name string) bool {
	return slices.ContainsFunc(c.sorted(), func(o object) bool { return o.cluster == name })
}
