package main

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

const finalizer = "ml.example.com/nodes"

type reconciler struct {
	client.Client
	pass func(context.Context, lifecycle.Cluster) (lifecycle.Result, error)
}

func setup(mgr ctrl.Manager) error {
	engine, err := kubeengine.New(mgr.GetConfig(), kubeengine.Options{Lifecycle: lifecycle.Options{Manager: "trainer"}})
	if err != nil {
		return err
	}
	builder := ctrl.NewControllerManagedBy(mgr).For(&Training{}).WatchesRawSource(engine.Source())
	return errors.Join(mgr.Add(engine), builder.Complete(&reconciler{mgr.GetClient(), engine.Reconcile}))
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var t Training
	if err := r.Get(ctx, req.NamespacedName, &t); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if t.DeletionTimestamp == nil && controllerutil.AddFinalizer(&t, finalizer) {
		return ctrl.Result{}, r.Update(ctx, &t)
	}
	result, err := r.pass(ctx, lifecycle.ClusterOf(&t, t.Spec.Cluster, t.Status))
	if t.DeletionTimestamp != nil && result.Released && controllerutil.RemoveFinalizer(&t, finalizer) {
		err = r.Update(ctx, &t)
	} else if result.SaveStatus {
		t.Status = result.Status
		err = r.Status().Update(ctx, &t)
	}
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
}
