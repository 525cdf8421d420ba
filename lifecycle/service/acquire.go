package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Errors that a caller may want to tell apart. They come wrapped.
var (
	// ErrNotFound means that no cluster has the name.
	ErrNotFound = errors.New("no such cluster")
	// ErrRefused means that the request cannot be met as it is: it is not valid or
	// not admitted, or the cluster is not this service's to change. Nothing was stored.
	ErrRefused = errors.New("refused")
)

// Request asks for a cluster.
type Request struct {
	// Name is a DNS subdomain, like the name of most Kubernetes objects.
	Name string
	Spec lifecycle.Spec
	// Rules are the rights of the tenant's ServiceAccount.
	Rules []rbacv1.PolicyRule
	// Notes are stored with the spec, for those who use the cluster. The service does not read them.
	Notes map[string]string
}

// Acquire creates a cluster, or edits the one of that name, and waits until it
// is Ready. The same request again only waits. A spec whose desired state is Standby
// or Released is waited for until it has that phase, and a paused one not at all.
//
// A release that is under way is finished first, under the request's scaleInPolicy and
// drainAfter. It spares the namespace unless the request has deleteNamespace too.
//
// It fails for a cluster that has ended: by its ttl, its duration or its prepareDeadline.
// If ctx ends first, the error wraps its cause and names what the cluster waits
// for. The cluster stays, and the service goes on working at it.
func (s *Service) Acquire(ctx context.Context, r Request, progress Progress) (lifecycle.Status, error) {
	if s.readOnly {
		return lifecycle.Status{}, errReadOnly
	}
	entry, err := s.put(ctx, r, progress)
	if err != nil {
		return lifecycle.Status{}, err
	}
	return s.wait(ctx, r.Name, progress, func(p pass) (bool, error) {
		switch phase := p.result.Status.Phase; {
		case p.entry.UID() != entry.UID() || p.entry.Releasing:
			return false, fmt.Errorf("cluster %q was released by someone else", r.Name)
		case !r.storedIn(p.entry):
			return false, fmt.Errorf("cluster %q was edited by someone else", r.Name)
		case r.Spec.Paused:
			return true, nil
		case phase == goalOf(r.Spec.DesiredState):
			// A program that is about to exit must not leave the tidying up undone.
			return !s.onDemand || !p.result.Busy, nil
		}
		return false, endOf(p)
	})
}

func goalOf(desired lifecycle.DesiredState) lifecycle.Phase {
	switch desired {
	case lifecycle.Standby:
		return lifecycle.PhaseStandby
	case lifecycle.Released:
		return lifecycle.PhaseReleased
	default:
		return lifecycle.PhaseReady
	}
}

// endOf says why a cluster that asks for nodes has given them all back and will get no more. It is nil for any other.
func endOf(p pass) error {
	name, status := p.entry.Owner.Name, &p.result.Status
	late := slices.ContainsFunc(status.Problems, func(p lifecycle.Problem) bool { return p.Reason == reason.NotPreparedInTime })
	ttl := p.entry.Spec.TTL
	switch {
	case late && status.Phase == lifecycle.PhaseFailed && !p.result.Busy:
		return fmt.Errorf("cluster %q was not available within its prepareDeadline; edit the spec to try again, or release the cluster", name)
	case status.Phase != lifecycle.PhaseReleased:
		return nil
	case ttl != nil && time.Since(p.entry.Owner.Created) >= ttl.Duration:
		return fmt.Errorf("cluster %q has outlived its ttl; raise it, or release the cluster and acquire it again", name)
	}
	return fmt.Errorf("cluster %q has used up its duration; release it and acquire it again", name)
}

// Plan returns the first pass that Acquire would make, or Acquire's refusal. It writes nothing.
func (s *Service) Plan(ctx context.Context, r Request) (lifecycle.Result, error) {
	entry, err := s.get(ctx, r.Name)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if entry != nil && entry.Releasing {
		return s.planRelease(ctx, entry, r)
	}
	return s.plan(ctx, r.applyTo(entry))
}

// put stores the request, unless it is stored or would be refused.
func (s *Service) put(ctx context.Context, r Request, progress Progress) (*specstore.Entry, error) {
	for {
		entry, err := s.get(ctx, r.Name)
		switch {
		case err != nil:
			return nil, err
		case entry != nil && entry.Releasing:
			if err := s.finishRelease(ctx, entry, r, progress); err != nil && !apierrors.IsConflict(err) {
				return nil, err
			}
			continue
		case r.storedIn(entry):
			return entry, nil
		}
		entry = r.applyTo(entry)
		if _, err := s.plan(ctx, entry); err != nil {
			return nil, err
		}
		if err := s.store.Put(ctx, entry); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return entry, err
		}
	}
}

// get returns the manager's cluster of that name, or nil if the name is free.
func (s *Service) get(ctx context.Context, name string) (*specstore.Entry, error) {
	if err := context.Cause(s.life); err != nil {
		return nil, err
	}
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return nil, fmt.Errorf("cluster %q: %w: the name is not valid: %s", name, ErrRefused, faults[0])
	}
	entry, err := s.store.Get(ctx, name)
	if entry == nil && err == nil {
		err = s.heldByOthers(ctx, name)
	}
	if errors.As(err, new(specstore.NotOursError)) {
		err = fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return entry, err
}

// heldByOthers finds the cluster of a manager that keeps its specs elsewhere.
func (s *Service) heldByOthers(ctx context.Context, name string) error {
	nodes, err := s.engine.Nodes(ctx)
	if err != nil {
		return err
	}
	label := paddock.Owner{Name: name}.Label()
	for _, n := range nodes {
		if owner := n.Record.Owner; owner.Manager != s.store.Manager && owner.Label() == label {
			return specstore.Taken(owner)
		}
	}
	return nil
}

func (s *Service) plan(ctx context.Context, entry *specstore.Entry) (lifecycle.Result, error) {
	cluster := s.loop.cluster(entry)
	if cluster.Owner.UID == "" {
		cluster.Owner.UID, cluster.Owner.Created = uuid.NewUUID(), time.Now()
		defer s.engine.Forget(cluster.Owner.UID)
	}
	result, err := s.engine.Plan(ctx, cluster)
	var faults []string
	for _, p := range result.Status.Problems {
		if p.Step == "Spec" && (p.Reason == "InvalidSpec" || p.Reason == "NotAdmitted") {
			faults = append(faults, p.Message)
		}
	}
	if len(faults) > 0 {
		err = fmt.Errorf("cluster %q: %w: %s", entry.Owner.Name, ErrRefused, strings.Join(faults, "; "))
	}
	return result, err
}

func (r Request) storedIn(entry *specstore.Entry) bool {
	return entry != nil && equality.Semantic.DeepEqual(r.Spec, entry.Spec) && equality.Semantic.DeepEqual(r.Rules, entry.Rules) &&
		maps.Equal(r.Notes, entry.Notes)
}

// applyTo edits an entry in memory, or makes a new one.
func (r Request) applyTo(entry *specstore.Entry) *specstore.Entry {
	if r.storedIn(entry) {
		return entry
	}
	if entry == nil {
		entry = &specstore.Entry{Owner: paddock.Owner{Name: r.Name}}
	}
	entry.Generation++
	entry.Spec, entry.Rules, entry.Notes = r.Spec, r.Rules, r.Notes
	return entry
}
