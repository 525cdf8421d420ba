package jobs

// This file reads what a job's size depends on.

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator/queue"
	queueapi "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload/needs"
)

var queueKind = schema.GroupKind{Group: queueapi.GroupVersion.Group, Kind: "Queue"}

// poolFor returns the pool as one job sees it, and the platform's settings.
func (c *Controller) poolFor(ctx context.Context, o order) (needs.Pool, kubeengine.Options, error) {
	// A cache that cannot be filled would block for ever.
	ctx, cancel := context.WithTimeout(ctx, tryAgain)
	defer cancel()
	var daemonSets appsv1.DaemonSetList
	var limitRanges corev1.LimitRangeList
	nodes, nodesErr := c.opts.Engine.Nodes(ctx)
	settings, settingsErr := c.opts.Engine.Resolved(ctx)
	mostOfType, queueErr := c.mostOfType(ctx, o.queue())
	err := errors.Join(nodesErr, settingsErr, queueErr,
		c.builtIn.List(ctx, &daemonSets, client.UnsafeDisableDeepCopy),
		c.builtIn.List(ctx, &limitRanges, client.InNamespace(o.job.Object.GetNamespace())),
	)
	if err != nil {
		return needs.Pool{}, kubeengine.Options{}, fmt.Errorf("read the pool: %w", err)
	}
	platform := &settings.Options.Lifecycle
	return needs.Pool{
		Nodes: nodes, DaemonSets: daemonSets.Items, LimitRanges: limitRanges.Items,
		TypeLabel: platform.Sharing.TypeLabel, MostOfType: mostOfType, Tolerations: platform.Tolerations,
	}, settings.Options, nil
}

// mostOfType returns a queue's limits. The cluster's status tells of a queue that is missing or not valid.
func (c *Controller) mostOfType(ctx context.Context, name string) (map[string]int, error) {
	stored, err := c.cached(ctx, queueKind, client.ObjectKey{Name: cmp.Or(name, queue.Default)})
	if stored == nil {
		return nil, err
	}
	var q queueapi.Queue
	kubeengine.Decode(stored, &q)
	most := map[string]int{}
	for nodeType, limits := range q.Spec.Types {
		if limits.Max != nil {
			most[nodeType] = int(*limits.Max)
		}
	}
	return most, nil
}
