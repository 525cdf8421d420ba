package kubeisolation

// This file finds the agents that are installed when the guard comes on.

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	queuev1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/internal/kubecache"
)

// survey returns, sorted, the namespaces that have a DaemonSet, but for those that a Queue
// lists and those that are exempt anyway. record is nil or void.
func (a *agents) survey(ctx context.Context, record *corev1.ConfigMap) ([]string, error) {
	// A binding is made only after the record. One without it is from an earlier
	// version, or has outlived the record, and what it has shut must stay shut.
	earlier, err := a.bindings.Get(ctx, client.ObjectKeyFromObject(policyBinding(policyName, a.key.Namespace)))
	if err != nil || record == nil && earlier != nil {
		return nil, err
	}
	found, err := a.withDaemonSets(ctx)
	if err != nil {
		return nil, err
	}
	listed, err := a.listedByQueues(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, name := range sets.List(found.Difference(listed)) {
		namespace := a.namespaces.Peek(kubecache.Key{Name: name})
		labelled := namespace != nil && labelledExempt(namespace)
		if !labelled && !reserved(name, a.key.Namespace) && !a.cache.Exempt().Has(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// withDaemonSets reads both the objects, of which some have no pod yet, and the pods, of which some have another project's DaemonSet.
func (a *agents) withDaemonSets(ctx context.Context) (sets.Set[string], error) {
	pods, err := a.pods.List(ctx)
	if err != nil {
		return nil, err
	}
	found := sets.New[string]()
	for _, pod := range pods {
		if daemon(pod) {
			found.Insert(pod.Namespace)
		}
	}
	if may, err := a.mayList(ctx, "apps", "daemonsets"); !may {
		return found, err
	}
	daemonSets, err := a.cache.Clientset().AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range daemonSets.Items {
		found.Insert(daemonSets.Items[i].Namespace)
	}
	return found, nil
}

// listedByQueues also serves a manager that has the queue off, beside one that has it on.
func (a *agents) listedByQueues(ctx context.Context) (sets.Set[string], error) {
	listed := sets.New[string]()
	if may, err := a.mayList(ctx, queuev1.GroupVersion.Group, "queues"); !may {
		return listed, err
	}
	queues := &unstructured.UnstructuredList{}
	queues.SetGroupVersionKind(queuev1.GroupVersion.WithKind("QueueList"))
	if err := a.cache.Client().List(ctx, queues); !meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	for _, q := range queues.Items {
		names, _, _ := unstructured.NestedStringSlice(q.Object, "spec", "namespaces") // The schema admits only strings.
		listed.Insert(names...)
	}
	return listed, nil
}

// mayList lets the survey do without a right that the program was not installed with.
func (a *agents) mayList(ctx context.Context, group, resource string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Group: group, Resource: resource, Verb: "list"},
	}}
	review, err := a.cache.Clientset().AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
