package standalone

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// merge returns the user's template, completed with Paddock's, whose one container
// runs Spark and stays the first. The user's settings win, except for the marks.
func merge(own, base corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	out := *own.DeepCopy()
	out.Labels, out.Annotations = overwritten(out.Labels, base.Labels), overwritten(out.Annotations, base.Annotations)

	pod, main := &out.Spec, base.Spec.Containers[0]
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == main.Name }); i >= 0 {
		main = mergeContainer(pod.Containers[i], main)
		pod.Containers = slices.Delete(pod.Containers, i, i+1)
	}
	pod.Containers = slices.Insert(pod.Containers, 0, main)
	pod.Volumes = joined(base.Spec.Volumes, pod.Volumes, func(v corev1.Volume) string { return v.Name })
	pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, base.Spec.AutomountServiceAccountToken)
	pod.EnableServiceLinks = cmp.Or(pod.EnableServiceLinks, base.Spec.EnableServiceLinks)
	pod.ImagePullSecrets = joined(base.Spec.ImagePullSecrets, pod.ImagePullSecrets, func(s corev1.LocalObjectReference) string { return s.Name })
	pod.TopologySpreadConstraints = joined(base.Spec.TopologySpreadConstraints, pod.TopologySpreadConstraints,
		func(c corev1.TopologySpreadConstraint) string { return c.TopologyKey })

	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			setProbeDefaults(probe)
		}
	}
	return out
}

func mergeContainer(own, base corev1.Container) corev1.Container {
	if len(own.Command) == 0 {
		own.Command = base.Command
	}
	own.Image = cmp.Or(own.Image, base.Image)
	own.ImagePullPolicy = cmp.Or(own.ImagePullPolicy, base.ImagePullPolicy)
	own.ReadinessProbe = cmp.Or(own.ReadinessProbe, base.ReadinessProbe)
	own.TerminationMessagePolicy = cmp.Or(own.TerminationMessagePolicy, base.TerminationMessagePolicy)
	own.Resources.Requests, own.Resources.Limits = base.Resources.Requests, base.Resources.Limits
	own.Resources.Claims = joined(base.Resources.Claims, own.Resources.Claims, func(c corev1.ResourceClaim) string { return c.Name })
	own.Env = joined(base.Env, own.Env, func(v corev1.EnvVar) string { return v.Name })
	own.Ports = joined(base.Ports, own.Ports, func(p corev1.ContainerPort) string { return p.Name })
	own.VolumeMounts = joined(base.VolumeMounts, own.VolumeMounts, func(m corev1.VolumeMount) string { return m.MountPath })
	return own
}

// joined returns the items of base that own does not replace, and then own.
func joined[T any](base, own []T, key func(T) string) []T {
	kept := slices.DeleteFunc(slices.Clone(base), func(b T) bool {
		return slices.ContainsFunc(own, func(o T) bool { return key(o) == key(b) })
	})
	return append(kept, own...)
}

func overwritten(own, marks map[string]string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, own)
	maps.Copy(out, marks)
	return out
}

// setProbeDefaults does what the API server would, which would otherwise look like drift.
func setProbeDefaults(p *corev1.Probe) {
	if p == nil {
		return
	}
	p.TimeoutSeconds = cmp.Or(p.TimeoutSeconds, 1)
	p.PeriodSeconds = cmp.Or(p.PeriodSeconds, 10)
	p.SuccessThreshold = cmp.Or(p.SuccessThreshold, 1)
	p.FailureThreshold = cmp.Or(p.FailureThreshold, 3)
}
