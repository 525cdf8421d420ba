//go:build e2e

package stores

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/test/labtest"
)

type send = func() (*http.Response, error)

// racedBy returns a store whose first patch comes just after another writer's edit.
func racedBy(t *testing.T, name string, edit func(*corev1.Node)) allocator.NodeStore {
	race := sync.OnceFunc(func() { nodesHarness{}.EditNode(t, name, edit) })
	return start(t, onPatch(config(t), func(send send) (*http.Response, error) {
		race()
		return send()
	}), onNodes)
}

func TestMarksKeepTheirStoredFormat(t *testing.T) {
	store, name := start(t, config(t), onNodes), addNode(t, newName())
	write(t, store, fresh(t, store, name), claimOf("etl"))
	isolator := start(t, config(t), kubeisolation.NewIsolator)
	require.NoError(t, isolator.Set(t.Context(), isolation.FenceState{Node: fresh(t, store, name).NodeRef}, paddock.Fence{Cluster: "etl"}, 12))

	annotations := labtest.Node(t, name).Annotations
	delete(annotations, "node.alpha.kubernetes.io/ttl")
	assert.Equal(t, map[string]string{
		"paddock.dev/claim": `{"version":4,"state":"Preparing","owner":{"manager":"test","name":"etl","uid":"uid-etl"},"claim":"c1"}`,
		"paddock.dev/added": "cluster-autoscaler.kubernetes.io/scale-down-disabled,karpenter.sh/do-not-disrupt",
		"paddock.dev/epoch": "12",

		"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
		"karpenter.sh/do-not-disrupt":                          "true",
	}, annotations)
}

func TestATaintAddedBetweenReadAndWriteStays(t *testing.T) {
	name := addNode(t, newName())
	store, r := racedBy(t, name, conformance.Meddle), claimOf("etl")
	held := write(t, store, fresh(t, store, name), r)
	conformance.AssertFence(t, labtest.Node(t, name), r.Fence())
	write(t, store, held, allocator.Record{})
	conformance.AssertMeddled(t, labtest.Node(t, name))
}

func TestANodeThatLeavesThePoolBeforeTheWriteIsNotClaimed(t *testing.T) {
	name := addNode(t, newName())
	store := racedBy(t, name, func(n *corev1.Node) { n.Labels = map[string]string{"other": "label"} })
	_, err := try(t, store, fresh(t, store, name), claimOf("etl"))
	require.ErrorIs(t, err, paddock.ErrConflict)
	conformance.AssertFence(t, labtest.Node(t, name), paddock.Fence{})
}

func TestANodeWithNoLabelsOrAnnotationsIsFencedAndLeftBare(t *testing.T) {
	store, name := start(t, config(t), onNodes), addNode(t, newName())
	nodesHarness{}.EditNode(t, name, func(n *corev1.Node) { n.Labels, n.Annotations = nil, nil })
	r := claimOf("etl")
	held := write(t, store, fresh(t, store, name), r)
	conformance.AssertFence(t, labtest.Node(t, name), r.Fence())
	write(t, store, held, allocator.Record{})
	assert.Empty(t, labtest.Node(t, name).Labels)
}

func TestAnAutoscalerAnnotationThatSomebodyChangedStays(t *testing.T) {
	store, name := start(t, config(t), onNodes), addNode(t, newName())
	held := write(t, store, fresh(t, store, name), claimOf("etl"))
	labtest.PatchNode(t, name, `{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "false"}}}`)
	write(t, store, held, allocator.Record{})
	assert.Equal(t, map[string]string{"node.alpha.kubernetes.io/ttl": "0", conformance.Karpenter: "false"}, labtest.Node(t, name).Annotations)
}

func TestTheLongestNamesWork(t *testing.T) {
	long := strings.Repeat(strings.Repeat("a", 59)+".", 4) + "x" + newName()
	require.Len(t, long, 253)
	store, r := start(t, config(t), onNodes), claimOf(long)
	write(t, store, fresh(t, store, addNode(t, long)), r)
	assert.Len(t, list(t, store, allocator.Query{Cluster: r.Owner.Label(), Fresh: true}), 1)
	conformance.AssertFence(t, labtest.Node(t, long), r.Fence())
}

func TestNamesAreDataInAFreshRead(t *testing.T) {
	store, name := start(t, config(t), onNodes), addNode(t, newName())
	assert.Empty(t, list(t, store, allocator.Query{Fresh: true, Names: []string{"", "a/b", "..", "x,metadata.name=" + name, name + ",", `a\`}}))
}

func TestReadsDoNotWaitForALaggingWatch(t *testing.T) {
	var watch lag
	mine, theirs, doomed := addNode(t, newName()), addNode(t, newName()), addNode(t, newName())
	store, peer := start(t, watch.route(config(t)), onNodes), start(t, config(t), onNodes)
	r, query := claimOf(mine), allocator.Query{Cluster: mine}
	release := watch.hold(t)

	write(t, store, fresh(t, store, doomed), r)
	write(t, store, fresh(t, store, mine), r)
	assert.Len(t, list(t, store, query), 2, "its own claims")

	r.State = allocator.Wiping // has no label to select by
	write(t, peer, fresh(t, peer, theirs), r)
	nodesHarness{}.DeleteNode(t, doomed)
	names := func(q allocator.Query) (names []string) {
		for _, n := range list(t, store, q) {
			names = append(names, n.Name)
		}
		return names
	}
	assert.ElementsMatch(t, []string{mine, doomed}, names(query), "the watch is held")
	assert.ElementsMatch(t, []string{mine, theirs}, names(allocator.Query{Cluster: mine, Fresh: true}))

	events := record(store)
	release()
	last := addNode(t, newName())
	assert.Equal(t, []paddock.Event{{Node: last, Pool: true}}, events.until(t, last), "what the watch brings late is no news")
	assert.ElementsMatch(t, []string{mine, theirs}, names(query))
}

type recorder struct {
	mu     sync.Mutex
	events []paddock.Event
}

func record(notifiers ...paddock.Notifier) *recorder {
	r := &recorder{}
	for _, n := range notifiers {
		n.Notify(func(e paddock.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		})
	}
	return r
}

// until returns the events up to the first for this node.
func (r *recorder) until(t *testing.T, node string) (events []paddock.Event) {
	t.Helper()
	labtest.Eventually(t, "an event for "+node, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if events = slices.Clone(r.events[:slices.IndexFunc(r.events, func(e paddock.Event) bool { return e.Node == node })+1]); len(events) == 0 {
			return fmt.Errorf("only %v", r.events)
		}
		return nil
	})
	return events
}

func TestHeartbeatsAndImagesCauseNoEvent(t *testing.T) {
	name, last := addNode(t, newName()), addNode(t, newName())
	setEntry(t, name, name)
	setEntry(t, last, last)
	store := start(t, config(t), onNodes)
	recorders := []*recorder{record(store), record(start(t, config(t), inInventory)), record(start(t, config(t), kubeisolation.NewIsolator))}

	node := labtest.Node(t, name)
	node.Status.Conditions[0].LastHeartbeatTime = metav1.Unix(node.CreationTimestamp.Unix()+60, 0)
	node.Status.Images = []corev1.ContainerImage{{Names: []string{"example.com/app:1"}}}
	require.NoError(t, labtest.Client(t).Status().Update(t.Context(), node))
	labtest.PatchNode(t, last, `{"metadata": {"labels": {"`+paddock.ClusterKey+`": "etl"}}}`)

	for _, events := range recorders {
		assert.Len(t, events.until(t, last), 1)
	}
	assert.Equal(t, []string{"example.com/app:1"}, list(t, store, allocator.Query{Names: []string{name}})[0].Images)
}

func TestOthersTaintsAreListedAndCauseAnEvent(t *testing.T) {
	name := addNode(t, newName())
	setEntry(t, name, name)
	stores := []interface {
		allocator.NodeStore
		paddock.Notifier
	}{start(t, config(t), onNodes), start(t, config(t), inInventory)}
	recorders := []*recorder{record(stores[0]), record(stores[1])}

	labtest.PatchNode(t, name, `{"spec": {"taints": [
		{"key": "`+paddock.ClosedTaint+`", "value": "draining", "effect": "NoSchedule"},
		{"key": "maintenance", "value": "true", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]}}`)
	for i, store := range stores {
		assert.Equal(t, []paddock.Event{{Node: name, Pool: true}}, recorders[i].until(t, name))
		assert.Equal(t, []corev1.Taint{{Key: "maintenance", Value: "true", Effect: corev1.TaintEffectNoExecute}},
			list(t, store, allocator.Query{Names: []string{name}})[0].Taints)
	}
}

func TestTooManyRequestsOnlySlowsAWriteDown(t *testing.T) {
	refusals := []http.Header{{}, {}, {"Retry-After": {"1"}}}
	store := start(t, onPatch(config(t), func(send send) (*http.Response, error) {
		if len(refusals) == 0 {
			return send()
		}
		header := refusals[0]
		refusals = refusals[1:]
		return reply(http.StatusTooManyRequests, header), nil
	}), onNodes)
	name, r := addNode(t, newName()), claimOf("etl")
	write(t, store, fresh(t, store, name), r)
	assert.Empty(t, refusals)
	conformance.AssertFence(t, labtest.Node(t, name), r.Fence())
}

func TestALostReplyIsNoDefiniteNo(t *testing.T) {
	for what, lose := range map[string]send{
		"broken connection": func() (*http.Response, error) { return nil, errors.New("connection reset by peer") },
		"server time-out": func() (*http.Response, error) {
			return reply(http.StatusGatewayTimeout, http.Header{"Retry-After": {"1"}}), nil
		},
	} {
		t.Run(what, func(t *testing.T) {
			store := start(t, onPatch(config(t), func(send send) (*http.Response, error) {
				resp, err := send()
				if err != nil || resp.StatusCode != http.StatusOK {
					return resp, err
				}
				_ = resp.Body.Close()
				return lose()
			}), onNodes)
			name := addNode(t, newName())
			_, err := try(t, store, fresh(t, store, name), claimOf("etl"))
			require.Error(t, err)
			assert.NotErrorIs(t, err, paddock.ErrConflict)
			assert.NotErrorAs(t, err, new(*paddock.RefusedError))
			assert.Equal(t, claimOf("etl"), fresh(t, store, name).Record)
		})
	}
}

func TestARefusedPatchIsNoConflict(t *testing.T) {
	store, name := start(t, config(t), onNodes), addNode(t, newName())
	_, err := try(t, store, fresh(t, store, name), claimOf("not a label"))
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	assert.Contains(t, refused.Message, "not a label")
}
