package jobs

// This file has what kubectl prints at once about a job that is stored all the same.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/workload"
)

// kueueLabel is on a job that Kueue manages. Kueue adds it itself in a namespace that has a LocalQueue named default.
const kueueLabel = "kueue.x-k8s.io/queue-name"

// rivalSuspensions names what else will write a new job's suspend field.
func rivalSuspensions(job *workload.Workload) []string {
	switch {
	case job.Object.GetLabels()[kueueLabel] != "":
		return []string{"the job has the label " + kueueLabel + " too, so it runs only while both Kueue and Paddock admit it"}
	case job.Suspended():
		return []string{"the job need not be created suspended; to apply that manifest again while it runs would stop it"}
	}
	return nil
}

// deferredEdits names the edits that a running job's cluster does not follow.
func deferredEdits(job, old *workload.Workload) (warnings []string) {
	if _, ended := old.Ended(); ended || standingOf(job) != started || standingOf(old) != started {
		return nil
	}
	warn := func(what string) {
		warnings = append(warnings, "the job keeps the nodes that it has started on; for "+what+" to count, suspend it and resume it")
	}
	if job.Object.GetLabels()[QueueLabel] != old.Object.GetLabels()[QueueLabel] {
		warn("its new queue")
	}
	for _, key := range []string{TemplateAnnotation, NodesAnnotation} {
		if job.Object.GetAnnotations()[key] != old.Object.GetAnnotations()[key] {
			warn("the new value of " + key)
		}
	}
	if !sameSpec(job, old) && mostPods(job) > mostPods(old) {
		warn("its further pods")
	}
	return warnings
}

func mostPods(job *workload.Workload) (most int) {
	sets, _ := job.PodSets() // Pods that cannot be read draw no warning.
	for _, set := range sets {
		most += set.Most
	}
	return most
}

// annotationFaults names those that will keep the job waiting, which its Events repeat, and those that have no effect.
func (c *Controller) annotationFaults(ctx context.Context, job metav1.Object) (warnings []string) {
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
	known := []string{TemplateAnnotation, DurationAnnotation, NodesAnnotation}
	for _, key := range slices.Sorted(maps.Keys(job.GetAnnotations())) {
		ours := slices.Contains([]string{ClusterKey, StateAnnotation, undoAnnotation}, key)
		if strings.HasPrefix(key, "paddock.dev/") && !ours && !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("the annotation %s means nothing; a job can have %s", key, strings.Join(known, ", ")))
		}
	}
	// It is easy to put one beside the queue, among the labels.
	for _, key := range known {
		if _, isLabel := job.GetLabels()[key]; isLabel {
			warnings = append(warnings, fmt.Sprintf("%s means nothing as a label; move it to the annotations", key))
		}
	}
	return warnings
}
