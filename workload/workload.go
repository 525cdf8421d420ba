// Package workload knows the kinds of Kubernetes object that run pods: where each keeps its pod templates, how many
// pods run at once, which field suspends it, and when it has ended.
//
// [Kinds] is the table, and an administrator adds to it with a [Config]. [Kinds.Open] gives a [Workload].
//
// The package works on unstructured objects, so it imports no operator's types, and fields that it does not know
// survive an edit. A kind that has no pod template as such, like Argo's Workflow, is shown as if it had.
package workload

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Workload is an object of a known kind.
type Workload struct {
	Kind *Kind
	// Object is the one that was opened, and no copy.
	Object *unstructured.Unstructured
	lookup Lookup
}

// Lookup returns an object that a workload names, such as a TrainJob's runtime. One
// of a namespaced kind is in the workload's namespace. It fails if there is none.
type Lookup func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error)

// Template is what some of a workload's pods are made from.
type Template struct {
	// At is where the pod's spec stands in the workload, for messages.
	At *field.Path
	// Pod has the pod's "spec", which is never missing, and its "metadata", which may be.
	Pod map[string]any
}

// Spec returns the pod's spec, and no copy.
func (t Template) Spec() map[string]any { return child(t.Pod, "spec") }

// Copy returns a workload whose edits leave this one as it is.
func (w *Workload) Copy() *Workload {
	return &Workload{Kind: w.Kind, Object: w.Object.DeepCopy(), lookup: w.lookup}
}

// Edit calls edit with each of the pod templates, and keeps in the object what that changes of the pod's labels,
// node selector, tolerations, ServiceAccount, volumes and mounts. Where an operator would make up a template, that
// is written out first. edit must add and remove no container. To only read, edit a [Workload.Copy].
// After an error, the object may be partly edited.
func (w *Workload) Edit(edit func(Template) error) error {
	return w.walk(func(template Template, _ use) error { return edit(template) })
}

// Label gives a label to the pods that the workload will make.
func (w *Workload) Label(key, value string) error {
	for _, path := range w.Kind.labels {
		if err := unstructured.SetNestedField(w.Object.Object, value, append(split(path), key)...); err != nil {
			return fmt.Errorf("%s cannot take a label: %w", path, err)
		}
	}
	return w.Edit(func(template Template) error {
		// A manifest may spell "no labels" as null, into which nothing can be set.
		metadata := child(template.Pod, "metadata")
		if metadata == nil {
			delete(template.Pod, "metadata")
		} else if metadata["labels"] == nil {
			delete(metadata, "labels")
		}
		return unstructured.SetNestedField(template.Pod, value, "metadata", "labels", key)
	})
}

func (w *Workload) root() location { return location{value: w.Object.Object} }

func (w *Workload) walk(found func(Template, use) error) error {
	return w.Kind.pods(w.root(), editor{name: w.Object.GetName(), lookup: w.lookup, found: found, use: use{count: 1}})
}
