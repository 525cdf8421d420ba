//go:build e2e

// Package stores tests the node stores, the isolator and their cache on a real API server.
package stores

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/inventory"
	"github.com/paddock/paddock/allocator/kubenodes"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m, labtest.Options{NodeGrace: 24 * time.Hour}) }

var installOnce sync.Once

// config returns a connection that has only the rights that the library asks for.
func config(t *testing.T) *rest.Config {
	t.Helper()
	installOnce.Do(func() {
		crd := labtest.Path("examples/operator/config/crd/paddock.dev_nodeinventories.yaml")
		labtest.Kubectl(t, "apply", "--server-side", "-f", crd)
		labtest.Kubectl(t, "wait", "--for", "condition=Established", "--timeout", labtest.Patience.String(), "-f", crd)
		labtest.Namespace(t, kube.DefaultNamespace)
		account(t, "stores", kubeengine.Rules(kubeengine.Options{Store: kubeengine.StoreInventory, OwnerKind: ownerKind}))
	})
	return labtest.ConfigFor(t, "default", "stores")
}

func account(t *testing.T, name string, rules []rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	c := labtest.Client(t)
	require.NoError(t, c.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}))
	require.NoError(t, c.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}))
	require.NoError(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}},
	}))
	labtest.Eventually(t, "the rights are in force", func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               labtest.ServiceAccountUser("default", name),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0]},
		}}
		if err := c.Create(t.Context(), review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("not yet")
	})
	return labtest.ConfigFor(t, "default", name)
}

type starter interface {
	Start(context.Context) error
	WaitForSync(context.Context) error
}

func run(t *testing.T, s starter) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- s.Start(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	require.NoError(t, s.WaitForSync(t.Context()))
}

// start builds an adapter on a client of its own, which runs until the test ends.
func start[A any](t *testing.T, config *rest.Config, build func(*kube.Client) (A, error)) A {
	t.Helper()
	c, err := kube.New(config, kube.Options{})
	require.NoError(t, err)
	adapter, err := build(c)
	require.NoError(t, err)
	run(t, c)
	return adapter
}

func onNodes(c *kube.Client) (*kubenodes.Store, error) { return kubenodes.New(c, kubenodes.Options{}) }

func inInventory(c *kube.Client) (*inventory.Store, error) {
	return inventory.New(c, inventory.Options{})
}

func newName() string { return "n-" + strings.ToLower(rand.Text()[:10]) }

// addNode creates a ready Node of the pool, and waits until Kubernetes has no more to do to it.
func addNode(t *testing.T, name string) string {
	t.Helper()
	require.NoError(t, labtest.Client(t).Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{paddock.PoolLabel: ""}},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: rand.Text()},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		node := labtest.Node(t, name)
		assert.Empty(c, node.Spec.Taints)
		assert.Contains(c, node.Annotations, "node.alpha.kubernetes.io/ttl")
	}, labtest.Patience, 10*time.Millisecond)
	return name
}

func list(t *testing.T, store allocator.NodeStore, q allocator.Query) []allocator.Node {
	t.Helper()
	nodes, err := store.List(t.Context(), q)
	require.NoError(t, err)
	return nodes
}

func fresh(t *testing.T, store allocator.NodeStore, name string) allocator.Node {
	t.Helper()
	nodes := list(t, store, allocator.Query{Names: []string{name}, Fresh: true})
	require.Len(t, nodes, 1)
	return nodes[0]
}

func claimOf(cluster string) allocator.Record {
	return allocator.Record{
		State: allocator.Preparing, Claim: "c1",
		Owner: paddock.Owner{Manager: "test", Name: cluster, UID: types.UID(fmt.Sprintf("uid-%.20s", cluster))},
	}
}

func try(t *testing.T, store allocator.NodeStore, from allocator.Node, r allocator.Record) (allocator.Node, error) {
	return store.Update(t.Context(), allocator.Change{From: from, Record: r, Fence: r.Fence()})
}

func write(t *testing.T, store allocator.NodeStore, from allocator.Node, r allocator.Record) allocator.Node {
	t.Helper()
	node, err := try(t, store, from, r)
	require.NoError(t, err)
	return node
}
