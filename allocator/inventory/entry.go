package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/inventory/v1alpha1"
	"github.com/paddock/paddock/internal/kubecache"
)

// entry is what the store keeps of a NodeInventory.
type entry struct {
	id, resourceVersion string
	// version is "UID/record", so that a re-created entry is not taken for the old one.
	version    string
	record     allocator.Record
	unreadable string
	// pinned says that nodeName is the status's, which no edit of the spec moves.
	nodeName   string
	pinned     bool
	labels     map[string]string
	finalizers []string
	deleting   bool
}

func trim(in *v1alpha1.NodeInventory, faults field.ErrorList) *entry {
	e := &entry{
		id: in.Name, resourceVersion: in.ResourceVersion, version: string(in.UID) + "/" + in.Status.Record,
		nodeName: cmp.Or(in.Status.NodeName, in.Spec.NodeName), pinned: in.Status.NodeName != "",
		labels: in.Labels, finalizers: in.Finalizers, deleting: in.DeletionTimestamp != nil,
	}
	delete(e.labels, paddock.ClusterKey) // only the Node's is part of a fence
	var err error
	if e.record, err = allocator.Decode(in.Status.Record); err != nil {
		e.unreadable = err.Error()
	}
	// A record and the name that it pins are all that a machine in use needs, so its holder keeps it.
	if inUse := e.pinned && in.Status.Record != ""; len(faults) > 0 && !inUse {
		e.record = allocator.Record{}
		e.unreadable = fmt.Sprintf("NodeInventory %q: %v", in.Name, faults.ToAggregate())
	}
	return e
}

func hasRecord(version string) bool { return !strings.HasSuffix(version, "/") }

func sameObject(a, b string) bool {
	a, _, _ = strings.Cut(a, "/")
	b, _, _ = strings.Cut(b, "/")
	return a == b
}

func (e *entry) same(other *entry) bool {
	return e.version == other.version && e.unreadable == other.unreadable && e.nodeName == other.nodeName && e.deleting == other.deleting &&
		maps.Equal(e.labels, other.labels)
}

// precedence orders the entries that name one Node. The first speaks for it.
func precedence(a, b *entry) int {
	switch {
	case a.pinned == b.pinned:
		return strings.Compare(a.id, b.id)
	case a.pinned:
		return -1
	}
	return 1
}

// present joins an entry with its Node.
func (s *Store) present(e *entry) allocator.Node {
	name := e.nodeName
	rivals := slices.DeleteFunc(s.byNode.Peek(name), func(other *entry) bool { return other.id == e.id })
	if slices.ContainsFunc(rivals, func(other *entry) bool { return precedence(other, e) < 0 }) {
		name = ""
	}
	var node allocator.Node
	if n := s.nodes.Peek(kubecache.Key{Name: name}); n != nil {
		node = n.Node
	}
	node.ID, node.Name = e.id, name
	node.Version, node.Record, node.Unreadable = e.version, e.record, e.unreadable
	if len(e.labels) > 0 {
		node.Labels = labels.Merge(node.Labels, e.labels)
	}
	node.InPool = !e.deleting && s.pool.Matches(labels.Set(node.Labels))
	if !e.deleting {
		node.Pool = s.pool.String()
	}
	if len(rivals) > 0 && !e.pinned && e.record.State == allocator.Idle {
		node.Record = allocator.Record{}
		node.Unreadable = fmt.Sprintf("NodeInventories %q and %q both name node %q; delete or correct one",
			e.id, slices.MinFunc(rivals, precedence).id, e.nodeName)
	}
	return node
}
