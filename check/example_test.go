package check_test

import (
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
)

// A platform whose checks never change gives the engine a fixed source.
func ExampleFixed() {
	source := check.Fixed{
		{Name: "gpu", Spec: check.Spec{
			Pod:       &check.Pod{Image: "example.com/diag:1", Command: []string{"diag"}},
			Required:  true,
			Reactions: check.Reactions{SetCondition: true, Quarantine: true},
		}},
		{Name: "fabric", Spec: check.Spec{Slurm: &check.Slurm{Script: "#!/bin/sh\nibstat"}}},
		{Name: "fans", Spec: check.Spec{Custom: &check.Custom{Backend: "redfish"}}},
	}
	for _, d := range source {
		fmt.Println(d.Name, "runs on", d.Backend())
	}
	// Output:
	// gpu runs on pod
	// fabric runs on slurm
	// fans runs on redfish
}

func ExampleVerdictOf() {
	for _, state := range []paddock.TaskState{paddock.TaskDone, paddock.TaskFailed, paddock.TaskAborted} {
		fmt.Println(state, check.VerdictOf(paddock.Task{State: state}))
	}
	// Output:
	// Done Pass
	// Failed Fail
	// Aborted Inconclusive
}
