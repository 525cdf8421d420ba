//go:build e2e

package isolation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

func startWorkspace(t *testing.T) (*kubeisolation.Workspace, *spy) {
	t.Helper()
	return start(t, kube.DefaultNamespace, kubeisolation.NewWorkspace)
}

func tenancy(owner paddock.Owner, namespace string) isolation.Tenancy {
	return isolation.Tenancy{Owner: owner, Namespace: namespace, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
	}}
}

func observe(t *testing.T, w isolation.Workspace, want isolation.Tenancy) isolation.WorkspaceState {
	t.Helper()
	state, err := w.Observe(t.Context(), want)
	require.NoError(t, err)
	return state
}

// ensure returns the ServiceAccount's name.
func ensure(t *testing.T, w isolation.Workspace, want isolation.Tenancy) string {
	t.Helper()
	require.NoError(t, w.Ensure(t.Context(), want))
	state := observe(t, w, want)
	require.True(t, state.Current, "%+v", state)
	return state.ServiceAccount
}

// existing lists which of a workspace's objects the server has.
func existing(t *testing.T, namespace, name string) []string {
	t.Helper()
	var kinds []string
	for kind, obj := range map[string]client.Object{"account": &corev1.ServiceAccount{}, "role": &rbacv1.Role{}, "binding": &rbacv1.RoleBinding{}} {
		if err := labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj); !apierrors.IsNotFound(err) {
			require.NoError(t, err)
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// assertUnmarked is for a namespace that Paddock has created, which keeps its Pod Security level.
func assertUnmarked(t *testing.T, name string) {
	t.Helper()
	ns := read(t, namespace(name))
	assert.Equal(t, map[string]string{corev1.LabelMetadataName: name, enforce: "baseline"}, ns.Labels)
	assert.Empty(t, ns.Annotations)
	assert.Nil(t, ns.DeletionTimestamp)
}

func TestAWorkspaceCostsFourWritesAndThenNothing(t *testing.T) {
	w, spy := startWorkspace(t)
	owner := newOwner("", "etl")
	owner.Manager = unique("manager")
	want := tenancy(owner, unique("etl"))
	before := observe(t, w, want)
	assert.Equal(t, isolation.WorkspaceState{ServiceAccount: before.ServiceAccount}, before)

	account := ensure(t, w, want)
	assert.Len(t, spy.takeRequests(), 4)
	assert.Equal(t, isolation.WorkspaceState{
		Current: true, ServiceAccount: before.ServiceAccount, NamespaceUID: read(t, namespace(want.Namespace)).UID, Leftovers: true, OwnsNamespace: true,
	}, observe(t, w, want))
	assert.Equal(t, isolation.WorkspaceState{Leftovers: true, OwnsNamespace: true}, observe(t, w, isolation.Tenancy{Owner: owner}))
	ensure(t, w, want)
	owners, err := w.Owners(t.Context(), owner.Manager)
	require.NoError(t, err)
	assert.Equal(t, []paddock.Owner{owner}, owners)
	assert.Empty(t, spy.takeRequests())
	waitAllowed(t, want.Namespace, account, "list", "pods", true)
	assert.Empty(t, read(t, namespace(want.Namespace)).OwnerReferences)

	want.Rules[0].Verbs = []string{"watch"}
	ensure(t, w, want)
	assert.Len(t, spy.takeRequests(), 1)
	waitAllowed(t, want.Namespace, account, "list", "pods", false)
	want.Rules = nil
	ensure(t, w, want)
	assert.Equal(t, []string{"account"}, existing(t, want.Namespace, account))
}

func TestEachFateOfAnOwnedNamespace(t *testing.T) {
	w, _ := startWorkspace(t)
	for _, fate := range []isolation.NamespaceFate{isolation.KeepNamespace, isolation.DisownNamespace, isolation.DeleteNamespace} {
		want := tenancy(newOwner("", "etl"), unique("etl"))
		account := ensure(t, w, want)
		require.ErrorContains(t, w.Remove(t.Context(), want.Owner, "Burn"), "unknown namespace fate")
		assert.Len(t, existing(t, want.Namespace, account), 3)

		require.NoError(t, w.Remove(t.Context(), want.Owner, fate))
		assert.Equal(t, isolation.WorkspaceState{OwnsNamespace: fate == isolation.KeepNamespace}, observe(t, w, isolation.Tenancy{Owner: want.Owner}), fate)
		assert.Empty(t, existing(t, want.Namespace, account), fate)
		assert.Equal(t, fate == isolation.DeleteNamespace, read(t, namespace(want.Namespace)).DeletionTimestamp != nil, fate)
		if fate == isolation.DisownNamespace {
			assertUnmarked(t, want.Namespace)
		}
		require.NoError(t, w.Remove(t.Context(), want.Owner, fate), "again")
	}
}

func TestClustersWithAnyNamesShareAnExistingNamespaceAndLeaveItAsItWas(t *testing.T) {
	w, _ := startWorkspace(t)
	shared := newNamespace(t, "shared")
	version := read(t, namespace(shared)).ResourceVersion
	long := strings.Repeat("a.b-c", 50)
	owners := []paddock.Owner{
		newOwner("", long+"xyz"), newOwner("", long+"xyy"), newOwner(shared, long+"xyz"),
		newOwner("", "a.b"), newOwner("", "a-b"), newOwner("", "a-b"), newOwner(shared, "a-b"),
	}
	accounts := sets.New[string]()
	for _, owner := range owners {
		accounts.Insert(ensure(t, w, tenancy(owner, shared)))
	}
	assert.Len(t, accounts, len(owners))
	for _, owner := range owners {
		state := observe(t, w, tenancy(owner, shared))
		assert.True(t, state.Current, "the others' removal left it alone")
		assert.False(t, state.OwnsNamespace)
		require.NoError(t, w.Remove(t.Context(), owner, isolation.DeleteNamespace))
		assert.Empty(t, existing(t, shared, state.ServiceAccount))
	}
	assert.Equal(t, version, read(t, namespace(shared)).ResourceVersion)
}

func TestAWorkspaceMovesToAnotherNamespace(t *testing.T) {
	w, _ := startWorkspace(t)
	owner, first, second := newOwner("", "etl"), unique("first"), unique("second")
	account := ensure(t, w, tenancy(owner, first))
	ensure(t, w, tenancy(owner, second))
	assert.Empty(t, existing(t, first, account))
	assert.Len(t, existing(t, second, account), 3)
	assertUnmarked(t, first)
}

func TestANamesakeUsesButNeverOwnsTheOldClustersNamespace(t *testing.T) {
	w, _ := startWorkspace(t)
	old, name := newOwner("", "etl"), unique("etl")
	ensure(t, w, tenancy(old, name))
	next := tenancy(newOwner("", "etl"), name)
	ensure(t, w, next)
	assert.False(t, observe(t, w, next).OwnsNamespace)
	require.NoError(t, w.Remove(t.Context(), next.Owner, isolation.DeleteNamespace))
	assert.Nil(t, read(t, namespace(name)).DeletionTimestamp)

	ensure(t, w, next)
	require.NoError(t, w.Remove(t.Context(), old, isolation.DeleteNamespace))
	assertUnmarked(t, name)
	assert.True(t, observe(t, w, next).Current)
}

func TestNamespacesThatAreNotTheTenantsAreRefused(t *testing.T) {
	exempt, dying := newNamespace(t, "exempt"), newNamespace(t, "dying")
	setExempt(t, exempt, true)
	patch(t, namespace(dying), `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	remove(t, namespace(dying))
	w, spy := startWorkspace(t)
	holder := tenancy(newOwner("", "ml"), unique("taken"))
	ensure(t, w, holder)
	spy.takeRequests()

	etl, rival := newOwner("", "etl"), newOwner("", "ml")
	rival.Manager = "other"
	for _, c := range []struct {
		want         isolation.Tenancy
		reason, text string
	}{
		{tenancy(etl, "kube-system"), "NamespaceReserved", "Kubernetes"},
		{tenancy(etl, "kube-missing"), "NamespaceReserved", "Kubernetes"},
		{tenancy(etl, kube.DefaultNamespace), "NamespaceReserved", "Paddock's own"},
		{tenancy(etl, exempt), "NamespaceExempt", paddock.ExemptLabel},
		{tenancy(etl, dying), "NamespaceTerminating", "being deleted"},
		{tenancy(etl, holder.Namespace), "NamespaceTaken", `cluster "ml" of manager "test"`},
		{tenancy(rival, holder.Namespace), "NamespaceTaken", `cluster "ml" of manager "test"`},
		{tenancy(newOwner("mine", "etl"), "default"), "NamespaceForbidden", "use its own"},
	} {
		requireRefused(t, observe(t, w, c.want).Refused, c.reason, c.text)
		requireRefused(t, w.Ensure(t.Context(), c.want), c.reason, c.want.Namespace)
	}
	assert.Empty(t, spy.takeRequests())

	require.NoError(t, w.Remove(t.Context(), holder.Owner, isolation.DisownNamespace))
	spy.await(t, paddock.Event{Owner: rival.UID})
	ensure(t, w, tenancy(rival, holder.Namespace))

	requireRefused(t, w.Ensure(t.Context(), tenancy(newOwner("missing", "etl"), "missing")), "NamespaceMissing", `"missing"`)
	assert.Empty(t, labtest.Kubectl(t, "get", "namespace", "missing", "--ignore-not-found"))
}

func TestRulesThatTheOperatorLacksAreRefused(t *testing.T) {
	w, _ := startWorkspace(t)
	want := tenancy(newOwner("", "etl"), unique("etl"))
	want.Rules[0].Resources = []string{"secrets"}
	requireRefused(t, w.Ensure(t.Context(), want), "Forbidden", "not currently held")
	assert.False(t, observe(t, w, want).Current)
}

func TestWorkspaceDriftIsReportedAndRepaired(t *testing.T) {
	w, spy := startWorkspace(t)
	want := tenancy(newOwner("", "etl"), unique("etl"))
	meta := named(want.Namespace, ensure(t, w, want))
	account := func() *corev1.ServiceAccount { return &corev1.ServiceAccount{ObjectMeta: meta} }
	role := func() *rbacv1.Role { return &rbacv1.Role{ObjectMeta: meta} }
	binding := func() *rbacv1.RoleBinding { return &rbacv1.RoleBinding{ObjectMeta: meta} }
	const unlabel = `{"metadata": {"labels": {"paddock.dev/workspace": null}}}`
	const unannotate = `{"metadata": {"annotations": {"paddock.dev/owner": "{"}}}`
	remove(t, account())
	spy.await(t, paddock.Event{Owner: want.Owner.UID})
	awaitDrift(t, w, want)
	ensure(t, w, want)
	patch(t, account(), `{"metadata": {"annotations": {"example.com/role": "reader"}}, "imagePullSecrets": [{"name": "registry"}]}`)
	wantBinding := read(t, binding())

	for name, damage := range map[string]func(){
		"role deleted":         func() { remove(t, role()) },
		"binding deleted":      func() { remove(t, binding()) },
		"rules edited":         func() { patch(t, role(), `{"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}`) },
		"subjects edited":      func() { patch(t, binding(), `{"subjects": [{"kind": "User", "name": "other"}]}`) },
		"account's label":      func() { patch(t, account(), unlabel) },
		"account's annotation": func() { patch(t, account(), unannotate) },
		"namespace's label":    func() { patch(t, namespace(want.Namespace), unlabel) },
		"namespace's owner":    func() { patch(t, namespace(want.Namespace), unannotate) },
		"bound to another role": func() {
			other := read(t, binding())
			remove(t, other)
			other.ResourceVersion, other.RoleRef.Kind, other.RoleRef.Name = "", "ClusterRole", "admin"
			create(t, other)
		},
	} {
		t.Log(name)
		spy.takeEvents()
		damage()
		spy.await(t, paddock.Event{Owner: want.Owner.UID})
		awaitDrift(t, w, want)
		require.NoError(t, w.Ensure(t.Context(), want), name)
		assert.True(t, observe(t, w, want).Current, name)
		assert.True(t, observe(t, w, want).OwnsNamespace, name)
		assert.Equal(t, want.Rules, read(t, role()).Rules, name)
		assert.Equal(t, wantBinding.Subjects, read(t, binding()).Subjects, name)
		assert.Equal(t, wantBinding.RoleRef, read(t, binding()).RoleRef, name)
	}
	assert.Equal(t, "reader", read(t, account()).Annotations["example.com/role"], "others' changes stay")
	assert.Len(t, read(t, account()).ImagePullSecrets, 1)
}

func awaitDrift(t *testing.T, w isolation.Workspace, want isolation.Tenancy) {
	t.Helper()
	labtest.Eventually(t, "the drift shows", func() error {
		if state := observe(t, w, want); state.Current {
			return fmt.Errorf("the state is %+v", state)
		}
		return nil
	})
}

func TestOthersObjectsAreNeitherAdoptedNorDeleted(t *testing.T) {
	w, _ := startWorkspace(t)
	want := tenancy(newOwner("", "etl"), newNamespace(t, "shared"))
	name := observe(t, w, want).ServiceAccount
	squatter := create(t, &rbacv1.Role{ObjectMeta: named(want.Namespace, name)})
	requireRefused(t, w.Ensure(t.Context(), want), "NameTaken", name)

	copied := read(t, &corev1.ServiceAccount{ObjectMeta: named(want.Namespace, name)})
	copied.Name, copied.ResourceVersion = "copy", ""
	create(t, copied)
	restarted, _ := startWorkspace(t)
	require.NoError(t, restarted.Remove(t.Context(), want.Owner, isolation.DeleteNamespace))
	assert.False(t, observe(t, restarted, want).Leftovers)
	assert.Equal(t, []string{"role"}, existing(t, want.Namespace, name))
	assert.Empty(t, read(t, squatter).Rules)
	assert.Equal(t, []string{"account"}, existing(t, want.Namespace, "copy"))
}

func TestTheAccountFollowsThePullSecretsOfTheSpecAndOfTheDefaultAccount(t *testing.T) {
	w, spy := startWorkspace(t)
	want := tenancy(newOwner("", "etl"), newNamespace(t, "shared"))
	want.PullSecrets = []string{"both", "spec"}
	account := &corev1.ServiceAccount{ObjectMeta: named(want.Namespace, ensure(t, w, want))}
	secrets := func() (names []string) {
		for _, secret := range read(t, &corev1.ServiceAccount{ObjectMeta: named(account.Namespace, account.Name)}).ImagePullSecrets {
			names = append(names, secret.Name)
		}
		return names
	}
	follow := func(obj client.Object, list string) {
		spy.takeEvents()
		patch(t, obj, `{"imagePullSecrets": `+list+`}`)
		spy.await(t, paddock.Event{Owner: want.Owner.UID})
		awaitDrift(t, w, want)
		ensure(t, w, want)
	}
	assert.Equal(t, want.PullSecrets, secrets())

	defaults := &corev1.ServiceAccount{ObjectMeta: named(want.Namespace, "default")}
	follow(defaults, `[{"name": "default"}, {"name": "both"}, {"name": "no,secret"}, {}]`)
	assert.ElementsMatch(t, []string{"both", "default", "spec"}, secrets())

	follow(account, `[{"name": "somebody-elses"}, {"name": "default"}]`)
	assert.ElementsMatch(t, []string{"both", "default", "somebody-elses", "spec"}, secrets())

	follow(defaults, `null`)
	assert.ElementsMatch(t, []string{"both", "somebody-elses", "spec"}, secrets())

	want.PullSecrets = nil
	ensure(t, w, want)
	assert.Equal(t, []string{"somebody-elses"}, secrets())
}
