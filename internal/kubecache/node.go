package kubecache

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
)

// KeepAway holds the annotations that keep autoscalers off a node, with the value "true".
var KeepAway = [...]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// ProvisionedByLabel is on the Nodes of the NodeClaims that Paddock makes.
const ProvisionedByLabel = "paddock.dev/provisioned-by"

// Node is what Paddock keeps of a Kubernetes Node.
type Node struct {
	// Node has the record of the claim annotation, whose text is its Version.
	// InPool and HoldsFence are left to the store.
	allocator.Node
	ResourceVersion string
	// AllTaints is the list as it is stored, with Paddock's own.
	AllTaints []corev1.Taint
	// Annotations has only Paddock's and those of [KeepAway]. It is nil if the
	// Node has no annotations of any kind.
	Annotations map[string]string
	// AllConditions has Ready and Paddock's own too. They are without their heartbeat times.
	AllConditions []corev1.NodeCondition
}

// SameMachine reports whether a and b agree on all that a store lists of the
// machine itself, but for its images and its conditions' times and messages.
func SameMachine(a, b *Node) bool {
	return a.NodeRef == b.NodeRef && a.BootID == b.BootID && a.Ready == b.Ready && a.Cordoned == b.Cordoned &&
		a.Terminating == b.Terminating && a.UnreachableSince.Equal(b.UnreachableSince) && maps.Equal(a.Labels, b.Labels) &&
		slices.EqualFunc(a.Taints, b.Taints, sameTaint) && slices.EqualFunc(a.Conditions, b.Conditions, sameStatus) &&
		maps.EqualFunc(a.Allocatable, b.Allocatable, resource.Quantity.Equal)
}

func sameStatus(a, b allocator.Condition) bool { return a.Type == b.Type && a.Status == b.Status }

func sameTaint(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }

// IsFence reports whether a taint is Paddock's own.
func IsFence(t corev1.Taint) bool { return t.Key == paddock.ClusterKey || t.Key == paddock.ClosedTaint }

func foreignTaints(all []corev1.Taint) []corev1.Taint {
	var foreign []corev1.Taint
	for _, t := range all {
		if !IsFence(t) {
			foreign = append(foreign, corev1.Taint{Key: intern(t.Key), Value: intern(t.Value), Effect: intern(t.Effect)})
		}
	}
	return foreign
}

func trimNode(in *corev1.Node) *Node {
	out := &Node{
		Node: allocator.Node{
			NodeRef: paddock.NodeRef{ID: in.Name, Name: in.Name, UID: in.UID},
			Version: in.Annotations[paddock.ClaimAnnotation],
			Labels:  internMap(in.Labels), BootID: in.Status.NodeInfo.BootID, Images: imageNames(in.Status.Images),
			Taints: foreignTaints(in.Spec.Taints), Cordoned: in.Spec.Unschedulable, Terminating: in.DeletionTimestamp != nil,
			Allocatable: InternResources(in.Status.Allocatable),
		},
		ResourceVersion: in.ResourceVersion, AllTaints: in.Spec.Taints, Annotations: keptAnnotations(in.Annotations),
		AllConditions: make([]corev1.NodeCondition, len(in.Status.Conditions)),
	}
	var err error
	if out.Record, err = allocator.Decode(out.Version); err != nil {
		out.Unreadable = err.Error()
	}
	for i, c := range in.Status.Conditions {
		c.Type, c.Status, c.Reason, c.Message = intern(c.Type), intern(c.Status), intern(c.Reason), intern(c.Message)
		c.LastHeartbeatTime = metav1.Time{}
		out.AllConditions[i] = c
		if c.Type == corev1.NodeReady {
			out.Ready = c.Status == corev1.ConditionTrue
			if c.Status == corev1.ConditionUnknown {
				out.UnreachableSince = c.LastTransitionTime.UTC()
			}
		}
	}
	out.Ready = out.Ready && !out.initializing()
	out.Conditions = foreignConditions(out.AllConditions)
	return out
}

// initializing reports whether Karpenter still waits for a node's start-up taints to go, or for its devices to show.
// Every manager must then leave it alone, whoever bought it. One that a cluster already holds goes on serving that.
func (n *Node) initializing() bool {
	if n.Labels[paddock.ClusterKey] != "" || n.Record.Owner.UID != "" {
		return false
	}
	ofKarpenter := n.Labels["karpenter.sh/registered"] == "true" || n.Labels[ProvisionedByLabel] != ""
	return ofKarpenter && n.Labels["karpenter.sh/initialized"] != "true"
}

// foreignConditions sorts them, so that a writer which only reorders the list changes nothing.
func foreignConditions(all []corev1.NodeCondition) []allocator.Condition {
	var foreign []allocator.Condition
	for _, c := range all {
		if c.Type != corev1.NodeReady && !strings.HasPrefix(string(c.Type), check.ConditionPrefix) {
			foreign = append(foreign, allocator.Condition{Type: string(c.Type), Status: c.Status, Since: c.LastTransitionTime.UTC(), Message: c.Message})
		}
	}
	slices.SortFunc(foreign, func(a, b allocator.Condition) int { return strings.Compare(a.Type, b.Type) })
	return foreign
}

func imageNames(images []corev1.ContainerImage) []string {
	count := 0
	for _, image := range images {
		count += len(image.Names)
	}
	if count == 0 {
		return nil
	}
	names := make([]string, 0, count)
	for _, image := range images {
		for _, name := range image.Names {
			names = append(names, intern(name))
		}
	}
	return names
}

func keptAnnotations(in map[string]string) map[string]string {
	if len(in) == 0 {
		return nil
	}
	out := map[string]string{}
	for key, value := range in {
		if strings.HasPrefix(key, "paddock.dev/") || key == KeepAway[0] || key == KeepAway[1] {
			out[intern(key)] = value
		}
	}
	return out
}
