package warmup_test

import (
	"fmt"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

func ExampleSpec() {
	spec := lifecycle.Spec{
		Nodes: lifecycle.Nodes{Names: []string{"node-1"}},
		Warmups: []warmup.Spec{{
			Name:      "models",
			Image:     "example.com/tools:1",
			Command:   []string{"fetch", "--key", "/keys/token", "/cache"},
			MountPath: "/cache",
			Files:     []warmup.Files{{Secret: "bucket", MountPath: "keys"}},
		}},
	}
	for _, fault := range spec.Validate(nil) {
		fmt.Println(fault.Field)
	}
	// Output: warmups[0].files[0].mountPath
}
