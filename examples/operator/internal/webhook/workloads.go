package webhook

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/workload"
)

// passLabelOn copies a workload's label to its pod templates, since pods inherit no label from their
// owner. Each pod is then placed when it is created, so no template holds a placement that grows stale.
func (h *handler) passLabelOn(obj *unstructured.Unstructured, lookup workload.Lookup) error {
	w, known := h.kinds.Open(obj, lookup)
	if !known {
		return place.CheckUnknown(obj)
	}
	if obj.GetKind() == "DaemonSet" && !place.IsPlaced(obj) {
		return errDaemonSet
	}
	if err := w.Label(place.Label, obj.GetLabels()[place.Label]); err != nil {
		return fmt.Errorf("%s cannot pass the label %s on to its pods: %w", place.Describe(obj), place.Label, err)
	}
	return nil
}

// namedObjects reads what the workloads of a namespace name.
func (h *handler) namedObjects(ctx context.Context, namespace string) workload.Lookup {
	return func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(kind)
		// The client drops the namespace for a kind that has none.
		return obj, h.reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj)
	}
}
