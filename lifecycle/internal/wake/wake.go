// Package wake routes the backends' events to the passes that they concern.
//
// The invariant is that no event is lost: a cluster registers before it reads
// anything, and if the pool changes during a pass that leaves it waiting, it is woken again.
package wake

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
)

// Router knows which cluster holds which node, and which wait for more. It is safe for concurrent use.
type Router struct {
	// poolUID owns the pool's tasks.
	poolUID types.UID
	// front says how many of the clusters in line a change in the pool wakes, given how many there are.
	front func(inLine int) int

	mu       sync.Mutex
	clusters map[types.UID]*cluster
	// holders maps a node's name to the cluster that last saw it as its own.
	holders map[string]holder
	// offered names the nodes whose pods decide whether a waiter can have them, or when.
	offered     sets.Set[string]
	wakeCluster []func(paddock.Owner)
	wakePool    []func()
}

type cluster struct {
	owner   paddock.Owner
	waiting Waiting
	// position is its place in line, or 0 if it has none.
	position int
	// follows says that it was at the front of the line when a pass last ended, and so has heard of every change.
	follows bool
	// nodes are in holders just as they are here, unless overtaken says that another cluster has since watched one.
	nodes     []Held
	overtaken bool
	// passing says that a pass is under way, and missed that the pool has changed since that began.
	passing, missed bool
	// orphan says that the pool pass drives it.
	orphan bool
}

// Waiting says which changes in the pool may help a cluster.
type Waiting int

// The ways to wait.
const (
	ForNothing Waiting = iota
	// ForPool is woken by every change.
	ForPool
	// InLine is helped only by the scheduler, which wakes it. A change also wakes the first few of these, to count the nodes again.
	InLine
)

type holder struct {
	*cluster
	ignores string
}

// Held is a node of a cluster.
type Held struct {
	Name string
	// Ignores is a namespace whose pods on this node make no difference until they are told to stop, or empty.
	Ignores string
}

// New returns a router with no clusters.
func New(poolUID types.UID, front func(inLine int) int) *Router {
	return &Router{poolUID: poolUID, front: front, clusters: map[types.UID]*cluster{}, holders: map[string]holder{}}
}

// Subscribe adds functions to call for a cluster and for the pool. Either may be nil.
func (r *Router) Subscribe(cluster func(paddock.Owner), pool func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cluster != nil {
		r.wakeCluster = append(slices.Clip(r.wakeCluster), cluster)
	}
	if pool != nil {
		r.wakePool = append(slices.Clip(r.wakePool), pool)
	}
}

// Begin notes the start of a pass.
func (r *Router) Begin(owner paddock.Owner, orphan bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.clusters[owner.UID]
	if c == nil {
		c = &cluster{owner: owner}
		r.clusters[owner.UID] = c
	}
	c.passing, c.missed, c.orphan = true, false, orphan
}

// Watch replaces the nodes whose events wake a cluster.
func (r *Router) Watch(owner types.UID, nodes []Held) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.clusters[owner]
	if c == nil {
		return
	}
	if !c.overtaken && slices.Equal(c.nodes, nodes) {
		return
	}
	r.unwatch(c)
	for _, n := range nodes {
		if former := r.holders[n.Name].cluster; former != nil {
			former.overtaken = true
		}
		r.holders[n.Name] = holder{cluster: c, ignores: n.Ignores}
	}
	c.nodes, c.overtaken = append(c.nodes, nodes...), false
}

// WatchOffered replaces the nodes on which a change of pods is one in the pool.
func (r *Router) WatchOffered(nodes sets.Set[string]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.offered = nodes
}

func (r *Router) unwatch(c *cluster) {
	for _, n := range c.nodes {
		if r.holders[n.Name].cluster == c {
			delete(r.holders, n.Name)
		}
	}
	c.nodes = c.nodes[:0]
}

// End notes whether a pass left its cluster waiting for the pool, and at which place in line.
func (r *Router) End(owner types.UID, waiting Waiting, position int) {
	for _, behindhand := range r.end(owner, waiting, position) {
		r.Dispatch(paddock.Event{Owner: behindhand})
	}
}

// end returns the clusters that have missed a change: this one, or those that it has let move up to the front.
func (r *Router) end(owner types.UID, waiting Waiting, position int) (behindhand []types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.clusters[owner]
	if c == nil {
		return nil
	}
	if c.missed && waiting != ForNothing {
		behindhand = append(behindhand, owner)
	}
	hasMoved := c.waiting != waiting || c.position != position
	c.waiting, c.position, c.passing, c.missed = waiting, position, false, false
	if !hasMoved {
		return behindhand
	}
	front := r.firstInLine()
	for _, other := range front {
		if other != c && !other.follows {
			behindhand = append(behindhand, other.owner.UID)
		}
	}
	for _, other := range r.clusters {
		other.follows = slices.Contains(front, other)
	}
	return behindhand
}

// Forget drops a cluster.
func (r *Router) Forget(owner types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.clusters[owner]; c != nil {
		r.unwatch(c)
		delete(r.clusters, owner)
	}
}

// Runs reports whether a cluster has had a pass, other than as an orphan, and has not been forgotten since.
func (r *Router) Runs(owner types.UID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.clusters[owner]
	return c != nil && !c.orphan
}

// AtFront reports whether a cluster at this place is among the first few in line, which every change in the pool wakes.
func (r *Router) AtFront(owner paddock.Owner, position int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	asker, ahead, inLine := &cluster{owner: owner, position: position}, 0, 1
	for _, c := range r.clusters {
		if c.waiting != InLine || c.owner.UID == owner.UID {
			continue
		}
		if inLine++; byPlace(c, asker) < 0 {
			ahead++
		}
	}
	return ahead < r.front(inLine)
}

// Dispatch wakes whoever an event concerns, in a fixed order.
func (r *Router) Dispatch(event paddock.Event) {
	r.mu.Lock()
	owners, pool := r.concerned(event)
	wakeCluster, wakePool := r.wakeCluster, r.wakePool
	r.mu.Unlock()

	slices.SortFunc(owners, CompareOwners)
	for _, owner := range slices.Compact(owners) {
		for _, wake := range wakeCluster {
			wake(owner)
		}
	}
	if pool {
		for _, wake := range wakePool {
			wake()
		}
	}
}

func (r *Router) concerned(event paddock.Event) (owners []paddock.Owner, pool bool) {
	add := func(c *cluster) {
		if c.orphan {
			pool = true
		} else {
			owners = append(owners, c.owner)
		}
	}
	if c := r.clusters[event.Owner]; c != nil {
		add(c)
	}
	switch h, held := r.holders[event.Node]; {
	case event.Node == "":
	case held && (event.Namespace == "" || event.Namespace != h.ignores || event.Stopping):
		add(h.cluster)
	case event.Namespace == "" && event.Owner == "":
		event.Pool = true // The fence of a node that is no cluster's decides whether it can be claimed.
	}
	event.Pool = event.Pool || event.Namespace != "" && r.offered.Has(event.Node)
	if event.Pool || event.All {
		for _, c := range r.clusters {
			c.missed = c.passing
			if c.waiting == ForPool || event.All {
				add(c)
			}
		}
		for _, c := range r.firstInLine() {
			add(c)
		}
	}
	return owners, pool || event.Pool || event.All || event.Owner == r.poolUID
}

func (r *Router) firstInLine() (first []*cluster) {
	inLine := 0
	for _, c := range r.clusters {
		if c.waiting == InLine {
			inLine++
		}
	}
	most := r.front(inLine)
	for _, c := range r.clusters {
		if c.waiting == InLine {
			at, _ := slices.BinarySearchFunc(first, c, byPlace)
			first = slices.Insert(first, at, c)[:min(len(first)+1, most)]
		}
	}
	return first
}

// byPlace orders waiters as the line does. Those that have no place come last, the oldest first.
func byPlace(a, b *cluster) int {
	return cmp.Or(
		cmp.Compare(cmp.Or(a.position, math.MaxInt), cmp.Or(b.position, math.MaxInt)),
		a.owner.Created.Compare(b.owner.Created),
		CompareOwners(a.owner, b.owner),
	)
}

// CompareOwners orders owners by namespace, name and UID.
func CompareOwners(a, b paddock.Owner) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}
