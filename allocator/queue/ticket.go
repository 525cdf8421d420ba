// The Ticket resource's schema is generated from this file, and the API server drops any field that it lacks.
// +kubebuilder:validation:Optional

package queue

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Ticket is all that the scheduler knows of a cluster, from its first request to its release.
// It outlives the cluster's status and its manager's memory. Its JSON form is stored.
//
// It has two writers, which agree by conditional writes. The scheduler sets Grant, Promised, Earmarked and
// Notice, opens a RollCall, answers Extension, and lowers Size if it takes back a grant that was [Claimed]. All else is the cluster's.
type Ticket struct {
	Owner paddock.Owner `json:"owner"`
	// Version is the backend's token for the ticket that it read.
	Version string `json:"-"`
	// Pool tells apart the tickets of pools that share a backend. Package kubeengine sets it, and shows an engine only those of its own.
	Pool string `json:"pool,omitempty"`
	// Generation is that of the spec that last changed it.
	Generation int64 `json:"generation,omitempty"`
	// Namespace is the tenant's.
	Namespace string `json:"namespace,omitempty"`

	// Terms follow the spec until the cluster starts. From then on they are agreed, and an edit does not change them.
	Terms Terms `json:"terms,omitzero"`
	// AskedDuration is the spec's, when the terms were last agreed.
	AskedDuration metav1.Duration `json:"askedDuration,omitzero"`
	// Extension asks for a longer duration, or with zero for no end. To grant it, the
	// scheduler moves it to AskedDuration, and sets the duration of the Terms.
	Extension *metav1.Duration `json:"extension,omitempty"`

	// Tolerations come with its quota, as those of a Kueue flavor do. The backend sets them,
	// and the engine adds them to the cluster's own. None passes a taint of Paddock's.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Request is zero while the cluster waits for nothing. It stands until its grant is [Claimed].
	Request Request `json:"request,omitzero"`
	// Arrived is its place in line.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Arrived time.Time `json:"arrived,omitzero"`
	// Promised is since when it has headed a line. It then keeps its place, and the nodes that are freed
	// for it. The cluster clears it when its request ends, or asks for other nodes or on other terms.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Promised time.Time `json:"promised,omitzero"`
	// Earmarked are the nodes that are being freed for it while it is behind another head, which must not count on
	// them. They are sorted, and mean nothing unless Promised is set.
	Earmarked []string `json:"earmarked,omitempty"`
	// Grant is the answer to its request or, once that is [Claimed], to its last one.
	Grant *Grant `json:"grant,omitempty"`
	// Misfits names some waiting pods that a machine which the pool can buy would not fit, and Hopeless some that have
	// stayed off a node that seemed to. So every replica of a manager asks for the same. The scheduler reads neither.
	Misfits  []string `json:"misfits,omitempty"`
	Hopeless []string `json:"hopeless,omitempty"`
	// RollCall is the last one during its request.
	RollCall *RollCall `json:"rollCall,omitempty"`

	// Started is the time of the first grant that it accepted.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Started time.Time `json:"started,omitzero"`
	// Size is how many nodes it may keep, besides those of a grant that is [Accepted]. It gives back any
	// others that are empty. A lost node does not lower it, so its replacement needs no more quota.
	Size int `json:"size,omitempty"`
	// Available says that it has met its deadline for preparing.
	Available bool `json:"available,omitempty"`
	// Notice is set from when it is given until its nodes have gone.
	Notice *Notice `json:"notice,omitempty"`
	// Ended is set once it has ended, and EndedGeneration is the generation of its spec then.
	Ended           Ending `json:"ended,omitempty"`
	EndedGeneration int64  `json:"endedGeneration,omitempty"`
}

// Terms are what a cluster agrees to in return for nodes.
type Terms struct {
	// Queue is empty for [Default].
	Queue string `json:"queue,omitempty"`
	// Restricted says that it needs a queue that names its owner's namespace.
	Restricted bool  `json:"restricted,omitempty"`
	Priority   int32 `json:"priority,omitempty"`
	// Duration counts from the start. Zero is no end.
	Duration metav1.Duration `json:"duration,omitzero"`
	// Preemptible is its consent to lose nodes: no sooner than After its start, and with Notice.
	Preemptible bool            `json:"preemptible,omitempty"`
	After       metav1.Duration `json:"after,omitzero"`
	Notice      metav1.Duration `json:"notice,omitzero"`
	// MinNodes is the size that it can be shrunk to and go on, or zero if it cannot be shrunk.
	MinNodes int `json:"minNodes,omitempty"`
}

// Request asks for more nodes.
type Request struct {
	// Count nodes are needed, all or none. With them it would take up to Extra more.
	Count int `json:"count,omitempty"`
	Extra int `json:"extra,omitempty"`
	// Replacement says that they make up for nodes that were lost, and take the cluster no further than its Size.
	Replacement bool `json:"replacement,omitempty"`
	// Standby says that they are only to be kept prepared. It takes any number of those that nobody else wants.
	Standby bool `json:"standby,omitempty"`

	// Names, if there are any, are the only nodes that will do.
	Names    []string              `json:"names,omitempty"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// TopologyKey is a label on whose value the nodes must agree, and Domain that value if it is already fixed.
	TopologyKey string              `json:"topologyKey,omitempty"`
	Domain      *string             `json:"domain,omitempty"`
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Segment is nil if the nodes need not come in groups.
	Segment *Segment `json:"segment,omitempty"`
	// Fits is the least that a node must have allocatable. One that does not say what it has will do.
	Fits corev1.ResourceList `json:"fits,omitempty"`
	// Tested names checks of the owner's manager. A node can be granted only once its
	// record has a pass of each that is no older than the ticket's arrival.
	Tested []string `json:"tested,omitempty"`

	Clears  Clears  `json:"clears,omitzero"`
	Prefers Prefers `json:"prefers,omitzero"`
}

// Segment asks for whole groups of Size nodes, each with one value of the label Key.
type Segment struct {
	Key  string `json:"key"`
	Size int    `json:"size"`
	// Lacking has, by that value, how many nodes make whole the groups that the cluster has already.
	Lacking map[string]int `json:"lacking,omitempty"`
}

// Clears is what a cluster's manager can clear away. A node that holds anything else is of no use to it.
type Clears struct {
	// Pods says that foreign pods do not hold it up: it evicts or ignores them.
	Pods bool `json:"pods,omitempty"`
	// Caches says that it can purge what is in [allocator.Record.Kept].
	Caches bool `json:"caches,omitempty"`
	// Steps are the custom steps that it can undo.
	Steps []string `json:"steps,omitempty"`
}

// Prefers is what makes one node better for a cluster than another. It never delays a request.
type Prefers struct {
	// Recipe is a hash of its steps. A standby node of its namespace with the same [allocator.Record.Recipe] needs no work.
	Recipe string `json:"recipe,omitempty"`
	// Caches are the [allocator.Kept.Inputs] of its warm-ups.
	Caches []string `json:"caches,omitempty"`
	// Images are those that the nodes will have to pull.
	Images []string `json:"images,omitempty"`
	// Not names the nodes that it gave up as stuck, the latest last.
	Not []string `json:"not,omitempty"`
}

// AcceptWithin is how long a grant is [Offered].
const AcceptWithin = time.Minute

// Grant names the nodes that a cluster may claim. It is one write, and so all or nothing.
//
// Until it is [Claimed], the scheduler watches its nodes. If one can no longer be had, or an earlier grant
// has it too, the scheduler puts another in its place or, failing that, removes the grant.
type Grant struct {
	State GrantState `json:"state"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	At time.Time `json:"at"`
	// Nodes are sorted. They are all that the request needs, and as many of its extras as there were.
	Nodes []string `json:"nodes,omitempty"`
	// Duration is the queue's longest, for a cluster that has not started and gives none. It takes that into its terms.
	Duration metav1.Duration `json:"duration,omitzero"`
	// Passing says that the nodes are needed by a waiter that is ahead, which may take them back.
	Passing bool `json:"passing,omitempty"`
	// Limit, if set, is how many nodes the queue could hold with these. It tells a quota
	// that two schedulers have passed from one that an administrator has lowered since.
	Limit *int `json:"limit,omitempty"`
	// TypeLimits is the same for each type of these nodes that has a limit.
	TypeLimits map[string]int `json:"typeLimits,omitempty"`
	// Types counts by type all the nodes that the cluster is to have with these. So it is known what it has lost once a node is gone.
	Types map[string]int `json:"types,omitempty"`
}

// RollCall asks a cluster that holds others up whether its manager still runs. Unless the
// cluster answers within [AcceptWithin], its ticket is skipped as if a grant had [Lapsed].
type RollCall struct {
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	At       time.Time `json:"at"`
	Answered bool      `json:"answered,omitempty"`
}

// IsOpen reports whether a roll call, which may be nil, has yet to be answered.
func (c *RollCall) IsOpen() bool { return c != nil && !c.Answered }

// GrantState is how far a grant has come.
type GrantState string

// The states of a grant.
const (
	// Offered is how the scheduler stores it. A cluster whose request or terms change removes it.
	Offered GrantState = "Offered"
	// Accepted is stored by the cluster, before its first claim.
	Accepted GrantState = "Accepted"
	// Claimed is stored by the cluster once it has the nodes, along with its new Size. The ticket may then have a new request.
	Claimed GrantState = "Claimed"
	// Lapsed is stored by the scheduler if the grant was not accepted in time. It
	// holds no nodes, and the ticket is skipped until its cluster removes it.
	Lapsed GrantState = "Lapsed"
)

// Is reports whether a grant, which may be nil, is in that state.
func (g *Grant) Is(state GrantState) bool { return g != nil && g.State == state }

// Pending reports whether a grant, which may be nil, has nodes that are still to be claimed.
func (g *Grant) Pending() bool { return g.Is(Offered) || g.Is(Accepted) }

// Has reports whether a grant, which may be nil, names the node.
func (g *Grant) Has(node string) bool {
	if g == nil {
		return false
	}
	_, named := slices.BinarySearch(g.Nodes, node)
	return named
}

// Notice tells a cluster to give up nodes.
type Notice struct {
	// Until is when the pods that are left on them are deleted.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Until time.Time `json:"until"`
	// Nodes are sorted. With none, the cluster gives up all.
	Nodes []string `json:"nodes,omitempty"`
	// For is the cluster that they are freed for, if any.
	For types.UID `json:"for,omitempty"`
}

// Ending says why a cluster has ended.
type Ending string

// The endings.
const (
	// DurationOver is for good.
	DurationOver Ending = "DurationOver"
	// NotPreparedInTime lasts until the spec is edited.
	NotPreparedInTime Ending = "NotPreparedInTime"
)

// End returns when the cluster's duration is over, or zero if it has none or has not started.
func (t *Ticket) End() time.Time {
	if t.Started.IsZero() || t.Terms.Duration.Duration == 0 {
		return time.Time{}
	}
	return t.Started.Add(t.Terms.Duration.Duration)
}

// Lapse has a ticket skipped until its cluster is heard from. It loses its grant and its promise, and keeps its place.
func (t *Ticket) Lapse(now time.Time) {
	t.Grant, t.Promised, t.RollCall = &Grant{State: Lapsed, At: now}, time.Time{}, nil
}
