//go:build e2e

package peers

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/allocator/queue/kueue"
	"github.com/paddock/paddock/allocator/queue/queuetest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

// configMapAccount has rights in Paddock's namespace alone.
func configMapAccount(t *testing.T) *rest.Config {
	return account(t, kube.DefaultNamespace, kubequeue.ConfigMapRules())
}

func onConfigMaps(c *kube.Client) (*kubequeue.Backend, error) {
	return kubequeue.NewOnConfigMaps(c, kube.DefaultNamespace)
}

// configMapHarness lends its backends the queues that the suite asks for, since they have none.
type configMapHarness struct {
	config *rest.Config
	limits []queue.Limits
}

type withLimits struct {
	*kubequeue.Backend
	limits *[]queue.Limits
}

func (b withLimits) Decide(_ context.Context, pool queue.Pool) (queue.Decision, error) {
	return queue.Decide(pool, *b.limits), nil
}

func (h *configMapHarness) NewBackend(t *testing.T) queue.Backend {
	return withLimits{start(t, h.config, onConfigMaps), &h.limits}
}

func (h *configMapHarness) AddQueue(_ *testing.T, name string, limit int32) {
	h.limits = append(h.limits, queue.Limits{Name: name, Max: &limit})
}

func TestTicketsInConfigMapsConform(t *testing.T) {
	t.Parallel()
	queuetest.Run(t, &configMapHarness{config: configMapAccount(t)})
}

// holdersOf returns the kind of each object that has an owner's ticket.
func holdersOf(t *testing.T, owner paddock.Owner) (kinds []string) {
	t.Helper()
	mentions := func(o *unstructured.Unstructured) bool {
		text, err := o.MarshalJSON()
		require.NoError(t, err)
		return bytes.Contains(text, []byte(owner.UID))
	}
	for _, o := range slices.Concat(list(t, "v1", "ConfigMap", mentions), list(t, "paddock.dev/v1alpha1", "Ticket", mentions)) {
		kinds = append(kinds, o.GetKind())
	}
	return kinds
}

func TestAPoolThatGainsTheTicketResourceKeepsItsPlacesAndEnds(t *testing.T) {
	t.Parallel()
	alone := start(t, configMapAccount(t), onConfigMaps)
	pool := newPool(t, alone, 1)
	holder := pool.ask("", 1, func(t *queue.Ticket) { t.Terms.Duration.Duration = time.Hour })
	holder.claim()
	first, second := pool.ask("", 1), pool.ask("", 1)
	ended := pool.ask("", 0, func(t *queue.Ticket) { t.Ended = queue.DurationOver })
	assert.Contains(t, pool.ask("research", 1).awaitReason(queue.Unsatisfiable).Message, "research", "it has no Queues")
	tickets := func() []queue.Ticket {
		return []queue.Ticket{holder.ticket(), first.ticket(), second.ticket(), ended.ticket()}
	}
	before := tickets()

	pool.backend = startBuiltin(t)
	assert.Equal(t, before, tickets())
	third := pool.ask("", 1)
	assert.Equal(t, []string{"Ticket"}, holdersOf(t, third.owner))
	for i, waiter := range []cluster{first, second, third} {
		assert.Equal(t, i+1, waiter.settle().Position)
	}
	assert.ErrorIs(t, pool.backend.Put(t.Context(), queue.Ticket{Owner: ended.owner}), paddock.ErrConflict, "a new ticket would forget its end")

	t.Log("a manager that still reads only ConfigMaps sees its grant, and is heard")
	holder.release()
	assert.Empty(t, holdersOf(t, holder.owner))
	first.await("it has an offer", func(v verdict) bool { return len(v.Nodes) > 0 })
	assert.Equal(t, []string{"ConfigMap"}, holdersOf(t, first.owner))
	seen, err := alone.Tickets(t.Context(), queue.Query{Owner: first.owner.UID, Fresh: true})
	require.NoError(t, err)
	require.Equal(t, []queue.Ticket{first.ticket()}, seen)
	await := conformance.Watch(t, pool.backend)
	require.NoError(t, alone.Remove(t.Context(), seen[0]))
	await(func(e paddock.Event) bool { return e.Pool && e.Owner == first.owner.UID })
	assert.Len(t, second.claim(), 1)
}

func TestAnOwnerWithTicketsOfBothKindsHasOneAndLosesBoth(t *testing.T) {
	t.Parallel()
	pool := newPool(t, startBuiltin(t), 0)
	c := pool.ask("", 0, func(t *queue.Ticket) { t.Ended = queue.DurationOver })
	require.NoError(t, start(t, configMapAccount(t), onConfigMaps).Put(t.Context(), queue.Ticket{Owner: c.owner}))

	all, err := pool.backend.Tickets(t.Context(), queue.Query{Fresh: true})
	require.NoError(t, err)
	all = slices.DeleteFunc(all, func(t queue.Ticket) bool { return t.Owner.UID != c.owner.UID })
	assert.Equal(t, []queue.Ticket{c.ticket()}, all)
	assert.Equal(t, queue.DurationOver, c.ticket().Ended)

	c.release()
	assert.Empty(t, holdersOf(t, c.owner))
}

func TestKueueTakesOverAWaiterWhoseTicketIsInAConfigMap(t *testing.T) {
	t.Parallel()
	config, name := kueueAccount(t), conformance.Name()
	addKueueQueue(t, kube.DefaultNamespace, name, "pods", flavor{quota: 2})
	pool := newPool(t, start(t, configMapAccount(t), onConfigMaps), 2)
	c := pool.ask(name, 2)

	pool.backend = start(t, config, kueue.New)
	assert.Len(t, c.claim(), 2)
	awaitUsage(t, name, "2")

	labtest.Kubectl(t, "delete", "configmap", "--namespace", kube.DefaultNamespace, "--selector", "paddock.dev/ticket="+c.workloads()[0].GetLabels()["paddock.dev/ticket"])
	awaitUsage(t, name, "0")
}
