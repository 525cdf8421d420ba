package kubeisolation

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/exempt"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
)

// fewNodes is the most nodes for which a fresh read asks node by node.
const fewNodes = 8

// Drainer is an [isolation.Drainer].
//
// It goes on reporting a pod that was deleted by force while it ran, until its grace
// period has ended. It knows only of such pods as it has seen since it started: the engine
// keeps the others in the nodes' records.
//
// It reports no change to an exempt or static pod.
type Drainer struct {
	events      listeners
	own         string
	further     exempt.Namespaces
	rest        rest.Interface
	pods        *kubecache.View[*corev1.Pod]
	byNode      *kubecache.Index[*corev1.Pod]
	byNamespace *kubecache.Index[*corev1.Pod]
	exempt      *kubecache.View[*corev1.Namespace]
	forced      forcedPods
	tenancies   *kubecache.Index[*corev1.ServiceAccount]
	demand      demand
}

var (
	_ isolation.Drainer = (*Drainer)(nil)
	_ paddock.Notifier  = (*Drainer)(nil)
)

// NewDrainer returns a Drainer.
func NewDrainer(c *kube.Client) (*Drainer, error) {
	cache := kubecache.Of(c)
	d := &Drainer{own: cache.Namespace(), further: cache.Exempt(), rest: cache.Clientset().CoreV1().RESTClient()}
	d.demand = demand{cache: cache, events: &d.events, tenants: map[string]*tenantPods{}, namespaces: map[types.UID]string{}, surveying: sets.New[types.UID]()}
	var err error
	if d.pods, err = cache.Pods(); err != nil {
		return nil, err
	}
	if d.exempt, err = kubecache.Watch(cache, &corev1.Namespace{}, kubecache.Scope{Labels: paddock.ExemptLabel + "=true"}, kubecache.Whole); err != nil {
		return nil, err
	}
	accounts, err := kubecache.Watch(cache, &corev1.ServiceAccount{}, kubecache.Scope{Labels: workspaceLabel}, kubecache.Whole)
	if err != nil {
		return nil, err
	}
	d.tenancies = accounts.Index(tenantNamespace)
	d.byNode = d.pods.Index(func(pod *corev1.Pod) []string {
		if finished(pod) {
			return nil
		}
		return []string{pod.Spec.NodeName}
	})
	d.byNamespace = d.pods.Index(func(pod *corev1.Pod) []string {
		if finished(pod) || static(pod) || d.exemptByName(pod.Namespace) {
			return nil
		}
		return []string{pod.Namespace}
	})
	d.forced.pods, d.forced.ended = map[types.UID]isolation.Pod{}, d.wakeFor
	d.pods.Track(d.forced.track)
	d.pods.OnDeletion(d.forced.deleted)
	d.pods.OnChange(d.podChanged)
	d.exempt.OnChange(d.exemptionChanged)
	accounts.OnChange(d.accountChanged)
	return d, nil
}

func (d *Drainer) exemptByName(namespace string) bool {
	return reserved(namespace, d.own) || d.further.Has(namespace)
}

// Notify implements [paddock.Notifier].
func (d *Drainer) Notify(fn func(paddock.Event)) { d.events.add(fn) }

// Pods implements [isolation.Drainer].
func (d *Drainer) Pods(ctx context.Context, q isolation.PodQuery) ([]isolation.Pod, error) {
	if len(q.Nodes) == 0 {
		return nil, nil
	}
	q.Nodes = slices.Clone(q.Nodes)
	slices.Sort(q.Nodes)
	q.Nodes = slices.Compact(q.Nodes)
	if q.Fresh {
		if err := d.refresh(ctx, q); err != nil {
			return nil, err
		}
	}
	found, err := d.byNode.Get(ctx, q.Nodes...)
	if err != nil {
		return nil, err
	}

	pods := make([]isolation.Pod, len(found))
	for i, pod := range found {
		pods[i] = describe(pod)
	}
	pods = slices.DeleteFunc(d.forced.addTo(pods, q.Nodes), func(p isolation.Pod) bool {
		return q.Namespace != "" && p.Namespace != q.Namespace
	})

	type standing struct{ exempt, tenant bool }
	known := map[string]standing{}
	for i := range pods {
		pod := &pods[i]
		s, ok := known[pod.Namespace]
		if !ok {
			labelled, err := d.exempt.Get(ctx, kubecache.Key{Name: pod.Namespace})
			if err != nil {
				return nil, err
			}
			accounts, err := d.tenancies.Get(ctx, pod.Namespace)
			if err != nil {
				return nil, err
			}
			s = standing{exempt: labelled != nil || d.exemptByName(pod.Namespace), tenant: len(accounts) > 0}
			known[pod.Namespace] = s
		}
		pod.Exempt, pod.TenantNamespace = s.exempt, s.tenant
	}
	return pods, nil
}

// refresh brings the cache up to date for q, in a bounded number of lists.
func (d *Drainer) refresh(ctx context.Context, q isolation.PodQuery) error {
	group, ctx := errgroup.WithContext(ctx)
	if q.Namespace == "" {
		// A pod must not be evicted because its namespace's label is still on its way.
		group.Go(func() error { return d.exempt.Refresh(ctx, kubecache.Scope{}, nil) })
	}
	if len(q.Nodes) > fewNodes {
		group.Go(func() error { return d.pods.Refresh(ctx, kubecache.Scope{Namespace: q.Namespace}, nil) })
		return group.Wait()
	}
	for _, node := range q.Nodes {
		scope := kubecache.Scope{Namespace: q.Namespace, Fields: fields.OneTermEqualSelector("spec.nodeName", node).String()}
		group.Go(func() error {
			return d.pods.Refresh(ctx, scope, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
		})
	}
	return group.Wait()
}

// describe fills in all that the pod itself says, and is zero for none or a finished one.
func describe(pod *corev1.Pod) isolation.Pod {
	if pod == nil || finished(pod) {
		return isolation.Pod{}
	}
	p := isolation.Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Node: pod.Spec.NodeName,
		Static: static(pod), DaemonSet: daemon(pod), Cluster: kubecache.ClusterOf(pod), Created: pod.CreationTimestamp.UTC(),
		Abandoned: kubecache.WasAbandoned(pod),
	}
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		p.Controller = controller.Kind + "/" + controller.Name
	}
	_, p.Helper = pod.Labels[kubecache.TaskLabel]
	if pod.DeletionTimestamp != nil {
		p.StopBy = pod.DeletionTimestamp.UTC()
	}
	return p
}

// finished takes nobody's word but a kubelet's. That of an abandoned pod deletes it with no grace once it has stopped it.
func finished(pod *corev1.Pod) bool {
	if kubecache.WasAbandoned(pod) && !hasNoGrace(pod) {
		return false
	}
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func static(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// daemon accepts the kind in any API group, since some projects ship a DaemonSet of their own.
func daemon(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOfNoCopy(pod)
	return controller != nil && controller.Kind == "DaemonSet"
}

func (d *Drainer) podChanged(before, after *corev1.Pod) {
	was, is := describe(before), describe(after)
	if was == is {
		return
	}
	// One event is enough for one node. It tells of whichever state is stopping.
	was.StopBy = cmp.Or(was.StopBy, is.StopBy)
	d.wakeFor(was)
	if is.Node != was.Node || was.Static {
		d.wakeFor(is)
	}
}

func (d *Drainer) wakeFor(p isolation.Pod) {
	if p.Node != "" && !p.Static && !d.exemptByName(p.Namespace) && d.exempt.Peek(kubecache.Key{Name: p.Namespace}) == nil {
		d.events.send(paddock.Event{Node: p.Node, Namespace: p.Namespace, Stopping: !p.StopBy.IsZero() && !p.Helper})
	}
}

func (d *Drainer) exemptionChanged(before, after *corev1.Namespace) {
	if (before == nil) != (after == nil) && len(d.byNamespace.Peek(cmp.Or(before, after).Name)) > 0 {
		d.events.send(paddock.Event{All: true})
	}
}

// accountChanged wakes everything only for a namespace with DaemonSet pods: they
// are the only ones that its tenancy makes foreign.
func (d *Drainer) accountChanged(before, after *corev1.ServiceAccount) {
	counts := func(a *corev1.ServiceAccount) bool { return a != nil && madeFor(a).UID != "" }
	if counts(before) == counts(after) {
		return
	}
	namespace := cmp.Or(before, after).Namespace
	if d.exempt.Peek(kubecache.Key{Name: namespace}) == nil && slices.ContainsFunc(d.byNamespace.Peek(namespace), daemon) {
		d.events.send(paddock.Event{All: true})
	}
}
