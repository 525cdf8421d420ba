package check

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
)

// RepairPrefix and a check's name make up the [paddock.TaskKey.Step] of its repairs.
const RepairPrefix = "Repair/"

// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule="has(self.pod) != (has(self.replace) && self.replace)",message="set exactly one of pod and replace"

// Rung is one way to repair a node. Each is tried once for one fault, and the check runs after it.
type Rung struct {
	// Pod is run on the node, as a check's is. It also gets CHECK_NAME and CHECK_MESSAGE.
	// +optional
	Pod *Pod `json:"pod,omitempty"`
	// Reboots says that the pod reboots the node. The rung is over when the node is back, however the pod ends.
	// +optional
	Reboots bool `json:"reboots,omitempty"`
	// Replace gives the machine back to the provisioner that made it. It is the last rung. It is skipped on a machine that
	// Paddock did not buy.
	// +optional
	Replace bool `json:"replace,omitempty"`
	// Timeout ends the wait for the pod, or for the reboot. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// Repairer runs the rungs that have a pod. The engine starts each key at most once.
type Repairer interface {
	// Observe returns the owner's tasks, in any order. For an owner with only a
	// Manager it returns all of that manager's.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	// Start begins a repair. The task is aborted, and does nothing, if by then the node
	// has any cluster's label or another boot ID. It may return a [paddock.RefusedError].
	Start(ctx context.Context, r RepairRequest) error
	// Remove stops a task and forgets it. An unknown key is no error.
	Remove(ctx context.Context, key paddock.TaskKey) error
}

// RepairRequest asks for one rung on one node.
type RepairRequest struct {
	paddock.TaskRequest
	// Check names the check that failed, and Failure is its message.
	Check, Failure string
	// Rung has its defaults filled in.
	Rung Rung
	// BootID is the node's. A kubelet may run a pod again after a reboot, and the repair must not reboot it twice.
	BootID string
}
