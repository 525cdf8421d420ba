package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"syscall"
	"time"

	"github.com/distribution/reference"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/warmup/kubewarm"
)

var errInterrupted = errors.New("interrupted; nothing is lost, and the same command resumes")

// settings are the flags that all commands share.
type settings struct {
	kubeconfig clientcmd.ClientConfig
	timeout    time.Duration

	namespace, store, pool, helperImage, cacheRoot, foreignPods string
	guard                                                       bool
}

func newSettings(flags *pflag.FlagSet) *settings {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// Clusters are in no namespace, so the context's does not apply.
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file")

	s := &settings{kubeconfig: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)}
	flags.DurationVar(&s.timeout, "timeout", 30*time.Minute, "How long to wait; 0 is for ever")
	flags.StringVar(&s.namespace, "namespace", kube.DefaultNamespace, "Paddock's own namespace, not a tenant's")
	flags.StringVar(&s.store, "store", string(kubeengine.StoreNodes), "Where claims are recorded: nodes or inventory")
	flags.StringVar(&s.pool, "pool", paddock.PoolLabel, "Label selector of the nodes that can be claimed")
	flags.StringVar(&s.helperImage, "helper-image", kubewarm.DefaultHelperImage, "Image that prepares and wipes caches")
	flags.StringVar(&s.cacheRoot, "cache-root", kubewarm.DefaultCacheRoot, "Directory of the caches on each node")
	flags.StringVar(&s.foreignPods, "foreign-pods", string(isolation.Wait), "What to do about others' pods on a claimed node: Wait, Evict or Ignore")
	flags.BoolVar(&s.guard, "guard", false, "Have the API server refuse others' pods on claimed nodes")
	return s
}

// connection is what a command works with.
type connection struct {
	config *rest.Config
	client kubernetes.Interface
	engine kubeengine.Options
}

// connect runs a command until it returns, --timeout passes or a signal comes.
func (s *settings) connect(command func(context.Context, *connection) error) error {
	c, err := s.connection()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(signals, func() { stop(); cancel(errInterrupted) })
	if s.timeout > 0 {
		defer time.AfterFunc(s.timeout, func() { cancel(fmt.Errorf("gave up after --timeout %v", s.timeout)) }).Stop()
	}

	// An engine would keep trying a server that does not answer.
	if err = c.client.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		err = fmt.Errorf("connect to %s: %w", c.config.Host, err)
	} else {
		err = command(ctx, c)
	}
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return errors.Join(cause, err)
	}
	return err
}

// validate names the flag, which an engine cannot do, and also covers the commands that build none.
func (s *settings) validate() error {
	store, policy := kubeengine.Store(s.store), isolation.ForeignPodPolicy(s.foreignPods)
	switch {
	case store != kubeengine.StoreNodes && store != kubeengine.StoreInventory:
		return fmt.Errorf("--store is %q; give nodes or inventory", s.store)
	case policy != isolation.Wait && policy != isolation.Evict && policy != isolation.Ignore:
		return fmt.Errorf("--foreign-pods is %q; give Wait, Evict or Ignore", s.foreignPods)
	case s.timeout < 0:
		return fmt.Errorf("--timeout is %v; give a positive one, or 0 to wait for ever", s.timeout)
	case len(validation.IsDNS1123Label(s.namespace)) > 0:
		return fmt.Errorf("--namespace is %q; give the name of Paddock's own, such as %s", s.namespace, kube.DefaultNamespace)
	case !path.IsAbs(s.cacheRoot) || path.Clean(s.cacheRoot) == "/":
		return fmt.Errorf("--cache-root is %q; give an absolute path other than /, such as %s", s.cacheRoot, kubewarm.DefaultCacheRoot)
	}
	if _, err := reference.ParseNormalizedNamed(s.helperImage); err != nil {
		return fmt.Errorf("--helper-image is %q: %w", s.helperImage, err)
	}
	return nil
}

func (s *settings) connection() (*connection, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	pool, err := labels.Parse(s.pool)
	if err != nil {
		return nil, fmt.Errorf("--pool is not a label selector: %w", err)
	}
	if pool.Empty() {
		return nil, errors.New("--pool is empty, which would select every node; give a label selector")
	}
	config, err := s.kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; set KUBECONFIG or give --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	return &connection{config, client, kubeengine.Options{
		Lifecycle: lifecycle.Options{Manager: manager, ForeignPods: isolation.ForeignPodPolicy(s.foreignPods)},
		Namespace: s.namespace, Store: kubeengine.Store(s.store), Pool: pool, Guard: s.guard, HelperImage: s.helperImage, CacheRoot: s.cacheRoot,
	}}, err
}

// runner is a kube.Client or a kubeengine.Engine.
type runner interface {
	Start(context.Context) error
	WaitForSync(context.Context) error
}

// while runs r for as long as fn takes.
func while(ctx context.Context, r runner, fn func() error) error {
	running, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = r.Start(running) // Its error comes back from every read.
	}()
	defer func() { stop(); <-stopped }()
	if err := r.WaitForSync(ctx); err != nil {
		return err
	}
	return fn()
}
