package kueue

// This file makes what Paddock writes to Workloads.

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/internal/ticketstore"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
)

// podSetName is that of a Workload's one pod set, in which each pod stands for a node.
const podSetName = "nodes"

// workloadName starts with the cluster's name, where that is fit for it.
func workloadName(owner paddock.Owner, number int) string {
	const room = 32
	readable := strings.TrimRight(owner.Name[:min(len(owner.Name), room)], "-.")
	if len(validation.IsDNS1123Subdomain(readable)) > 0 {
		readable = "cluster"
	}
	return fmt.Sprintf("%s-%s-%d", readable, digest.Of(string(owner.UID)), number)
}

type podSet struct {
	Name     string                 `json:"name"`
	Count    int                    `json:"count"`
	MinCount int                    `json:"minCount,omitempty"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type workloadSpec struct {
	QueueName string   `json:"queueName"`
	Priority  int32    `json:"priority"`
	PodSets   []podSet `json:"podSets"`
}

// newWorkload returns the Workload for an ask. It belongs to the holder of the
// ticket, so Kubernetes deletes it if the ticket goes and Paddock does not.
func newWorkload(key kubecache.Key, t *queue.Ticket, k *ask, holder ticketstore.Holder) (*unstructured.Unstructured, error) {
	set := podSet{Name: podSetName, Count: k.Count + k.Extra, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		// With a container, a LimitRange would add requests that the ClusterQueue may not cover.
		Containers: []corev1.Container{},
		// Kueue reads these only to choose a flavor.
		NodeSelector: k.FlavorLabels, Affinity: affinityFor(k.Selector), Tolerations: k.Tolerations,
	}}}
	if k.Extra > 0 {
		set.MinCount = k.Count
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&workloadSpec{QueueName: k.Queue, Priority: k.Priority, PodSets: []podSet{set}})
	if err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	obj.SetGroupVersionKind(workloadKind)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	obj.SetLabels(map[string]string{ticketstore.Label: ticketstore.Name(t.Owner.UID)})
	obj.SetAnnotations(map[string]string{ownerAnnotation: string(t.Owner.UID), askAnnotation: digest.JSON(k)})
	obj.SetOwnerReferences(holder.References(key.Namespace))
	return obj, nil
}

func affinityFor(selector *metav1.LabelSelector) *corev1.Affinity {
	var term corev1.NodeSelectorTerm
	for _, r := range requirements(selector) {
		// Each operator of a label selector has a node selector's of the same name.
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: r.Values})
	}
	if len(term.MatchExpressions) == 0 {
		return nil
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
	}}
}

// requirements returns all that a selector, which may be nil, asks for, in a slice of its own.
func requirements(selector *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	if selector == nil {
		return nil
	}
	all := slices.Clone(selector.MatchExpressions)
	for key, value := range selector.MatchLabels {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	return all
}

// promotion returns the JSON merge patch that gives the Workload with this UID a priority.
func promotion(uid types.UID, priority int32) ([]byte, error) {
	return json.Marshal(map[string]any{"metadata": map[string]types.UID{"uid": uid}, "spec": map[string]int32{"priority": priority}})
}

// statusPatch changes the status of a Workload that is still as it was read.
type statusPatch struct {
	of *workload
	// set replaces the conditions of the same types.
	set []metav1.Condition
	// reclaimable is how many of its pods need no quota any more.
	reclaimable int
	// unreserve gives back all of its quota.
	unreserve bool
}

// inUse returns the patch that tells Kueue how much of a Workload is in use, or nil if it knows.
func inUse(s share) *statusPatch {
	patch := &statusPatch{of: s.workload, reclaimable: s.count - s.covers}
	if s.awaitsPods() {
		patch.set = []metav1.Condition{{Type: conditionPodsReady, Status: metav1.ConditionTrue, Reason: "Started", Message: "The cluster has its nodes, or is waiting for them"}}
	}
	if patch.set == nil && s.covers == s.nodes {
		return nil
	}
	return patch
}

// requeued returns the patch with which the owner of an evicted Workload gives back its quota.
// Unlike a new Workload, this one keeps its place in line, its back-off and its deactivation.
func requeued(w *workload) *statusPatch {
	eviction := meta.FindStatusCondition(w.conditions, conditionEvicted)
	// After any other eviction Kueue itself says when the Workload may wait again.
	again := metav1.ConditionFalse
	if eviction.Reason == "Preempted" || eviction.Reason == "NodeFailures" {
		again = metav1.ConditionTrue
	}
	return &statusPatch{of: w, unreserve: true, set: []metav1.Condition{
		{Type: conditionQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending", Message: eviction.Message},
		{Type: conditionAdmitted, Status: metav1.ConditionFalse, Reason: "NoReservation", Message: "The cluster has given back its nodes"},
		{Type: conditionPodsReady, Status: metav1.ConditionFalse, Reason: "WaitForStart", Message: "The cluster has given back its nodes"},
		{Type: conditionRequeued, Status: again, Reason: eviction.Reason, Message: eviction.Message},
	}}
}

// encode returns a JSON merge patch, in which null removes a field.
func (p *statusPatch) encode() ([]byte, error) {
	conditions := slices.Clone(p.of.conditions)
	for _, condition := range p.set {
		meta.SetStatusCondition(&conditions, condition)
	}
	status := map[string]any{"conditions": conditions, "reclaimablePods": nil}
	if p.reclaimable > 0 {
		status["reclaimablePods"] = []podCount{{Name: podSetName, Count: p.reclaimable}}
	}
	if p.unreserve {
		status["admission"] = nil
	}
	return json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": p.of.version}, "status": status})
}
