package place

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// object is a JSON object.
type object = map[string]any

// IsSpark reports whether the object is one of a Spark operator's.
func IsSpark(obj *unstructured.Unstructured) bool {
	return slices.Contains(spark.Kinds(), obj.GroupVersionKind().GroupKind())
}

// CheckUnknown refuses an object that is no known workload and yet has pods, which would run
// outside the cluster. Pods that have the [Label] pass, since the operator's webhook places those.
func CheckUnknown(obj *unstructured.Unstructured) error {
	for _, template := range workload.Guess(obj) {
		if _, labelled := (&unstructured.Unstructured{Object: template.Pod}).GetLabels()[Label]; !labelled {
			return fmt.Errorf("%s of %s has pods at %s, but is of no kind that can be placed; "+
				"describe the kind with --kinds, give those pods the label %s for the operator's webhook, or apply the object by itself if it is to run elsewhere",
				Describe(obj), obj.GetAPIVersion(), template.At, Label)
		}
	}
	return nil
}

// podSpec is a pod's spec within an object.
type podSpec struct {
	at *field.Path
	// fields is a part of the object, and no copy.
	fields object
	// known is as much of it as this version's type can hold.
	known corev1.PodSpec
}

// editPods calls edit with each pod of a workload. A Spark object may have none yet.
func (c *Cluster) editPods(obj *unstructured.Unstructured, lookup workload.Lookup, edit func(podSpec) error) error {
	w, known := c.Kinds.Open(obj, lookup)
	if !known {
		return fmt.Errorf("%s has no such kind of workload", obj.GetAPIVersion())
	}
	return w.Edit(func(template workload.Template) error {
		pod := podSpec{at: template.At, fields: template.Spec()}
		if misfits := decode.Into(pod.fields, &pod.known, pod.at).Misfits; len(misfits) > 0 {
			return errors.New(misfits[0].String())
		}
		return edit(pod)
	})
}

// podsOf returns copies of a workload's pods.
func (c *Cluster) podsOf(obj *unstructured.Unstructured, lookup workload.Lookup) (pods []podSpec, err error) {
	err = c.editPods(obj.DeepCopy(), lookup, func(pod podSpec) error {
		pods = append(pods, pod)
		return nil
	})
	return pods, err
}
