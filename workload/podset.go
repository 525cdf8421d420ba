package workload

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/internal/decode"
)

// PodSet is some pods of a workload that are alike.
type PodSet struct {
	// Name is for messages, as in "the pod of spec.template.spec".
	Name string
	// Count is how many of them run at once. For a workload that scales itself, it is how many it starts with, or one if that is none.
	Count int
	// Most is how many a workload that scales itself may come to run, and otherwise Count.
	Most int
	// Template has what the controller adds that bears on scheduling, too.
	Template corev1.PodTemplateSpec
	// Stage names the pods in others' After, which lists the stages that have ended by the time that those start.
	Stage string
	After []string
}

// PodSets returns the pods that the workload runs while it is not suspended. It changes nothing.
func (w *Workload) PodSets() (sets []PodSet, err error) {
	if w.Kind.podSets != nil {
		return w.Kind.podSets(w.root())
	}
	err = w.Copy().walk(func(template Template, u use) error {
		if u.unreadable != nil {
			return u.unreadable
		}
		set := PodSet{Name: "the pod of " + template.At.String(), Count: int(u.count), Most: int(max(u.count, u.most)), Stage: u.stage, After: u.after}
		// Of the metadata only the labels count, and a Pod's has much else.
		labels := location{value: template.Pod}.get("metadata.labels")
		if err := errors.Join(read(labels, &set.Template.Labels), read(location{template.At, template.Spec()}, &set.Template.Spec)); err != nil {
			return err
		}
		for _, change := range u.changes {
			if err := change(&set.Template); err != nil {
				return err
			}
		}
		sets = append(sets, set)
		return nil
	})
	return sets, err
}

// read decodes a value, if there is one. It drops the fields that the type lacks.
func read[T any](p location, into *T) error {
	if p.value == nil {
		return nil
	}
	if misfits := decode.Into(p.value, into, p.at).Misfits; len(misfits) > 0 {
		return errors.New(misfits[0].String())
	}
	return nil
}

// IsFixed is false for a name in a pod that is left out, or that a workflow fills in as it runs.
func IsFixed(name string) bool { return name != "" && !strings.Contains(name, "{{") }
