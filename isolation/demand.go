package isolation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Demand is the part of a [Drainer] that tells how much room a cluster's pods need.
// The engine reads it only for a cluster that autoscales.
type Demand interface {
	// PlacedPods returns, in any order, the unfinished pods of a namespace whose placement
	// names the owner, other than Paddock's own, DaemonSet pods and those that are terminating.
	// From the first call on, the backend wakes the owner when its answer changes.
	PlacedPods(ctx context.Context, owner paddock.Owner, namespace string) ([]PlacedPod, error)
	// Survey returns what else decides where the pods fit that PlacedPods has just returned for the owner.
	// Until the next call of that, the backend wakes the owner when this may have changed.
	Survey(ctx context.Context, owner paddock.Owner, namespace string) (*Surroundings, error)
	// Unwatch ends the wake-ups of both. It is cheap, and an owner that is not watched is no error.
	Unwatch(owner types.UID)
}

// PlacedPod is what a pod asks of a node. Its maps and slices are shared.
type PlacedPod struct {
	Name, Namespace string
	Labels          map[string]string
	// Node is empty until it is bound.
	Node string
	// Unschedulable says that the scheduler has found no node for it, and Refusal is its explanation.
	Unschedulable bool
	Refusal       string
	// Requests are as the scheduler counts them, with init containers and overhead.
	Requests  corev1.ResourceList
	HostPorts []corev1.ContainerPort
	// PodAntiAffinity has the required terms.
	PodAntiAffinity []corev1.PodAffinityTerm
	// VolumeClaims and DeviceClaims name its PersistentVolumeClaims and ResourceClaims.
	// A claim that has yet to be made from its template, and so has no name, is listed as "".
	VolumeClaims, DeviceClaims []string

	// The rest may be left out once it is bound.
	NodeSelector map[string]string
	// Affinity is its required node affinity, or nil.
	Affinity    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// PodAffinity has the required terms, and Spread the constraints that are DoNotSchedule.
	PodAffinity []corev1.PodAffinityTerm
	Spread      []corev1.TopologySpreadConstraint
	// Gates names its scheduling gates.
	Gates []string
}

// Surroundings is what the scheduler reads beside a pod and a node. All that it refers to is shared.
type Surroundings struct {
	// NodeLabels and NamespaceLabels go by name. They need have only what pods' affinities can refer to.
	NodeLabels, NamespaceLabels map[string]map[string]string
	// Neighbours are the bound, unfinished pods that are not the owner's.
	Neighbours []Neighbour
	// DaemonSets has the pod that each would make, with the DaemonSet's name.
	DaemonSets []*PlacedPod

	// VolumeClaims are those of the pods' namespace.
	VolumeClaims   []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass

	// DeviceClaims are those of all namespaces.
	DeviceClaims  []*resourcev1.ResourceClaim
	DeviceClasses []*resourcev1.DeviceClass
	DeviceSlices  []*resourcev1.ResourceSlice

	// Gaps says what could not be read, and how to mend that.
	Gaps []string
}

// Neighbour is somebody else's pod.
type Neighbour struct {
	*PlacedPod
	// DaemonSet names the one that made it, if any.
	DaemonSet string
	// Resident says that it stays on its node whichever cluster has that.
	Resident bool
}
