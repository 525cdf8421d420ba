package main

// This file has what the operator adds to package jobs: its own kinds, and Spark.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/jobs"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// +kubebuilder:rbac:groups=paddock.dev,resources=tenantclusters,verbs=create;delete
// +kubebuilder:rbac:groups=paddock.dev,resources=clustertemplates,verbs=get;list;watch

// serveJobs gives each labelled job a TenantCluster, so a label gets a team no more than it could ask for by hand.
// It returns their webhook. The definition of templates comes with the rights to jobs, so an installation without it has neither.
func serveJobs(mgr ctrl.Manager, engine jobs.Engine, kinds workload.Kinds) (admission.Handler, error) {
	templates := v1alpha1.GroupVersion.WithKind(kindTemplate)
	if _, err := mgr.GetRESTMapper().RESTMapping(templates.GroupKind(), templates.Version); meta.IsNoMatchError(err) {
		return admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			return admission.Denied("the label " + jobs.QueueLabel + " needs this version's CRDs; apply examples/operator/config/crd, and restart the operator")
		}), nil
	}
	controller, err := jobs.Add(mgr, jobs.Options{
		Engine: engine, Kinds: kinds,
		ClusterKind:  v1alpha1.GroupVersion.WithKind(kindTenant).GroupKind(),
		TemplateKind: templates.GroupKind(),
		Extend:       extendCluster,
		BeforeStart:  placeSpark,
	})
	if err != nil {
		return nil, err
	}
	return controller.Webhook(), nil
}

func extendCluster(job *workload.Workload, cluster *unstructured.Unstructured) error {
	if _, placed := job.Object.GetLabels()[place.Label]; placed {
		return fmt.Errorf("the job has both %s, for nodes of its own, and %s, for a cluster that exists; create it with only one", jobs.QueueLabel, place.Label)
	}
	cluster.SetFinalizers([]string{v1alpha1.Finalizer}) // This saves the reconciler a write.
	if err := tryPlacing(job.Copy(), cluster); err != nil {
		return err
	}
	if !place.IsSpark(job.Object) {
		unstructured.RemoveNestedField(cluster.Object, "spec", "spark")
		return nil
	}
	conf, err := spark.ConfOf(job.Object)
	if err != nil {
		return err
	}
	// More may read a cluster than an application, so it gets only the credentials with which packages are resolved.
	for key := range conf.Credentials() {
		if !hasAnyPrefix(key, "spark.jars.", "spark.kubernetes.", "spark.paddock.") {
			delete(conf, key)
		}
	}
	// The driver's rights must not go to every pod of the namespace.
	if spec := cluster.Object["spec"].(map[string]any); spec["serviceAccountName"] == "default" {
		spec["serviceAccountName"] = cluster.GetName()
	}
	return unstructured.SetNestedStringMap(cluster.Object, conf, "spec", "spark", "conf")
}

// tryPlacing finds what would keep the job's pods from starting, such as a mount within a cache, before it holds nodes.
func tryPlacing(job *workload.Workload, cluster *unstructured.Unstructured) error {
	var tc v1alpha1.TenantCluster
	kubeengine.Decode(cluster, &tc) // Its status will tell of any fault.
	trial := place.Cluster{Name: tc.Name, Namespace: tc.Namespace}
	trial.Placement.NodeSelector = map[string]string{paddock.ClusterKey: tc.Cluster().Owner.Label()}
	for _, w := range tc.Spec.Warmups {
		trial.Placement.Caches = append(trial.Placement.Caches, paddock.Cache{Name: w.Name, ClaimName: w.Name, MountPath: w.MountPath})
	}
	if place.IsSpark(job.Object) {
		return trial.Place(job.Object, nil)
	}
	sets, err := job.PodSets()
	for i := range sets {
		err = cmp.Or(err, trial.CheckPod(&sets[i].Template.Spec))
	}
	return err
}

func hasAnyPrefix(key string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// placeSpark points an application to its cached packages. Its operator would download them before there is a pod to place.
func placeSpark(job *workload.Workload, cluster *unstructured.Unstructured) error {
	if !place.IsSpark(job.Object) {
		return nil
	}
	target := place.FromResource(cluster)
	return target.Place(job.Object, nil)
}
