// Package karpenter makes machines by creating Karpenter NodeClaims, each a copy of one template.
//
// They belong to no NodePool, so Karpenter launches and terminates them and leaves it to
// Paddock to say when. It speaks karpenter.sh/v1, and imports none of Karpenter. See docs/size.md.
//
// Each copy gets the label paddock.dev/provisioned-by. A machine is on its way until Karpenter calls it Initialized,
// and until then its Node counts as not ready. Karpenter deletes a NodeClaim at once if the cloud has no capacity, and
// after five minutes if it cannot launch it. Such a machine counts as failed when its time to join is over. Only memory
// holds it, so a restart in that time costs one more try.
package karpenter

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

const (
	// managerLabel marks a manager's NodeClaims, and so their Nodes.
	managerLabel = kubecache.ProvisionedByLabel
	// maxTries bounds the race with Karpenter's own writes to a NodeClaim.
	maxTries = 16
)

var kind = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}

// Rules returns the cluster-wide rights that a [Provisioner] needs. To read, list and watch are enough.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{kind.Group}, Resources: []string{"nodeclaims"}, Verbs: []string{"list", "watch", "create", "delete"}}}
}

// Options configure a [Provisioner]. Both are required.
type Options struct {
	// Manager is the engine's. A provisioner sees only the NodeClaims that were made for its manager.
	Manager string
	// Template is the NodeClaim whose labels, annotations and spec are copied. See [ReadTemplate].
	Template *unstructured.Unstructured
}

// Provisioner is a [provision.Provisioner] and a [paddock.Notifier].
type Provisioner struct {
	template  *template
	claims    *kubecache.View[*claim]
	abandoned *abandoned
}

// New returns a provisioner, and adds a watch of its NodeClaims to the client.
func New(c *kube.Client, opts Options) (*Provisioner, error) {
	if opts.Manager == "" || len(validation.IsValidLabelValue(opts.Manager)) > 0 {
		return nil, fmt.Errorf("the provisioner's manager is %q; give the engine's, which is a label value", opts.Manager)
	}
	if opts.Template == nil {
		return nil, errors.New("the provisioner has no template; give a NodeClaim to copy")
	}
	t, err := newTemplate(opts.Template)
	if err != nil {
		return nil, fmt.Errorf("NodeClaim template: %w", err)
	}
	t.Metadata.Labels[managerLabel] = opts.Manager
	p := &Provisioner{template: t, abandoned: newAbandoned()}
	if p.claims, err = kubecache.WatchCustom(kubecache.Of(c), kind, kubecache.Scope{Labels: managerLabel + "=" + opts.Manager}, trim); err != nil {
		return nil, err
	}
	p.claims.Track(p.abandoned.track)
	return p, nil
}

// Shape implements [provision.Provisioner]. It leaves Allocatable nil, since Karpenter chooses the instance type.
func (p *Provisioner) Shape(context.Context) (provision.Shape, error) { return p.template.shape(), nil }

// Machines implements [provision.Provisioner]. It makes no request. A machine that Karpenter
// deleted before it had a Node stays listed, with the reason, until Delete is called for it.
func (p *Provisioner) Machines(ctx context.Context) ([]provision.Machine, error) {
	claims, err := p.claims.List(ctx)
	if err != nil {
		return nil, err
	}
	return p.abandoned.among(claims), nil
}

// Create implements [provision.Provisioner]. The NodeClaim has the machine's name.
func (p *Provisioner) Create(ctx context.Context, name string) error {
	obj, err := p.template.nodeClaim(name)
	if err != nil {
		return err
	}
	_, err = p.claims.Create(ctx, obj)
	if !apierrors.IsAlreadyExists(err) {
		return apierr.Classify(fmt.Sprintf("create NodeClaim %q", name), err)
	}
	if mine, err := p.claims.Fetch(ctx, kubecache.Key{Name: name}); err != nil || mine != nil {
		return err
	}
	return &paddock.RefusedError{
		Reason:  "NameTaken",
		Message: fmt.Sprintf("NodeClaim %q exists without the label %s=%s; add that, or delete it", name, managerLabel, p.template.Metadata.Labels[managerLabel]),
	}
}

// Delete implements [provision.Provisioner]. Karpenter drains and deletes the Node, and then lets the NodeClaim go.
func (p *Provisioner) Delete(ctx context.Context, m provision.Machine) error {
	what := fmt.Sprintf("delete NodeClaim %q", m.Name)
	if m.UID == "" {
		return fmt.Errorf("%s: the machine has no UID; pass one that Machines returned", what)
	}
	if m.Node != "" {
		return apierr.Classify(what, p.claims.Delete(ctx, kubecache.Key{Name: m.Name}, m.UID))
	}
	return apierr.Classify(what, p.deleteUnjoined(ctx, m))
}

// deleteUnjoined must not hit a machine that has joined since, because a cluster may have claimed its Node.
func (p *Provisioner) deleteUnjoined(ctx context.Context, m provision.Machine) error {
	key := kubecache.Key{Name: m.Name}
	for range maxTries {
		c, err := p.claims.Fetch(ctx, key)
		switch {
		case err != nil:
			return err
		case c == nil || c.UID != m.UID || c.Deleting:
			p.abandoned.forget(m)
			return nil
		case c.Node != "":
			return fmt.Errorf("it has the Node %q now: %w", c.Node, paddock.ErrConflict)
		}
		p.abandoned.expectDeletion(m)
		err = p.claims.Delete(ctx, key, m.UID, client.Preconditions{ResourceVersion: &c.version})
		if !apierrors.IsConflict(err) {
			return err
		}
	}
	return fmt.Errorf("it changed under each of %d tries: %w", maxTries, paddock.ErrConflict)
}

// Notify implements [paddock.Notifier].
func (p *Provisioner) Notify(fn func(paddock.Event)) {
	p.claims.OnChange(func(before, after *claim) {
		if before == nil || after == nil || !reflect.DeepEqual(before.Machine, after.Machine) {
			fn(paddock.Event{Pool: true})
		}
	})
	p.abandoned.onForget(func() { fn(paddock.Event{Pool: true}) })
}
