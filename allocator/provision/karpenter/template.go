package karpenter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/internal/decode"
)

const (
	// nodePoolLabel puts a NodeClaim under a NodePool.
	nodePoolLabel = "karpenter.sh/nodepool"
	// capacityTypeLabel says how a machine is paid for.
	capacityTypeLabel = "karpenter.sh/capacity-type"
)

// template is a NodeClaim without its status. It has every field of the spec, so that
// a misspelt one is refused. The API server would drop it without a word.
type template struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		NodeClassRef struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
			Name  string `json:"name"`
		} `json:"nodeClassRef"`
		Requirements []requirement `json:"requirements"`
		Resources    struct {
			Requests corev1.ResourceList `json:"requests,omitempty"`
		} `json:"resources"`
		Taints                 []corev1.Taint `json:"taints,omitempty"`
		StartupTaints          []corev1.Taint `json:"startupTaints,omitempty"`
		ExpireAfter            string         `json:"expireAfter"`
		TerminationGracePeriod string         `json:"terminationGracePeriod,omitempty"`
	} `json:"spec"`
}

type requirement struct {
	corev1.NodeSelectorRequirement `json:",inline"`

	MinValues *int32 `json:"minValues,omitempty"`
}

// newTemplate checks a NodeClaim, and returns a copy of what each machine's is to have.
func newTemplate(claim *unstructured.Unstructured) (*template, error) {
	if claim.GroupVersionKind() != kind {
		return nil, fmt.Errorf("it has the kind %q and the apiVersion %q, and must be a %s of %s", claim.GetKind(), claim.GetAPIVersion(), kind.Kind, kind.GroupVersion())
	}
	fields := maps.Clone(claim.Object)
	delete(fields, "status")
	t := &template{}
	report := decode.Into(fields, t, nil)
	faults := report.Faults()
	for _, unknown := range report.Unknown {
		faults = append(faults, field.Forbidden(unknown.Path, "a NodeClaim has no such field; check its spelling and indentation"))
	}
	if faults = append(faults, t.validate()...); len(faults) > 0 {
		return nil, errors.New(faults.ToAggregate().Error())
	}

	labels := map[string]string{}
	maps.Copy(labels, t.Metadata.Labels)
	t.Metadata = metav1.ObjectMeta{Labels: labels, Annotations: t.Metadata.Annotations}
	// By default Karpenter ends a node after 30 days, whoever is using it.
	t.Spec.ExpireAfter = cmp.Or(t.Spec.ExpireAfter, "Never")
	t.defaultToOnDemand()
	return t, nil
}

// defaultToOnDemand keeps a provider from choosing the cheapest offer, Spot, which the cloud can take from under a job.
func (t *template) defaultToOnDemand() {
	if slices.ContainsFunc(t.Spec.Requirements, func(r requirement) bool { return r.Key == capacityTypeLabel }) {
		return
	}
	// A provider goes by the requirements, so a label that asks for a type becomes one.
	capacityType := cmp.Or(t.Metadata.Labels[capacityTypeLabel], "on-demand")
	t.Spec.Requirements = append(t.Spec.Requirements, requirement{NodeSelectorRequirement: corev1.NodeSelectorRequirement{
		Key: capacityTypeLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{capacityType},
	}})
}

// validate looks at what Paddock relies on. The API server judges the rest.
func (t *template) validate() field.ErrorList {
	const inNodePool = "a NodePool would delete and replace machines that Paddock counts on; take it out"
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	faults := metavalidation.ValidateLabels(t.Metadata.Labels, metadata.Child("labels"))
	faults = append(faults, apivalidation.ValidateAnnotations(t.Metadata.Annotations, metadata.Child("annotations"))...)
	if _, pooled := t.Metadata.Labels[nodePoolLabel]; pooled {
		faults = append(faults, field.Forbidden(metadata.Child("labels").Key(nodePoolLabel), inNodePool))
	}
	if class := t.Spec.NodeClassRef; class.Group == "" || class.Kind == "" || class.Name == "" {
		faults = append(faults, field.Required(spec.Child("nodeClassRef"), "give the group, kind and name of your provider's node class"))
	}
	for i, r := range t.Spec.Requirements {
		if r.Key == nodePoolLabel {
			faults = append(faults, field.Forbidden(spec.Child("requirements").Index(i), inNodePool))
		}
	}
	return faults
}

// shape leaves out the startup taints, which are gone by the time that a node can be used.
func (t *template) shape() provision.Shape {
	labels := maps.Clone(t.Metadata.Labels)
	for _, r := range t.Spec.Requirements {
		if _, labelled := labels[r.Key]; !labelled && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			labels[r.Key] = r.Values[0]
		}
	}
	return provision.Shape{Labels: labels, Taints: slices.Clone(t.Spec.Taints)}
}

func (t *template) nodeClaim(name string) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(t)
	if err != nil {
		return nil, err
	}
	claim := &unstructured.Unstructured{Object: fields}
	claim.SetName(name)
	return claim, nil
}
