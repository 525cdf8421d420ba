package fake

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/storetest"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/checktest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/isolationtest"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/lifecycle/step/steptest"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/prepulltest"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/warmuptest"
)

func TestStoreConforms(t *testing.T)     { storetest.Run(t, newHarness(Options{})) }
func TestInventoryConforms(t *testing.T) { storetest.Run(t, newHarness(Options{Inventory: true})) }
func TestIsolatorConforms(t *testing.T)  { isolationtest.Run(t, newHarness(Options{Inventory: true})) }
func TestDrainerConforms(t *testing.T)   { isolationtest.RunDrainer(t, newHarness(Options{})) }
func TestWorkspaceConforms(t *testing.T) { isolationtest.RunWorkspace(t, newHarness(Options{})) }
func TestGuardConforms(t *testing.T)     { isolationtest.RunGuard(t, newHarness(Options{})) }
func TestImagesConform(t *testing.T)     { prepulltest.Run(t, newHarness(Options{})) }
func TestCachesConform(t *testing.T)     { warmuptest.RunWarmer(t, newHarness(Options{})) }
func TestRelayConforms(t *testing.T)     { warmuptest.RunRelay(t, newHarness(Options{})) }
func TestVolumesConform(t *testing.T)    { warmuptest.RunVolumes(t, newHarness(Options{})) }
func TestCheckerConforms(t *testing.T)   { checktest.RunChecker(t, newHarness(Options{})) }
func TestReporterConforms(t *testing.T)  { checktest.RunReporter(t, newHarness(Options{})) }

func TestGroupCheckerConforms(t *testing.T) { checktest.RunGroupChecker(t, newHarness(Options{})) }
func TestRepairerConforms(t *testing.T)     { checktest.RunRepairer(t, newHarness(Options{})) }
func TestStepRunnerConforms(t *testing.T)   { steptest.Run(t, newHarness(Options{})) }

func TestGraceLimiterConforms(t *testing.T) { isolationtest.RunGraceLimiter(t, newHarness(Options{})) }
func TestDemandConforms(t *testing.T)       { isolationtest.RunDemand(t, newHarness(Options{})) }

func TestBothStoresListTheStatus(t *testing.T) {
	storetest.RunStatus(t, newHarness(Options{}))
	storetest.RunStatus(t, newHarness(Options{Inventory: true}))
}

func TestDrainingCheckerConforms(t *testing.T) {
	checktest.RunChecker(t, drainingHarness{newHarness(Options{})})
	checktest.RunDrainer(t, newHarness(Options{}))
}

type drainingHarness struct{ harness }

func (h drainingHarness) NewChecker(*testing.T) check.Checker { return h.connect().DrainingChecker() }

func newHarness(opts Options) harness {
	h := harness{New(opts)}
	_, missing := h.Images()
	h.k.SetOutcome(Outcome{Image: missing, Result: Stall, Reason: "ErrImagePull", Message: missing + ": not found"})
	h.k.SetOutcome(Outcome{Image: "failing", Result: Fail})
	h.k.SetOutcome(Outcome{Image: "endless", Result: Stall})
	for _, prefix := range []string{check.StepPrefix, check.RepairPrefix} {
		h.k.SetOutcome(Outcome{Step: prefix + "failing", Result: Fail})
		h.k.SetOutcome(Outcome{Step: prefix + "endless", Result: Stall})
	}
	return h
}

type harness struct{ k *Kubernetes }

func (h harness) connect() *world.Conn { return h.k.world.Connect() }

func (h harness) NewStore(*testing.T) allocator.NodeStore      { return h.connect().Store() }
func (h harness) NewIsolator(*testing.T) isolation.Isolator    { return h.connect().Isolator() }
func (h harness) NewWarmer(*testing.T) prepull.ImageWarmer     { return h.connect().Images() }
func (h harness) NewDrainer(*testing.T) isolation.Drainer      { return h.connect().Drainer() }
func (h harness) NewWorkspace(*testing.T) isolation.Workspace  { return h.connect().Workspace() }
func (h harness) NewGuard(*testing.T) isolation.Guard          { return h.connect().Guard() }
func (h harness) NewRelay(*testing.T) warmup.Relay             { return h.connect().Relay() }
func (h harness) NewCacheWarmer(*testing.T) warmup.CacheWarmer { return h.connect().Caches() }
func (h harness) NewVolumes(*testing.T) warmup.Volumes         { return h.connect().Volumes() }
func (h harness) NewChecker(*testing.T) check.Checker          { return h.connect().Checker() }
func (h harness) NewReporter(*testing.T) check.Reporter        { return h.connect().Reporter() }

func (h harness) NewCheckDrainer(*testing.T) check.Drainer {
	return h.connect().DrainingChecker().(check.Drainer)
}

func (h harness) AddNode(_ *testing.T, name string)    { h.k.AddNode(name, nil) }
func (h harness) DeleteNode(_ *testing.T, name string) { h.k.DeleteNode(name) }
func (h harness) Step()                                { h.k.Step() }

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

func (h harness) EditStatus(_ *testing.T, name string, edit func(*corev1.NodeStatus)) {
	h.k.EditNode(name, func(n *corev1.Node) { edit(&n.Status) })
}

func (h harness) SetStored(_ *testing.T, name, stored string) {
	h.k.world.EditNode(name, func(m *world.Machine) { m.Store(stored) })
}

func (h harness) Claim(_ *testing.T, owner paddock.Owner) (paddock.NodeRef, string) {
	h.k.AddNode("node", map[string]string{paddock.ClusterKey: owner.Label()})
	h.k.EditNode("node", func(n *corev1.Node) {
		n.Status.Allocatable = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("1Ti")}
	})
	return paddock.NodeRef{ID: "node", Name: "node", UID: h.k.Node("node").UID}, "tenant"
}

func (h harness) Images() ([]string, string) {
	return []string{"example.com/a:1", "example.com/b:1"}, "example.com/missing:1"
}

func (h harness) Unclaim(_ *testing.T, node paddock.NodeRef) {
	h.k.EditNode(node.Name, func(n *corev1.Node) { delete(n.Labels, paddock.ClusterKey) })
}

func (h harness) Expose(t *testing.T, v warmup.Volume) string {
	require.NoError(t, h.k.Volumes().Ensure(t.Context(), v))
	h.k.Step()
	volumes, err := h.k.Volumes().List(t.Context(), v.Owner)
	require.NoError(t, err)
	return volumes[slices.IndexFunc(volumes, func(have warmup.Volume) bool { return have.Path == v.Path })].ClaimName
}

func (harness) Warmups() (filling, failing, endless warmup.Spec) {
	return warmup.Spec{Image: "filling"}, warmup.Spec{Image: "failing"}, warmup.Spec{Image: "endless"}
}

func (h harness) Cache(_ *testing.T, node paddock.NodeRef, path string) (exists, filled bool) {
	n := h.k.Node(node.Name)
	filled, exists = n.Caches[cmp.Or(n.Links[path], path)]
	return exists, filled
}

func (h harness) Empty(_ *testing.T, node paddock.NodeRef, _ string) { h.k.EmptyCaches(node.Name) }
func (h harness) SetSource(_ *testing.T, name, value string)         { h.k.SetInput("tenant", name, value) }
func (h harness) DeleteSource(_ *testing.T, name string)             { h.k.DeleteInput("tenant", name) }

func (harness) Namespace(*testing.T) string                 { return "tenant" }
func (h harness) DeleteClaim(_ *testing.T, v warmup.Volume) { h.k.world.DeleteClaims(v.Owner.UID) }

func (h harness) IdleNode(*testing.T) (paddock.NodeRef, map[string]string) {
	name := h.k.NewID()
	h.k.AddNode(name, nil)
	return paddock.NodeRef{ID: name, Name: name, UID: h.k.Node(name).UID}, nil
}

func (harness) Checks() (passing, failing, endless check.Definition) {
	return check.Definition{Name: "passing"}, check.Definition{Name: "failing"}, check.Definition{Name: "endless"}
}

func (h harness) DrainByHand(_ *testing.T, node paddock.NodeRef) {
	h.k.world.EditNode(node.Name, func(m *world.Machine) { m.Drained = "by hand" })
}

func (h harness) Drained(_ *testing.T, node paddock.NodeRef) bool {
	return h.k.Node(node.Name).Drained != ""
}

func (h harness) AddPod(t *testing.T, p isolation.Pod) {
	h.k.AddNamespace(p.Namespace, p.Exempt && p.Namespace != "kube-system")
	if p.TenantNamespace {
		require.NoError(t, h.k.Workspace().Ensure(t.Context(), isolation.Tenancy{Owner: conformance.Owner(), Namespace: p.Namespace}))
	}
	require.NoError(t, h.k.world.Bind(p.Node, world.Pod{Namespace: p.Namespace, Name: p.Name, Static: p.Static, DaemonSet: p.DaemonSet, Cluster: p.Cluster}))
}

func (h harness) AddWaitingPod(t *testing.T, namespace string, p isolation.PlacedPod) {
	placement := paddock.Placement{NodeSelector: p.NodeSelector, Tolerations: p.Tolerations}
	require.NoError(t, h.k.SubmitPod(Pod{Namespace: namespace, Name: p.Name, Requests: p.Requests, Placement: placement}))
	h.k.Step()
}

func (h harness) FinishPod(_ *testing.T, p isolation.Pod)             { h.k.FinishPod(p.Namespace, p.Name) }
func (h harness) Protect(_ *testing.T, namespace string)              { h.k.SetDisruptionBudget(namespace, 0) }
func (h harness) AddNamespace(_ *testing.T, name string, exempt bool) { h.k.AddNamespace(name, exempt) }

func (h harness) Admits(_ *testing.T, namespace, node string) bool {
	_, err := h.k.AddPod(Pod{Namespace: namespace, Name: h.k.NewID(), Node: node})
	return err == nil
}

func (h harness) HasNamespace(_ *testing.T, name string) bool {
	namespace, exists := h.k.world.Snapshot().Namespaces[name]
	return exists && !namespace.Terminating
}

func (h harness) Account(_ *testing.T, want isolation.Tenancy, _ string) ([]rbacv1.PolicyRule, []string, bool) {
	have := h.k.world.Snapshot().Workspaces[want.Owner.UID]
	return have.Rules, have.PullSecrets, have.Namespace == want.Namespace
}

func (h harness) DeleteAccount(_ *testing.T, want isolation.Tenancy, _ string) {
	h.k.world.DeleteWorkspace(want.Owner.UID)
}

func (h harness) NewRunner(*testing.T) step.Runner { return h.connect().StepRunner(steptest.Name) }

func (h harness) NodeForStep(t *testing.T, claimed bool) (paddock.NodeRef, string) {
	if !claimed {
		node, _ := h.IdleNode(t)
		return node, ""
	}
	owner := conformance.Owner()
	node, _ := h.Claim(t, owner)
	return node, owner.Label()
}

func (h harness) Inputs(_ *testing.T, outcome paddock.TaskState) map[string]string {
	results := map[paddock.TaskState]Result{paddock.TaskDone: Succeed, paddock.TaskFailed: Fail, paddock.TaskRunning: Stall}
	h.k.SetOutcome(Outcome{Step: step.CustomPrefix + steptest.Name, Result: results[outcome]})
	return map[string]string{"id": h.k.NewID()}
}

func (h harness) Applied(_ *testing.T, node paddock.NodeRef, inputs map[string]string) bool {
	return slices.Contains(h.k.Node(node.Name).Steps, fmt.Sprint(step.CustomPrefix, steptest.Name, " ", inputs))
}

func (h harness) Group(t *testing.T) (nodes []check.Peer) {
	for range 3 {
		node, _ := h.IdleNode(t)
		nodes = append(nodes, check.Peer{Node: node})
	}
	return nodes
}

func (h harness) FailingOn(_ *testing.T, node paddock.NodeRef) check.Definition {
	h.k.SetOutcome(Outcome{Node: node.Name, Step: check.StepPrefix + "picky", Result: Fail})
	return check.Definition{Name: "picky"}
}

func (h harness) NewRepairer(*testing.T) check.Repairer { return h.connect().Repairer() }

func (h harness) NodeToRepair(t *testing.T, claimed bool) (paddock.NodeRef, string) {
	node, _ := h.NodeForStep(t, claimed)
	return node, h.k.Node(node.Name).Status.NodeInfo.BootID
}

func (harness) Repairs() (passing, failing, endless check.Rung) {
	rung := check.Rung{Pod: &check.Pod{Image: "tools:1"}}
	return rung, rung, rung
}
