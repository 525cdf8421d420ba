package jobs

// This file admits jobs.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/paddock/paddock/workload"
)

// Webhook returns the mutating webhook. Have it called, and fail closed, for the creation and update of whatever has
// [QueueLabel], and for the creation of pods that have [ClusterKey]. It reads no cache, so every replica may serve it.
func (c *Controller) Webhook() admission.Handler { return admission.HandlerFunc(c.admit) }

func (c *Controller) admit(ctx context.Context, req admission.Request) admission.Response {
	if req.Kind.Group == "" && req.Kind.Kind == "Pod" {
		return c.admitPod(ctx, req)
	}
	// A typed object would drop the fields that are newer than this program.
	obj, old := &unstructured.Unstructured{}, &unstructured.Unstructured{}
	err := obj.UnmarshalJSON(req.Object.Raw)
	if req.Operation == admissionv1.Update {
		err = errors.Join(err, old.UnmarshalJSON(req.OldObject.Raw))
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	obj.SetNamespace(req.Namespace)

	job := c.open(ctx, obj)
	var warnings []string
	switch {
	case obj.GetDeletionTimestamp() != nil:
		return admission.Allowed("")
	case c.opts.Kinds.MadeByWorkload(obj):
		// It may have inherited its owner's annotations too.
		if err := checkPart(job); err != nil && hasQueue(obj) && !hasQueue(old) {
			return admission.Denied(err.Error())
		}
		return admission.Allowed("")
	case hasQueue(old) && old.GetAnnotations()[ClusterKey] != "" && job != nil:
		err = c.admitEdit(ctx, job, c.open(ctx, old))
	case !hasQueue(obj) || hasQueue(old):
		return admission.Allowed("")
	case job == nil || !job.Kind.IsJob():
		err = cannotWait(obj.GetKind())
	case req.Operation == admissionv1.Update:
		err = fmt.Errorf("the label %s can only be given to a new job; delete this one, and create it with the label", QueueLabel)
	default:
		if job.Suspended() {
			warnings = []string{"the job need not be created suspended; to apply that manifest again while it runs would stop it"}
		}
		err = adopt(job, newClusterName(obj, string(req.UID)))
	}
	if err != nil {
		return admission.Denied(err.Error())
	}
	edited, err := json.Marshal(obj.Object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, edited).WithWarnings(append(warnings, c.warnings(ctx, obj)...)...)
}

func cannotWait(kind string) error {
	remedy := "put the label on a job, such as a Job, or run this on a cluster that exists"
	if kind == "CronJob" {
		remedy = "put the label in spec.jobTemplate.metadata.labels"
	}
	return fmt.Errorf("a %s cannot be suspended until it has nodes, so it cannot have the label %s; %s", kind, QueueLabel, remedy)
}

// adopt makes a job wait for a cluster.
func adopt(job *workload.Workload, cluster string) error {
	annotate(job.Object, ClusterKey, cluster)
	annotate(job.Object, StateAnnotation, string(Waiting))
	if err := job.Adopt(); err != nil {
		return err
	}
	return job.Label(ClusterKey, cluster)
}

// checkPart admits what has inherited the label from a job, such as a Job of a JobSet. part is nil for a kind that runs no pods.
func checkPart(part *workload.Workload) error {
	if part == nil {
		return nil
	}
	return part.Copy().Edit(func(template workload.Template) error {
		if (&unstructured.Unstructured{Object: template.Pod}).GetLabels()[ClusterKey] == "" {
			return errOnlyOnAPart(metav1.GetControllerOf(part.Object).Kind)
		}
		return nil
	})
}

func errOnlyOnAPart(ownerKind string) error {
	return fmt.Errorf("the label %s is on a part of a %s; put it in the metadata of the job as a whole", QueueLabel, ownerKind)
}

// admitEdit keeps what the job was given at its creation, which a manifest that is applied again lacks.
// A user who resumes a job has it wait.
func (c *Controller) admitEdit(ctx context.Context, job, old *workload.Workload) error {
	if _, ended := old.Ended(); !hasQueue(job.Object) && !ended {
		return fmt.Errorf("the label %s cannot be removed, since the job's pods can only run on its cluster; delete the job instead", QueueLabel)
	}
	suspended, asked := job.Suspended(), stateOf(job.Object)
	if err := adopt(job, old.Object.GetAnnotations()[ClusterKey]); err != nil {
		return err
	}
	state := stateOf(old.Object)
	switch {
	case suspended && asked == Expired, suspended && !old.Suspended() && asked == Waiting:
		state = asked
	case suspended || !old.Suspended():
	case state == Waiting && asked == Started:
		// This is how the controller starts a job, and anybody could write the same.
		stored, err := c.fresh(ctx, c.opts.ClusterKind, pairOfJob(job.Object).clusterKey())
		if err != nil {
			return err
		}
		if suspended = stored == nil || !clusterOf(stored).isReady(c.clock.Now()); !suspended {
			state = Started
		}
	default:
		state, suspended = Waiting, true
	}
	annotate(job.Object, StateAnnotation, string(state))
	return job.SetSuspended(suspended)
}

// warnings tells at once of a fault that will keep the job waiting. The job is stored all the same, and its Events repeat it.
func (c *Controller) warnings(ctx context.Context, job metav1.Object) (warnings []string) {
	_, badDuration := durationOf(job)
	_, badNodes := nodesOf(job)
	var badTemplate error
	if _, named := job.GetAnnotations()[TemplateAnnotation]; named {
		_, badTemplate = c.templateOf(ctx, job, c.fresh)
	}
	for _, err := range []error{badDuration, badNodes, badTemplate} {
		if refused := (*refusal)(nil); errors.As(err, &refused) {
			warnings = append(warnings, refused.message)
		}
	}
	// A misspelt annotation would otherwise have no effect, in silence.
	known := []string{TemplateAnnotation, DurationAnnotation, NodesAnnotation}
	for _, key := range slices.Sorted(maps.Keys(job.GetAnnotations())) {
		ours := slices.Contains([]string{ClusterKey, StateAnnotation, undoAnnotation}, key)
		if strings.HasPrefix(key, "paddock.dev/") && !ours && !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("the annotation %s means nothing; a job can have %s", key, strings.Join(known, ", ")))
		}
	}
	return warnings
}
