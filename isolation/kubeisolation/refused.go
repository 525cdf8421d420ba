package kubeisolation

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

// refusedBy is in the API server's message when any of the guard's policies denies a request.
const refusedBy = "ValidatingAdmissionPolicy 'paddock-guard-"

// refusals follows the DaemonSets' pods whose binding the guard has refused.
type refusals struct {
	index *kubecache.Index[*isolation.Pod]
}

// notRefused is all that is kept of any other pod that has no node.
var notRefused = &isolation.Pod{}

func watchRefusals(cache *kubecache.Cache, events *listeners) (*refusals, error) {
	view, err := kubecache.Watch(cache, &corev1.Pod{}, kubecache.Scope{Fields: "spec.nodeName="}, refusedAgent)
	if err != nil {
		return nil, err
	}
	view.OnChange(func(before, after *isolation.Pod) {
		was, is := cmp.Or(before, notRefused), cmp.Or(after, notRefused)
		if *was != *is {
			events.send(paddock.Event{Node: cmp.Or(was.Node, is.Node), Pool: true})
		}
	})
	return &refusals{view.Index(func(pod *isolation.Pod) []string {
		if pod == notRefused {
			return nil
		}
		return []string{refusedBy}
	})}, nil
}

// refusedAgent describes a pod with the node that it was made for.
func refusedAgent(pod *corev1.Pod) *isolation.Pod {
	refused := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && strings.Contains(c.Message, refusedBy)
	})
	if !refused || !daemon(pod) || finished(pod) {
		return notRefused
	}
	described := describe(pod)
	described.Node = pinnedNode(pod.Spec.Affinity)
	return &described
}

// pinnedNode returns the node to which a DaemonSet's controller has tied a pod.
func pinnedNode(affinity *corev1.Affinity) string {
	for _, term := range kubecache.RequiredTerms(affinity) {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// on returns those that are meant for the nodes, whose names are sorted.
func (r *refusals) on(ctx context.Context, nodes []string) ([]isolation.Pod, error) {
	if r == nil {
		return nil, nil
	}
	all, err := r.index.Get(ctx, refusedBy)
	var pods []isolation.Pod
	for _, pod := range all {
		if _, found := slices.BinarySearch(nodes, pod.Node); found {
			pods = append(pods, *pod)
		}
	}
	slices.SortFunc(pods, func(a, b isolation.Pod) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Controller, b.Controller), strings.Compare(a.Node, b.Node))
	})
	return pods, err
}
