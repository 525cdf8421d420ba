package kubecheck

import (
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/nodetask"
)

// checkPod has no node selector: checks also run on idle and quarantined nodes.
// NODE_NAME and the given variables replace those of the definition.
func checkPod(def *check.Pod, node string, given ...corev1.EnvVar) *corev1.Pod {
	given = slices.Concat([]corev1.EnvVar{{Name: "NODE_NAME", Value: node}}, given)
	env := slices.DeleteFunc(slices.Clone(def.Env), func(own corev1.EnvVar) bool {
		return slices.ContainsFunc(given, func(v corev1.EnvVar) bool { return v.Name == own.Name })
	})
	c := corev1.Container{
		Name: nodetask.MainContainer, Image: def.Image, Command: def.Command,
		Env:             append(env, given...),
		Resources:       nodetask.Resources(def.Resources),
		SecurityContext: unprivileged(),
	}
	if def.Privileged {
		c.SecurityContext = &corev1.SecurityContext{Privileged: ptr.To(true)}
	}
	spec := corev1.PodSpec{ImagePullSecrets: nodetask.PullSecrets(def.PullSecrets)}
	if def.HostNetwork {
		spec.HostNetwork, spec.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet
	}
	for i, mount := range def.HostMounts {
		name := "host-" + strconv.Itoa(i)
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: mount.HostPath},
		}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mount.MountPath, ReadOnly: !mount.Writable})
	}
	for i, template := range def.ResourceClaimTemplates {
		name := "devices-" + strconv.Itoa(i)
		spec.ResourceClaims = append(spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &template})
		c.Resources.Claims = append(slices.Clip(c.Resources.Claims), corev1.ResourceClaim{Name: name})
	}
	spec.Containers = []corev1.Container{c}
	return &corev1.Pod{Spec: spec}
}

// singlePod is the pod of a check that runs on one node. One that keeps to the small
// default resources needs no more shared memory, and so has no volume that would stop kubectl drain.
func singlePod(def *check.Pod, node string) *corev1.Pod {
	pod := checkPod(def, node)
	if def.Resources != nil {
		addSharedMemory(pod)
	}
	return pod
}

// addSharedMemory lets /dev/shm grow to the pod's memory, unless the definition mounts its own. A
// runtime gives it 64 MiB, which is too little for NCCL, so that a healthy node would fail.
func addSharedMemory(pod *corev1.Pod) {
	const name, dir = "shm", "/dev/shm"
	c := &pod.Spec.Containers[0]
	for _, mount := range c.VolumeMounts {
		if at := path.Clean(mount.MountPath); at == dir || at == path.Dir(dir) {
			return
		}
	}
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}})
}

func unprivileged() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: ptr.To(false),
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
