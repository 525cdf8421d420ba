// +groupName=paddock.dev
// +versionName=v1alpha1

package ticketstore

// This file keeps tickets in the Ticket resource, whose definition is generated from it.

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/internal/kubecache"
)

var kind = v1alpha1.GroupVersion.WithKind("Ticket")

// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.owner.name`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name="Manager",type=string,JSONPath=`.spec.owner.manager`,priority=1
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=`.spec.terms.queue`
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.terms.priority`
// +kubebuilder:printcolumn:name="Holds",type=integer,JSONPath=`.spec.size`
// +kubebuilder:printcolumn:name="Wants",type=integer,JSONPath=`.spec.request.count`
// +kubebuilder:printcolumn:name="Grant",type=string,JSONPath=`.spec.grant.state`
// +kubebuilder:printcolumn:name="Granted Nodes",type=string,JSONPath=`.spec.grant.nodes`,priority=1
// +kubebuilder:printcolumn:name="Started",type=date,JSONPath=`.spec.started`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.terms.duration`
// +kubebuilder:printcolumn:name="Notice",type=string,JSONPath=`.spec.notice.until`,priority=1
// +kubebuilder:printcolumn:name="Ended",type=string,JSONPath=`.spec.ended`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Ticket is what the scheduler knows of one cluster. Only Paddock writes it.
type Ticket struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what the cluster waits for, what it has agreed to and been granted, and when it started and ended.
	Spec queue.Ticket `json:"spec"`
}

// resources is the [format] of Ticket resources.
type resources struct{}

func (resources) key(owner types.UID) kubecache.Key { return kubecache.Key{Name: Name(owner)} }

// write sends an update as a JSON patch that replaces the spec. That is the verb which installed
// roles grant, and it leaves alone any labels that others have put on the object.
func (r resources) write(ctx context.Context, view *kubecache.View[*entry], t *queue.Ticket) (*entry, error) {
	if t.Version == "" {
		obj, err := r.encode(t)
		if err != nil {
			return nil, err
		}
		return view.Create(ctx, obj)
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": t.Version}, // The server answers any other with a conflict.
		{"op": "replace", "path": "/spec", "value": t},
	})
	if err != nil {
		return nil, err
	}
	return view.Patch(ctx, r.key(t.Owner.UID), types.JSONPatchType, patch)
}

func (resources) encode(t *queue.Ticket) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&Ticket{
		TypeMeta:   metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: Name(t.Owner.UID), ResourceVersion: t.Version},
		Spec:       *t,
	})
	return &unstructured.Unstructured{Object: fields}, err
}

func (resources) decode(o *Ticket, faults field.ErrorList) *entry {
	e := &entry{
		ticket: o.Spec,
		holder: Holder{reference: metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: o.Name, UID: o.UID}},
	}
	e.ticket.Version = o.ResourceVersion
	switch {
	case len(faults) > 0:
		e.fault = unreadable(kind.Kind, o.Name, faults.ToAggregate())
	case o.Name != Name(o.Spec.Owner.UID):
		e.fault = unreadable(kind.Kind, o.Name, errMisnamed)
	}
	return e
}
