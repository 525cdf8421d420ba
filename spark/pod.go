package spark

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup/ivy"
)

// PodOptions adjust the pods that this package places.
type PodOptions struct {
	// RunAsUser is the image's user, for a pod that names none. The default is
	// 185. The official images give theirs by name, which the kubelet cannot verify.
	RunAsUser int64
}

var errNoPlacement = errors.New("the placement selects no nodes; take it from the status of a cluster that is Ready")

// PlacePod applies the placement to a pod that runs Spark. It also sets what the
// restricted Pod Security level demands, wherever the pod has no setting of its own.
func PlacePod(pod *corev1.PodSpec, p paddock.Placement, opts PodOptions) {
	p.Apply(pod)

	sc := orNew(&pod.SecurityContext)
	setDefault(&sc.RunAsUser, cmp.Or(opts.RunAsUser, ivy.DefaultUser))
	setDefault(&sc.SeccompProfile, corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	root := *sc.RunAsUser == 0
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			c := orNew(&containers[i].SecurityContext)
			// A container that asks for root wants root's powers.
			if user := cmp.Or(c.RunAsUser, sc.RunAsUser); *user == 0 {
				root = true
				continue
			}
			privileged := c.Privileged != nil && *c.Privileged
			if !privileged && c.Capabilities == nil {
				c.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
			}
			if !privileged && !slices.ContainsFunc(c.Capabilities.Add, isSysAdmin) {
				setDefault(&c.AllowPrivilegeEscalation, false)
			}
		}
	}
	if !root {
		setDefault(&sc.RunAsNonRoot, true)
	}
}

// isSysAdmin reports the capability with which Kubernetes always allows escalation.
func isSysAdmin(c corev1.Capability) bool {
	return strings.TrimPrefix(string(c), "CAP_") == "SYS_ADMIN"
}

// placeRole places a driver's or an executor's template. Spark uses the container
// that the conf names, or else the first, and makes a bare one if there is none.
func placeRole(pod *corev1.PodSpec, r role, conf Conf, p paddock.Placement, opts PodOptions) {
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{Name: cmp.Or(conf.get(r.key("podTemplateContainerName")), r.container())}}
	}
	PlacePod(pod, p, opts)
}

// placeKeys changes the keys that would undo a placed template, or that need more than the driver's rights.
func (c Conf) placeKeys(p paddock.Placement) {
	for label := range p.NodeSelector {
		delete(c, "spark.kubernetes.node.selector."+label)
		for _, r := range roles {
			delete(c, r.key("node.selector."+label))
		}
	}
	if !c.managesClaims() {
		c.setDefault(keyOwnClaims, "false")
		c.setDefault(keyReuseClaims, "false")
	}
}

func orNew[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func setDefault[T any](p **T, value T) {
	if *p == nil {
		*p = &value
	}
}
