package kubeengine

// This file finds where a pool keeps its tickets, and builds its queue.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/allocator/queue/kueue"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

var (
	groupPath     = "/apis/" + v1alpha1.GroupVersion.String()
	ticketsPath   = groupPath + "/tickets"
	queuesPath    = groupPath + "/queues"
	workloadsPath = "/apis/kueue.x-k8s.io/v1beta2/workloads"
)

// findTickets sets where they are, and whether the engine can get at them.
func (f *findings) findTickets(ctx context.Context, api kubernetes.Interface, opts *Options) (err error) {
	kind := opts.Queue
	switch {
	case f.followed != nil:
		f.tickets, kind = f.followed.Tickets, cmp.Or(kind, Queue(f.followed.Queue))
	case kind != "":
		f.tickets = settings.InResource
	default:
		if f.tickets, err = placeForTickets(ctx, api); err != nil {
			return err
		}
	}
	// An engine that has asked for the queue fails when it starts, as for any other right that it lacks.
	if f.tickets != settings.InResource || opts.Publish || f.followed == nil && opts.Queue != "" {
		return nil
	}
	limitsPath := queuesPath
	if kind == QueueKueue {
		limitsPath = workloadsPath
	}
	for _, path := range []string{ticketsPath, limitsPath} {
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

// placeForTickets asks discovery, which takes no right.
func placeForTickets(ctx context.Context, api kubernetes.Interface) (settings.Tickets, error) {
	var served metav1.APIResourceList
	err := api.Discovery().RESTClient().Get().AbsPath(groupPath).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", fmt.Errorf("look for the definition of Ticket: %w", err)
	}
	if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "tickets" }) {
		return settings.InResource, nil
	}
	return settings.InConfigMaps, nil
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
