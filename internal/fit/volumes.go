package fit

// This file has the rules of persistent volumes. Kubernetes' library for them would bring its API client along.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/isolation"
)

const (
	// bindCompleted is on a claim once its binding is final, and selectedNode while a volume is being made for that node.
	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
	noProvisioner = "kubernetes.io/no-provisioner"
)

// storage has the claims of one namespace, and what they can be bound to.
type storage struct {
	claims  map[string]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]*storagev1.StorageClass
	// spare are the volumes that are not bound, the smallest first.
	spare []*corev1.PersistentVolume
	// granted has the volume that this snapshot has given to a claim, by the claim's name.
	granted map[string]*corev1.PersistentVolume
}

func byName[O interface{ GetName() string }](objects []O) map[string]O {
	named := make(map[string]O, len(objects))
	for _, o := range objects {
		named[o.GetName()] = o
	}
	return named
}

func newStorage(around *isolation.Surroundings) storage {
	st := storage{
		claims: byName(around.VolumeClaims), volumes: byName(around.Volumes), classes: byName(around.StorageClasses),
		granted: map[string]*corev1.PersistentVolume{},
	}
	for _, v := range around.Volumes {
		if v.Status.Phase == corev1.VolumeAvailable && v.DeletionTimestamp == nil {
			st.spare = append(st.spare, v)
		}
	}
	slices.SortFunc(st.spare, func(a, b *corev1.PersistentVolume) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), strings.Compare(a.Name, b.Name))
	})
	return st
}

func (s *Snapshot) volumeRule(pod *Pod) (_ rule, blocked string) {
	for _, name := range pod.VolumeClaims {
		if why := s.unusable(pod, name); why != "" {
			return nil, fmt.Sprintf("its PersistentVolumeClaim %q %s", name, why)
		}
	}
	return func(n *Node) string {
		_, why := s.storage.match(pod, n)
		return why
	}, ""
}

// unusable says why no node would give a pod one of its claims, or returns "".
func (s *Snapshot) unusable(pod *Pod, name string) string {
	st := &s.storage
	claim := st.claims[name]
	switch {
	case claim == nil:
		return "is not found"
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && s.inUse(pod.Namespace, name):
		return "is ReadWriteOncePod, and another pod has it"
	case !isBound(claim) && !st.awaitsPod(claim):
		return "is not bound"
	case isBound(claim) && st.volumes[claim.Spec.VolumeName] == nil:
		return "has lost its volume"
	}
	return ""
}

func (s *Snapshot) inUse(namespace, claim string) bool {
	return slices.ContainsFunc(s.byNamespace[namespace], func(b binding) bool { return s.holds(b) && slices.Contains(b.pod.VolumeClaims, claim) })
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	_, completed := claim.Annotations[bindCompleted]
	return claim.Spec.VolumeName != "" && completed
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}

// awaitsPod reports whether a claim is bound only once its first pod has a node.
func (st *storage) awaitsPod(claim *corev1.PersistentVolumeClaim) bool {
	class := st.classes[classOf(claim)]
	return class != nil && claim.Spec.VolumeName == "" && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// match returns the spare volumes that a pod's claims would get on a node, or why the node will not do.
func (st *storage) match(pod *Pod, n *Node) (chosen map[string]*corev1.PersistentVolume, why string) {
	var unbound []*corev1.PersistentVolumeClaim
	for _, name := range pod.VolumeClaims {
		claim := st.claims[name]
		if claim == nil {
			continue
		}
		volume := cmp.Or(st.granted[name], st.volumes[claim.Spec.VolumeName])
		if volume == nil {
			unbound = append(unbound, claim)
		} else if !reaches(n, volume) {
			return nil, fmt.Sprintf("the volume of its PersistentVolumeClaim %q cannot be reached from the node", name)
		}
	}
	if len(unbound) == 0 {
		return nil, ""
	}

	slices.SortStableFunc(unbound, func(a, b *corev1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	chosen = map[string]*corev1.PersistentVolume{}
	taken := sets.New[*corev1.PersistentVolume]()
	for _, claim := range unbound {
		if node, underWay := claim.Annotations[selectedNode]; underWay && node != n.Name {
			return nil, fmt.Sprintf("the volume of its PersistentVolumeClaim %q is being made for another node", claim.Name)
		}
		i := slices.IndexFunc(st.spare, func(v *corev1.PersistentVolume) bool { return !taken.Has(v) && serves(v, claim) && reaches(n, v) })
		if i >= 0 {
			chosen[claim.Name] = st.spare[i]
			taken.Insert(st.spare[i])
		} else if !provisions(st.classes[classOf(claim)], n) {
			return nil, fmt.Sprintf("no volume for its PersistentVolumeClaim %q is to be had at the node", claim.Name)
		}
	}
	return chosen, ""
}

func (st *storage) grant(pod *Pod, n *Node) {
	chosen, _ := st.match(pod, n)
	for claim, volume := range chosen {
		st.granted[claim] = volume
		st.spare = slices.DeleteFunc(st.spare, func(v *corev1.PersistentVolume) bool { return v == volume })
	}
}

// reaches goes by the volume's node affinity, and by the labels that older volumes have in its place.
func reaches(n *Node, v *corev1.PersistentVolume) bool {
	if affinity := v.Spec.NodeAffinity; affinity != nil && !n.selectedBy(affinity.Required) {
		return false
	}
	zonal := []struct{ key, successor string }{
		{corev1.LabelTopologyZone, corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
	inSomeZone, inItsZone := false, true
	for _, label := range zonal {
		place := cmp.Or(n.Labels[label.key], n.Labels[label.successor])
		inSomeZone = inSomeZone || place != ""
		if places, limited := v.Labels[label.key]; limited && !slices.Contains(strings.Split(places, "__"), place) {
			inItsZone = false
		}
	}
	return inItsZone || !inSomeZone
}

// serves reports whether a spare volume is what a claim asks for.
func serves(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	lacksMode := func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.Spec.AccessModes, mode) }
	const files = corev1.PersistentVolumeFilesystem
	switch reserved := v.Spec.ClaimRef; {
	case v.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0:
		return false
	case ptr.Deref(v.Spec.VolumeMode, files) != ptr.Deref(claim.Spec.VolumeMode, files):
		return false
	case reserved != nil:
		return reserved.Namespace == claim.Namespace && reserved.Name == claim.Name
	case cmp.Or(v.Annotations[corev1.BetaStorageClassAnnotation], v.Spec.StorageClassName) != classOf(claim):
		return false
	case slices.ContainsFunc(claim.Spec.AccessModes, lacksMode):
		return false
	}
	return claim.Spec.Selector == nil || selectorOf(claim.Spec.Selector).Matches(labels.Set(v.Labels))
}

// provisions reports whether a class can make a volume for a node.
func provisions(class *storagev1.StorageClass, n *Node) bool {
	if class == nil || class.Provisioner == noProvisioner {
		return false
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, has := n.Labels[r.Key]
			return !has || !slices.Contains(r.Values, value)
		})
	})
}
