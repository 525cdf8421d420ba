// Package prepull gets images onto nodes before workloads need them.
//
// Package kubepull implements [ImageWarmer] with one pod for each node, and
// package prepulltest tests any other implementation.
package prepull

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
)

// Step is the [paddock.TaskKey.Step] of a pull.
const Step = "PrePull"

// ImageWarmer pulls images onto nodes.
type ImageWarmer interface {
	// Observe returns the owner's tasks, in any order. For an owner with only a
	// Manager it returns all of that manager's. A pull that fails in a way that
	// may pass stays running, with the reason.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	// Start begins a pull. The task is aborted, and does nothing, if the node
	// lacks the owner's label by then. It may return a [paddock.RefusedError].
	Start(ctx context.Context, r Request) error
	// Remove stops a task and forgets it. An unknown key is no error.
	Remove(ctx context.Context, key paddock.TaskKey) error
}

// Request asks for images on one node.
type Request struct {
	paddock.TaskRequest
	// Images are sorted and distinct.
	Images      []string
	PullPolicy  corev1.PullPolicy
	PullSecrets []string
}

// +kubebuilder:object:generate=true

// Spec says which images each node holds before it opens.
type Spec struct {
	// Images are given by tag or digest. They need no shell.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Images []string `json:"images,omitempty"`
	// PullPolicy is IfNotPresent by default.
	// +optional
	// +kubebuilder:validation:Enum=IfNotPresent;Always
	PullPolicy corev1.PullPolicy `json:"pullPolicy,omitempty"`
	// PullSecrets name Secrets in the tenant's namespace. Warm-ups use them too.
	// +optional
	// +listType=atomic
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// Refresh is any text. Each new value pulls the tags again on every node,
	// and while it is set the pull policy is Always.
	// +optional
	Refresh string `json:"refresh,omitempty"`
	// Timeout ends one attempt on one node. The default is 30m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Parallelism is how many nodes pull at once, not counting those in back-off. The default is 100.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	Parallelism int32 `json:"parallelism,omitempty"`
}
