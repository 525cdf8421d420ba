package jobs

// This file admits jobs. Their edits are in edit.go, and their pods in pods.go.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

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
		before := c.open(ctx, old)
		err = c.admitEdit(ctx, job, before)
		warnings = deferredEdits(job, before)
	case !hasQueue(obj) || hasQueue(old), job != nil && job.Kind.HandsDownLabels():
		return admission.Allowed("")
	case job == nil || !job.Kind.IsJob():
		err = cannotWait(obj.GetKind())
	case req.Operation == admissionv1.Update:
		err = fmt.Errorf("the label %s can only be given to a new job; delete this one, and create it with the label", QueueLabel)
	default:
		warnings = rivalSuspensions(job)
		err = adopt(job, newClusterName(obj, string(req.UID)))
	}
	if err != nil {
		return admission.Denied(err.Error())
	}
	edited, err := json.Marshal(obj.Object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, edited).WithWarnings(append(warnings, c.annotationFaults(ctx, obj)...)...)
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
