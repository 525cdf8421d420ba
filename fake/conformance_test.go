package fake

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/storetest"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/isolationtest"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/prepulltest"
)

func TestStoreConforms(t *testing.T) { storetest.Run(t, harness{New(Options{})}) }

func TestInventoryConforms(t *testing.T) { storetest.Run(t, harness{New(Options{Inventory: true})}) }

func TestIsolatorConforms(t *testing.T) { isolationtest.Run(t, harness{New(Options{Inventory: true})}) }

func TestImagesConform(t *testing.T) {
	h := harness{New(Options{})}
	_, missing := h.Images()
	h.k.SetOutcome(Outcome{Image: missing, Result: Stall, Reason: "ErrImagePull", Message: missing + ": not found"})
	prepulltest.Run(t, h)
}

type harness struct{ k *Kubernetes }

func (h harness) NewStore(*testing.T) allocator.NodeStore   { return h.k.world.Connect().Store() }
func (h harness) NewIsolator(*testing.T) isolation.Isolator { return h.k.world.Connect().Isolator() }
func (h harness) NewWarmer(*testing.T) prepull.ImageWarmer  { return h.k.world.Connect().Images() }
func (h harness) AddNode(_ *testing.T, name string)         { h.k.AddNode(name, nil) }
func (h harness) DeleteNode(_ *testing.T, name string)      { h.k.DeleteNode(name) }
func (h harness) Step()                                     { h.k.Step() }

func (h harness) LeavePool(_ *testing.T, name string) {
	h.k.EditNode(name, func(n *corev1.Node) { delete(n.Labels, paddock.PoolLabel) })
}

func (h harness) Node(_ *testing.T, name string) *corev1.Node {
	n := h.k.Node(name)
	return &n.Node
}

func (h harness) EditNode(_ *testing.T, name string, edit func(*corev1.Node)) {
	h.k.EditNode(name, edit)
}

func (h harness) SetStored(_ *testing.T, name, stored string) {
	h.k.world.EditNode(name, func(m *world.Machine) { m.Store(stored) })
}

func (h harness) Claim(_ *testing.T, owner paddock.Owner) (paddock.NodeRef, string) {
	h.k.AddNode("node", map[string]string{paddock.ClusterKey: owner.Label()})
	return paddock.NodeRef{ID: "node", Name: "node", UID: h.k.Node("node").UID}, "tenant"
}

func (h harness) Images() ([]string, string) {
	return []string{"example.com/a:1", "example.com/b:1"}, "example.com/missing:1"
}
