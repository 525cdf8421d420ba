package kubeengine

// This file finds where a pool keeps its tickets, and builds its queue.

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/allocator/queue/kueue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/reservation/kubereservation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

var (
	groupPath        = "/apis/" + v1alpha1.GroupVersion.String()
	ticketsPath      = groupPath + "/tickets"
	queuesPath       = groupPath + "/queues"
	reservationsPath = groupPath + "/reservations"
	workloadsPath    = "/apis/kueue.x-k8s.io/v1beta2/workloads"
)

// findTickets sets where they are, and whether the engine can get at them.
func (f *findings) findTickets(ctx context.Context, api kubernetes.Interface, opts *Options) error {
	served, err := servedResources(ctx, api)
	if err != nil {
		return err
	}
	kind := opts.Queue
	switch {
	case f.followed != nil:
		f.tickets, kind = f.followed.Tickets, cmp.Or(kind, Queue(f.followed.Queue))
	case kind != "", served.Has("tickets"):
		f.tickets = settings.InResource
	default:
		f.tickets = settings.InConfigMaps
	}
	f.reservations = f.tickets == settings.InResource && served.Has("reservations")
	// An engine that has asked for the queue fails when it starts, as for any other right that it lacks.
	if f.tickets != settings.InResource || opts.Publish || f.followed == nil && opts.Queue != "" {
		return nil
	}
	limitsPath := queuesPath
	if kind == QueueKueue {
		limitsPath = workloadsPath
	}
	paths := []string{ticketsPath, limitsPath}
	if f.reservations {
		paths = append(paths, reservationsPath)
	}
	for _, path := range paths {
		err := api.Discovery().RESTClient().Get().AbsPath(path).Param("limit", "1").Do(ctx).Error()
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			f.noTickets = fmt.Sprintf("list %s: %v", path, err)
			return nil
		} else if err != nil {
			return fmt.Errorf("list %s: %w", path, err)
		}
	}
	return nil
}

// ticketRefusal keeps an engine that cannot stand in line from passing it by.
func (f *findings) ticketRefusal() error {
	if f.noTickets == "" {
		return nil
	}
	err := fmt.Errorf("the pool's queue is out of reach; %s, and install its CRDs: %s", grantRights, f.noTickets)
	if p := f.followed; p != nil {
		return fmt.Errorf("%w; manager %q keeps that queue, and %s", err, p.Manager, howToWithdraw(p))
	}
	return err
}

// servedResources names those of Paddock's that are defined. It asks discovery, which takes no right.
func servedResources(ctx context.Context, api kubernetes.Interface) (sets.Set[string], error) {
	var served metav1.APIResourceList
	err := api.Discovery().RESTClient().Get().AbsPath(groupPath).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("look for the definitions of Ticket and Reservation: %w", err)
	}
	names := sets.New[string]()
	for i := range served.APIResources {
		names.Insert(served.APIResources[i].Name)
	}
	return names, nil
}

// awaitsReservations reports whether the pool has the definition of Ticket and not yet that of Reservation, as during an upgrade.
func (f *findings) awaitsReservations() bool {
	return f.tickets == settings.InResource && !f.reservations
}

// ticketNamespace is where the scheduler looks for tickets that are ConfigMaps.
func (f *findings) ticketNamespace(opts *Options) string {
	if f.followed != nil {
		return f.followed.ConfigMap.Namespace
	}
	return opts.Namespace
}

// newQueue returns nil if the tickets are to be kept in memory.
func (f *findings) newQueue(c *kube.Client, opts *Options) (queue.Backend, error) {
	switch {
	case opts.Queue != QueueBuiltin && opts.Queue != QueueKueue:
		return nil, fmt.Errorf("there is no queue %q; choose %q or %q", opts.Queue, QueueBuiltin, QueueKueue)
	case f.tickets == "" || f.noTickets != "":
		return nil, nil
	case f.tickets == settings.InConfigMaps:
		return kubequeue.NewOnConfigMaps(c, f.ticketNamespace(opts))
	case opts.Queue == QueueKueue:
		return kueue.New(c)
	}
	return kubequeue.New(c)
}

// newReservations returns nil if the pool can have none, or its queue is out of reach.
func (f *findings) newReservations(c *kube.Client) (reservation.Backend, error) {
	if !f.reservations || f.noTickets != "" {
		return nil, nil
	}
	return kubereservation.New(c)
}
