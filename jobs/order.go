package jobs

// This file turns a job, its annotations and its template into a cluster.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

const (
	// replaceAfter is how long a job's cluster waits for a dead node, unless its template says otherwise.
	replaceAfter = 2 * time.Minute
	mostNodes    = 5000
	// defaultAccount is the ServiceAccount of a pod that names none.
	defaultAccount = "default"
)

// DecidedByTheJob lists the fields of a cluster's spec that a template cannot set. Leave them out of your template's schema.
func DecidedByTheJob() [][]string {
	return [][]string{
		{"desiredState"}, {"paused"}, {"ttl"}, {"queue"}, {"namespace"}, {"deleteNamespace"}, {"failStrandedPods"}, {"endsOwnPods"}, {"pinCaches"},
		{"nodes", "names"}, {"nodes", "count"}, {"nodes", "autoscale"}, {"nodes", "minReady"},
	}
}

// order is all that a user has asked for.
type order struct {
	job *workload.Workload
	// template is its spec, which is empty if there is none.
	template map[string]any
	// duration and nodes are nil unless an annotation gives them.
	duration *metav1.Duration
	nodes    *int32
}

// readOrder fails with a [refusal] if the job's user has something to mend.
func (c *Controller) readOrder(ctx context.Context, job *workload.Workload) (o order, err error) {
	o.job = job
	if o.duration, err = durationOf(job.Object); err != nil {
		return o, err
	}
	if o.nodes, err = nodesOf(job.Object); err != nil {
		return o, err
	}
	o.template, err = c.templateOf(ctx, job.Object, c.cached)
	return o, err
}

func durationOf(job metav1.Object) (*metav1.Duration, error) {
	const longest = 3650 * 24 * time.Hour
	text, given := job.GetAnnotations()[DurationAnnotation]
	if !given {
		return nil, nil
	}
	d, err := duration.Parse(text)
	if err != nil || d < time.Second || d > longest {
		return nil, badAnnotation(DurationAnnotation, text, "a time from 1s to 3650d, such as 90m, 6h or 2d")
	}
	return &metav1.Duration{Duration: d}, nil
}

func nodesOf(job metav1.Object) (*int32, error) {
	text, given := job.GetAnnotations()[NodesAnnotation]
	if !given {
		return nil, nil
	}
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count < 1 || count > mostNodes {
		return nil, badAnnotation(NodesAnnotation, text, fmt.Sprintf("a whole number from 1 to %d", mostNodes))
	}
	return ptr.To(int32(count)), nil
}

func (c *Controller) templateOf(ctx context.Context, job metav1.Object, get getter) (spec map[string]any, err error) {
	name, named := job.GetAnnotations()[TemplateAnnotation]
	if named && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, badAnnotation(TemplateAnnotation, name, "the name of a template in the job's own namespace")
	}
	var template *unstructured.Unstructured
	if !c.opts.TemplateKind.Empty() {
		template, err = get(ctx, c.opts.TemplateKind, client.ObjectKey{Namespace: job.GetNamespace(), Name: cmp.Or(name, DefaultTemplate)})
	}
	switch {
	case err != nil:
		return nil, err
	case template == nil && named:
		return nil, refuse(reasonNoTemplate, "namespace %q has no %s %q; create it, or correct the annotation %s",
			job.GetNamespace(), cmp.Or(c.opts.TemplateKind.Kind, "template"), name, TemplateAnnotation)
	case template != nil:
		spec, _ = template.Object["spec"].(map[string]any)
	}
	for _, path := range DecidedByTheJob() {
		unstructured.RemoveNestedField(spec, path...)
	}
	return spec, nil
}

func (o *order) queue() string { return o.job.Object.GetLabels()[QueueLabel] }

// hash changes whenever the cluster's spec may have to.
func (o *order) hash() string {
	return digest.JSON([]any{o.job.Object.Object["spec"], o.queue(), o.template, o.duration, o.nodes})
}

// clusterFor returns the cluster that serves an order.
func (c *Controller) clusterFor(ctx context.Context, o order) (*unstructured.Unstructured, error) {
	spec, err := c.specFor(ctx, o)
	if err != nil {
		return nil, err
	}
	known, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return nil, err
	}
	// The template may also have fields of the operator's own.
	fields := map[string]any{}
	maps.Copy(fields, o.template)
	maps.Copy(fields, known)

	cluster, err := c.emptyOf(c.opts.ClusterKind)
	if err != nil {
		return nil, err
	}
	job := o.job.Object
	p := pairOfJob(job)
	cluster.Object["spec"] = fields
	cluster.SetNamespace(p.Namespace)
	cluster.SetName(p.Cluster)
	cluster.SetAnnotations(map[string]string{jobAnnotation: p.String(), inputsAnnotation: o.hash()})
	// To block the job's deletion would take a right to its finalizers.
	cluster.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: job.GetAPIVersion(), Kind: job.GetKind(), Name: job.GetName(), UID: job.GetUID(), Controller: ptr.To(true),
	}})
	if c.opts.Extend != nil {
		if err := c.opts.Extend(o.job.Copy(), cluster); err != nil {
			return nil, refuse(reasonInvalidJob, "%v", err)
		}
	}
	return cluster, nil
}

func (c *Controller) specFor(ctx context.Context, o order) (spec lifecycle.Spec, err error) {
	if faults := decode.Into(o.template, &spec, field.NewPath("spec")).Faults(); len(faults) > 0 {
		return spec, refuse(reasonInvalidTemplate, "the job's template is not valid: %v", faults.ToAggregate())
	}
	need, err := needs.Of(o.job)
	if err != nil {
		return spec, refuse(reasonInvalidJob, "%v", err)
	}
	if err := checkPods(o.job, need.Pods); err != nil {
		return spec, err
	}
	pool, platform, err := c.poolFor(ctx, o)
	if err != nil {
		return spec, err
	}
	spec.Nodes.Count = o.nodes
	switch spec.Nodes, err = need.Size(pool, spec.Nodes); {
	case errors.Is(err, needs.ErrNeedsCount):
		return spec, refuse(reasonDoesNotFit, "%v, in the annotation %s", err, NodesAnnotation)
	case err != nil:
		return spec, refuse(reasonDoesNotFit, "%v", err)
	}
	secrets, err := c.accountSecrets(ctx, o.job.Object.GetNamespace(), need.Pods)
	if err != nil {
		return spec, err
	}
	spec.PrePull.Images = union(spec.PrePull.Images, need.Pull.Images)
	spec.PrePull.PullSecrets = union(spec.PrePull.PullSecrets, need.Pull.PullSecrets, secrets)

	spec.Queue, spec.Duration = o.queue(), cmp.Or(o.duration, spec.Duration)
	spec.Nodes.ReplaceAfter = cmp.Or(spec.Nodes.ReplaceAfter, &metav1.Duration{Duration: replaceAfter})
	spec.FailStrandedPods, spec.EndsOwnPods, spec.PinCaches = true, true, true
	// The label changes nothing about who the pods are.
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, defaultAccount)
	if platform.Queue == kubeengine.QueueKueue {
		// Kueue admits nothing that it may not evict. A job survives that, as it does under Kueue alone.
		spec.Preemptible = cmp.Or(spec.Preemptible, &lifecycle.Preemptible{})
	}
	return spec, nil
}

// checkPods refuses a job whose pods would run outside its cluster.
func checkPods(job *workload.Workload, sets []workload.PodSet) error {
	for _, set := range sets {
		switch {
		case set.Template.Spec.NodeName != "":
			return refuse(reasonInvalidJob, "%s: %v", set.Name, errNodeName)
		case set.Template.Labels[ClusterKey] != pairOfJob(job.Object).Cluster:
			// The API server drops, with no word, what a definition's schema does not list.
			return refuse(reasonInvalidJob, "%s has lost the label %s, and would run on any node; install a version of the CRD of %s that keeps its pods' labels, and create the job again",
				set.Name, ClusterKey, job.Kind.Kind)
		}
	}
	return nil
}

// accountSecrets returns the pull secrets that pods get from the ServiceAccounts which they name.
func (c *Controller) accountSecrets(ctx context.Context, namespace string, sets []workload.PodSet) (secrets []string, err error) {
	for _, set := range sets {
		pod := &set.Template.Spec
		// The engine has those of the default account. Kubernetes gives none to a pod that lists its own.
		if name := cmp.Or(pod.ServiceAccountName, defaultAccount); name == defaultAccount || len(pod.ImagePullSecrets) > 0 {
			continue
		}
		var account corev1.ServiceAccount
		if err := c.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: pod.ServiceAccountName}, &account); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for _, secret := range account.ImagePullSecrets {
			secrets = append(secrets, secret.Name)
		}
	}
	return secrets, nil
}

// union leaves out repeats, and keeps the order.
func union(lists ...[]string) (all []string) {
	for _, item := range slices.Concat(lists...) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
