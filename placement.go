package paddock

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// +kubebuilder:object:generate=true

// Placement is what a workload needs to land on a cluster's nodes.
type Placement struct {
	// NodeSelector keeps the workload on the cluster's nodes.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations let it pass the fence of those that are open.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// ServiceAccountName has the rights that the platform gives the tenant.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// PullSecrets are those with which the images were pulled. From Kubernetes 1.35
	// on, a pod that lacks them may not use a private image that its node has.
	// +optional
	// +listType=atomic
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// AccountSecrets has the other pull secrets of the namespace's ServiceAccounts, by
	// account. Kubernetes gives those only to a pod that lists none, so they go with PullSecrets.
	// +optional
	AccountSecrets map[string][]string `json:"accountSecrets,omitempty"`
	// Caches has one entry for each warm-up.
	// +optional
	// +listType=atomic
	Caches []Cache `json:"caches,omitempty"`
	// Scratch has the directories that pods may write to.
	// +optional
	// +listType=atomic
	Scratch []Cache `json:"scratch,omitempty"`
}

// Cache is a warm-up's directory, or a scratch one. Each pod that mounts the claim sees its own node's.
type Cache struct {
	// Name is the one in the spec.
	Name string `json:"name"`
	// ClaimName is a PersistentVolumeClaim in the tenant's namespace.
	ClaimName string `json:"claimName"`
	// MountPath is where a placed pod finds the directory.
	MountPath string `json:"mountPath"`
}

// Apply places a pod on the cluster and mounts each cache read-only, and each scratch
// directory writable, in each of its containers. It keeps what the pod already has: other selectors and
// tolerations, its own service account and pull secrets, and its own mount at a cache's path.
// Applying twice changes nothing more.
func (p Placement) Apply(pod *corev1.PodSpec) {
	for key, value := range p.NodeSelector {
		if pod.NodeSelector == nil {
			pod.NodeSelector = map[string]string{}
		}
		pod.NodeSelector[key] = value
	}
	for _, t := range p.Tolerations {
		if !slices.ContainsFunc(pod.Tolerations, func(have corev1.Toleration) bool { return have.MatchToleration(&t) }) {
			pod.Tolerations = append(pod.Tolerations, t)
		}
	}
	if pod.ServiceAccountName == "" && pod.DeprecatedServiceAccount == "" {
		pod.ServiceAccountName = p.ServiceAccountName
	}
	p.addPullSecrets(pod)
	for _, cache := range p.Caches {
		cache.mount(pod, true)
	}
	for _, scratch := range p.Scratch {
		scratch.mount(pod, false)
	}
}

func (p Placement) addPullSecrets(pod *corev1.PodSpec) {
	names := p.PullSecrets
	if len(pod.ImagePullSecrets) == 0 {
		account := cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
		names = slices.Concat(p.AccountSecrets[account], names)
	}
	for _, name := range names {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
}

func (c Cache) mount(pod *corev1.PodSpec, readOnly bool) {
	// With a subpath, the kubelet looks for the directory whenever a container starts. Without
	// one, the runtime would make an empty directory for a container that restarts while it is missing.
	mount := corev1.VolumeMount{Name: c.addVolume(pod), MountPath: c.MountPath, SubPath: ".", ReadOnly: readOnly}
	addMount(pod.InitContainers, mount)
	addMount(pod.Containers, mount)
}

// addVolume returns the name of the pod's volume for the cache. The name is
// Paddock's, so a volume that has it is left from an earlier placement.
func (c Cache) addVolume(pod *corev1.PodSpec) string {
	volume := corev1.Volume{Name: "paddock-cache-" + c.Name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.ClaimName},
	}}
	for i, have := range pod.Volumes {
		// The kubelet never starts a pod that names one claim in two volumes.
		if have.PersistentVolumeClaim != nil && have.PersistentVolumeClaim.ClaimName == c.ClaimName {
			return have.Name
		}
		if have.Name == volume.Name {
			pod.Volumes[i] = volume
			return volume.Name
		}
	}
	pod.Volumes = append(pod.Volumes, volume)
	return volume.Name
}

func addMount(containers []corev1.Container, mount corev1.VolumeMount) {
	for i := range containers {
		c := &containers[i]
		if !slices.ContainsFunc(c.VolumeMounts, func(have corev1.VolumeMount) bool { return have.MountPath == mount.MountPath }) {
			c.VolumeMounts = append(c.VolumeMounts, mount)
		}
	}
}
