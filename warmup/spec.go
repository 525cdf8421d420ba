package warmup

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:generate=true

// Spec is a command that fills a cache. Each attempt starts in an empty directory, and workloads see
// only what a successful one has left. An edit, or a change to what it reads, makes a new version.
type Spec struct {
	// Name is a DNS label.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Image is the container's.
	Image string `json:"image"`
	// Command replaces the image's entry point. It is passed on verbatim: there is
	// no shell, and no expansion of variables.
	// +optional
	// +listType=atomic
	Command []string `json:"command,omitempty"`
	// Launcher goes before Command, and runs it. It is in no custom resource, and no part of the
	// step's fingerprint, so a library can mend a command without warming every node again.
	Launcher []string `json:"-"`
	// Env is as in a container, with references to Secrets and ConfigMaps.
	// Values are passed on verbatim.
	// +optional
	// +listType=atomic
	Env []corev1.EnvVar `json:"env,omitempty"`
	// Files are mounted read-only.
	// +optional
	// +listType=atomic
	Files []Files `json:"files,omitempty"`
	// IgnoreChanges names ConfigMaps and Secrets of Env and Files that are only credentials.
	// A change to the contents of any other makes a new version.
	// +optional
	// +listType=atomic
	IgnoreChanges []string `json:"ignoreChanges,omitempty"`
	// Refresh makes a new version whenever it changes, as for content behind a tag or a URL.
	// +optional
	Refresh string `json:"refresh,omitempty"`
	// Fill is EachNode, the default, or Once: one node runs the command, and the others copy what it has left. Auto is
	// Once on a platform that can copy, and otherwise EachNode. A platform with no agent image refuses Once. A copy keeps
	// owners, modes, times and links, and leaves out sockets, pipes, extended attributes, and setuid and setgid bits.
	// +optional
	// +kubebuilder:validation:Enum=EachNode;Once;Auto
	Fill Fill `json:"fill,omitempty"`
	// MountPath is where the command, and later the workload, finds the cache. It is absolute, and differs for each
	// warm-up.
	MountPath string `json:"mountPath"`
	// RunAsUser runs the command and owns the directory. It cannot be 0. The default is 65532, or another user if
	// admission demands one, who may then only write through group 0: set it for a command that must own the directory, as
	// tar may.
	// +optional
	// +kubebuilder:validation:Minimum=1
	RunAsUser *int64 `json:"runAsUser,omitempty"`
	// Resources replace the defaults: requests of 10m CPU and 16Mi, and limits of 1 CPU and 512Mi.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// ServiceAccountName gives the command that account's token. By default it has none.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Timeout ends one attempt on one node, and also one copy from another node. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Keep leaves the cache on each node for this long after its release, for the next cluster of the same namespace. The
	// platform caps it, at 7d by default.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Keep *metav1.Duration `json:"keep,omitempty"`
	// Size is how much disk the cache needs. A node with less free does not start the warm-up. Kept caches are first
	// deleted to make room, the least recently used first, if that would be enough. Add the kubelet's eviction threshold
	// to a size that comes near the disk's. It is no limit on what the command writes.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
	// Parallelism is how many nodes run the command at once. The default is all.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	Parallelism int32 `json:"parallelism,omitempty"`
}

// Fill says which nodes run a warm-up's command.
type Fill string

// The ways to fill a cache.
const (
	EachNode Fill = "EachNode"
	// Once suits a command whose result is the same for every node. It needs a [Relay].
	Once Fill = "Once"
	// Auto is Once where there is a [Relay], and otherwise EachNode.
	Auto Fill = "Auto"
)

// Files mounts a ConfigMap or a Secret of the tenant's namespace as a directory.
type Files struct {
	// ConfigMap excludes Secret.
	// +optional
	ConfigMap string `json:"configMap,omitempty"`
	// Secret excludes ConfigMap.
	// +optional
	Secret string `json:"secret,omitempty"`
	// MountPath is absolute.
	MountPath string `json:"mountPath"`
}

// Scratch is a directory on each node that the tenant's pods may write to. It is wiped on release.
type Scratch struct {
	// Name is a DNS label, and differs from those of the warm-ups.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// MountPath is where a placed pod finds it.
	MountPath string `json:"mountPath"`
}
