package storetest_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/storetest"
	"github.com/paddock/paddock/fake"
)

// The store under test is package fake's. Put yours, and the world that it acts on, in its place.
func Example() {
	// In a test file this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) { storetest.Run(t, harness{fake.New(fake.Options{})}) }
}

func TestTheExampleConforms(t *testing.T) { storetest.Run(t, harness{fake.New(fake.Options{})}) }

type harness struct{ k *fake.Kubernetes }

func (h harness) NewStore(*testing.T) allocator.NodeStore { return h.k.Store() }
func (h harness) AddNode(_ *testing.T, name string)       { h.k.AddNode(name, nil) }
func (h harness) DeleteNode(_ *testing.T, name string)    { h.k.DeleteNode(name) }

func (h harness) Node(_ *testing.T, name string) *corev1.Node {
	n := h.k.Node(name)
	return &n.Node
}

func (h harness) EditNode(_ *testing.T, name string, edit func(*corev1.Node)) {
	h.k.EditNode(name, edit)
}

func (h harness) LeavePool(_ *testing.T, name string) {
	h.k.EditNode(name, func(n *corev1.Node) { delete(n.Labels, paddock.PoolLabel) })
}

func (h harness) SetStored(_ *testing.T, name, stored string) {
	h.k.EditNode(name, func(n *corev1.Node) { n.Annotations[paddock.ClaimAnnotation] = stored })
}
