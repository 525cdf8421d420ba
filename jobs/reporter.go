package jobs

// This file writes a job's Events. Each reason has one, which is rewritten, so that kubectl describe shows how the job
// stands and not every place that it has had in line. client-go's recorder would drop most of a long wait as spam.

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
)

const (
	// rewriteAfter is the least time between two writes of one Event.
	rewriteAfter = 5 * time.Second
	// repeatAfter keeps an Event alive. By default the API server forgets one after an hour.
	repeatAfter    = 20 * time.Minute
	longestMessage = 1024
	component      = "paddock"
)

// reporter remembers what each job was last told. Losing that only repeats a write.
type reporter struct {
	client client.Client
	clock  clock.PassiveClock

	mu   sync.Mutex
	last map[pair]toldAt
}

type toldAt struct {
	news
	at time.Time
}

// outcome says when to tell the same again, which is zero for never, and whether a write has failed.
type outcome struct {
	again time.Duration
	err   error
}

func newReporter(api client.Client, clock clock.PassiveClock) *reporter {
	return &reporter{client: api, clock: clock, last: map[pair]toldAt{}}
}

// tell is never called twice at once for one job.
func (r *reporter) tell(ctx context.Context, job *unstructured.Unstructured, n news) outcome {
	key, now := pairOfJob(job), r.clock.Now()
	r.mu.Lock()
	last := r.last[key]
	r.mu.Unlock()

	switch since := now.Sub(last.at); {
	case n == news{}:
		return outcome{}
	case n == last.news && since < repeatAfter:
		return outcome{again: n.repeatIn(repeatAfter - since)}
	case n.lasts && n.reason == last.reason && since < rewriteAfter:
		return outcome{again: rewriteAfter - since}
	}
	err := r.write(ctx, eventOf(job, n, now), n.reason == last.reason)
	if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return outcome{err: fmt.Errorf("write the Event %s: %w", n.reason, err)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last[key] = toldAt{n, now}
	return outcome{again: n.repeatIn(repeatAfter)}
}

// write creates or replaces an Event. It tries the likelier first, and one that is missing is created either way.
func (r *reporter) write(ctx context.Context, event *corev1.Event, mayExist bool) error {
	if !mayExist {
		if err := r.client.Create(ctx, event.DeepCopy()); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	whole, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return r.client.Patch(ctx, event, client.RawPatch(types.ApplyPatchType, whole), client.FieldOwner(component), client.ForceOwnership)
}

func (n news) repeatIn(wait time.Duration) time.Duration {
	if !n.lasts {
		return 0
	}
	return wait
}

func (r *reporter) forget(key pair) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.last, key)
}

func eventOf(job *unstructured.Unstructured, n news, now time.Time) *corev1.Event {
	kind := corev1.EventTypeNormal
	if n.warning {
		kind = corev1.EventTypeWarning
	}
	return &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: job.GetNamespace(), Name: component + "." + digest.Of(string(job.GetUID()), n.reason)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: job.GetAPIVersion(), Kind: job.GetKind(), Namespace: job.GetNamespace(), Name: job.GetName(), UID: job.GetUID(),
		},
		Type: kind, Reason: n.reason, Message: text.Head(n.message, longestMessage),
		Source:         corev1.EventSource{Component: component},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}
