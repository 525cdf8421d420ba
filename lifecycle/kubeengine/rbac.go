package kubeengine

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/paddock/paddock/allocator/provision/karpenter"
	"github.com/paddock/paddock/allocator/provision/kubeledger"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/allocator/queue/kueue"
	"github.com/paddock/paddock/allocator/reservation/kubereservation"
)

// These markers grant the Rules of all options that need no other software, so
// not those for Kueue and Karpenter. A test keeps the two in step.

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=nodes/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumes;persistentvolumeclaims,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=events,verbs=list
// +kubebuilder:rbac:groups="",resources=configmaps;secrets,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=list;watch
// +kubebuilder:rbac:groups=resource.k8s.io,resources=deviceclasses;resourceclaims;resourceslices,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=paddock.dev,resources=nodeinventories,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update;delete,namespace=paddock-system
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=paddock-system
// +kubebuilder:rbac:groups="",resources=secrets,verbs=create,namespace=paddock-system
// +kubebuilder:rbac:groups="",resources=pods/log,verbs=get,namespace=paddock-system
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingadmissionpolicies;validatingadmissionpolicybindings,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames="*",verbs=get
// +kubebuilder:rbac:groups=paddock.dev,resources=tickets,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups=paddock.dev,resources=queues,verbs=list;watch
// +kubebuilder:rbac:groups=paddock.dev,resources=reservations,verbs=list;watch
// +kubebuilder:rbac:groups=paddock.dev,resources=reservations/status,verbs=patch

// IsNamespaced reports whether one of the [Rules] is needed only in Paddock's namespace, and not cluster-wide.
func IsNamespaced(rule rbacv1.PolicyRule) bool {
	isOn := func(resource string) bool { return slices.Equal(rule.Resources, []string{resource}) }
	return isOn("leases") || isOn("secrets") || isOn("pods/log") || isOn("configmaps") && len(rule.ResourceNames) == 0
}

// Rules returns the rights that an engine with these options and none of your own backends needs. Where
// settings are published, give it the options of [Resolve]. The engine's account must also hold the
// rights that it gives to tenants.
func Rules(opts Options) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	allow := func(group, resources, reads, writes string, names ...string) {
		verbs := strings.Fields(reads)
		if !opts.ReadOnly {
			verbs = append(verbs, strings.Fields(writes)...)
		}
		if len(verbs) > 0 {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names, Verbs: verbs})
		}
	}
	allow("", "nodes", "list watch", "patch")
	allow("", "nodes/status", "", "patch")
	allow("", "pods", "list watch", "create delete")
	allow("", "pods/eviction", "", "create")
	allow("", "pods/status", "", "patch")
	allow("", "namespaces", "list watch", "create update delete")
	allow("", "serviceaccounts", "get list watch", "create update delete")
	allow(rbacv1.GroupName, "roles rolebindings", "get list watch", "create update delete")
	allow("", "persistentvolumes persistentvolumeclaims", "get list watch", "create patch delete")
	allow("", "events", "list", "")
	// Only those that a warm-up names are read, each by its name.
	allow("", "configmaps secrets", "list watch", "")
	// Autoscaling reads these, and only once a pod waits whose fit depends on them. The guard lists DaemonSets too.
	allow("apps", "daemonsets", "list watch", "")
	allow("storage.k8s.io", "storageclasses", "list watch", "")
	allow("resource.k8s.io", "deviceclasses resourceclaims resourceslices", "list watch", "")
	if !opts.OwnerKind.Empty() {
		allow("", "events", "", "create patch")
	}
	if opts.Store == StoreInventory {
		allow("paddock.dev", "nodeinventories", "list watch", "patch")
	}
	allow("", "configmaps", "get list watch", "create update delete")
	allow("coordination.k8s.io", "leases", "", "get create update")
	if opts.AgentImage != "" {
		// The key of each transfer between nodes, and its progress.
		allow("", "secrets", "", "create")
		allow("", "pods/log", "", "get")
	}
	if !opts.NoGuard {
		allow("admissionregistration.k8s.io", "validatingadmissionpolicies validatingadmissionpolicybindings", "get list watch", "create update")
		// The API server asks this of whoever makes ConfigMaps a policy's
		// parameters. The star is a literal name, so it opens none.
		allow("", "configmaps", "", "get", "*")
	}
	optional := kubequeue.Rules()
	if opts.Queue == QueueKueue {
		optional = kueue.Rules()
	}
	optional = append(optional, kubereservation.Rules()...)
	if opts.KarpenterNodeClaim != nil {
		optional = slices.Concat(optional, karpenter.Rules(), kubeledger.Rules())
	}
	for _, rule := range optional {
		if opts.ReadOnly {
			rule.Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb != "list" && verb != "watch" })
		}
		// The rule on ConfigMaps above covers all that these need in Paddock's namespace.
		if len(rule.Verbs) > 0 && !IsNamespaced(rule) {
			rules = append(rules, rule)
		}
	}
	return rules
}
