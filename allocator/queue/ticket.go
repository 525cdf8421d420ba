package queue

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Ticket is all that a queue knows of a cluster, from its first request to its release.
// It outlives the cluster's status and its manager's memory. Its JSON form is stored.
type Ticket struct {
	Owner paddock.Owner `json:"owner"`
	// Version is the backend's token for the ticket that it read.
	Version string `json:"-"`
	// Generation is that of the spec that last changed it.
	Generation int64 `json:"generation,omitempty"`
	// Namespace is the tenant's.
	Namespace string `json:"namespace,omitempty"`

	// Terms follow the spec until the first claim. From then on they are agreed, and an edit does not change them.
	Terms Terms `json:"terms,omitzero"`
	// AskedDuration is the spec's, when the terms were last agreed.
	AskedDuration metav1.Duration `json:"askedDuration,omitzero"`
	// Extension asks for a longer duration, or with zero for no end. It is never stored.
	Extension *time.Duration `json:"-"`

	// Tolerations come with its quota, as those of a Kueue flavor do. The backend sets them,
	// and the engine adds them to the cluster's own. None passes a taint of Paddock's.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Request is zero while the cluster waits for nothing.
	Request Request `json:"request,omitzero"`
	// Arrived is its place in line.
	Arrived time.Time `json:"arrived,omitzero"`
	// PassedOver is when another pass found that its turn had come and its manager did nothing.
	PassedOver time.Time `json:"passedOver,omitzero"`

	// Started is the time of its first claim, and Size how many nodes it had when it was last complete.
	Started time.Time `json:"started,omitzero"`
	Size    int       `json:"size,omitempty"`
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
	// Queue is empty for none.
	Queue string `json:"queue,omitempty"`
	// Restricted says that it needs a queue that names its owner's namespace.
	Restricted bool  `json:"restricted,omitempty"`
	Priority   int32 `json:"priority,omitempty"`
	// Duration counts from the first claim. Zero is no end.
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
	// Batch tells the claims that answer the request: they have this [allocator.Record.Batch] or a later one.
	Batch int `json:"batch,omitempty"`
	// Replacement says that they make up for nodes that were lost.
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
	// Fits is the least that a node must have allocatable. One that does not say what it has will do.
	Fits corev1.ResourceList `json:"fits,omitempty"`
}

// Notice tells a cluster to give up nodes.
type Notice struct {
	// Until is when the pods that are left on them are deleted.
	Until time.Time `json:"until"`
	// Nodes are sorted. With none, the cluster gives up all.
	Nodes []string `json:"nodes,omitempty"`
	// For is the cluster that they are earmarked for, if any.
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
