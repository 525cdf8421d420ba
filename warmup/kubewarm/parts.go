package kubewarm

import (
	"encoding/json"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/warmup"
)

// The marks on both parts of a volume, beside the owner's and the manager's
// labels. They are stored, like the names below, so they never change.
const (
	cacheLabel      = "paddock.dev/cache"
	namespaceLabel  = "paddock.dev/namespace"
	ownerAnnotation = "paddock.dev/cluster"
	// A volume with a path has its two parts in these. A label value has no slash.
	tenantLabel    = "paddock.dev/tenant"
	directoryLabel = "paddock.dev/directory"
)

// volumeID tells volumes apart.
type volumeID struct {
	owner           types.UID
	namespace, name string
	// path is empty for a cache in its owner's directory.
	path string
}

func idOf(v warmup.Volume) volumeID { return volumeID{v.Owner.UID, v.Namespace, v.Name, v.Path} }

func idIn(labels map[string]string) volumeID {
	return volumeID{
		owner: types.UID(labels[nodetask.OwnerLabel]), namespace: labels[namespaceLabel], name: labels[cacheLabel],
		path: path.Join(labels[tenantLabel], labels[directoryLabel]),
	}
}

// hash covers the parts, and the path only if there is one.
func (id volumeID) hash(parts ...string) string {
	if id.path != "" {
		parts = append(parts, id.path)
	}
	return digest.Of(parts...)
}

func (id volumeID) claimKey() types.NamespacedName {
	return types.NamespacedName{Namespace: id.namespace, Name: kubecache.ClaimPrefix + id.name + "-" + id.hash(string(id.owner), id.name)}
}

// diskKey covers the namespace, because the PersistentVolume for an owner's
// former namespace may linger.
func (id volumeID) diskKey() types.NamespacedName {
	return types.NamespacedName{Name: "paddock-" + id.name + "-" + id.hash(string(id.owner), id.namespace, id.name)}
}

func (id volumeID) selector() map[string]string {
	labels := map[string]string{nodetask.OwnerLabel: string(id.owner), namespaceLabel: id.namespace, cacheLabel: id.name}
	if id.path != "" {
		labels[tenantLabel], labels[directoryLabel], _ = strings.Cut(id.path, "/")
	}
	return labels
}

// selects reports whether a claim was made for this volume. Unlike its labels,
// a claim's selector cannot be edited.
func (id volumeID) selects(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.Selector != nil && maps.Equal(claim.Spec.Selector.MatchLabels, id.selector())
}

func marks(v warmup.Volume, key types.NamespacedName) (metav1.ObjectMeta, error) {
	owner, err := json.Marshal(v.Owner)
	meta := metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name,
		Labels: idOf(v).selector(), Annotations: map[string]string{ownerAnnotation: string(owner)},
	}
	meta.Labels[nodetask.ManagerLabel] = v.Owner.Manager
	return meta, err
}

// nominalSize is there because Kubernetes demands a size. It enforces none for a directory.
var nominalSize = resource.MustParse("1Mi")

// claimSpec finds its PersistentVolume by selector. The binder looks at a claim
// that names one only every 15 seconds, should it see the claim first.
func claimSpec(id volumeID, size resource.Quantity) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		StorageClassName: ptr.To(""),
		Selector:         &metav1.LabelSelector{MatchLabels: id.selector()},
	}
}

// diskSpec is reserved for one claim by its UID, so no other ever binds it.
func diskSpec(v warmup.Volume, dir string, claim *part) corev1.PersistentVolumeSpec {
	key := idOf(v).claimKey()
	return corev1.PersistentVolumeSpec{
		AccessModes:                   []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(claim.size, resource.BinarySI)},
		PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
		PersistentVolumeSource: corev1.PersistentVolumeSource{
			// With this type, a pod waits while the link leads nowhere, and a late mount cannot bring back what was wiped.
			HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: ptr.To(corev1.HostPathDirectory)},
		},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: nodetask.ByClusterLabel(v.Owner.Label())},
		ClaimRef: &corev1.ObjectReference{
			APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: key.Namespace, Name: key.Name, UID: claim.claim,
		},
	}
}

// part is what is kept of a claim, or of a disk, which is a PersistentVolume.
type part struct {
	// id is zero if the object's labels do not go with its name.
	id    volumeID
	owner paddock.Owner
	// claim is the UID of the claim itself, or of the one that the disk is for.
	claim types.UID
	// size is the number of bytes that a claim asks for.
	size     int64
	deleting bool
	damaged  bool
	bound    bool
}

func partOf(obj metav1.Object) *part {
	labels := obj.GetLabels()
	p := &part{id: idIn(labels), deleting: obj.GetDeletionTimestamp() != nil}
	manager := labels[nodetask.ManagerLabel]
	if json.Unmarshal([]byte(obj.GetAnnotations()[ownerAnnotation]), &p.owner) != nil || p.owner.UID != p.id.owner || p.owner.Manager != manager {
		p.owner, p.damaged = paddock.Owner{Manager: manager, UID: p.id.owner}, true
	}
	return p
}

func claimPart(claim *corev1.PersistentVolumeClaim) *part {
	p := partOf(claim)
	if p.id.claimKey() != (types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}) || !p.id.selects(claim) {
		return &part{}
	}
	p.claim, p.bound = claim.UID, claim.Status.Phase == corev1.ClaimBound
	p.size = claim.Spec.Resources.Requests.Storage().Value()
	p.damaged = p.damaged || boundElsewhere(p.id, claim)
	return p
}

func boundElsewhere(id volumeID, claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && claim.Spec.VolumeName != id.diskKey().Name
}

func diskPart(disk *corev1.PersistentVolume) *part {
	p := partOf(disk)
	if p.id.diskKey().Name != disk.Name {
		return &part{}
	}
	p.claim = claimOf(disk)
	return p
}

func claimOf(disk *corev1.PersistentVolume) types.UID {
	if disk.Spec.ClaimRef == nil {
		return ""
	}
	return disk.Spec.ClaimRef.UID
}

// stateOf takes nil for a part that is missing.
func stateOf(claim, disk *part) warmup.VolumeState {
	switch {
	case (claim == nil || claim.deleting) && (disk == nil || disk.deleting):
		return warmup.VolumeRemoved
	case claim == nil || disk == nil || claim.deleting || disk.deleting || claim.damaged || disk.damaged ||
		claim.claim != disk.claim || claim.owner.Name != disk.owner.Name:
		return warmup.VolumeBroken
	case claim.bound:
		return warmup.VolumeReady
	default:
		return warmup.VolumeBinding
	}
}
