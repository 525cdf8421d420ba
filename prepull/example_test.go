package prepull_test

import (
	"fmt"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
)

func ExampleSpec() {
	spec := lifecycle.Spec{
		Nodes: lifecycle.Nodes{Names: []string{"node-1"}},
		PrePull: prepull.Spec{
			Images:      []string{"example.com/etl:1", "example.com/ETL:1"},
			PullSecrets: []string{"registry"},
			Refresh:     "release-42", // Change it to pull the tags again.
		},
	}
	for _, fault := range spec.Validate(nil) {
		fmt.Println(fault.Field)
	}
	// Output: prePull.images[1]
}
