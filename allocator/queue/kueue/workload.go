package kueue

// This file reads Workloads.

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/kubecache"
)

var workloadKind = groupVersion.WithKind("Workload")

// The annotations of Paddock's Workloads, which also have the ticket's label.
const (
	// ownerAnnotation holds the UID of the cluster.
	ownerAnnotation = "paddock.dev/owner-uid"
	// askAnnotation holds the digest of the ask that the Workload was made for.
	askAnnotation = "paddock.dev/ask"
)

// The conditions of a Workload.
const (
	conditionQuotaReserved = "QuotaReserved"
	conditionAdmitted      = "Admitted"
	conditionEvicted       = "Evicted"
	conditionRequeued      = "Requeued"
	conditionPodsReady     = "PodsReady"
	conditionFinished      = "Finished"
)

// workloadObject is the part of a Workload that Paddock reads.
type workloadObject struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Active   *bool    `json:"active"`
		Priority int32    `json:"priority"`
		PodSets  []podSet `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions      []metav1.Condition `json:"conditions"`
		ReclaimablePods []podCount         `json:"reclaimablePods"`
		Admission       struct {
			ClusterQueue      string `json:"clusterQueue"`
			PodSetAssignments []struct {
				Count   *int                           `json:"count"`
				Flavors map[corev1.ResourceName]string `json:"flavors"`
			} `json:"podSetAssignments"`
		} `json:"admission"`
	} `json:"status"`
}

// podCount is a number of pods of one pod set.
type podCount struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// state says how far a Workload has come. The states that hold quota come first.
type state int

const (
	admitted state = iota
	// evicted keeps its quota until Paddock gives it back.
	evicted
	// checking has quota, and waits for admission checks.
	checking
	pending
)

// workload is what the cache keeps of a Workload.
type workload struct {
	key     kubecache.Key
	uid     types.UID
	version string
	// number ends its name. It is above those of its owner's earlier Workloads.
	number int
	owner  types.UID
	ask    string
	// tolerations are those that it was made with.
	tolerations []corev1.Toleration
	priority    int32

	// count is the size of its pod set, and nodes how many of those it still has or wants quota for.
	count, nodes int
	state        state
	// clusterQueue and flavor are where its quota comes from.
	clusterQueue, flavor  string
	deactivated, deleting bool
	conditions            []metav1.Condition
}

// trimWorkload takes a number that cannot be read for zero. Such a Workload is then replaced.
func trimWorkload(o *workloadObject, _ field.ErrorList) *workload {
	w := &workload{
		key: kubecache.Key{Namespace: o.Namespace, Name: o.Name}, uid: o.UID, version: o.ResourceVersion,
		owner: types.UID(o.Annotations[ownerAnnotation]), ask: o.Annotations[askAnnotation], priority: o.Spec.Priority,
		clusterQueue: o.Status.Admission.ClusterQueue, conditions: o.Status.Conditions,
		deactivated: o.Spec.Active != nil && !*o.Spec.Active, deleting: o.DeletionTimestamp != nil,
	}
	w.number, _ = strconv.Atoi(o.Name[strings.LastIndex(o.Name, "-")+1:])
	for i := range o.Spec.PodSets {
		set := &o.Spec.PodSets[i]
		w.count, w.tolerations = w.count+set.Count, set.Template.Spec.Tolerations
	}
	w.nodes = w.count - total(o.Status.ReclaimablePods)
	for _, assignment := range o.Status.Admission.PodSetAssignments {
		w.flavor = assignment.Flavors[corev1.ResourcePods]
		if assignment.Count != nil {
			w.nodes = min(w.nodes, *assignment.Count)
		}
	}
	if w.is(conditionFinished) {
		w.nodes = 0
	}
	switch {
	case !w.is(conditionQuotaReserved):
		w.state = pending
	case w.is(conditionEvicted):
		w.state = evicted
	case w.is(conditionAdmitted):
		w.state = admitted
	default:
		w.state = checking
	}
	return w
}

func total(sets []podCount) (count int) {
	for _, set := range sets {
		count += set.Count
	}
	return count
}

func (w *workload) is(condition string) bool {
	return meta.IsStatusConditionTrue(w.conditions, condition)
}

// awaitsPods reports whether a Kueue that has waitForPodsReady would evict it in time. Paddock
// stops that clock at once, since a cluster may wait for nodes, and has deadlines of its own.
func (w *workload) awaitsPods() bool { return w.state == admitted && !w.is(conditionPodsReady) }

// considered reports whether Kueue has given it quota, or said why not.
func (w *workload) considered() bool {
	reservation := meta.FindStatusCondition(w.conditions, conditionQuotaReserved)
	return reservation != nil && reservation.Reason != "PendingEvaluation"
}
