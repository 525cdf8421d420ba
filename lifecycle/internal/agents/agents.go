// Package agents names the DaemonSets that the guard refuses, for a cluster's status and for the pool's.
package agents

import (
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Problems returns one for each DaemonSet among the refused pods, at the node of its first.
func Problems(refused []isolation.Pod) []base.Problem {
	var notes base.Notes
	named := map[string]bool{}
	for _, pod := range refused {
		if agent := pod.Namespace + "/" + pod.Controller; !named[agent] {
			named[agent] = true
			notes.Report(pod.Node, step.Guard, reason.AgentRefused, fmt.Sprintf(
				"the guard refuses pod %s, of %s; if that namespace is the platform's and no tenant's, an administrator can label it %s=true",
				pod, pod.Controller, paddock.ExemptLabel))
		}
	}
	return notes.Problems
}
