package service

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// Release gives a cluster's nodes back under its scale-in policy, waits until
// nothing is held, and forgets the cluster. If ctx ends first the release goes
// on, also after a restart.
func (s *Service) Release(ctx context.Context, name string, progress Progress) error {
	return s.release(ctx, name, progress, func(*specstore.Entry) error { return nil })
}

// ForceRelease is [Service.Release] under the policy [isolation.Force], which deletes the
// tenant's pods. That also goes for a release that is under way.
func (s *Service) ForceRelease(ctx context.Context, name string, progress Progress) error {
	return s.release(ctx, name, progress, func(entry *specstore.Entry) error {
		if entry.Spec.ScaleInPolicy != isolation.Force {
			entry.Spec.ScaleInPolicy = isolation.Force
			entry.Generation++
		}
		// The engine ends no pod under a spec that it refuses.
		_, err := s.plan(ctx, entry)
		return err
	})
}

// release calls edit on an entry that is marked as releasing, before that is stored.
func (s *Service) release(ctx context.Context, name string, progress Progress, edit func(*specstore.Entry) error) error {
	if s.readOnly {
		return errReadOnly
	}
	for {
		entry, err := s.get(ctx, name)
		switch {
		case err != nil:
			return err
		case entry == nil:
			return fmt.Errorf("cluster %q: %w", name, ErrNotFound)
		case entry.Spec.Paused:
			return fmt.Errorf("cluster %q: %w: it is paused; acquire it with paused set to false first", name, ErrRefused)
		}
		stored := entry.Generation
		if !entry.Releasing {
			entry.Releasing = true
			entry.Generation++
		}
		if err := edit(entry); err != nil {
			return err
		}
		if err := s.storeAndWaitGone(ctx, entry, stored, progress); !apierrors.IsConflict(err) {
			return err
		}
	}
}

// finishRelease ends a release that a request has found under way.
func (s *Service) finishRelease(ctx context.Context, entry *specstore.Entry, r Request, progress Progress) error {
	stored := entry.Generation
	if _, err := s.planRelease(ctx, entry, r); err != nil {
		return err
	}
	return s.storeAndWaitGone(ctx, entry, stored, progress)
}

// planRelease edits, in memory, a cluster that is being released, and returns its next pass.
//
// The request is for the next cluster of the name, so only what it says of releasing counts: its
// duration, for one, might end the old cluster's pods at once. And a request that
// is refused, or asks for a cluster, must not be what destroys anything.
func (s *Service) planRelease(ctx context.Context, entry *specstore.Entry, r Request) (lifecycle.Result, error) {
	if r.Spec.Paused {
		return lifecycle.Result{}, fmt.Errorf("cluster %q: %w: it is being released, which cannot be paused", r.Name, ErrRefused)
	}
	if _, err := s.plan(ctx, r.applyTo(nil)); err != nil {
		return lifecycle.Result{}, err
	}
	edited := entry.Spec
	edited.ScaleInPolicy, edited.DrainAfter = r.Spec.ScaleInPolicy, r.Spec.DrainAfter
	edited.DeleteNamespace = edited.DeleteNamespace && r.Spec.DeleteNamespace
	if equality.Semantic.DeepEqual(edited, entry.Spec) {
		return s.engine.Plan(ctx, s.loop.cluster(entry))
	}
	entry.Spec = edited
	entry.Generation++
	return s.plan(ctx, entry)
}

// storeAndWaitGone writes the entry only if it is past the generation that is stored.
func (s *Service) storeAndWaitGone(ctx context.Context, entry *specstore.Entry, stored int64, progress Progress) error {
	if entry.Generation != stored {
		if err := s.store.Put(ctx, entry); apierrors.IsNotFound(err) {
			return nil // The release has ended meanwhile.
		} else if err != nil {
			return err
		}
	}
	_, err := s.wait(ctx, entry.Owner.Name, progress, func(p pass) (bool, error) {
		return p.entry.UID() != entry.UID() || p.result.Released, nil
	})
	return err
}
