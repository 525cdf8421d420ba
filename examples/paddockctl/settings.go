package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/examples/internal/platform"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload/needs"
)

var errInterrupted = errors.New("interrupted; nothing is lost, and the same command resumes")

// settings are the flags that all commands share.
type settings struct {
	kubeconfig clientcmd.ClientConfig
	overrides  *clientcmd.ConfigOverrides
	timeout    time.Duration
	platform   platform.Flags
	flags      *pflag.FlagSet
}

func newSettings(flags *pflag.FlagSet) *settings {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// Clusters are in no namespace, so the context's does not apply.
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(overrides, flags, names)
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file")

	s := &settings{kubeconfig: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), overrides: overrides, flags: flags}
	flags.Var(duration.Flag(&s.timeout, 30*time.Minute), "timeout", "How long to wait; 0 is for ever")
	shared := flag.NewFlagSet("", flag.ContinueOnError)
	s.platform.Bind(shared)
	flags.AddGoFlagSet(shared)
	return s
}

// connection is what a command works with.
type connection struct {
	config  *rest.Config
	client  kubernetes.Interface
	objects dynamic.Interface
	// kinds asks the API server when it is first used.
	kinds meta.RESTMapper
	// told has only what the flags give, and is for an engine, which follows the pool's settings by itself.
	told kubeengine.Options
	// pool has those settings as they were when the command began.
	pool kubeengine.Resolved
	// stopTimeout lets the command run on past --timeout.
	stopTimeout func()
	// own has the nodes of the cluster that pods are placed on, once they have been read.
	own *needs.Pool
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
		timer := time.AfterFunc(s.timeout, func() { cancel(fmt.Errorf("gave up after --timeout %v", s.timeout)) })
		c.stopTimeout = func() { timer.Stop() }
		defer timer.Stop()
	}

	// An engine would keep trying a server that does not answer.
	if err = c.client.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		err = fmt.Errorf("connect to %s: %w", c.config.Host, err)
	} else if err = c.readSettings(ctx); err == nil {
		err = command(ctx, c)
	}
	if errors.As(err, new(exitError)) {
		return err
	}
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return errors.Join(cause, err)
	}
	return err
}

func (s *settings) connection() (*connection, error) {
	if s.timeout < 0 {
		return nil, fmt.Errorf("--timeout is %v; give a positive one, or 0 to wait for ever", s.timeout)
	}
	told, err := s.platform.Given(manager, s.flags.Changed)
	told.NoLease = true // Several commands may run at once.
	if err != nil {
		return nil, err
	}
	config, err := s.kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig; set KUBECONFIG or give --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(config)
	kinds := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	return &connection{config: config, client: client, objects: objects, kinds: kinds, told: told, stopTimeout: func() {}}, err
}

// readSettings also settles on a namespace, so that the command and its engine have the same.
func (c *connection) readSettings(ctx context.Context) (err error) {
	c.pool, err = kubeengine.Resolve(ctx, c.config, c.told)
	c.told.Namespace = c.pool.Options.Namespace
	return err
}

// newCache returns a client for a command that needs one adapter, and not the rights of a whole engine.
func (c *connection) newCache() (*kube.Client, error) {
	return kube.New(c.config, kube.Options{Namespace: c.told.Namespace, ExemptNamespaces: strings.Join(c.pool.Options.ExemptNamespaces, ",")})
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
