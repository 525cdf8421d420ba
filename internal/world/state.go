// Package world is the in-memory Kubernetes behind package fake.
//
// Besides what fake shows, it has what the simulation needs: the whole truth
// as a [State] that is cheap to copy and compare, and connections whose calls
// can be intercepted and whose reads can lag.
package world

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/warmup"
)

// SystemNamespace is Paddock's own.
const SystemNamespace = "paddock-system"

// State is everything that exists. A Machine and all that it refers to are
// never changed in place, so copies of a State share them.
type State struct {
	Now time.Time
	// Machines are sorted by name, and never removed.
	Machines   []*Machine
	Namespaces map[string]Namespace
	Workspaces map[types.UID]Workspace
	Guards     map[types.UID]isolation.Guarded
	// Volumes are keyed by namespace and claim.
	Volumes map[string]warmup.Volume
	// Budgets holds the evictions that a namespace's disruption budget still allows.
	Budgets map[string]int
	// Quotas holds how many pods, finished or not, a namespace may have.
	Quotas map[string]int
	// Rules decide how tasks end. The last that matches wins.
	Rules []Rule

	// These, like a Machine, are never changed in place.
	Pending  []Pending
	Tickets  []queue.Ticket
	Queues   []queue.Limits
	Provider Provider
	Usage    usage.Ledger
	Archive  []usage.Day
	Sites    warmup.Sites
	// Reservations are sorted by name.
	Reservations []reservation.Entry
	// Inputs has, by "NAMESPACE/NAME", the contents of the ConfigMaps and Secrets that were edited. All others exist, and are empty.
	Inputs map[string]string
	// UIDs counts those that were given out.
	UIDs int
}

func (s *State) nextUID(prefix string) string {
	s.UIDs++
	return fmt.Sprint(prefix, s.UIDs)
}

// Machine is a computer, its Node while it has one, and all that is bound to its name.
type Machine struct {
	Name string
	// Registered says that it was added, and is more than a name that a pod is bound to.
	Registered bool
	// Pooled is whether its Node has the pool label, or had when it was deleted.
	Pooled bool
	Node   Node
	// Stored is the encoded record. Record and Unreadable are what it decodes to.
	Stored     string
	Record     allocator.Record
	Unreadable string

	Pods  []Pod
	Tasks []Task
	// Images are sorted.
	Images []string
	// Caches has what each directory under the cache root holds, by its path.
	Caches map[string]Version
	// Links maps the path of each link to that of a directory, which may be gone.
	Links map[string]string
	// Disk is how many bytes the caches may take, or zero for any.
	Disk int64
	// Effects are those of custom steps.
	Effects []Effect
	// Drained is who drained it in the checker's own system, or empty.
	Drained string
}

// Node is a Kubernetes Node. The zero Node does not exist.
type Node struct {
	UID                   types.UID
	BootID                string
	Labels, Annotations   map[string]string
	Taints                []corev1.Taint
	Cordoned, Terminating bool
	DownSince             time.Time
	Epoch                 int64
	// Added lists the autoscaler annotations that Paddock set.
	Added []string
	// Conditions maps a failed check to its message.
	Conditions map[string]string
	// Reports are the conditions that other tools have set.
	Reports     []allocator.Condition
	Allocatable corev1.ResourceList
}

// Pod is a workload.
type Pod struct {
	Namespace, Name   string
	UID               types.UID
	Static, DaemonSet bool
	// Stuck keeps it from ending when it is told to.
	Stuck  bool
	StopBy time.Time
	// Abandoned says that it was marked as failed.
	Abandoned bool
	// Cluster is the label that its placement names.
	Cluster string
	Created time.Time
	// Controller, if set, puts another pod on the node for each that is told to stop.
	Controller string
	// Mounts is the claim of its placement's first cache.
	Mounts string
	// Requests is a pointer so that pods can be compared.
	Requests *corev1.ResourceList
	// Awaits is a link that it cannot start without, and that leads nowhere.
	Awaits string
	// Reads is the directory that it got for its first cache, once it has started.
	Reads string
	// link is the one of that cache.
	link string
}

// Namespace is a Kubernetes Namespace.
type Namespace struct {
	UID                 types.UID
	Owner               paddock.Owner
	Exempt, Terminating bool
}

// Workspace is an owner's ServiceAccount, Role and binding.
type Workspace struct {
	// Account is empty for the default name.
	Account     string
	Owner       paddock.Owner
	Namespace   string
	Rules       []rbacv1.PolicyRule
	PullSecrets []string
}

// Clone returns a copy that later changes do not reach.
func (s *State) Clone() *State {
	c := *s
	c.Machines = slices.Clone(s.Machines)
	c.Namespaces = maps.Clone(s.Namespaces)
	c.Workspaces = maps.Clone(s.Workspaces)
	c.Guards = maps.Clone(s.Guards)
	c.Volumes = maps.Clone(s.Volumes)
	c.Budgets = maps.Clone(s.Budgets)
	c.Quotas = maps.Clone(s.Quotas)
	c.Rules = slices.Clone(s.Rules)
	return &c
}

// Machine returns the machine of that name, which is blank if there is none.
func (s *State) Machine(name string) *Machine {
	if i, ok := s.find(name); ok {
		return s.Machines[i]
	}
	return &Machine{Name: name}
}

func (s *State) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Machines, name, func(m *Machine, name string) int { return strings.Compare(m.Name, name) })
}

func (s *State) put(m *Machine) {
	if i, ok := s.find(m.Name); ok {
		s.Machines[i] = m
	} else {
		s.Machines = slices.Insert(s.Machines, i, m)
	}
}

// Exempt reports whether a namespace's pods may run on anyone's nodes.
func (s *State) Exempt(namespace string) bool {
	return strings.HasPrefix(namespace, "kube-") || namespace == SystemNamespace || s.Namespaces[namespace].Exempt
}

// Tenanted reports whether some cluster has its workspace in a namespace.
func (s *State) Tenanted(namespace string) bool {
	for _, w := range s.Workspaces {
		if w.Namespace == namespace {
			return true
		}
	}
	return false
}

// Up reports whether the machine has a Node and a kubelet that answers.
func (m *Machine) Up() bool { return m.Node.UID != "" && m.Node.DownSince.IsZero() }

// Store replaces the encoded record.
func (m *Machine) Store(stored string) {
	var err error
	m.Stored, m.Unreadable = stored, ""
	if m.Record, err = allocator.Decode(stored); err != nil {
		m.Unreadable = err.Error()
	}
}

// with returns a copy of m in which key has the value.
func with[V any](m map[string]V, key string, value V) map[string]V {
	c := make(map[string]V, len(m)+1)
	maps.Copy(c, m)
	c[key] = value
	return c
}

// without returns m if it lacks key, and else a copy that does.
func without[V any](m map[string]V, key string) map[string]V {
	if _, ok := m[key]; !ok {
		return m
	}
	if len(m) == 1 {
		return nil
	}
	c := maps.Clone(m)
	delete(c, key)
	return c
}

// except returns a copy of s without the elements that match, and nil if that is empty.
func except[T any](s []T, match func(T) bool) []T {
	var out []T
	for _, v := range s {
		if !match(v) {
			out = append(out, v)
		}
	}
	return out
}

// plus is append that leaves s alone.
func plus[T any](s []T, v T) []T { return append(slices.Clip(s), v) }

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// selects reports whether a query for one owner, or for a whole manager, covers have.
func selects(query, have paddock.Owner) bool {
	if query.UID == "" {
		return query.Manager == have.Manager
	}
	return query.UID == have.UID
}
