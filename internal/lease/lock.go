package lease

import (
	"context"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// lock is client-go's, except that it waits for no holder that has died, and for no Lease that cannot be had.
// The election calls it from one goroutine.
type lock struct {
	resourcelock.LeaseLock
	log logr.Logger
	// forbidden says that this process may not read the Lease. It then makes no further request.
	forbidden bool
	// uncreated says that the Lease could not be created. Each renewal tries again.
	uncreated bool
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.forbidden {
		return nil, nil, l.notFound()
	}
	record, raw, err := l.LeaseLock.Get(ctx)
	switch {
	case apierrors.IsForbidden(err):
		l.log.Info("Going on without a Lease, so no second replica should run; grant the rights of kubeengine.Rules", "why", err.Error())
		l.forbidden = true
		return nil, nil, l.notFound()
	case err == nil && hasDied(record.HolderIdentity):
		record.HolderIdentity = ""
	}
	return record, raw, err
}

func (l *lock) notFound() error {
	return apierrors.NewNotFound(coordinationv1.Resource("leases"), l.LeaseMeta.Name)
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.forbidden {
		return nil
	}
	err := l.LeaseLock.Create(ctx, record)
	// The namespace does not exist yet, or is being deleted.
	l.uncreated = apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
	if l.uncreated {
		return nil
	}
	return err
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.forbidden || l.uncreated {
		return l.Create(ctx, record)
	}
	return l.LeaseLock.Update(ctx, record)
}
