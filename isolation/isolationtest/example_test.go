package isolationtest_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/isolationtest"
)

// The isolator under test is package fake's. Put yours, and the world that it acts on, in its place.
func Example() {
	// In a test file this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) { isolationtest.Run(t, harness{fake.New(fake.Options{Inventory: true})}) }
}

func TestTheExampleConforms(t *testing.T) {
	isolationtest.Run(t, harness{fake.New(fake.Options{Inventory: true})})
}

type harness struct{ k *fake.Kubernetes }

func (h harness) NewIsolator(*testing.T) isolation.Isolator { return h.k.Isolator() }
func (h harness) AddNode(_ *testing.T, name string)         { h.k.AddNode(name, nil) }
func (h harness) DeleteNode(_ *testing.T, name string)      { h.k.DeleteNode(name) }

func (h harness) Node(_ *testing.T, name string) *corev1.Node {
	n := h.k.Node(name)
	return &n.Node
}

func (h harness) EditNode(_ *testing.T, name string, edit func(*corev1.Node)) {
	h.k.EditNode(name, edit)
}
