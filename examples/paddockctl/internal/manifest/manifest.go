// Package manifest reads VirtualClusters, and other objects, from files as people save them.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle"
)

const kind = "VirtualCluster"

// Manifest is what a file holds.
type Manifest struct {
	Clusters []Cluster
	// Skipped names the Queues, and the objects that are not Paddock's.
	Skipped []string
}

// Cluster has a name, a valid spec and rules, and nothing else.
type Cluster struct {
	lifecycle.Cluster
	// Spark is nil without spec.spark. What it asks for is in the spec and the rules already.
	Spark *v1alpha1.Spark
}

// Read reads YAML or JSON, with any number of documents and
// Lists and at least one cluster. source names the input in errors.
func Read(source string, r io.Reader) (Manifest, error) {
	docs, err := readDocuments(source, r)
	if err != nil {
		return Manifest{}, err
	}
	var m Manifest
	if err := visit(source, docs, func(i int) error { return m.add(docs[i].JSON, true) }); err != nil {
		return Manifest{}, err
	}
	if len(m.Clusters) == 0 {
		return Manifest{}, fmt.Errorf("%s holds no %s", source, kind)
	}
	return m, nil
}

func (m *Manifest) add(doc json.RawMessage, topLevel bool) error {
	var head struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        json.RawMessage   `json:"metadata"`
		Items           []json.RawMessage `json:"items"`
	}
	if kjson.UnmarshalCaseSensitivePreserveInts(doc, &head) != nil || head.Kind == "" || head.APIVersion == "" {
		return fmt.Errorf("this is no Kubernetes object; start it with \"apiVersion: %s\" and \"kind: %s\"", v1alpha1.GroupVersion, kind)
	}
	ours := strings.HasPrefix(head.APIVersion, v1alpha1.GroupVersion.Group)
	switch {
	case topLevel && (head.Kind == "List" || head.Kind == kind+"List"):
		for i, item := range head.Items {
			if err := m.add(item, false); err != nil {
				return fmt.Errorf("items[%d]: %w", i, err)
			}
		}
	case head.Kind == kind && head.APIVersion == v1alpha1.GroupVersion.String():
		cluster, err := readCluster(doc)
		m.Clusters = append(m.Clusters, cluster)
		return err
	case head.Kind == kind:
		return fmt.Errorf("\"apiVersion\" is %q; give %s", head.APIVersion, v1alpha1.GroupVersion)
	case ours && head.Kind == "ActiveCheck":
		return errors.New("only the operator runs an ActiveCheck; install it, and apply this with kubectl")
	case ours && head.Kind == "TenantCluster":
		return errors.New("only the operator runs a TenantCluster; install it, and apply this with kubectl")
	case ours && head.Kind != "Queue" || head.Kind == "List":
		return fmt.Errorf("\"kind\" is %q; give %s", head.Kind, kind)
	default:
		var meta struct{ Name string }
		_ = json.Unmarshal(head.Metadata, &meta) // The name only helps to find the object.
		m.Skipped = append(m.Skipped, fmt.Sprintf("%s %q", head.Kind, meta.Name))
	}
	return nil
}

func readCluster(doc json.RawMessage) (Cluster, error) {
	var vc v1alpha1.VirtualCluster
	if err := decodeStrictly(doc, &vc); err != nil {
		return Cluster{}, err
	}
	cluster := vc.Cluster()
	spec, metadata := field.NewPath("spec"), field.NewPath("metadata")
	faults := append(cluster.Spec.Validate(spec), cluster.Faults...)
	faults = append(faults, sizesWithNoUnit(&vc.Spec, spec)...)
	if vc.Name == "" {
		faults = append(faults, field.Required(metadata.Child("name"), "give the cluster a name"))
	} else if why := validation.IsDNS1123Subdomain(vc.Name); len(why) > 0 {
		faults = append(faults, field.Invalid(metadata.Child("name"), vc.Name, why[0]))
	}
	if vc.Namespace != "" {
		faults = append(faults, field.Forbidden(metadata.Child("namespace"), "a cluster is in no namespace; the tenant's is spec.namespace"))
	}
	if len(vc.Spec.Checks) > 0 {
		faults = append(faults, field.Forbidden(spec.Child("checks"), "only the operator has the checks' definitions; use it, or remove this field"))
	}
	if vc.Spec.Spark != nil && vc.Spec.Spark.Standalone != nil {
		faults = append(faults, field.Forbidden(spec.Child("spark", "standalone"), "only the operator runs a standalone Spark; use it, or remove this field"))
	}
	var errs []error
	for _, fault := range faults[:min(len(faults), maxFaults)] {
		errs = append(errs, fault)
	}
	result := Cluster{lifecycle.Cluster{Spec: cluster.Spec, Rules: cluster.Rules}, vc.Spec.Spark}
	result.Owner.Name = vc.Name
	return result, errors.Join(errs...)
}

// sizesWithNoUnit refuses the likes of 140 and 140m, as the operator's CRDs do. They
// are bytes and thousandths of one. The spec's own rules admit them, since they may be stored.
func sizesWithNoUnit(spec *v1alpha1.VirtualClusterSpec, at *field.Path) (faults field.ErrorList) {
	judge := func(at *field.Path, size *resource.Quantity) {
		if size != nil && size.Format != resource.BinarySI && size.AsApproximateFloat64() < 1e6 {
			faults = append(faults, field.Invalid(at, size.String(), "this is less than a megabyte; give a size with a unit, such as 512Mi, 140Gi or 140G"))
		}
	}
	for i, w := range spec.Warmups {
		judge(at.Child("warmups").Index(i).Child("size"), w.Size)
	}
	if spec.Spark != nil {
		judge(at.Child("spark", "size"), spec.Spark.Size)
	}
	return faults
}
