package v1alpha1_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/inventory/v1alpha1"
)

// A provisioning system adds a machine to the pool with an entry like this.
func Example() {
	manifest, err := yaml.Marshal(v1alpha1.NodeInventory{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeInventory"},
		ObjectMeta: metav1.ObjectMeta{Name: "rack7-slot3", Labels: map[string]string{paddock.PoolLabel: "gpu"}},
		Spec:       v1alpha1.NodeInventorySpec{NodeName: "gpu-7"},
	})
	if err != nil {
		panic(err)
	}
	fmt.Print(string(manifest))
	// Output:
	// apiVersion: paddock.dev/v1alpha1
	// kind: NodeInventory
	// metadata:
	//   labels:
	//     paddock.dev/pool: gpu
	//   name: rack7-slot3
	// spec:
	//   nodeName: gpu-7
}
