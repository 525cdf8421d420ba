package jobs

// This file admits the edits of a job.

import (
	"context"
	"fmt"
	"reflect"

	"github.com/paddock/paddock/workload"
)

// admitEdit lets an edit take nothing from the job that Paddock gave it, and start it only on a cluster that is Ready.
func (c *Controller) admitEdit(ctx context.Context, job, old *workload.Workload) error {
	if _, ended := old.Ended(); !hasQueue(job.Object) && !ended {
		return fmt.Errorf("the label %s cannot be removed, since the job's pods can only run on its cluster; delete the job instead", QueueLabel)
	}
	asked := standingOf(job)
	if err := keepAdditions(job, old); err != nil {
		return err
	}
	granted, err := c.standingAfter(ctx, asked, job, old)
	if err != nil {
		return err
	}
	return granted.setOn(job)
}

// keepAdditions gives back to a job what it got when it was created and started. A manifest that is applied again lacks that.
func keepAdditions(job, old *workload.Workload) error {
	cluster := pairOfJob(old.Object).Cluster
	annotate(job.Object, ClusterKey, cluster)
	if sameSpec(job, old) {
		return nil
	}
	if err := adopt(job, cluster); err != nil {
		return err
	}
	undo, changedForStart := old.Object.GetAnnotations()[undoAnnotation]
	if changedForStart && stateOf(old.Object) == Started && sameSpec(asWritten(job), asWritten(old)) {
		job.Object.Object["spec"] = old.Object.Object["spec"]
		annotate(job.Object, undoAnnotation, undo)
	}
	return nil
}

// sameSpec reports whether two versions of a job differ in nothing but their suspend field, metadata and status.
func sameSpec(a, b *workload.Workload) bool {
	rest := func(job *workload.Workload) map[string]any {
		job = job.Copy()
		_ = job.SetSuspended(true) // A spec that cannot take it is compared as it is.
		delete(job.Object.Object, "metadata")
		delete(job.Object.Object, "status")
		return job.Object.Object
	}
	return reflect.DeepEqual(rest(a), rest(b))
}

// standingAfter returns how a job stands after an edit. The controller's own writes may come here too, and anybody could write the same.
func (c *Controller) standingAfter(ctx context.Context, asked standing, job, old *workload.Workload) (standing, error) {
	switch was := standingOf(old); {
	case asked == expired, asked == inWait && !was.suspended:
		// This is how the controller suspends a job.
		return asked, nil
	case asked.suspended:
		return standing{was.state, true}, nil
	case asked == started && was == inWait:
		// This is how the controller starts one.
		stored, err := c.fresh(ctx, c.opts.ClusterKind, pairOfJob(job.Object).clusterKey())
		if stored != nil && clusterOf(stored).isLive() && clusterOf(stored).isReady(c.clock.Now()) {
			return started, nil
		}
		return inWait, err
	case was.suspended, job.RunsAgainAfter(old):
		return inWait, nil
	default:
		return was, nil
	}
}
