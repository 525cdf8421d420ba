//go:build e2e

// Package peers tests the queue's and the pool's adapters, against the real Kueue and Karpenter.
// Its tests run side by side, so each makes queues, namespaces and managers of its own.
// Only those of the operator run alone, and first, since it would see the others' tickets.
package peers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for Kueue and Karpenter.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	labtest.Main(m, labtest.Options{Simulated: 4, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

var installOnce sync.Once

// account returns a connection that has only these rights, in one namespace or with "" in all.
func account(t *testing.T, namespace string, rules []rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	installOnce.Do(func() { labtest.InstallOperator(t) })
	name := conformance.Name()
	user := labtest.ServiceAccountUser("default", name)
	named := metav1.ObjectMeta{Namespace: namespace, Name: name}
	role, subjects := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, []rbacv1.Subject{{Kind: "User", Name: user}}
	c := labtest.Client(t)
	require.NoError(t, c.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}))
	require.NoError(t, c.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules}))
	if namespace == "" {
		require.NoError(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: named, RoleRef: role, Subjects: subjects}))
	} else {
		require.NoError(t, c.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: named, RoleRef: role, Subjects: subjects}))
	}
	eventually(t, func(collect *assert.CollectT) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0],
		}}}
		require.NoError(collect, c.Create(t.Context(), review))
		assert.True(collect, review.Status.Allowed, "the rights are in force")
	})
	return labtest.ConfigFor(t, "default", name)
}

func eventually(t *testing.T, assertions func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, assertions, labtest.Patience, 50*time.Millisecond)
}

// start builds an adapter on a client of its own, which runs through the cleanups that are registered later.
func start[A any](t *testing.T, config *rest.Config, build func(*kube.Client) (A, error)) A {
	t.Helper()
	c, err := kube.New(config, kube.Options{})
	require.NoError(t, err)
	adapter, err := build(c)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- c.Start(ctx) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-done)
	})
	require.NoError(t, c.WaitForSync(t.Context()))
	return adapter
}

// list reads the objects of a kind, uncached.
func list(t *testing.T, apiVersion, kind string, keep func(*unstructured.Unstructured) bool) (objects []*unstructured.Unstructured) {
	t.Helper()
	var all unstructured.UnstructuredList
	all.SetAPIVersion(apiVersion)
	all.SetKind(kind + "List")
	require.NoError(t, labtest.Client(t).List(t.Context(), &all))
	for i := range all.Items {
		if keep(&all.Items[i]) {
			objects = append(objects, &all.Items[i])
		}
	}
	return objects
}

func applyf(t *testing.T, format string, args ...any) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(format, args...))
}

var errCut = errors.New("the connection was cut")

// fault cuts the connection at one write.
type fault struct {
	// resource is that of the write. With lostReply, the server has made it.
	resource  string
	lostReply bool
}

// faults is a connection on which a test can make the next write to a resource fail.
type faults struct {
	next atomic.Pointer[fault]
	// requests counts all but watches.
	requests atomic.Int64
}

func (f *faults) route(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(server http.RoundTripper) http.RoundTripper { return faultyTransport{f, server} })
	return config
}

type faultyTransport struct {
	*faults
	server http.RoundTripper
}

func (f faultyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !r.URL.Query().Has("watch") {
		f.requests.Add(1)
	}
	next := f.next.Load()
	if next == nil || r.Method == http.MethodGet || !strings.Contains(r.URL.Path, "/"+next.resource) {
		return f.server.RoundTrip(r)
	}
	f.next.Store(nil)
	if next.lostReply {
		reply, err := f.server.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
	}
	return nil, errCut
}
