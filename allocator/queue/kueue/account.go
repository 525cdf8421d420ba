package kueue

// This file matches a ticket with its Workloads, and plans the writes that make the two agree.
//
// A pod set cannot grow, so a cluster that has grown has several Workloads. Nothing records
// which is for what. They first cover the ticket's Size, and one that is left over may then
// answer its Request. So any state that a crash leaves behind has a plan that repairs it.
//
// Kueue pre-empts for all that a Workload asks for. So the answer is only for the nodes that
// are needed. Once it is admitted, a second Workload asks for the Extra ones, at a priority
// that is above nobody's. That one gets the cluster's priority when it covers nodes.

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
)

const (
	// defaultLocalQueue stands for [queue.Default]. A LocalQueue of that name would
	// make Kueue hold back every pod of its namespace, also the operator and the wipes.
	defaultLocalQueue = "paddock"
	// lowestPriority pre-empts nobody.
	lowestPriority = math.MinInt32
)

// ask is what a Workload is made for. Its digest is stored, so a new field must be omitted when empty.
type ask struct {
	Queue       string                `json:"queue"`
	Priority    int32                 `json:"priority,omitempty"`
	Count       int                   `json:"count"`
	Extra       int                   `json:"extra,omitempty"`
	Selector    *metav1.LabelSelector `json:"selector,omitempty"`
	Tolerations []corev1.Toleration   `json:"tolerations,omitempty"`
	// FlavorLabels keep a cluster that grows in the flavor that it has. Otherwise
	// a node that leaves could give back the quota of the wrong flavor.
	FlavorLabels map[string]string `json:"flavorLabels,omitempty"`
}

// share is a Workload, and how many of a cluster's nodes it covers.
type share struct {
	*workload
	covers int
}

// order is a part of a Request. Its ask is nil unless it needs a Workload, and its answer is nil until it has one.
type order struct {
	ask    *ask
	answer *workload
}

func (o order) admitted() bool { return o.answer != nil && o.answer.state == admitted }

// account is a ticket with its Workloads.
type account struct {
	*queue.Ticket
	namespace string
	flavors   flavorsByName

	// shares cover the ticket's Size, all but uncovered of it.
	shares    []share
	uncovered int
	// needed is for the Request's Count, and optional for its Extra.
	needed, optional order
	// needless are the others.
	needless []*workload
	// lastNumber is the highest that a Workload has.
	lastNumber int
	// refusal is why the last write to a Workload was refused, if it was.
	refusal string
}

// newAccount sorts workloads, which must be the caller's own slice.
func newAccount(t *queue.Ticket, namespace string, workloads []*workload, flavors flavorsByName) *account {
	a := &account{Ticket: t, namespace: namespace, flavors: flavors}
	if a.usesQuota() {
		a.uncovered = t.Size
	}
	// Evicted ones cover only what the admitted cannot, so they are the first to be given back.
	slices.SortFunc(workloads, func(x, y *workload) int {
		return cmp.Or(cmp.Compare(x.state, y.state), cmp.Compare(x.number, y.number))
	})
	for _, w := range workloads {
		a.lastNumber = max(a.lastNumber, w.number)
		switch covers := min(w.nodes, a.uncovered); {
		case w.deleting:
		case covers > 0:
			a.shares = append(a.shares, share{w, covers})
			a.uncovered -= covers
		default:
			a.needless = append(a.needless, w)
		}
	}
	if a.waits() && a.usesQuota() && !a.replaces() {
		a.needed = a.order(a.askFor(t.Request.Count))
	}
	if a.needed.admitted() && t.Request.Extra > 0 {
		// Any number will do, from one on.
		k := a.askFor(1)
		k.Extra, k.Priority, k.FlavorLabels = t.Request.Extra-1, lowestPriority, flavors[a.needed.answer.flavor].nodeLabels
		a.optional = a.order(k)
	}
	return a
}

// usesQuota is false for a cluster that Kueue could not evict, and for one whose nodes anybody may take.
func (a *account) usesQuota() bool { return a.Terms.Preemptible && !a.Request.Standby }

// waits is true until the grant is claimed, when Size takes over the request's Workloads. It is false for a cluster
// whose manager has let its grant lapse, so that others can have the quota.
func (a *account) waits() bool { return a.Request.Count > 0 && !a.Grant.Is(queue.Lapsed) }

// replaces reports whether the request is for lost nodes, whose quota the cluster still has.
func (a *account) replaces() bool { return a.Request.Replacement && a.Request.Count <= a.Size }

func (a *account) localQueue() string {
	if a.Terms.Queue == "" || a.Terms.Queue == queue.Default {
		return defaultLocalQueue
	}
	return a.Terms.Queue
}

func (a *account) askFor(count int) *ask {
	k := &ask{
		Queue: a.localQueue(), Priority: a.Terms.Priority, Count: count,
		Selector: a.Request.Selector, Tolerations: a.Request.Tolerations,
	}
	if len(a.shares) > 0 {
		k.FlavorLabels = a.flavors[a.shares[0].flavor].nodeLabels
	}
	return k
}

// order takes the answer to an ask out of the needless Workloads, if it is among them.
func (a *account) order(k *ask) order {
	at := slices.IndexFunc(a.needless, func(w *workload) bool { return a.answers(w, k) })
	if at < 0 {
		return order{ask: k}
	}
	answer := a.needless[at]
	a.needless = slices.Delete(a.needless, at, at+1)
	return order{k, answer}
}

func (a *account) answers(w *workload, k *ask) bool {
	// An evicted one is whole again once it is requeued.
	whole := w.nodes >= k.Count || w.state == evicted && w.nodes > 0
	promoted := k.Priority == lowestPriority && w.priority != lowestPriority
	if !whole || promoted {
		return false
	}
	// A request gains its flavor's tolerations by being admitted, and is still the same request.
	had, has := joined(w.tolerations, a.Tolerations), joined(k.Tolerations, a.Tolerations)
	asMade := *k
	asMade.Tolerations = w.tolerations
	return includes(had, has) && includes(has, had) && w.ask == digest.JSON(asMade)
}

// change is one write to a Workload. One of its last four fields is set.
type change struct {
	key     kubecache.Key
	create  *ask
	status  *statusPatch
	promote types.UID
	remove  types.UID
}

// changes returns the writes that the Workloads need. Those that give quota back come
// first, so that Kueue pre-empts nobody for quota that the cluster itself is leaving.
func (a *account) changes() (changes []change) {
	if a.Notice != nil {
		return nil // No quota goes back until the nodes are free.
	}
	for _, w := range a.needless {
		changes = append(changes, change{key: w.key, remove: w.uid})
	}
	for _, s := range a.shares {
		if patch := inUse(s); patch != nil {
			changes = append(changes, change{key: s.key, status: patch})
		}
		if s.priority == lowestPriority && a.Terms.Priority != lowestPriority {
			changes = append(changes, change{key: s.key, promote: s.uid})
		}
	}

	var missing []*ask
	if a.uncovered > 0 {
		missing = append(missing, a.askFor(a.uncovered))
	}
	for _, o := range []order{a.needed, a.optional} {
		switch w := o.answer; {
		case o.ask == nil:
		case w == nil:
			missing = append(missing, o.ask)
		case w.state == evicted && a.Grant.Pending():
			// Its nodes may be claimed at any moment. The quota stays until the grant is removed, or their notice is over.
		case w.state == evicted:
			changes = append(changes, change{key: w.key, status: requeued(w)})
		case w.awaitsPods():
			changes = append(changes, change{key: w.key, status: inUse(share{w, w.nodes})})
		}
	}
	for i, k := range missing {
		// The same state gives the same name, so a write that is repeated makes no second Workload.
		name := workloadName(a.Owner, a.lastNumber+1+i)
		changes = append(changes, change{key: kubecache.Key{Namespace: a.namespace, Name: name}, create: k})
	}
	return changes
}
