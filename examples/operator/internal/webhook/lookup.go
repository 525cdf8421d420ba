package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/specstore"
)

// lookup returns nil if it does not find the cluster.
type lookup func(ctx context.Context, namespace, name string) (*place.Cluster, error)

// awaitCluster is [handler.findCluster] with patience for one that was applied in the same file as its pods.
// That is well within the 10 s which the API server gives a webhook.
func (h *handler) awaitCluster(ctx context.Context, namespace, name string) (cluster *place.Cluster, err error) {
	const pause, patience = 200 * time.Millisecond, 5 * time.Second
	// When patience is over, the last answer stands.
	_ = wait.PollUntilContextTimeout(ctx, pause, patience, true, func(context.Context) (bool, error) {
		cluster, err = h.findCluster(ctx, namespace, name)
		return cluster == nil || !errors.Is(cluster.Unusable, place.ErrNoPlacementYet), nil
	})
	return cluster, err
}

// findCluster returns the cluster of this name that serves the namespace, or nil. A
// cluster of another namespace must look exactly like none, so nothing of it is returned.
// A TenantCluster comes last, so that a team's namesake cannot draw pods away from the platform's cluster.
func (h *handler) findCluster(ctx context.Context, namespace, name string) (*place.Cluster, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	for _, find := range []lookup{h.virtualCluster, h.storedCluster, h.tenantCluster} {
		cluster, err := find(ctx, namespace, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("look for cluster %q: %w", name, err)
		}
		if cluster != nil && cluster.Namespace == namespace {
			return cluster, nil
		}
	}
	return nil, nil
}

func (h *handler) virtualCluster(ctx context.Context, _, name string) (*place.Cluster, error) {
	return h.resource(ctx, "VirtualCluster", client.ObjectKey{Name: name})
}

func (h *handler) tenantCluster(ctx context.Context, namespace, name string) (*place.Cluster, error) {
	if !h.tenantClusters {
		return nil, nil
	}
	return h.resource(ctx, "TenantCluster", client.ObjectKey{Namespace: namespace, Name: name})
}

func (h *handler) resource(ctx context.Context, kind string, key client.ObjectKey) (*place.Cluster, error) {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	if err := h.reader.Get(ctx, key, obj); err != nil {
		return nil, err
	}
	cluster := place.FromResource(obj)
	return &cluster, nil
}

// storedCluster finds those of paddockctl, and of other services that share the operator's namespace.
func (h *handler) storedCluster(ctx context.Context, _, name string) (*place.Cluster, error) {
	var stored corev1.ConfigMap
	if err := h.reader.Get(ctx, client.ObjectKey{Namespace: h.ownNamespace, Name: specstore.ObjectName(name)}, &stored); err != nil {
		return nil, err
	}
	entry, err := specstore.Read(&stored)
	if err != nil {
		// There is no telling whose it is.
		log.FromContext(ctx).Error(err, "A label names a cluster that cannot be read")
		return nil, nil
	}
	cluster := place.FromEntry(entry)
	return &cluster, nil
}
