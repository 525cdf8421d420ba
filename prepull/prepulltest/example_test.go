package prepulltest_test

import (
	"testing"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/prepulltest"
)

// The warmer under test is package fake's. Put yours, and the world that it acts on, in its place.
func Example() {
	// In a test file this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) { prepulltest.Run(t, newHarness()) }
}

func TestTheExampleConforms(t *testing.T) { prepulltest.Run(t, newHarness()) }

type harness struct{ k *fake.Kubernetes }

func newHarness() harness {
	h := harness{fake.New(fake.Options{})}
	_, missing := h.Images()
	h.k.SetOutcome(fake.Outcome{Image: missing, Result: fake.Stall, Reason: "ErrImagePull", Message: missing + ": not found"})
	return h
}

func (h harness) NewWarmer(*testing.T) prepull.ImageWarmer { return h.k.Images() }
func (h harness) Step()                                    { h.k.Step() }

func (h harness) Claim(_ *testing.T, owner paddock.Owner) (node paddock.NodeRef, namespace string) {
	h.k.AddNode("node", map[string]string{paddock.ClusterKey: owner.Label()})
	return paddock.NodeRef{ID: "node", Name: "node", UID: h.k.Node("node").UID}, "tenant"
}

func (h harness) Images() (present []string, missing string) {
	return []string{"example.com/a:1", "example.com/b:1"}, "example.com/missing:1"
}
