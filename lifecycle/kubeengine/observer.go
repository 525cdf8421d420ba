package kubeengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

const (
	maxEventMessage = 1024
	// maxCauses bounds what is remembered of a cluster whose spec is refused in ever new words.
	maxCauses = 100
)

// observer turns the results of passes into logs, metrics and Events.
type observer struct {
	log                  logr.Logger
	metrics              *metrics
	manager              string
	kind, namespacedKind schema.GroupVersionKind
	now                  func() time.Time

	mu       sync.Mutex
	events   record.EventRecorder // nil for none
	clusters map[types.UID]progress
	orphans  map[types.UID]bool
	// problems are those of the last pool pass, without their messages.
	problems map[lifecycle.Problem]bool
}

// progress is what was last told of a cluster. The status that a pass is given
// may be older, and would have a transition told twice.
type progress struct {
	phase      lifecycle.Phase
	generation int64
	// causes are all that were told since it entered the phase Failed, or was last edited.
	causes map[cause]bool
	// unreadySince is zero unless it is on its way to Ready.
	unreadySince time.Time
	// trouble is what the metrics count it as.
	trouble trouble
}

// cause is a kind of problem. It leaves out the node and the message, which change
// without being news, but only the message tells one fault of a spec from another.
type cause struct{ step, reason, fault string }

func causeOf(p lifecycle.Problem) cause {
	if p.Step == step.Spec {
		return cause{p.Step, p.Reason, p.Message}
	}
	return cause{step: p.Step, reason: p.Reason}
}

func newObserver(opts *Options) *observer {
	o := &observer{
		log: opts.Log, metrics: newMetrics(opts.Lifecycle.Manager), manager: opts.Lifecycle.Manager,
		kind: opts.OwnerKind, namespacedKind: cmp.Or(opts.NamespacedOwnerKind, opts.OwnerKind),
		now: opts.Lifecycle.Now, clusters: map[types.UID]progress{},
	}
	if o.now == nil {
		o.now = time.Now
	}
	return o
}

// sendEvents writes Events in the background until ctx ends.
func (o *observer) sendEvents(ctx context.Context, clientset kubernetes.Interface) {
	broadcaster := record.NewBroadcaster(record.WithContext(logr.NewContext(ctx, o.log)))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: clientset.CoreV1().Events("")})
	o.mu.Lock()
	defer o.mu.Unlock()
	o.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: o.manager}).WithLogger(o.log)
}

func (o *observer) event(about *corev1.ObjectReference, kind, reason, message string) {
	o.mu.Lock()
	events := o.events
	o.mu.Unlock()
	if events != nil {
		events.Event(about, kind, reason, text.Head(message, maxEventMessage))
	}
}

func (o *observer) reference(owner paddock.Owner) *corev1.ObjectReference {
	kind := o.kind
	if owner.Namespace != "" {
		kind = o.namespacedKind
	}
	return &corev1.ObjectReference{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: owner.Namespace, Name: owner.Name, UID: owner.UID,
	}
}

func nodeReference(name string) *corev1.ObjectReference {
	// kubectl describe finds a Node's Events by its name in the place of the UID.
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}

func (o *observer) forget(owner types.UID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.metrics.recount(o.clusters[owner].trouble, "")
	delete(o.clusters, owner)
}

// standDown forgets how things stand, so that a replica which no longer acts does not go on reporting that. No pass may be running.
func (o *observer) standDown() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, last := range o.clusters {
		o.metrics.recount(last.trouble, "")
	}
	clear(o.clusters)
	o.metrics.forgetPool()
}

func (o *observer) clusterPass(c *lifecycle.Cluster, result *lifecycle.Result, began time.Time) {
	o.metrics.pass.WithLabelValues("cluster").Observe(o.now().Sub(began).Seconds())
	log := o.log.WithValues("cluster", c.Owner.String())
	o.actions(log, result.Actions, o.reference(c.Owner))

	status := &result.Status
	before, now, news := o.advance(c, result, began)
	if now.phase == lifecycle.PhaseReady && !before.unreadySince.IsZero() {
		o.metrics.ready.Observe(o.now().Sub(before.unreadySince).Seconds())
	}
	if now.phase != before.phase {
		kind, message := corev1.EventTypeNormal, summary(status)
		if now.phase == lifecycle.PhaseFailed {
			kind = corev1.EventTypeWarning
		}
		log.Info("Phase changed", "phase", now.phase, "message", message)
		if isGoing := c.Deleting && result.Released; !isGoing {
			o.event(o.reference(c.Owner), kind, string(now.phase), message)
		}
	} else if len(news) > 0 {
		message := strings.Join(news, "; ")
		log.Info("Failing for a further cause", "message", message)
		o.event(o.reference(c.Owner), corev1.EventTypeWarning, string(now.phase), message)
	}
	if c.Deleting && result.Released {
		o.forget(c.Owner.UID)
	}
}

// advance notes a cluster's new status. The first pass after a restart goes on from the saved one.
// news has a problem for each cause of failure that is not told yet.
func (o *observer) advance(c *lifecycle.Cluster, result *lifecycle.Result, began time.Time) (before, now progress, news []string) {
	status := &result.Status
	o.mu.Lock()
	defer o.mu.Unlock()
	before, known := o.clusters[c.Owner.UID]
	if !known {
		before, _ = progress{}.next(&c.Status)
	}
	now, news = before.next(status)
	isPassing := status.Phase == lifecycle.PhaseCreating || status.Phase == lifecycle.PhaseReleasing
	if isSaved := result.SaveStatus || c.Status.Phase == status.Phase; isPassing && !isSaved {
		now.phase = before.phase // It is told if it lasts until the status is saved.
	}
	switch status.Phase {
	case lifecycle.PhaseReady, lifecycle.PhaseReleasing, lifecycle.PhaseReleased:
	default:
		now.unreadySince = cmp.Or(before.unreadySince, began)
	}
	now.trouble = troubleOf(result)
	o.metrics.recount(before.trouble, now.trouble)
	o.clusters[c.Owner.UID] = now
	return before, now, news
}

func (p progress) next(status *lifecycle.Status) (next progress, news []string) {
	next = progress{phase: status.Phase, generation: status.ObservedGeneration}
	if status.Phase != lifecycle.PhaseFailed {
		return next, nil
	}
	next.causes = map[cause]bool{}
	if p.generation == next.generation && len(p.causes) < maxCauses {
		maps.Copy(next.causes, p.causes)
	}
	for _, problem := range status.Problems {
		if cause := causeOf(problem); !next.causes[cause] {
			next.causes[cause] = true
			news = append(news, problem.String())
		}
	}
	return next, news
}

// known is how many clusters have had a pass.
func (o *observer) known() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.clusters)
}

func summary(status *lifecycle.Status) string {
	for _, kind := range []string{lifecycle.ConditionStalled, lifecycle.ConditionReady} {
		if c := meta.FindStatusCondition(status.Conditions, kind); c != nil && c.Message != "" {
			return c.Message
		}
	}
	return fmt.Sprintf("%d of %d nodes are ready", status.ReadyNodes, len(status.AssignedNodes))
}

func (o *observer) poolPass(result *lifecycle.PoolResult, began time.Time) {
	o.metrics.pass.WithLabelValues("pool").Observe(o.now().Sub(began).Seconds())
	o.metrics.pool(result, began)
	o.actions(o.log, result.Actions, nil)

	orphans := make(map[types.UID]bool, len(result.Orphans))
	for _, owner := range result.Orphans {
		if orphans[owner.UID] = true; !o.orphans[owner.UID] {
			o.log.Info("Cluster is gone and still holds nodes", "cluster", owner.String(), "uid", owner.UID)
		}
	}
	o.orphans = orphans

	// The pool has no status, so each of its problems is told once, when it appears.
	problems := map[lifecycle.Problem]bool{}
	for _, p := range result.Problems {
		key := lifecycle.Problem{Node: p.Node, Step: p.Step, Reason: p.Reason}
		problems[key] = true
		switch {
		case o.problems[key], p.Reason == reason.Orphaned, p.Reason == reason.BackendError: // the last two are told elsewhere
		case p.Reason == reason.UnreadableRecord:
			o.log.Info("Node is left alone", "node", p.Node, "why", p.Message)
		default:
			o.log.Info("Pool has a problem", "problem", p.String())
			if p.Reason == reason.RepairFailed {
				o.event(nodeReference(p.Node), corev1.EventTypeWarning, p.Reason, p.Message)
			}
		}
	}
	o.problems = problems
}

// actions reports a pass's writes. owner is nil for the pool's.
func (o *observer) actions(log logr.Logger, actions []lifecycle.Action, owner *corev1.ObjectReference) {
	var failed []*lifecycle.Action
	for i := range actions {
		a := &actions[i]
		o.metrics.action(a)
		if verbose := log.V(1); verbose.Enabled() {
			verbose.Info("Action", "action", a.String())
		}
		var refused *paddock.RefusedError
		switch {
		case a.Err == nil && a.Verb == lifecycle.VerbQuarantine:
			log.Info("Node quarantined", "node", a.Node, "why", a.Detail)
			o.event(nodeReference(a.Node), corev1.EventTypeWarning, "Quarantined", a.String())
			if owner != nil {
				o.event(owner, corev1.EventTypeWarning, "NodeQuarantined", a.String())
			}
		case a.Err == nil && a.Verb == lifecycle.VerbRepair:
			log.Info("Repair begun", "node", a.Node, "step", a.Step, "what", a.Detail)
			o.event(nodeReference(a.Node), corev1.EventTypeNormal, reason.Repairing, a.Step+": "+a.Detail)
		case a.Err == nil && a.Verb == lifecycle.VerbBuy:
			log.Info("Machine asked for", "machine", a.Detail)
		case a.Err == nil && a.Verb == lifecycle.VerbRetire:
			log.Info("Machine given back", "node", a.Node, "machine", a.Detail)
			if a.Node != "" {
				o.event(nodeReference(a.Node), corev1.EventTypeNormal, "Retired", a.String())
			}
		case a.Err == nil, errors.Is(a.Err, paddock.ErrConflict), errors.Is(a.Err, paddock.ErrGone), errors.Is(a.Err, context.Canceled):
		case errors.As(a.Err, &refused): // among the problems, and may last for hours
		default:
			failed = append(failed, a)
		}
	}
	if len(failed) > 0 {
		log.Error(failed[0].Err, "Writes failed; trying again", "count", len(failed), "verb", failed[0].Verb, "node", failed[0].Node)
	}
}
