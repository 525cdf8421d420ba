package labtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// The example operator, as its manifests install it.
const (
	// OperatorPackage belongs in [Options.Build] of a lab that calls [StartOperator].
	OperatorPackage   = "./examples/operator"
	OperatorNamespace = "paddock-system"
	OperatorAccount   = "paddock-operator"
	// OperatorUser is for [StartAudit].
	OperatorUser = "system:serviceaccount:" + OperatorNamespace + ":" + OperatorAccount
)

var installOnce sync.Once

// InstallOperator applies, once for each lab, the operator's namespace, CRDs
// and RBAC rules. It returns a connection with the operator's rights.
func InstallOperator(t testing.TB) *rest.Config {
	t.Helper()
	installOnce.Do(func() {
		config := Path("examples/operator/config")
		Kubectl(t, "apply", "--server-side", "-f", config+"/namespace.yaml", "-f", config+"/crd", "-f", config+"/rbac")
		Kubectl(t, "wait", "--for", "condition=Established", "--timeout", Patience.String(), "-f", config+"/crd")
		Namespace(t, OperatorNamespace)
	})
	return ConfigFor(t, OperatorNamespace, OperatorAccount)
}

// GrantOperator gives the operator the rights of one of its kustomize components: kueue or karpenter.
func GrantOperator(t testing.TB, component string) {
	t.Helper()
	InstallOperator(t)
	Kubectl(t, "apply", "--server-side", "-f", Path("examples/operator/config", component, "rbac.yaml"))
}

// StartOperator installs the operator and runs it under its own ServiceAccount,
// with this process's environment and the lab's helper image. It does not wait
// for it. A later flag wins, so --kubeconfig can route it through an [APILink].
// The settings that it publishes are withdrawn when the test ends, and the usage that it counts is forgotten.
func StartOperator(t testing.TB, flags ...string) *Process {
	t.Helper()
	defaults := []string{"--kubeconfig", Kubeconfig(t, InstallOperator(t)), "--helper-image", Busybox()}
	ForgetOperator(t)
	return Start(t, Binary("operator"), append(defaults, flags...)...)
}

// ForgetOperator removes its settings and its ledger of usage when the test ends, after the cleanups that are registered later.
// The next test's managers would otherwise wait for an operator that is gone, and fair share would decide who goes first there.
func ForgetOperator(t testing.TB) {
	t.Cleanup(func() {
		ledgers := client.HasLabels{"paddock.dev/usage-of"}
		require.NoError(t, Client(t).DeleteAllOf(context.Background(), &corev1.ConfigMap{}, client.InNamespace(OperatorNamespace), ledgers))
		require.NoError(t, kubeengine.Withdraw(context.Background(), Config(t), v1alpha1.Manager))
	})
}

// Resource returns an empty object of one of Paddock's kinds, for [Client].
func Resource(kind, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion("paddock.dev/v1alpha1")
	obj.SetKind(kind)
	obj.SetName(name)
	return obj
}

// Cluster returns an empty VirtualCluster or, for NAMESPACE/NAME, an empty TenantCluster.
// Each function here that takes a cluster's name takes both forms.
func Cluster(name string) *unstructured.Unstructured {
	namespace, bare, namespaced := strings.Cut(name, "/")
	if !namespaced {
		return Resource("VirtualCluster", name)
	}
	obj := Resource("TenantCluster", bare)
	obj.SetNamespace(namespace)
	return obj
}

// ClusterManifest returns a cluster's YAML. Its spec is given in flow style, such as "{nodes: {count: 2}}".
func ClusterManifest(name, spec string) string {
	obj := Cluster(name)
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %q}\nspec: %s",
		obj.GetAPIVersion(), obj.GetKind(), obj.GetNamespace(), obj.GetName(), spec)
}

// ApplyCluster creates a cluster or replaces its spec, given as for [ClusterManifest].
func ApplyCluster(t testing.TB, name, spec string) {
	t.Helper()
	Apply(t, ClusterManifest(name, spec))
}

// ApplyQueue creates a Queue, with a spec in flow style, until the test ends.
func ApplyQueue(t testing.TB, name, spec string) {
	t.Helper()
	Apply(t, fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: Queue\nmetadata: {name: %q}\nspec: %s", name, spec))
	t.Cleanup(func() {
		require.NoError(t, client.IgnoreNotFound(Client(t).Delete(context.Background(), Resource("Queue", name))))
	})
}

// PatchCluster merges a JSON object into a cluster's spec.
func PatchCluster(t testing.TB, name, spec string) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))
	require.NoError(t, Client(t).Patch(context.Background(), Cluster(name), patch))
}

// DeleteCluster deletes a cluster, if it exists, and waits until it is gone.
func DeleteCluster(t testing.TB, name string) {
	t.Helper()
	obj := Cluster(name)
	require.NoError(t, client.IgnoreNotFound(Client(t).Delete(context.Background(), obj)))
	WaitGone(t, obj)
}

// WaitCluster waits for a status that is about the latest spec and satisfies ok.
func WaitCluster(t testing.TB, name, what string, ok func(lifecycle.Status) bool) lifecycle.Status {
	t.Helper()
	return waitStatus(t, Cluster(name), what, func(s lifecycle.Status, generation int64) bool {
		return s.ObservedGeneration == generation && ok(s)
	})
}

// WaitPhase waits until a cluster's latest spec has led to a phase.
func WaitPhase(t testing.TB, name string, phase lifecycle.Phase) lifecycle.Status {
	t.Helper()
	return WaitCluster(t, name, "is "+string(phase), func(s lifecycle.Status) bool { return s.Phase == phase })
}

// WaitProblem waits until a cluster reports a problem that satisfies ok.
func WaitProblem(t testing.TB, name, what string, ok func(lifecycle.Problem) bool) lifecycle.Problem {
	t.Helper()
	s := WaitCluster(t, name, "reports "+what, func(s lifecycle.Status) bool { return slices.ContainsFunc(s.Problems, ok) })
	return s.Problems[slices.IndexFunc(s.Problems, ok)]
}

// Mentions matches a problem whose node, step, reason or message has each of the words.
func Mentions(words ...string) func(lifecycle.Problem) bool {
	return func(p lifecycle.Problem) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(p.String(), word) })
	}
}

// WaitCheck waits until an ActiveCheck's status satisfies ok.
func WaitCheck(t testing.TB, name, what string, ok func(check.Status) bool) check.Status {
	t.Helper()
	return waitStatus(t, Resource("ActiveCheck", name), what, func(s check.Status, _ int64) bool { return ok(s) })
}

func waitStatus[S any](t testing.TB, obj *unstructured.Unstructured, what string, ok func(S, int64) bool) (status S) {
	t.Helper()
	Eventually(t, obj.GetKind()+" "+obj.GetName()+" "+what, func() error {
		if err := Client(t).Get(context.Background(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		fields, found := obj.Object["status"].(map[string]any)
		if !found {
			return errors.New("it has no status")
		}
		var seen S
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &seen))
		if status = seen; !ok(seen, obj.GetGeneration()) {
			return fmt.Errorf("at generation %d its status is %+v", obj.GetGeneration(), seen)
		}
		return nil
	})
	return status
}
