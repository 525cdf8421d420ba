package isolation

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Workspace keeps a tenant's namespace, ServiceAccount, Role and binding.
type Workspace interface {
	// Observe compares what the owner has, in any namespace, with t. With an
	// empty t.Namespace it only fills in Leftovers and OwnsNamespace.
	Observe(ctx context.Context, t Tenancy) (WorkspaceState, error)
	// Ensure creates or repairs the workspace, and removes the owner's from any
	// other namespace, which it disowns. It creates and owns a missing namespace,
	// and leaves an existing one as it is. It may return a [paddock.RefusedError].
	Ensure(ctx context.Context, t Tenancy) error
	// Remove deletes the owner's ServiceAccount, Role and binding, and then
	// deals with a namespace that the owner owns. It does not wait for them to go.
	Remove(ctx context.Context, owner paddock.Owner, fate NamespaceFate) error
	// Owners returns the manager's owners that have a workspace or own a namespace.
	Owners(ctx context.Context, manager string) ([]paddock.Owner, error)
}

// Tenancy is the workspace that a cluster needs.
type Tenancy struct {
	Owner     paddock.Owner
	Namespace string
	// Rules are the ServiceAccount's rights. With none there is no Role or binding.
	Rules []rbacv1.PolicyRule
	// ServiceAccount, if set, names the account. One that already exists and is not
	// Paddock's is given the rights, and is otherwise left as it is.
	ServiceAccount string
	// PullSecrets are sorted. The ServiceAccount has these and those of the
	// namespace's default account, so that a pod loses none by being placed.
	PullSecrets []string
}

// WorkspaceState is how a workspace compares with a [Tenancy].
type WorkspaceState struct {
	// Refused says why the namespace cannot be used: it is Paddock's own, is
	// exempt, is being deleted, or is owned by a cluster of another name or manager.
	Refused *paddock.RefusedError
	// Current says that Ensure would write nothing.
	Current bool
	// ServiceAccount is the name that the account has or will have.
	ServiceAccount string
	// OtherSecrets is nil if placed pods need no pull secrets but the tenancy's.
	OtherSecrets *OtherSecrets
	// NamespaceUID is empty while the namespace does not exist, or if the backend cannot tell.
	NamespaceUID types.UID
	// Leftovers says that the owner has an account, Role or binding that is not being deleted.
	Leftovers bool
	// OwnsNamespace says that the owner owns a namespace that is not being deleted.
	OwnsNamespace bool
}

// OtherSecrets are the pull secrets that placed pods get from the namespace's ServiceAccounts.
type OtherSecrets struct {
	// OfDefault are those of the default account, which all pods get.
	OfDefault []string
	// ByAccount is [paddock.Placement.AccountSecrets].
	ByAccount map[string][]string
}

// NamespaceFate is what becomes of an owned namespace on release.
type NamespaceFate string

// The fates of an owned namespace.
const (
	// KeepNamespace leaves it owned, for a cluster that may become active again.
	KeepNamespace NamespaceFate = "Keep"
	// DisownNamespace takes Paddock's marks off it.
	DisownNamespace NamespaceFate = "Disown"
	// DeleteNamespace deletes it with all that it holds.
	DeleteNamespace NamespaceFate = "Delete"
)
