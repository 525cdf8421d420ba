package main

// This file has what the operator adds for TenantClusters. The engine keeps each in its
// own namespace, and the queue holds it to its quota, priority and duration.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/examples/operator/internal/queues"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// +kubebuilder:rbac:groups=paddock.dev,resources=tenantclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=paddock.dev,resources=tenantclusters/status,verbs=update

// serveTeams prepares the engine's options for TenantClusters, if they are defined.
func serveTeams(mgr ctrl.Manager, opts *kubeengine.Options) (bool, error) {
	kind := v1alpha1.GroupVersion.WithKind(kindTenant)
	_, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	switch {
	case meta.IsNoMatchError(err) && opts.Queue == "":
		return false, nil
	case meta.IsNoMatchError(err):
		return false, fmt.Errorf("--queue needs this version's CRDs; apply examples/operator/config/crd: %w", err)
	case err != nil:
		return false, err
	}
	opts.NamespacedOwnerKind = kind
	opts.Lifecycle.Admit = admitTeams(opts.Queue)
	return true, nil
}

// showQueues has each pool pass keep the Queues' statuses and the TenantQueues current. Kueue has its own of both.
func showQueues(mgr ctrl.Manager, r *reconciler, opts *kubeengine.Options) error {
	if opts.Queue == kubeengine.QueueKueue {
		return nil
	}
	history := func(ctx context.Context, since time.Time) ([]usage.Day, error) { return r.engine.Usage(ctx, since) }
	reporter, err := queues.Add(mgr, r.reader, history)
	if reporter != nil {
		others := opts.OnPool
		opts.OnPool = func(ctx context.Context, pool lifecycle.PoolResult) error {
			reporter.OnPool(pool)
			return others(ctx, pool)
		}
	}
	return err
}

// admitTeams refuses a team what the queue sets no limit on.
func admitTeams(queue kubeengine.Queue) func(context.Context, lifecycle.Cluster) error {
	return func(_ context.Context, c lifecycle.Cluster) error {
		switch {
		case !c.NeedsQueue:
			return nil
		case c.Spec.DesiredState == lifecycle.Standby:
			// Its warm-ups would run the team's code, and keep bought machines, outside any quota or duration.
			return errors.New("a TenantCluster cannot be on standby, which counts against no quota; " +
				"keep its caches with warmups[].keep, or ask for a VirtualCluster on standby in this namespace")
		case queue == kubeengine.QueueKueue && c.Spec.Priority > 0:
			return errors.New("a TenantCluster cannot have a priority above 0, since Kueue sets no limit on it; " +
				"give the clusters that should yield a negative one")
		}
		return nil
	}
}
