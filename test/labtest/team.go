package labtest

// This file has a team that runs labelled jobs, and that has no right but the role edit in its namespace.

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

// Team is a namespace, a Queue of the same name that lists it, and a user.
type Team struct {
	Name       string
	kubeconfig string
}

// NewTeam makes one. limits are fields of its Queue's spec, such as "max: 2". The operator must be installed.
func NewTeam(t testing.TB, name, limits string) Team {
	t.Helper()
	Namespace(t, name)
	ApplyQueue(t, name, fmt.Sprintf("{namespaces: [%s], %s}", name, limits))
	// JobSet and Spark's operator leave it to the administrator to add their kinds to that role.
	Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: %[1]s, name: user}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: %[1]s, name: user}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, namespace: %[1]s, name: user}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: edit-jobs, labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}}
rules: [{apiGroups: [jobset.x-k8s.io, ray.io, kubeflow.org, trainer.kubeflow.org, sparkoperator.k8s.io, example.com], resources: ["*"], verbs: ["*"]}]`, name))
	Eventually(t, "the role edit has all its parts", func() error {
		groups := Kubectl(t, "get", "clusterrole", "edit", "-o", "jsonpath={.rules[*].apiGroups}")
		if !strings.Contains(groups, "paddock.dev") || !strings.Contains(groups, "ray.io") {
			return fmt.Errorf("it has %s", groups)
		}
		return nil
	})
	return Team{Name: name, kubeconfig: Kubeconfig(t, ConfigFor(t, name, "user"))}
}

// TryKubectl runs kubectl as the user, and returns all that it prints.
func (team Team) TryKubectl(t testing.TB, input string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{"--kubeconfig", team.kubeconfig, "--namespace", team.Name}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// Kubectl is [Team.TryKubectl] for a command that must succeed.
func (team Team) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := team.TryKubectl(t, "", args...)
	require.NoError(t, err)
	return out
}

// Apply runs kubectl apply as the user, and returns all that it prints.
func (team Team) Apply(t testing.TB, manifests string) string {
	t.Helper()
	out, err := team.TryKubectl(t, manifests, "apply", "-f", "-")
	require.NoError(t, err)
	return out
}

// WaitDescribed waits until what kubectl describe shows of an object, such as job/train, matches a regular expression.
func (team Team) WaitDescribed(t testing.TB, object, pattern string) {
	t.Helper()
	want := regexp.MustCompile(pattern)
	Eventually(t, object+" shows "+pattern, func() error {
		if shown := team.Kubectl(t, "describe", object); !want.MatchString(shown) {
			return fmt.Errorf("it shows:\n%s", shown)
		}
		return nil
	})
}

// Pods returns the pods that match a label selector, without Paddock's helpers.
func (team Team) Pods(t testing.TB, selector string) []corev1.Pod {
	t.Helper()
	pods, err := Clientset(t).CoreV1().Pods(team.Name).List(t.Context(), metav1.ListOptions{LabelSelector: selector + ",!paddock.dev/task"})
	require.NoError(t, err)
	return pods.Items
}

// WaitPods waits until exactly count pods that match a selector are in a phase and are not being deleted, and returns them.
func (team Team) WaitPods(t testing.TB, selector string, phase corev1.PodPhase, count int) (found []corev1.Pod) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d pods of %s are %s", count, selector, phase), func() error {
		found = slices.DeleteFunc(team.Pods(t, selector), func(pod corev1.Pod) bool { return pod.Status.Phase != phase || pod.DeletionTimestamp != nil })
		if len(found) != count {
			return fmt.Errorf("%d are", len(found))
		}
		return nil
	})
	return found
}

// WaitCleanPool waits until no TenantCluster or ticket is left, and each node is idle and has no fence.
func WaitCleanPool(t testing.TB) {
	t.Helper()
	Eventually(t, "the pool is clean", func() error {
		if left := Kubectl(t, "get", "tenantclusters,tickets.paddock.dev", "-A", "-o", "name"); left != "" {
			return errors.New(left)
		}
		for _, node := range Nodes(t) {
			if state := Record(t, node.Name).State; state != allocator.Idle || node.Labels[paddock.ClusterKey] != "" {
				return fmt.Errorf("%s is %s, with the taints %v", node.Name, state, node.Spec.Taints)
			}
		}
		return nil
	})
}
