package kueue_test

import (
	"fmt"

	"github.com/paddock/paddock/allocator/queue/kueue"
)

// A program that lets Kueue decide needs these. The one on ConfigMaps goes into a Role in Paddock's namespace.
func ExampleRules() {
	for _, rule := range kueue.Rules() {
		fmt.Println(rule.APIGroups, rule.Resources, rule.Verbs)
	}
	// Output:
	// [paddock.dev] [tickets] [list watch create patch delete]
	// [] [configmaps] [list watch update delete]
	// [kueue.x-k8s.io] [workloads] [list watch create patch delete]
	// [kueue.x-k8s.io] [workloads/status] [patch]
	// [kueue.x-k8s.io] [resourceflavors] [list watch]
}
