package check

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase sums up a check over all nodes.
type Phase string

// The phases of a check.
const (
	// PhaseInProgress means that a run is under way and no node has failed.
	PhaseInProgress Phase = "InProgress"
	// PhaseComplete means that nothing is running and no node has failed.
	PhaseComplete Phase = "Complete"
	// PhaseDegraded means that some nodes failed or gave no verdict.
	PhaseDegraded Phase = "Degraded"
	// PhaseFailed means that the definition is refused, or that every node of the pool failed or gave no verdict.
	PhaseFailed Phase = "Failed"
)

// The types of the conditions in a [Status].
const (
	// ConditionAccepted is false while the definition is refused.
	ConditionAccepted = "Accepted"
	// ConditionBudgetExhausted is true while the pool's budget holds back a reaction to this check.
	ConditionBudgetExhausted = "BudgetExhausted"
)

// +kubebuilder:object:generate=true

// Status is how a check stands.
type Status struct {
	// Phase is InProgress while a run is under way and no node has failed, and Complete once none is. It is Degraded if
	// some nodes have failed or gave no verdict, and Failed if all have or the definition is refused.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// LastRunTime is when the latest run on any node ended.
	// +optional
	LastRunTime *metav1.Time `json:"lastRunTime,omitempty"`
	// LastRunID is that run's pod or job.
	// +optional
	LastRunID string `json:"lastRunID,omitempty"`
	// FailedNodes counts the nodes that have not passed since they last failed.
	// +optional
	FailedNodes int32 `json:"failedNodes,omitempty"`
	// Failures are the latest runs that did not pass and the broken links, at most 10.
	// +optional
	// +listType=atomic
	Failures []Failure `json:"failures,omitempty"`
	// Conditions are Accepted and BudgetExhausted.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Failure is a node that did not pass.
type Failure struct {
	// Node is its name.
	Node string `json:"node"`
	// Verdict is Fail or Inconclusive.
	Verdict Verdict `json:"verdict"`
	// Message is the end of the run's output, or the reason that there is none.
	// +optional
	Message string `json:"message,omitempty"`
}
