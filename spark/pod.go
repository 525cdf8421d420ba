package spark

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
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
	restrict([]*corev1.PodSecurityContext{orNew(&pod.SecurityContext)}, securityContexts(pod.InitContainers, pod.Containers), opts)
}

// securityContexts returns that of each container, and makes those that are missing.
func securityContexts(lists ...[]corev1.Container) []*corev1.SecurityContext {
	var all []*corev1.SecurityContext
	for _, containers := range lists {
		for i := range containers {
			all = append(all, orNew(&containers[i].SecurityContext))
		}
	}
	return all
}

// restrict fills in the security contexts of one pod. It may end up with any of
// those given, so no default contradicts what any of them asks for.
func restrict(pods []*corev1.PodSecurityContext, containers []*corev1.SecurityContext, opts PodOptions) {
	podIsRoot := slices.ContainsFunc(pods, func(pod *corev1.PodSecurityContext) bool { return isRoot(pod.RunAsUser) })
	hasRoot := podIsRoot
	for _, c := range containers {
		// A container that asks for root wants root's powers.
		if isRoot(c.RunAsUser) || c.RunAsUser == nil && podIsRoot {
			hasRoot = true
			continue
		}
		if c.Privileged != nil && *c.Privileged {
			continue
		}
		setDefault(&c.Capabilities, corev1.Capabilities{Drop: []corev1.Capability{"ALL"}})
		if !slices.ContainsFunc(c.Capabilities.Add, isSysAdmin) {
			setDefault(&c.AllowPrivilegeEscalation, false)
		}
	}
	for _, pod := range pods {
		setDefault(&pod.RunAsUser, cmp.Or(opts.RunAsUser, ivy.DefaultUser))
		setDefault(&pod.SeccompProfile, corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
		if !hasRoot {
			setDefault(&pod.RunAsNonRoot, true)
		}
	}
}

func isRoot(user *int64) bool { return user != nil && *user == 0 }

// isSysAdmin reports the capability with which Kubernetes always allows escalation.
func isSysAdmin(c corev1.Capability) bool {
	return strings.TrimPrefix(string(c), "CAP_") == "SYS_ADMIN"
}

// forRole returns the placement without its ServiceAccount if the job names one for the role
// outside the template. Executors inherit the driver's, and with it often their cloud identity.
func forRole(p paddock.Placement, r role, account func(role) string) paddock.Placement {
	if named := cmp.Or(account(r), account(driver)); named != "" {
		p.ServiceAccountName = ""
		p.PullSecrets = slices.Concat(p.AccountSecrets[named], p.PullSecrets)
	}
	return p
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

// authenticate keeps strangers from a driver's port, which gives the job's whole conf to whoever
// asks as an executor. On Kubernetes, Spark makes the secret itself.
func (c Conf) authenticate() {
	if master := c.get(keyMaster); master == "" || strings.HasPrefix(master, "k8s://") {
		c.setDefault("spark.authenticate", "true")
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
