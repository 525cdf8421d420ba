package isolation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Demand is a [Drainer] that can tell how much room a cluster's pods need. Autoscaling needs one.
type Demand interface {
	// PlacedPods returns, in any order, the unfinished pods of a namespace whose placement
	// names the owner, other than Paddock's own, DaemonSet pods and those that are terminating.
	// From the first call on, the backend wakes the owner when its answer changes.
	PlacedPods(ctx context.Context, owner paddock.Owner, namespace string) ([]PlacedPod, error)
	// Unwatch ends that. It is cheap, and an owner that is not watched is no error.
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

// Surveyor is a [Demand] that can tell what else decides where a pod fits. Without one, autoscaling
// counts no pods but the cluster's own, and adds no node for a pod that has claims.
type Surveyor interface {
	// Survey returns the surroundings of the pods that PlacedPods has just returned for the owner.
	// Until the next call of that, the backend wakes the owner when they may have changed.
	Survey(ctx context.Context, owner paddock.Owner, namespace string) (*Surroundings, error)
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
