package jobs

// This file decides what becomes of a job and its cluster. A pass makes at most one write to either.

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/workload"
)

// pass is one look at a job and its cluster.
type pass struct {
	*Controller
	pair
	// job and cluster are nil if they do not exist, or if what has their name belongs to another pair.
	job     *workload.Workload
	cluster *cluster

	// news is what to tell the job's user, and again when to look without being woken. Both may be zero.
	news  news
	again time.Duration
}

func (c *Controller) reconcile(ctx context.Context, key pair) (reconcile.Result, error) {
	if err := c.opts.Engine.AwaitTurn(ctx); err != nil {
		return reconcile.Result{}, err
	}
	p := &pass{Controller: c, pair: key}
	if err := p.observe(ctx, c.cached); err != nil {
		return reconcile.Result{}, err
	}
	// To act on an absence is to end a job's pods, so no cache may be its only witness.
	if p.job == nil && p.cluster.isLive() || p.runs() && p.cluster == nil {
		if err := p.observe(ctx, c.fresh); err != nil {
			return reconcile.Result{}, err
		}
	}
	err := p.act(ctx)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		// A watch is about to bring what the pass had not seen.
		return reconcile.Result{RequeueAfter: tryAgain}, nil
	case p.job == nil:
		c.news.forget(key)
		return reconcile.Result{}, err
	case err != nil:
		return reconcile.Result{}, errors.Join(err, c.news.tell(ctx, p.job.Object, failure(err)).err)
	}
	told := c.news.tell(ctx, p.job.Object, p.news)
	return reconcile.Result{RequeueAfter: sooner(p.again, told.again)}, told.err
}

func (p *pass) observe(ctx context.Context, get getter) error {
	p.job, p.cluster = nil, nil
	if p.opts.Kinds.Find(p.Kind) == nil {
		return nil // What a job of a kind that is no longer configured holds stays until that job is deleted.
	}
	job, err := get(ctx, p.Kind, p.jobKey())
	if err != nil {
		return err
	}
	if job != nil && hasQueue(job) && pairOfJob(job) == p.pair && !p.opts.Kinds.MadeByWorkload(job) {
		p.job = p.open(ctx, job)
	}
	if p.Cluster == "" {
		return nil
	}
	stored, err := get(ctx, p.opts.ClusterKind, p.clusterKey())
	if stored != nil && stored.GetAnnotations()[jobAnnotation] == p.String() {
		p.cluster = clusterOf(stored)
	}
	return err
}

func hasQueue(obj metav1.Object) bool {
	_, labelled := obj.GetLabels()[QueueLabel]
	return labelled
}

// runs reports whether the job may be making pods.
func (p *pass) runs() bool {
	if p.job == nil || p.job.Suspended() {
		return false
	}
	_, ended := p.job.Ended()
	return !ended
}

func (p *pass) act(ctx context.Context) error {
	if p.job == nil || p.job.Object.GetDeletionTimestamp() != nil {
		return p.release(ctx)
	}
	if how, ended := p.job.Ended(); ended {
		if p.cluster.isLive() {
			p.news = hasEnded(how)
		}
		return p.release(ctx)
	}
	switch state := stateOf(p.job.Object); {
	case p.Cluster == "":
		p.news = missedTheWebhook
		return nil
	case state == Started && p.runs():
		return p.keepRunning(ctx)
	case p.runs():
		// Only the controller starts a job.
		return p.suspend(ctx, Waiting)
	case state == Started:
		p.news = suspendedByUser
		return p.release(ctx)
	case state == Expired:
		p.news = durationIsOver
		return p.release(ctx)
	}
	return p.wait(ctx)
}

// wait makes the cluster, keeps its spec in step with the job, and starts the job when it is Ready.
func (p *pass) wait(ctx context.Context) error {
	switch {
	case p.cluster == nil:
	case !p.cluster.isLive():
		p.news = p.cluster.stillReleasing()
		return p.release(ctx)
	case p.cluster.isOver():
		return p.suspend(ctx, Expired)
	}
	current, err := p.updateCluster(ctx)
	var refused *refusal
	switch {
	case errors.As(err, &refused):
		p.news, p.again = refused.news, tryAgain
		// The cluster keeps its place in line while the fault is mended, but keeps no nodes from others.
		if p.cluster != nil && p.cluster.status.StartedAt != nil {
			return p.release(ctx)
		}
		return nil
	case err != nil || !current:
		return err
	case p.cluster.isReady(p.clock.Now()):
		return p.start(ctx)
	}
	p.news = p.cluster.progress()
	return nil
}

// updateCluster stores the cluster that the job asks for. It reports whether that was there already.
func (p *pass) updateCluster(ctx context.Context) (current bool, err error) {
	order, err := p.readOrder(ctx, asWritten(p.job))
	if err != nil {
		return false, err
	}
	current = p.cluster != nil && p.cluster.GetAnnotations()[inputsAnnotation] == order.hash()
	if current && ptr.Deref(p.cluster.status.Queue, noLine).Reason != queue.Unsatisfiable {
		return true, nil
	}
	// The pool may have changed since the job was sized, and may change again.
	p.again = tryAgain
	wanted, err := p.clusterFor(ctx, order)
	if err != nil {
		return false, err
	}
	if p.cluster == nil {
		return false, p.client.Create(ctx, wanted)
	}
	generation := p.cluster.GetGeneration()
	err = p.patch(ctx, p.cluster.Unstructured, func() error {
		p.cluster.Object["spec"] = wanted.Object["spec"]
		annotate(p.cluster, inputsAnnotation, order.hash())
		return nil
	})
	return current && p.cluster.GetGeneration() == generation, err
}

func (p *pass) start(ctx context.Context) error {
	// A cache may still show the cluster that the last pass has deleted, and some jobs fail if their first pod is refused.
	stored, err := p.fresh(ctx, p.opts.ClusterKind, p.clusterKey())
	if stored == nil || stored.GetResourceVersion() != p.cluster.GetResourceVersion() {
		return err
	}
	p.news, p.again = p.cluster.started(), 0
	original := asWritten(p.job)
	edited := original.Copy()
	if p.opts.BeforeStart != nil {
		if err := p.opts.BeforeStart(edited, p.cluster.DeepCopy()); err != nil {
			return err
		}
	}
	if err := noteChanges(original.Object, edited.Object); err != nil {
		return err
	}
	return p.patch(ctx, p.job.Object, func() error {
		p.job.Object.Object = edited.Object.Object
		return started.setOn(p.job)
	})
}

// keepRunning suspends a job that is losing its nodes. Of the edits to a running job, its cluster follows only the duration.
func (p *pass) keepRunning(ctx context.Context) error {
	switch {
	case !p.cluster.isLive():
		p.news = lostItsCluster
		return p.suspend(ctx, Waiting)
	case p.cluster.isOver():
		return p.suspend(ctx, Expired)
	case p.cluster.isPreempted():
		p.news = preempted
		return p.suspend(ctx, Waiting)
	}
	p.news = p.cluster.trouble()
	asked, err := durationOf(p.job.Object)
	var refused *refusal
	if errors.As(err, &refused) {
		p.news = refused.news
	}
	if asked == nil || ptr.Equal(asked, p.cluster.spec.Duration) {
		return nil
	}
	return p.setField(ctx, "duration", asked.Duration.String())
}

func (p *pass) suspend(ctx context.Context, state State) error {
	return p.patch(ctx, p.job.Object, func() error { return standing{state, true}.setOn(p.job) })
}

// release deletes the cluster, and sees to it that the pods which a job has left behind do not keep its nodes.
func (p *pass) release(ctx context.Context) error {
	switch {
	case p.cluster == nil:
		return nil
	case p.cluster.isLive():
		return p.client.Delete(ctx, p.cluster.Unstructured, client.Preconditions{UID: ptr.To(p.cluster.GetUID())})
	case p.cluster.has(reason.PodsRunning) && p.cluster.waitsForPods():
		return p.setField(ctx, "scaleInPolicy", string(isolation.Drain))
	}
	return nil
}

// setField sets one field of the cluster's spec.
func (p *pass) setField(ctx context.Context, name, value string) error {
	return p.patch(ctx, p.cluster.Unstructured, func() error { return unstructured.SetNestedField(p.cluster.Object, value, "spec", name) })
}

// patch stores what edit changes, unless the object has changed since it was read.
func (p *pass) patch(ctx context.Context, obj *unstructured.Unstructured, edit func() error) error {
	patch := client.MergeFromWithOptions(obj.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if err := edit(); err != nil {
		return err
	}
	if err := p.client.Patch(ctx, obj, patch); err != nil {
		return fmt.Errorf("update %s %q: %w", obj.GetKind(), obj.GetName(), err)
	}
	return nil
}

// sooner returns the shorter of two waits, of which zero is never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
