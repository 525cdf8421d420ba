package kubeengine

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator/inventory"
	"github.com/paddock/paddock/allocator/kubenodes"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/provision/karpenter"
	"github.com/paddock/paddock/allocator/provision/kubeledger"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/kubecheck"
	"github.com/paddock/paddock/internal/podpatch"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull/kubepull"
	"github.com/paddock/paddock/warmup/kubewarm"
)

// ownBackends returns those of the embedder.
func ownBackends(c *kube.Client, opts *Options) (b lifecycle.Backends, err error) {
	b.Checkers = map[string]check.Checker{}
	maps.Copy(b.Checkers, opts.Checkers)
	if opts.Backends != nil {
		err = opts.Backends(c, &b)
	}
	return b, err
}

// isolatesItself reports whether tenants are kept apart by none of Kubernetes' means.
// There may then be no such API server behind the engine.
func isolatesItself(own *lifecycle.Backends) bool {
	return own.Isolator != nil && own.Drainer != nil && own.Workspace != nil
}

// addAdapters builds only those that the embedder has not replaced, since each adds watches and needs rights.
func addAdapters(c *kube.Client, opts *Options, b *lifecycle.Backends) error {
	mutatePod, err := podMutator(opts)
	if err != nil {
		return err
	}
	wantsGuard := opts.Guard || !isolatesItself(b)
	var errs [12]error
	switch {
	case opts.Store != StoreNodes && opts.Store != StoreInventory:
		return fmt.Errorf("there is no store %q; choose %q or %q", opts.Store, StoreNodes, StoreInventory)
	case b.Store != nil:
	case opts.Store == StoreInventory:
		b.Store, errs[0] = inventory.New(c, inventory.Options{Pool: opts.Pool})
	default:
		b.Store, errs[0] = kubenodes.New(c, kubenodes.Options{Pool: opts.Pool, RecordOnly: b.Isolator != nil})
	}
	if b.Isolator == nil {
		b.Isolator, errs[1] = kubeisolation.NewIsolator(c)
	}
	if b.Drainer == nil {
		b.Drainer, errs[2] = kubeisolation.NewDrainer(c)
	}
	if b.Workspace == nil {
		b.Workspace, errs[3] = kubeisolation.NewWorkspaceAt(c, opts.PodSecurity)
	}
	if b.Guard == nil && wantsGuard && !opts.NoGuard {
		b.Guard, errs[4] = kubeisolation.NewGuard(c)
	}
	if b.Images == nil {
		b.Images, errs[5] = kubepull.New(c, kubepull.Options{MutatePod: mutatePod})
	}
	caches := kubewarm.Options{CacheRoot: opts.CacheRoot, HelperImage: opts.HelperImage, MutatePod: mutatePod}
	if b.Caches == nil {
		b.Caches, errs[6] = kubewarm.New(c, caches)
	}
	if b.Volumes == nil && errs[6] == nil { // or the same options would be refused twice
		b.Volumes, errs[7] = kubewarm.NewVolumes(c, caches)
	}
	if _, ours := b.Caches.(*kubewarm.Warmer); ours && b.Relay == nil && opts.AgentImage != "" && errs[6] == nil {
		caches.AgentImage, caches.AgentPullSecrets = opts.AgentImage, opts.AgentPullSecrets
		b.Relay, errs[11] = kubewarm.NewRelay(c, caches)
	}
	if b.Checkers == nil {
		b.Checkers = map[string]check.Checker{}
	}
	if b.Checkers[check.BackendPod] == nil {
		b.Checkers[check.BackendPod], errs[8] = kubecheck.New(c, kubecheck.Options{MutatePod: mutatePod})
	}
	if b.Reporter == nil {
		b.Reporter, errs[9] = kubecheck.NewReporter(c)
	}
	// Repairs run as pods only where checks do, so they add no watch or right. A bad image is refused once.
	_, checksArePods := b.Checkers[check.BackendPod].(*kubecheck.Checker)
	if b.Repairer == nil && checksArePods && errs[6] == nil && errs[7] == nil {
		b.Repairer, errs[10] = kubecheck.NewRepairer(c, kubecheck.Options{MutatePod: mutatePod, HelperImage: opts.HelperImage})
	}
	return errors.Join(errors.Join(errs[:]...), addProvisioner(c, opts, b))
}

// podMutator gives the pool's patch the last word.
func podMutator(opts *Options) (func(*corev1.Pod), error) {
	if len(opts.HelperPodPatch) == 0 {
		return opts.MutatePod, nil
	}
	patch, err := podpatch.Parse(opts.HelperPodPatch)
	if err != nil {
		return nil, fmt.Errorf("the patch for helper pods: %w", err)
	}
	return func(pod *corev1.Pod) {
		if opts.MutatePod != nil {
			opts.MutatePod(pod)
		}
		patch(pod)
	}, nil
}

// addProvisioner also gives a ledger to a provisioner of the embedder's.
func addProvisioner(c *kube.Client, opts *Options, b *lifecycle.Backends) (err error) {
	manager := opts.Lifecycle.Manager
	if b.Provisioner == nil && opts.KarpenterNodeClaim != nil {
		b.Provisioner, err = karpenter.New(c, karpenter.Options{Manager: manager, Template: opts.KarpenterNodeClaim})
		if err != nil {
			return err
		}
		if err := checkJoinsPool(b.Provisioner, opts.Pool); err != nil {
			return err
		}
	}
	if b.Provisioner != nil && b.Ledger == nil {
		b.Ledger, err = kubeledger.New(c, kubeledger.Options{Manager: manager})
	}
	return err
}

// checkJoinsPool refuses a NodeClaim whose machines would be paid for and never be claimed.
func checkJoinsPool(p provision.Provisioner, pool labels.Selector) error {
	shape, err := p.Shape(context.Background()) // It answers from memory.
	if err == nil && !pool.Matches(labels.Set(shape.Labels)) {
		return fmt.Errorf("the NodeClaim's machines would not be in the pool; give it metadata.labels that match %q", pool)
	}
	return err
}
