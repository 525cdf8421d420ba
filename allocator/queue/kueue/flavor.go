package kueue

// This file reads ResourceFlavors, which say what kind of node a quota is for.

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
)

var flavorKind = groupVersion.WithKind("ResourceFlavor")

// flavorObject is the part of a ResourceFlavor that Paddock reads.
type flavorObject struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		NodeLabels  map[string]string   `json:"nodeLabels"`
		Tolerations []corev1.Toleration `json:"tolerations"`
	} `json:"spec"`
}

type flavor struct {
	name       string
	nodeLabels map[string]string
	// tolerations are what Kueue would add to the pods that it admits.
	tolerations []corev1.Toleration
}

func trimFlavor(o *flavorObject, _ field.ErrorList) *flavor {
	return &flavor{o.Name, o.Spec.NodeLabels, slices.DeleteFunc(o.Spec.Tolerations, passesFence)}
}

// passesFence reports whether a toleration would let a tenant's pods onto closed nodes, or another's.
func passesFence(t corev1.Toleration) bool {
	return t.Key == "" || t.Key == paddock.ClusterKey || t.Key == paddock.ClosedTaint
}

// flavorsByName has every flavor.
type flavorsByName map[string]flavor

// tolerationsFor returns those of the flavors in which a ticket's Workloads have quota. A cluster
// that has nodes or a grant also keeps what it was given, so that losing a Workload makes no node unusable.
func (f flavorsByName) tolerationsFor(t *queue.Ticket, workloads []*workload) (all []corev1.Toleration) {
	if t.Size > 0 || t.Grant.Pending() {
		all = t.Tolerations
	}
	slices.SortFunc(workloads, func(x, y *workload) int { return x.number - y.number })
	for _, w := range workloads {
		all = joined(all, f[w.flavor].tolerations)
	}
	return all
}

// joined returns have, and then those of more that it lacks. It changes neither.
func joined(have, more []corev1.Toleration) []corev1.Toleration {
	for _, t := range more {
		if !slices.ContainsFunc(have, func(h corev1.Toleration) bool { return h.MatchToleration(&t) }) {
			have = append(slices.Clip(have), t)
		}
	}
	return have
}

// includes reports whether have lacks none of wanted.
func includes(have, wanted []corev1.Toleration) bool { return len(joined(have, wanted)) == len(have) }
