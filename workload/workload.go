// Package workload knows the kinds of Kubernetes object that run pods, and where each keeps its pod templates.
//
// It works on unstructured objects, so it imports no operator's types, and fields that it does not know
// survive an edit. A kind that has no pod template as such, like Argo's Workflow, is shown as if it had.
package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// object is a JSON object.
type object = map[string]any

// Template is what some of a workload's pods are made from.
type Template struct {
	// At is where the pod's spec stands in the workload, for messages.
	At *field.Path
	// Pod has the pod's "spec", which is never missing, and its "metadata", which may be.
	Pod map[string]any
}

// Spec returns the pod's spec, and no copy.
func (t Template) Spec() map[string]any { return child(t.Pod, "spec") }

// Lookup returns an object that a workload names, such as a TrainJob's runtime. One
// of a namespaced kind is in the workload's namespace. It fails if there is none.
type Lookup func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error)

// Known reports whether the object is of a kind that runs pods, and that [Edit] takes.
func Known(obj *unstructured.Unstructured) bool {
	_, known := kinds[obj.GroupVersionKind().GroupKind()]
	return known
}

// Edit calls edit with each of a workload's pod templates, and keeps in obj what that changes of the pod's labels,
// node selector, tolerations, ServiceAccount, volumes and mounts. Where an operator would make up a template, that
// is written out first. edit must add and remove no container. To only read, give Edit a copy. After an error,
// obj may be partly edited.
//
// lookup may be nil. A workload that needs it is then an error.
func Edit(obj *unstructured.Unstructured, lookup Lookup, edit func(Template) error) error {
	kind, known := kinds[obj.GroupVersionKind().GroupKind()]
	if !known {
		return fmt.Errorf("%s of %s is not a known kind of workload", obj.GetKind(), obj.GetAPIVersion())
	}
	return kind(location{value: obj.Object}, &editor{lookup, edit})
}

// editor is one call of [Edit].
type editor struct {
	lookup Lookup
	edit   func(Template) error
}

// find returns an object that is named at a location.
func (e *editor) find(kind schema.GroupVersionKind, name string, at *field.Path) (location, error) {
	if e.lookup == nil {
		return location{}, fmt.Errorf("%s names %s %q, which cannot be read here", at, kind.Kind, name)
	}
	found, err := e.lookup(kind, name)
	if err != nil {
		return location{}, fmt.Errorf("%s names %s %q, which has its pods' templates: %w", at, kind.Kind, name, err)
	}
	return location{at: field.NewPath(kind.Kind).Key(name), value: found.DeepCopy().Object}, nil
}

// location is a value within an object.
type location struct {
	at    *field.Path
	value any
}

// fields is nil unless the value is an object.
func (p location) fields() object {
	fields, _ := p.value.(object)
	return fields
}

// get follows a dotted path. The value is nil if there is none.
func (p location) get(path string) location {
	for name := range strings.SplitSeq(path, ".") {
		p = location{p.at.Child(name), p.fields()[name]}
	}
	return p
}

// text is "" unless the value at the path is a string.
func (p location) text(path string) string {
	text, _ := p.get(path).value.(string)
	return text
}

// all returns the values at a dotted path, in which * stands for each item of a list or a map. It leaves out null.
func (p location) all(path string) (found []location) {
	name, rest, more := strings.Cut(path, ".")
	next := []location{p.get(name)}
	if name == "*" {
		next = p.items()
	}
	for _, n := range next {
		if more {
			found = append(found, n.all(rest)...)
		} else if n.value != nil {
			found = append(found, n)
		}
	}
	return found
}

func (p location) items() (items []location) {
	list, _ := p.value.([]any)
	for i, item := range list {
		items = append(items, location{p.at.Index(i), item})
	}
	for _, key := range slices.Sorted(maps.Keys(p.fields())) {
		items = append(items, location{p.at.Child(key), p.fields()[key]})
	}
	return items
}

// child is nil unless the field is an object.
func child(parent object, name string) object {
	fields, _ := parent[name].(object)
	return fields
}
