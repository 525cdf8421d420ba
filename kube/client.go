// Package kube is the connection that all of Paddock's Kubernetes adapters
// share. It holds one trimmed cache, which shows the adapters' own writes at
// once and watches only what the adapters in use need.
//
// Package lifecycle/kubeengine makes a [Client] itself. Make one to use an
// adapter alone: build the adapters, then run [Client.Start].
//
// A backend of your own can share it. [Nodes], [Pods] and [Watch] read the cache,
// [Client.API] writes, and package podtask runs a pod on a node.
//
// The cache keeps only the fields that Paddock reads, and lists 250 objects at a time. When a watch ends early it lists
// that kind again, since etcd may have been restored, so a proxy that cuts watches short of 30 minutes causes such a
// list each time. After a 429 a request is repeated for up to two minutes. While the server is unreachable, reads
// answer from what the cache has.
package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/internal/exempt"
	"github.com/paddock/paddock/internal/kubecache"
)

// DefaultNamespace is Paddock's own, unless [Options] name another.
const DefaultNamespace = "paddock-system"

// Options configure a [Client]. The zero value works.
type Options struct {
	// Namespace is Paddock's own, where the pods that the platform trusts run.
	Namespace string
	// ExemptNamespaces count as if they had the label paddock.dev/exempt=true. They are
	// names, or prefixes that end in a star, with commas between them: "gmp-system,openshift-*".
	ExemptNamespaces string
	// Log hears of broken watches. The default discards.
	Log logr.Logger
}

// Client is a connection to one Kubernetes cluster.
type Client kubecache.Handle

// New returns a client without making a request. Unless config sets a QPS or a
// rate limiter there is no limit on this side: the server's 429s set the pace.
func New(config *rest.Config, opts Options) (*Client, error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil; load one from a kubeconfig or from the pod's service account")
	}
	if opts.Namespace == "" {
		opts.Namespace = DefaultNamespace
	}
	if faults := validation.IsDNS1123Label(opts.Namespace); len(faults) > 0 {
		return nil, fmt.Errorf("namespace %q is not valid: %s", opts.Namespace, strings.Join(faults, "; "))
	}
	further, err := exempt.Parse(opts.ExemptNamespaces)
	if err != nil {
		return nil, err
	}
	cache, err := kubecache.New(config, opts.Namespace, further, opts.Log)
	if err != nil {
		return nil, err
	}
	c := Client(cache.Handle())
	return &c, nil
}

// Start runs the cache until ctx ends, and then returns nil. It fails at once
// if a right or a custom resource definition is missing, and keeps trying while
// the server is unreachable. A client starts only once.
func (c *Client) Start(ctx context.Context) error { return kubecache.Of(c).Run(ctx) }

// WaitForSync waits until the cache is filled, or returns why it is not. The
// adapters' reads wait by themselves.
func (c *Client) WaitForSync(ctx context.Context) error { return kubecache.Of(c).WaitForSync(ctx) }
