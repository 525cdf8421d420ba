package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// site is a fake Kubernetes with an operator that runs the engine on it.
type site struct {
	*fake.Kubernetes
	t        testing.TB
	backends lifecycle.Backends
	opts     lifecycle.Options
	engine   *lifecycle.Engine
	checks   check.Fixed
	clusters []*cluster
	pool     lifecycle.PoolResult
	// log has a line for each action since it was last taken.
	log []string
}

type cluster struct {
	lifecycle.Cluster
	last lifecycle.Result
	gone bool
}

// bothStores runs a test with records on the Nodes, and with records kept apart.
func bothStores(t *testing.T, nodes int, test func(*testing.T, *site)) {
	t.Helper()
	for name, inventory := range map[string]bool{"nodes": false, "inventory": true} {
		t.Run(name, func(t *testing.T) { test(t, siteOn(t, fake.New(fake.Options{Inventory: inventory}), nodes)) })
	}
}

func newSite(t testing.TB, nodes int) *site { return siteOn(t, fake.New(fake.Options{}), nodes) }

func siteOn(t testing.TB, k *fake.Kubernetes, nodes int) *site {
	for i := 1; i <= nodes; i++ {
		k.AddNode(fmt.Sprintf("n%d", i), nil)
	}
	s := &site{Kubernetes: k, t: t}
	s.backends = lifecycle.Backends{
		Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Workspace: k.Workspace(),
		Images: k.Images(), Caches: k.Caches(), Volumes: k.Volumes(), Reporter: k.Reporter(),
		Checkers: map[string]check.Checker{check.BackendPod: k.Checker(), check.BackendSlurm: k.DrainingChecker()},
	}
	s.opts = lifecycle.Options{Manager: "test", Now: k.Now, NewID: k.NewID, Concurrency: 1, Checks: &s.checks}
	s.restart()
	return s
}

// restart replaces the engine, with whatever options and backends the site has by now.
func (s *site) restart() {
	var err error
	s.engine, err = lifecycle.New(s.backends, s.opts)
	require.NoError(s.t, err)
}

func (s *site) create(name string, spec lifecycle.Spec) *cluster {
	owner := paddock.Owner{Name: name, UID: types.UID("uid-" + s.NewID()), Created: s.Now()}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		owner.Namespace, owner.Name = namespace, name
		s.AddNamespace(namespace, false)
	}
	c := &cluster{Cluster: lifecycle.Cluster{Owner: owner, Generation: 1, Spec: spec}}
	s.clusters = append(s.clusters, c)
	return c
}

// ready creates a cluster, waits until it is Ready, and clears the log.
func (s *site) ready(name string, spec lifecycle.Spec) *cluster {
	s.t.Helper()
	c := s.create(name, spec)
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReady)
	s.log = nil
	return c
}

func (c *cluster) edit(change func(*lifecycle.Spec)) {
	c.Spec = *c.Spec.DeepCopy()
	change(&c.Spec)
	c.Generation++
}

func (c *cluster) scale(n int32) { c.edit(func(s *lifecycle.Spec) { s.Nodes.Count = &n }) }

func (c *cluster) delete() { c.Deleting, c.Generation = true, c.Generation+1 }

func (c *cluster) is(condition string) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, condition)
}

func (s *site) pass(c *cluster) lifecycle.Result {
	s.t.Helper()
	result, err := s.engine.Reconcile(s.t.Context(), c.Cluster)
	require.NoError(s.t, err)
	c.last, c.Status, c.gone = result, result.Status, c.Deleting && result.Released
	s.note(result.Actions)
	return result
}

func (s *site) note(actions []lifecycle.Action) {
	for _, a := range actions {
		s.log = append(s.log, a.String())
	}
}

// round is one pass for each cluster and the pool, and one step of the kubelets.
// It returns whether anything happened, and the soonest time that a pass asked for.
func (s *site) round() (busy bool, after time.Duration) {
	s.t.Helper()
	var err error
	s.pool, err = s.engine.ReconcilePool(s.t.Context())
	require.NoError(s.t, err)
	s.note(s.pool.Actions)
	after = s.pool.RequeueAfter
	for _, c := range s.clusters {
		if !c.gone {
			if d := s.pass(c).RequeueAfter; d > 0 {
				after = min(after, d)
			}
		}
	}
	return s.Step() || after <= time.Millisecond, after
}

// settle runs until only time could change anything.
func (s *site) settle() time.Duration {
	s.t.Helper()
	quiet := 0
	for range 500 {
		busy, after := s.round()
		if quiet++; busy {
			quiet = 0
			s.Advance(time.Millisecond)
		}
		if quiet == 2 {
			return after
		}
	}
	s.t.Fatalf("the engine never came to rest:\n%s", strings.Join(s.log[max(len(s.log)-20, 0):], "\n"))
	return 0
}

// wait lets time pass, with a pass whenever the engine asks for one.
func (s *site) wait(d time.Duration) {
	s.t.Helper()
	for end := s.Now().Add(d); ; {
		after := s.settle()
		if !s.Now().Before(end) {
			return
		}
		s.Advance(min(after, end.Sub(s.Now())))
	}
}

// until runs rounds, with no pause, up to the one that makes the condition true.
func (s *site) until(holds func() bool) {
	s.t.Helper()
	for i := 0; !holds(); i++ {
		require.Less(s.t, i, 100, "the condition never held:\n%s", strings.Join(s.log, "\n"))
		s.round()
	}
}

// took returns and clears the logged actions that start with one of the prefixes.
func (s *site) took(prefixes ...string) []string {
	lines := slices.DeleteFunc(s.log, func(line string) bool {
		return !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(line, p) })
	})
	s.log = nil
	return append([]string(nil), lines...)
}

func (s *site) state(node string) allocator.State { return s.Node(node).Record.State }

func (s *site) job(c *cluster, name, node string) {
	s.t.Helper()
	_, err := s.AddPod(fake.Pod{Namespace: c.Spec.NamespaceFor(c.Owner), Name: name, Node: node})
	require.NoError(s.t, err)
}

func (s *site) addPod(p fake.Pod) {
	s.t.Helper()
	_, err := s.AddPod(p)
	require.NoError(s.t, err)
}

func (s *site) podNames() []string {
	var names []string
	for _, p := range s.Pods() {
		names = append(names, p.Name)
	}
	return names
}

func (s *site) cordon(node string, on bool) {
	s.EditNode(node, func(n *corev1.Node) { n.Spec.Unschedulable = on })
}

func (s *site) label(node, key, value string) {
	s.EditNode(node, func(n *corev1.Node) { n.Labels[key] = value })
}

func (s *site) wantPhase(c *cluster, phase lifecycle.Phase) {
	s.t.Helper()
	require.Equal(s.t, phase, c.Status.Phase, "problems: %v\nlog:\n%s", c.Status.Problems, strings.Join(s.log, "\n"))
}

func (s *site) wantReadyOn(c *cluster, nodes ...string) {
	s.t.Helper()
	s.wantPhase(c, lifecycle.PhaseReady)
	assert.Equal(s.t, nodes, c.Status.AssignedNodes)
}

// wantProblem requires a problem whose line has all the parts.
func (s *site) wantProblem(problems []lifecycle.Problem, parts ...string) {
	s.t.Helper()
	assert.True(s.t, slices.ContainsFunc(problems, func(p lifecycle.Problem) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(p.String(), part) })
	}), "no problem has %q: %v", parts, problems)
}

// wantClean requires nodes to be idle, with no trace of any cluster.
func (s *site) wantClean(nodes ...string) {
	s.t.Helper()
	for _, name := range nodes {
		n := s.Node(name)
		assert.Equal(s.t, allocator.Record{Epoch: n.Record.Epoch}, n.Record, name)
		assert.Zero(s.t, n.Fence, name)
		assert.Empty(s.t, n.Spec.Taints, name)
		assert.Empty(s.t, n.Caches, name)
		assert.Empty(s.t, n.Tasks, name)
	}
}

func (s *site) wantNoWritesFor(d time.Duration) {
	s.t.Helper()
	s.log = nil
	before := s.Writes()
	s.wait(d)
	assert.Equal(s.t, before, s.Writes(), "%v", s.log)
}

func ptr[T any](v T) *T { return &v }

func duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

func counted(n int32) lifecycle.Spec { return lifecycle.Spec{Nodes: lifecycle.Nodes{Count: &n}} }

func named(names ...string) lifecycle.Spec {
	return lifecycle.Spec{Nodes: lifecycle.Nodes{Names: names}}
}

// warmed adds a pull and a warm-up.
func warmed(s lifecycle.Spec) lifecycle.Spec {
	s.PrePull = prepull.Spec{Images: []string{"app:1"}}
	s.Warmups = []warmup.Spec{{Name: "models", Image: "tools:1", Command: []string{"fetch"}, MountPath: "/cache"}}
	return s
}
