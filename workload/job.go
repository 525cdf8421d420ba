package workload

// This file has what only a job can do: be suspended, and end.

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Ended says how a job shows that it is over for good. With neither conditions nor a field, it runs until it is deleted.
type Ended struct {
	// Conditions are types in status.conditions, one of which is then True.
	Conditions []string `json:"conditions,omitempty"`
	// Field is the path of a string that then has one of the Values.
	Field  string   `json:"field,omitempty"`
	Values []string `json:"values,omitempty"`
}

// IsJob reports whether the kind has a field that stops its pods, so that it can wait for nodes.
func (k *Kind) IsJob() bool { return k.suspend != "" }

// HandsDownLabels reports whether an object of the kind starts jobs that get its own labels.
func (k *Kind) HandsDownLabels() bool { return k.handsDown }

// SuspendPatch returns a JSON merge patch that sets a job's suspend field, and nothing else.
func (k *Kind) SuspendPatch(suspended bool) []byte {
	patch := strconv.FormatBool(suspended)
	for _, name := range slices.Backward(split(k.suspend)) {
		patch = fmt.Sprintf("{%q:%s}", name, patch)
	}
	return []byte(patch)
}

// Suspended reports whether a job is told to run no pod. Some may still be stopping.
func (w *Workload) Suspended() bool {
	return w.Kind.IsJob() && w.root().get(w.Kind.suspend).value == true
}

// SetSuspended sets a job's suspend field.
func (w *Workload) SetSuspended(suspended bool) error {
	if !w.Kind.IsJob() {
		return fmt.Errorf("a %s has no field that stops its pods, so it cannot wait for nodes; place it on a cluster that exists", w.Kind.Kind)
	}
	return unstructured.SetNestedField(w.Object.Object, suspended, split(w.Kind.suspend)...)
}

// Adopt suspends a new job, and sets what its controller needs in order to honour that.
// It refuses a job that could not have nodes of its own.
func (w *Workload) Adopt() error {
	if err := w.SetSuspended(true); err != nil {
		return err
	}
	if w.Kind.adopt == nil {
		return nil
	}
	return w.Kind.adopt(w.root().get("spec"))
}

// RunsAgainAfter reports whether the job's controller will run it again from the start, since it was edited from old.
func (w *Workload) RunsAgainAfter(old *Workload) bool {
	if w.Kind.editedInPlace == nil {
		return false
	}
	before, after := maps.Clone(child(old.Object.Object, "spec")), maps.Clone(child(w.Object.Object, "spec"))
	for _, name := range w.Kind.editedInPlace {
		delete(before, name)
		delete(after, name)
	}
	return !reflect.DeepEqual(before, after)
}

// Ended reports whether a job is over for good, and how, in its controller's own word.
func (w *Workload) Ended() (how string, ended bool) {
	end := w.Kind.ended
	for _, condition := range w.root().all("status.conditions.*") {
		if how := condition.text("type"); condition.text("status") == "True" && slices.Contains(end.Conditions, how) {
			return how, true
		}
	}
	if how := w.root().text(end.Field); slices.Contains(end.Values, how) {
		return how, true
	}
	return "", false
}
