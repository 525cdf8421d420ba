package kueue_test

import (
	"fmt"

	"github.com/paddock/paddock/allocator/queue/kueue"
)

// These go into the ClusterRole of a program that lets Kueue decide.
func ExampleRules() {
	for _, rule := range kueue.Rules() {
		fmt.Println(rule.APIGroups, rule.Resources, rule.Verbs)
	}
	// Output:
	// [paddock.dev] [tickets] [list watch create patch delete]
	// [kueue.x-k8s.io] [workloads] [list watch create patch delete]
	// [kueue.x-k8s.io] [workloads/status] [patch]
	// [kueue.x-k8s.io] [resourceflavors] [list watch]
}
