package workload

// This file has the parts from which each kind's way to its pod templates is put together.

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// walker hands each pod template at or below a location to the editor.
type walker func(location, editor) error

// editor is a walk on its way down. It is passed by value, so what a walker notes in it holds only below that walker.
type editor struct {
	// name is the workload's.
	name   string
	lookup Lookup
	found  func(Template, use) error
	use    use
}

// use is what a controller makes of a template.
type use struct {
	// count is how many pods run at once, unless unreadable says why that is not known. Editing needs neither.
	count      int64
	unreadable error
	// most is zero unless the workload may raise the count by itself.
	most int64
	// stage names the pods, and after the stages that have ended by the time that they start.
	stage string
	after []string
	// changes are the controller's, to each pod.
	changes []func(*corev1.PodTemplateSpec) error
}

func (e editor) visit(template Template) error { return e.found(template, e.use) }

// times multiplies the count.
func (e editor) times(n int64, unreadable error) editor {
	e.use.count = min(e.use.count*n, math.MaxInt32)
	e.use.most = min(e.use.most*n, math.MaxInt32)
	e.use.unreadable = cmp.Or(e.use.unreadable, unreadable)
	return e
}

func (e editor) changing(change func(*corev1.PodTemplateSpec) error) editor {
	e.use.changes = append(slices.Clip(e.use.changes), change)
	return e
}

// labelled notes labels that the controller adds. Pods name them to keep away from each other.
func (e editor) labelled(added labels.Set) editor {
	return e.changing(func(pod *corev1.PodTemplateSpec) error {
		pod.Labels = labels.Merge(pod.Labels, added)
		return nil
	})
}

// find returns an object that is named at a location.
func (e editor) find(kind schema.GroupVersionKind, name string, at *field.Path) (location, error) {
	if e.lookup == nil {
		return location{}, fmt.Errorf("%s names %s %q, which cannot be read here", at, kind.Kind, name)
	}
	found, err := e.lookup(kind, name)
	if err != nil {
		return location{}, fmt.Errorf("%s names %s %q, which has its pods' templates: %w", at, kind.Kind, name, err)
	}
	return location{at: field.NewPath(kind.Kind).Key(name), value: found.DeepCopy().Object}, nil
}

func podTemplate(p location, e editor) error {
	spec := p.get("spec")
	if spec.fields() == nil {
		return errNoPod(p, "spec")
	}
	return e.visit(Template{At: spec.at, Pod: p.fields()})
}

// template has a pod template at a path.
func template(path string) walker {
	return func(p location, e editor) error { return podTemplate(p.get(path), e) }
}

// replicated has a pod template at one path, and at another how many pods are made from it. The default is one.
func replicated(path, count string) walker {
	return func(p location, e editor) error { return podTemplate(p.get(path), e.times(p.number(count, 1))) }
}

// optional has templates that may be missing, or have only metadata.
func optional(paths ...string) walker {
	return func(p location, e editor) error {
		var found []location
		for _, path := range paths {
			if template := p.get(path); template.get("spec").fields() != nil {
				found = append(found, template)
			}
		}
		return each(found, podTemplate, e)
	}
}

// within has one or more of something else at a path.
func within(path string, inner walker) walker {
	return func(p location, e editor) error {
		found := p.all(path)
		if len(found) == 0 {
			return errMissing(p, path)
		}
		return each(found, inner, e)
	}
}

func each(locations []location, walk walker, e editor) error {
	for _, p := range locations {
		if err := walk(p, e); err != nil {
			return err
		}
	}
	return nil
}

func errMissing(p location, path string) error {
	return fmt.Errorf("%s is missing", p.get(strings.TrimSuffix(path, ".*")).at)
}

func errNoPod(p location, path string) error {
	return fmt.Errorf("%s must hold the spec of a pod", strings.ReplaceAll(p.get(path).at.String(), ".*", "[]"))
}
