// Command operator manages VirtualCluster, TenantCluster and ActiveCheck resources
// with Paddock, gives each labelled job a cluster, and publishes the settings of its pool.
//
// It shows how little an operator has to add to the library: see
// reconciler.go. Its manual is docs/operating.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/examples/operator/internal/webhook"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
)

func main() {
	var s settings
	s.bind(flag.CommandLine)
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "operator: unexpected argument %q; switches are written --name or --name=false\n", flag.Arg(0))
		os.Exit(2)
	}
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))
	klog.SetLogger(ctrl.Log)

	if err := run(ctrl.SetupSignalHandler(), s); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) error {
	opts, err := s.engineOptions()
	if err != nil {
		return err
	}
	kinds, err := workload.NewKinds(opts.Kinds)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("no cluster to connect to; pass --kubeconfig: %w", err)
	}
	var informers kubeengine.Informers
	mgr, err := newManager(config, &informers, s)
	if err != nil {
		return err
	}
	reader := informers.Reader(mgr.GetClient(), mgr.GetAPIReader())
	checks, err := newActiveChecks(ctx, mgr, reader)
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), reader: reader, uncached: mgr.GetAPIReader()}

	opts.Lifecycle.Checks, opts.OnPool = checks, checks.saveStatuses
	opts.Lifecycle.OwnerExists = r.ownerExists
	opts.OwnerKind = v1alpha1.GroupVersion.WithKind(kindCluster)
	opts.Metrics, opts.Log = metrics.Registry, ctrl.Log.WithName("paddock")
	if r.servesTeams, err = serveTeams(mgr, &opts); err != nil {
		return err
	}
	if err := showQueues(mgr, r, &opts); err != nil {
		return err
	}
	if r.engine, err = kubeengine.New(config, opts); err != nil {
		return err
	}
	err = errors.Join(
		mgr.Add(r.engine),
		mgr.AddHealthzCheck("engine", r.engine.Live),
		mgr.AddReadyzCheck("engine", r.engine.Ready),
		r.register(mgr),
	)
	if err != nil {
		return err
	}
	jobsWebhook, err := serveJobs(mgr, r.engine, kinds)
	if err != nil {
		return err
	}
	if s.webhookAddress != "0" {
		serving := webhook.Options{
			Address: s.webhookAddress, Namespace: opts.Namespace, TenantClusters: r.servesTeams, Kinds: kinds, Jobs: jobsWebhook,
		}
		if err := webhook.Add(ctx, mgr, serving); err != nil {
			return fmt.Errorf("--webhook-bind-address: %w", err)
		}
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, informers *kubeengine.Informers, s settings) (ctrl.Manager, error) {
	config = rest.CopyConfig(config)
	config.Wrap(informers.Wrap)
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                 scheme,
		Cache:                  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Client:                 client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics:                metricsserver.Options{BindAddress: s.metricsAddress},
		HealthProbeBindAddress: s.probeAddress,
		PprofBindAddress:       s.pprofAddress,
	})
	if err != nil {
		return nil, err
	}
	return mgr, mgr.AddReadyzCheck("resources", func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the custom resources are not listed yet")
		}
		return informers.Ready(r)
	})
}
