// Package lease lets processes take turns, by client-go's leader election on a Lease.
//
// Nothing unsafe rests on a turn: two processes that both believe they have it only waste work. So a
// process that cannot have the Lease at all, for want of the right or of its namespace, goes on without it.
package lease

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// These are the times that Kubernetes's own controllers use.
const (
	duration      = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Candidate campaigns for one Lease.
type Candidate struct {
	Client coordinationclient.LeasesGetter
	Lease  types.NamespacedName
	Log    logr.Logger
	// Waiting, if set, is told of each other process that is found to hold the Lease.
	Waiting func(holder string)
}

// Run waits for its turn, and then calls lead with a context that ends when ctx does or the Lease is lost.
// It gives the Lease up once lead has returned, and not before. It returns after one turn, or when ctx ends.
func (c Candidate) Run(ctx context.Context, lead func(context.Context)) {
	l := &lock{log: c.Log, LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: c.Lease.Namespace, Name: c.Lease.Name},
		Client:     c.Client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: newIdentity()},
	}}
	won := make(chan context.Context, 1)
	config := leaderelection.LeaderElectionConfig{
		Lock: l, LeaseDuration: duration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { won <- held },
			OnStoppedLeading: func() {},
			OnNewLeader: func(holder string) {
				if holder != "" && holder != l.Identity() && c.Waiting != nil {
					c.Waiting(holder)
				}
			},
		},
	}

	// The election outlives ctx, so that the Lease is held for as long as lead runs.
	election, resign := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), c.Log))
	var electing sync.WaitGroup
	defer electing.Wait()
	defer resign()
	electing.Go(func() { leaderelection.RunOrDie(election, config) }) // It dies only of bad constants.

	select {
	case <-ctx.Done():
	case held := <-won:
		turn, end := context.WithCancel(ctx)
		defer end()
		defer context.AfterFunc(held, end)()
		lead(turn)
	}
}

// Holder returns the process that holds a Lease, going by this machine's clock. It is empty if none does.
func Holder(lease *coordinationv1.Lease) string {
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	expired := time.Since(record.RenewTime.Time) >= time.Duration(record.LeaseDurationSeconds)*time.Second
	if expired || hasDied(record.HolderIdentity) {
		return ""
	}
	return record.HolderIdentity
}
