//go:build e2e

package peers

import (
	"fmt"
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/allocator/queue/queuetest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/test/labtest"
)

const queueManifest = "{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: %s}, spec: %s}"

type builtinHarness struct{ config *rest.Config }

func (h builtinHarness) NewBackend(t *testing.T) queue.Backend {
	return start(t, h.config, kubequeue.New)
}

func (builtinHarness) AddQueue(t *testing.T, name string, limit int32) {
	applyf(t, queueManifest, name, fmt.Sprintf("{max: %d}", limit))
}

func TestTheBuiltInQueueConforms(t *testing.T) {
	t.Parallel()
	config := account(t, "", kubequeue.Rules())
	queuetest.Run(t, builtinHarness{config})
}

func startBuiltin(t *testing.T) *kubequeue.Backend {
	config := account(t, "", kubequeue.Rules())
	return start(t, config, kubequeue.New)
}

func awaitLimits(t *testing.T, backend *kubequeue.Backend, name string) (found queue.Limits) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		all, err := backend.Limits(t.Context())
		require.NoError(c, err)
		for _, limits := range all {
			if limits.Name == name {
				found = limits
			}
		}
		assert.Equal(c, name, found.Name)
	})
	return found
}

// storedTicket reads an owner's Ticket, uncached.
func storedTicket(t *testing.T, owner paddock.Owner) *unstructured.Unstructured {
	t.Helper()
	found := list(t, "paddock.dev/v1alpha1", "Ticket", func(o *unstructured.Unstructured) bool {
		uid, _, _ := unstructured.NestedString(o.Object, "spec", "owner", "uid")
		return uid == string(owner.UID)
	})
	require.Len(t, found, 1)
	return found[0]
}

func patch(t *testing.T, obj *unstructured.Unstructured, mergePatch string) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

func TestAQueueIsReadShownAndAnnounced(t *testing.T) {
	t.Parallel()
	backend, name, bare := startBuiltin(t), conformance.Name(), conformance.Name()
	await := conformance.Watch(t, backend)
	applyf(t, queueManifest, name, "{guaranteed: 8, max: 16, maxDuration: 72h, maxPriority: 100, namespaces: [research]}")
	applyf(t, "{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: %s}}", bare)

	assert.Equal(t, queue.Limits{
		Name: name, Guaranteed: ptr.To[int32](8), Max: ptr.To[int32](16), MaxDuration: 72 * time.Hour, MaxPriority: ptr.To[int32](100), Namespaces: []string{"research"},
	}, awaitLimits(t, backend, name))
	assert.Equal(t, queue.Limits{Name: bare}, awaitLimits(t, backend, bare))
	await(func(e paddock.Event) bool { return e.Pool && e.All })
	assert.Regexp(t, name+` +8 +16 +72h +100 +\["research"\]`, labtest.Kubectl(t, "get", "queues.paddock.dev", name, "-o", "wide"))

	for spec, message := range map[string]string{
		"{guaranteed: 3, max: 2}":  "guaranteed is above max; lower guaranteed, or raise max",
		"{max: -1}":                "spec.max",
		"{maxDuration: soon}":      "spec.maxDuration",
		"{namespaces: [Research]}": "spec.namespaces[0]",
	} {
		assert.ErrorContains(t, labtest.TryApply(t, fmt.Sprintf(queueManifest, name, spec)), message)
	}
}

func TestAFreshReadOfAllTicketsBringsTheLimitsUpToDate(t *testing.T) {
	t.Parallel()
	config := account(t, "", kubequeue.Rules())
	config.Wrap(func(server http.RoundTripper) http.RoundTripper { return deafToQueues{server} })
	backend, name := start(t, config, kubequeue.New), conformance.Name()
	applyf(t, queueManifest, name, "{}")
	limits := func(query queue.Query) []queue.Limits {
		_, err := backend.Tickets(t.Context(), query)
		require.NoError(t, err)
		all, err := backend.Limits(t.Context())
		require.NoError(t, err)
		return all
	}
	require.NotContains(t, limits(queue.Query{}), queue.Limits{Name: name})
	assert.Contains(t, limits(queue.Query{Fresh: true}), queue.Limits{Name: name})
}

// deafToQueues has each watch of Queues select one that does not exist.
type deafToQueues struct{ http.RoundTripper }

func (d deafToQueues) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); query.Has("watch") && path.Base(r.URL.Path) == "queues" {
		query.Set("fieldSelector", "metadata.name=none")
		r = r.Clone(r.Context())
		r.URL.RawQuery = query.Encode()
	}
	return d.RoundTripper.RoundTrip(r)
}

func TestAQueueThatCannotBeReadHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	backend, good, bad := startBuiltin(t), conformance.Name(), conformance.Name()
	applyf(t, queueManifest, bad, "{maxPriority: 7.000000000000001}")
	applyf(t, queueManifest, good, "{}")
	assert.Contains(t, awaitLimits(t, backend, bad).Fault, "spec.maxPriority")
	awaitLimits(t, backend, good)

	pool := newPool(t, backend, 2)
	refused, served := pool.ask(bad, 1), pool.ask(good, 1)
	assert.Contains(t, refused.awaitReason(queue.Unsatisfiable).Message, "give a whole number")
	assert.Len(t, served.claim(), 1)
}

func TestATicketThatCannotBeReadHarmsOnlyItsOwner(t *testing.T) {
	t.Parallel()
	backend := startBuiltin(t)
	pool := newPool(t, backend, 1)
	damaged, other := pool.ask("", 1), pool.ask("", 1)
	stored := storedTicket(t, damaged.owner)
	patch(t, stored, `{"spec": {"terms": {"duration": "a week"}}}`)

	eventually(t, func(c *assert.CollectT) {
		_, err := backend.Tickets(t.Context(), queue.Query{Owner: damaged.owner.UID})
		assert.ErrorContains(c, err, fmt.Sprintf("Ticket %q cannot be read, so correct or delete it: spec.terms.duration", stored.GetName()))
	})
	assert.Len(t, other.claim(), 1)
	var refusal *paddock.RefusedError
	assert.ErrorAs(t, backend.Put(t.Context(), queue.Ticket{Owner: damaged.owner}), &refusal, "a new ticket would forget its end")

	require.NoError(t, backend.Remove(t.Context(), queue.Ticket{Owner: damaged.owner}))
	assert.NoError(t, backend.Put(t.Context(), queue.Ticket{Owner: damaged.owner}))
}

func TestATicketHasASchemaAndShowsItsState(t *testing.T) {
	t.Parallel()
	backend, name := startBuiltin(t), conformance.Name()
	applyf(t, queueManifest, name, "{maxDuration: 6h}")
	c := newPool(t, backend, 2).ask(name, 2)
	stored := storedTicket(t, c.owner)
	c.await("it has an offer", func(v verdict) bool { return len(v.Nodes) > 0 })
	assert.Regexp(t, name+` +2 +Offered +\["n0","n1"\]`, labtest.Kubectl(t, "get", "ticket", stored.GetName(), "-o", "wide"))
	c.claim()
	assert.Regexp(t, fmt.Sprintf(`%s +tenant +%s +2 +Claimed +\d+\w+ +6h0m0s`, c.owner.Name, name), labtest.Kubectl(t, "get", "ticket", stored.GetName()))

	for field, edit := range map[string]string{"spec.size": `{"size": "two"}`, "spec.started": `{"started": "today"}`} {
		err := labtest.Client(t).Patch(t.Context(), stored, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+edit+`}`)))
		assert.ErrorContains(t, err, field)
	}
}

func TestALostReplyLeavesTheCacheOfTicketsRight(t *testing.T) {
	t.Parallel()
	var link faults
	config := account(t, "", kubequeue.Rules())
	backend := start(t, link.route(config), kubequeue.New)
	ticket := queue.Ticket{Owner: conformance.Owner()}
	for range 2 { // a creation, and then a change
		ticket.Generation++
		link.next.Store(&fault{resource: "tickets", lostReply: true})
		err := backend.Put(t.Context(), ticket)
		require.ErrorIs(t, err, errCut)
		assert.NotErrorIs(t, err, paddock.ErrConflict)

		require.ErrorIs(t, backend.Put(t.Context(), ticket), paddock.ErrConflict)
		read, err := backend.Tickets(t.Context(), queue.Query{Owner: ticket.Owner.UID})
		require.NoError(t, err)
		require.Len(t, read, 1)
		assert.Equal(t, ticket.Generation, read[0].Generation)
		ticket = read[0]
	}

	before := link.requests.Load()
	for range 100 {
		all, err := backend.Tickets(t.Context(), queue.Query{})
		require.NoError(t, err)
		_, err = backend.Decide(t.Context(), queue.Pool{Tickets: all})
		require.NoError(t, err)
	}
	assert.Equal(t, before, link.requests.Load(), "reads and decisions make no request")
}
