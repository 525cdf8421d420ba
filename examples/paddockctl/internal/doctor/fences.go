package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation/kubeisolation"
)

const (
	// WorkspaceLabel is on the namespaces that clusters own, and on their ServiceAccounts.
	WorkspaceLabel = "paddock.dev/workspace"
	enforceLabel   = "pod-security.kubernetes.io/enforce"
)

// GuardOff says what the platform does without.
func GuardOff() Finding {
	return Finding{Warn, "the guard is off, so any pod that names a claimed node or tolerates its taint runs there", "Leave out --guard=false."}
}

// Agents lists, in full, the namespaces that pass the guard for their DaemonSets.
func Agents(names []string) []Finding {
	if len(names) == 0 {
		return nil
	}
	return []Finding{{
		OK, "exempt from the guard, for the DaemonSets that were there first: " + strings.Join(names, ", "),
		"To shut one out: kubectl label namespace NAME " + paddock.ExemptLabel + "=false",
	}}
}

// Tenants returns the namespaces that a cluster owns or uses, or that a Queue lists.
func Tenants(all []corev1.Namespace, workspaces []corev1.ServiceAccount, queues []unstructured.Unstructured, nodes []allocator.Node) []corev1.Namespace {
	names := sets.New[string]()
	for i := range workspaces {
		names.Insert(workspaces[i].Namespace)
	}
	for _, q := range queues {
		listed, _, _ := unstructured.NestedStringSlice(q.Object, "spec", "namespaces") // The schema admits only strings.
		names.Insert(listed...)
	}
	for i := range nodes {
		names.Insert(nodes[i].Record.Namespace)
	}
	return slices.DeleteFunc(all, func(ns corev1.Namespace) bool {
		return ns.DeletionTimestamp != nil || !names.Has(ns.Name) && ns.Labels[WorkspaceLabel] == ""
	})
}

// HostPaths names the tenants' namespaces whose pods may mount a path of the node. Where no label
// forbids that, the cluster's default or another policy may, so it tries such a pod with dryRun.
func HostPaths(tenants []corev1.Namespace, image string, dryRun func(*corev1.Pod) error) []Finding {
	var findings []Finding
	for i := range tenants {
		name, level := tenants[i].Name, kubeisolation.PodSecurity(tenants[i].Labels[enforceLabel])
		if level == kubeisolation.Baseline || level == kubeisolation.Restricted {
			continue
		}
		// A refusal for another cause, such as a quota, shows nothing.
		if err := dryRun(hostPathPod(name, image)); err != nil && strings.Contains(strings.ToLower(err.Error()), "hostpath") {
			continue
		}
		findings = append(findings, Finding{
			Fail, fmt.Sprintf("the tenant's namespace %s allows hostPath, so its pods can read other tenants' caches", name),
			fmt.Sprintf("kubectl label namespace %s %s=%s --overwrite", name, enforceLabel, kubeisolation.Baseline),
		})
	}
	if len(findings) == 0 {
		return []Finding{{OK, "no tenant's namespace allows hostPath", ""}}
	}
	return findings
}

func hostPathPod(namespace, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "paddock-doctor-"},
		Spec: corev1.PodSpec{
			Volumes:    []corev1.Volume{{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib"}}}},
			Containers: []corev1.Container{{Name: "main", Image: image, VolumeMounts: []corev1.VolumeMount{{Name: "node", MountPath: "/node", ReadOnly: true}}}},
		},
	}
}
