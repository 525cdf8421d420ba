package kubeisolation

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

// LiftGuard is for a manager that starts with the guard off. It deletes the lists of nodes that
// the manager has left, which would go out of date and refuse those nodes' next tenants.
//
// The list of a cluster whose spec is in a ConfigMap stays: package service leaves
// such a cluster alone while the guard is off.
func LiftGuard(ctx context.Context, c *kube.Client, manager string) error {
	cache := kubecache.Of(c)
	configMaps := cache.Clientset().CoreV1().ConfigMaps(cache.Namespace())
	all, err := configMaps.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("look for the guard's lists: %w", err)
	}
	specs := sets.New[types.UID]()
	for i := range all.Items {
		specs.Insert(all.Items[i].UID)
	}

	var record *corev1.ConfigMap
	stillOn := false
	for i := range all.Items {
		m := &all.Items[i]
		owner := madeFor(m)
		ofCluster, ofPool := m.Labels[guardLabel] != "", m.Labels[idleLabel] != ""
		switch {
		case m.Name == agentsName:
			record = m
		case ofCluster && owner.Manager == manager && !specs.Has(owner.UID), m.Labels[idleLabel] == manager:
			if err := configMaps.Delete(ctx, m.Name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete the guard's list %q: %w", m.Name, err)
			}
		case ofCluster, ofPool:
			stillOn = true
		}
	}
	if stillOn || !inForce(record) || record.Data[storedByKey] != manager {
		return nil
	}
	// Agents that are installed from now on must pass too, when the guard comes on again.
	if _, err := configMaps.Update(ctx, withData(record, map[string]string{offKey: "true"}), metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("note in ConfigMap %q that the guard is off: %w", agentsName, err)
	}
	return nil
}
