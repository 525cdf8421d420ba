package place

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// References returns what a placed object needs in the cluster's namespace, beyond what the placement brings.
func (c *Cluster) References(obj *unstructured.Unstructured, lookup workload.Lookup) (all []spark.Reference, err error) {
	if IsSpark(obj) {
		return spark.References(obj, c.Placement)
	}
	pods, err := c.podsOf(obj, lookup)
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
			if workload.IsFixed(ref.Name) && !slices.Contains(all, ref) {
				all = append(all, ref)
			}
		}
	}
	return all, nil
}

// Lacks says what to do about a reference that the cluster's namespace does not have.
func (c *Cluster) Lacks(r spark.Reference) string {
	remedy := "create it there"
	if r.Kind == "ServiceAccount" {
		remedy = fmt.Sprintf("set spec.serviceAccountName of cluster %q to %s, or name none to get the cluster's", c.Name, r.Name)
	}
	return fmt.Sprintf("namespace %q has no %s %q; %s", c.Namespace, r.Kind, r.Name, remedy)
}

// IsPlaced reports whether a pod of an object of a built-in kind selects some cluster's nodes.
func IsPlaced(obj *unstructured.Unstructured) bool {
	pods, _ := new(Cluster).podsOf(obj, nil) // One that cannot be read was not placed.
	for _, pod := range pods {
		if pod.known.NodeSelector[paddock.ClusterKey] != "" {
			return true
		}
	}
	return false
}
