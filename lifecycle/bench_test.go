package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/fake"
)

// BenchmarkUnchangedPass is one pass over a Ready cluster with a pull and a
// warm-up. The other cluster's nodes each run a pod.
func BenchmarkUnchangedPass(b *testing.B) {
	for _, size := range []struct{ own, others int32 }{{1000, 0}, {1000, 4000}, {5000, 0}} {
		b.Run(fmt.Sprintf("nodes=%d/others=%d", size.own, size.others), func(b *testing.B) {
			s := newSite(b, int(size.own+size.others))
			spec := warmed(counted(size.own))
			spec.PrePull.Parallelism = size.own
			c, other := s.ready("a", spec), s.ready("b", counted(size.others))
			for _, node := range other.Status.AssignedNodes {
				s.addPod(fake.Pod{Namespace: "paddock-b", Name: node, Node: node})
			}
			b.ReportAllocs()
			for b.Loop() {
				if result, err := s.engine.Reconcile(b.Context(), c.Cluster); err != nil || len(result.Actions) > 0 {
					b.Fatal(result.Actions, err)
				}
			}
		})
	}
}

// BenchmarkDeepCopyNodes is the yardstick: what a cached List of 5,000 Nodes with 50 images each costs.
func BenchmarkDeepCopyNodes(b *testing.B) {
	s := newSite(b, 1)
	s.ready("a", warmed(counted(1)))
	node := s.Node("n1").Node
	for _, name := range numbered("example.com/team/app-%d", 50) {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + ":1", name + "@sha256:" + strings.Repeat("0", 64)}})
	}
	list := &corev1.NodeList{}
	for range 5000 {
		list.Items = append(list.Items, *node.DeepCopy())
	}
	b.ReportAllocs()
	for b.Loop() {
		list.DeepCopy()
	}
}
