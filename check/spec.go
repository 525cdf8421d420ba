package check

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Definition is a check with its name, which is a DNS label.
type Definition struct {
	Name string
	Spec
	// Faults are what its source found wrong with it, such as a field that
	// could not be decoded. They refuse it as the engine's own do.
	Faults field.ErrorList
}

// +kubebuilder:object:generate=true
// +kubebuilder:validation:XValidation:rule="[has(self.pod), has(self.slurm), has(self.custom), has(self.condition)].exists_one(x, x)",message="set exactly one of pod, slurm, custom and condition"

// Spec says what a check runs, when, and what follows from a fail.
type Spec struct {
	// Pod runs the check as a pod on the node.
	// +optional
	Pod *Pod `json:"pod,omitempty"`
	// Slurm runs the check as a Slurm job on the node.
	// +optional
	Slurm *Slurm `json:"slurm,omitempty"`
	// Custom runs the check on a backend of the platform's own.
	// +optional
	Custom *Custom `json:"custom,omitempty"`
	// Condition runs nothing, and takes its verdict from a condition that another tool sets on the Node. It excludes
	// Every, ValidFor, Group and AfterRelease.
	// +optional
	Condition *NodeCondition `json:"condition,omitempty"`
	// Group runs the check on several nodes together, to test what lies between them.
	// +optional
	Group *Group `json:"group,omitempty"`
	// Required applies the check to the clusters of every manager and, with Every or Condition, to idle nodes.
	// +optional
	Required bool `json:"required,omitempty"`
	// When lists the moments at which it runs. The default is BeforeOpen, unless Every is set. BeforeOpen runs before the
	// pull, once for each claim and boot, and keeps the node closed until it passes. It is repeated after 2s, doubling up
	// to 5m. AfterRelease runs after the wipe, and any verdict lets the release go on, an inconclusive one after a second
	// try.
	// +optional
	// +listType=set
	When []When `json:"when,omitempty"`
	// Every repeats it on open and idle nodes, spread over the interval. At least 1s. At most 100 run at once on nodes
	// that no cluster holds. Runs go on while a node is cordoned, but not while it is not ready.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Every *metav1.Duration `json:"every,omitempty"`
	// OnlyWhenEmpty holds back a repeat while a workload is on the node.
	// +optional
	OnlyWhenEmpty bool `json:"onlyWhenEmpty,omitempty"`
	// Timeout makes a run inconclusive, counting its wait to start. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// ValidFor lets a pass on the node's current boot stand for BeforeOpen, for this long. By default each claim needs its
	// own. On standby a pass stands anyway, and with this the check runs again before it lapses, unless it is a group
	// check.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	ValidFor *metav1.Duration `json:"validFor,omitempty"`
	// Reactions follow from a fail, within the pool's budget.
	// +optional
	Reactions Reactions `json:"reactions,omitzero"`
	// RecoverAfter is how many passes in a row end a quarantine. The default is 3. An inconclusive run starts the count
	// again. In quarantine a check with no interval runs after 10s, growing to 5m.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	RecoverAfter int32 `json:"recoverAfter,omitempty"`
	// Repair is tried rung by rung on a node that the check has quarantined, once it is empty. It needs
	// Reactions.Quarantine.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Repair []Rung `json:"repair,omitempty"`
}

// +kubebuilder:object:generate=true

// NodeCondition is a check that fails once a Node has had a condition for long enough. After that it passes
// only when the condition has the opposite status: one that is Unknown or missing is no recovery.
type NodeCondition struct {
	// Type is the condition's, such as KernelDeadlock. For Ready, use a cluster's nodes.replaceAfter instead.
	// +kubebuilder:validation:MaxLength=316
	Type string `json:"type"`
	// Status is the one that means a fault. The default is True.
	// +optional
	// +kubebuilder:validation:Enum="True";"False";Unknown
	Status corev1.ConditionStatus `json:"status,omitempty"`
	// For is how long it must have lasted. The default is no time. It counts from the condition's lastTransitionTime, or
	// from when Paddock first saw that status if that is earlier. A condition that goes and comes back while no manager
	// runs counts as having lasted.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	For *metav1.Duration `json:"for,omitempty"`
}

// Group says how nodes are tested together. Each run gets RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT,
// and the same under the names that torchrun reads.
type Group struct {
	// Size is how many nodes one run takes.
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=64
	Size int32 `json:"size"`
	// TopologyKey is a label. Nodes are first tested within its domains, and then across them.
	// +optional
	TopologyKey string `json:"topologyKey,omitempty"`
	// IfAlone says what becomes of a node for which there is no partner. The default is Wait.
	// +optional
	IfAlone IfAlone `json:"ifAlone,omitempty"`
}

// +kubebuilder:validation:Enum=Wait;Open

// IfAlone is what becomes of a node that a group check has no partner for.
type IfAlone string

// The choices.
const (
	// Wait keeps it from its cluster until there is one.
	Wait IfAlone = "Wait"
	// Open lets it open untested.
	Open IfAlone = "Open"
)

// +kubebuilder:validation:Enum=BeforeOpen;AfterRelease

// When is a moment in a node's life.
type When string

// The moments at which a check can run.
const (
	// BeforeOpen keeps a node closed until the check has passed.
	BeforeOpen When = "BeforeOpen"
	// AfterRelease runs once, after the wipe and before the node is idle.
	AfterRelease When = "AfterRelease"
)

// Reactions say what to do about a node that failed.
type Reactions struct {
	// SetCondition gives the Node the condition paddock.dev/NAME with the status False, until the next pass or the end of
	// its quarantine.
	// +optional
	SetCondition bool `json:"setCondition,omitempty"`
	// Quarantine closes, drains and wipes the node, and sets it aside.
	// +optional
	Quarantine bool `json:"quarantine,omitempty"`
}

// +kubebuilder:object:generate=true

// Pod is a check that passes if its container exits with 0, and fails on any other exit.
type Pod struct {
	// Image is the container's.
	Image string `json:"image"`
	// Command replaces the image's entry point. It is passed on verbatim.
	// +optional
	// +listType=atomic
	Command []string `json:"command,omitempty"`
	// Env is as in a container. NODE_NAME is always set.
	// +optional
	// +listType=atomic
	Env []corev1.EnvVar `json:"env,omitempty"`
	// Resources, such as GPUs, replace the defaults: requests of 10m CPU and 16Mi, and limits of 1 CPU and 512Mi. With
	// them, or in a group, /dev/shm is an emptyDir that can grow to the memory limit, as NCCL needs, so kubectl drain
	// needs --delete-emptydir-data during a run.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// ResourceClaimTemplates name ResourceClaimTemplates in Paddock's namespace. The container gets
	// a claim from each, and so the devices that come through dynamic resource allocation.
	// +optional
	// +listType=atomic
	ResourceClaimTemplates []string `json:"resourceClaimTemplates,omitempty"`
	// Privileged gives the container the node's devices and all capabilities.
	// +optional
	Privileged bool `json:"privileged,omitempty"`
	// HostNetwork gives the pod the node's own network.
	// +optional
	HostNetwork bool `json:"hostNetwork,omitempty"`
	// HostMounts show the container paths of the node. The runtime may create a missing path as a directory, so mount a
	// device's parent.
	// +optional
	// +listType=atomic
	HostMounts []HostMount `json:"hostMounts,omitempty"`
	// PullSecrets name Secrets in Paddock's namespace.
	// +optional
	// +listType=atomic
	PullSecrets []string `json:"pullSecrets,omitempty"`
}

// HostMount is a path of the node inside a check's container.
type HostMount struct {
	// HostPath is absolute.
	HostPath string `json:"hostPath"`
	// MountPath is absolute.
	MountPath string `json:"mountPath"`
	// Writable lifts the default, which is read-only.
	// +optional
	Writable bool `json:"writable,omitempty"`
}

// +kubebuilder:object:generate=true

// Slurm is a check that passes if its job ends COMPLETED, and fails if it ends FAILED.
type Slurm struct {
	// Script starts with "#!". Its #SBATCH lines have no effect. It starts in /tmp, and is never requeued. In a group it
	// has at most 120 KiB, and its interpreter reads it from /dev/fd/3.
	Script string `json:"script"`
	// Partition is Slurm's default if empty.
	// +optional
	Partition string `json:"partition,omitempty"`
	// Array, such as "0-3", "1,4", "0-8:2" or "0-7%2", runs the script as an array job on the one node. All tasks must
	// pass. It excludes a group.
	// +optional
	Array string `json:"array,omitempty"`
	// GRES asks each node for generic resources, as in "gpu:8". Where Slurm confines devices, a job sees no others.
	// +optional
	GRES string `json:"gres,omitempty"`
	// Exclusive asks for the whole node, so the job waits until no other runs there.
	// +optional
	Exclusive bool `json:"exclusive,omitempty"`
	// Env is the job's environment, beside a default PATH and NODE_NAME, which is the Kubernetes name.
	// +optional
	Env map[string]string `json:"env,omitempty"`
}

// +kubebuilder:object:generate=true

// Custom is a check for a [Checker] that the platform wrote.
type Custom struct {
	// Backend is the name under which the engine was given the checker.
	Backend string `json:"backend"`
	// Parameters are the checker's to interpret.
	// +optional
	Parameters map[string]string `json:"parameters,omitempty"`
}

// The names of the built-in backends.
const (
	BackendPod   = "pod"
	BackendSlurm = "slurm"
)

// Backend returns the name of the checker that runs the check, or "" if it has none.
func (s *Spec) Backend() string {
	switch {
	case s.Pod != nil:
		return BackendPod
	case s.Slurm != nil:
		return BackendSlurm
	case s.Custom != nil:
		return s.Custom.Backend
	}
	return ""
}
