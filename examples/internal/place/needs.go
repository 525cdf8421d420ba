package place

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/podspec"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// References returns what a placed object needs in the cluster's namespace, beyond what the placement brings.
func (c *Cluster) References(obj *unstructured.Unstructured, lookup workload.Lookup) (all []spark.Reference, err error) {
	if IsSpark(obj) {
		return spark.References(obj, c.Placement)
	}
	pods, err := podsOf(obj, lookup)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		// An application that has nothing but a pod template refers to what that pod does.
		refs, err := spark.References(&unstructured.Unstructured{Object: object{
			"apiVersion": "spark.apache.org/v1", "kind": "SparkApplication",
			"spec": object{"driverSpec": object{"podTemplateSpec": object{"spec": pod.fields}}},
		}}, c.Placement)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			if isFixed(ref.Name) && !slices.Contains(all, ref) {
				all = append(all, ref)
			}
		}
	}
	return all, nil
}

// isFixed is false for a name that is left out, or that a workflow fills in as it runs.
func isFixed(name string) bool { return name != "" && !strings.Contains(name, "{{") }

// Lacks says what to do about a reference that the cluster's namespace does not have.
func (c *Cluster) Lacks(r spark.Reference) string {
	remedy := "create it there"
	if r.Kind == "ServiceAccount" {
		remedy = fmt.Sprintf("set spec.serviceAccountName of cluster %q to %s, or name none to get the cluster's", c.Name, r.Name)
	}
	return fmt.Sprintf("namespace %q has no %s %q; %s", c.Namespace, r.Kind, r.Name, remedy)
}

// Pulls returns the images and pull secrets of a workload that is not Spark's.
func Pulls(obj *unstructured.Unstructured, lookup workload.Lookup) (prepull.Spec, error) {
	var pull prepull.Spec
	pods, err := podsOf(obj, lookup)
	if err != nil {
		return pull, fmt.Errorf("%s: %w", Describe(obj), err)
	}
	for _, pod := range pods {
		for _, c := range podspec.Containers(&corev1.Pod{Spec: pod.known}) {
			if isFixed(c.Image) && c.ImagePullPolicy != corev1.PullNever {
				pull.Images = append(pull.Images, c.Image)
			}
		}
		for _, secret := range pod.known.ImagePullSecrets {
			if isFixed(secret.Name) {
				pull.PullSecrets = append(pull.PullSecrets, secret.Name)
			}
		}
	}
	return pull, nil
}

// IsPlaced reports whether a pod of the object selects some cluster's nodes.
func IsPlaced(obj *unstructured.Unstructured) bool {
	pods, _ := podsOf(obj, nil) // One that cannot be read was not placed.
	for _, pod := range pods {
		if pod.known.NodeSelector[paddock.ClusterKey] != "" {
			return true
		}
	}
	return false
}
