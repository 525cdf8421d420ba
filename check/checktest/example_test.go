package checktest_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/checktest"
	"github.com/paddock/paddock/fake"
)

// The reporter under test is package fake's. Put yours, and the world that it acts on, in its place.
func ExampleRunReporter() {
	// In a test file this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) { checktest.RunReporter(t, harness{fake.New(fake.Options{})}) }
}

func TestTheExampleConforms(t *testing.T) {
	checktest.RunReporter(t, harness{fake.New(fake.Options{})})
}

type harness struct{ k *fake.Kubernetes }

func (h harness) NewReporter(*testing.T) check.Reporter { return h.k.Reporter() }
func (h harness) AddNode(_ *testing.T, name string)     { h.k.AddNode(name, nil) }
func (h harness) DeleteNode(_ *testing.T, name string)  { h.k.DeleteNode(name) }

func (h harness) Node(_ *testing.T, name string) *corev1.Node {
	node := h.k.Node(name)
	return &node.Node
}
