package main

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/provision/karpenter"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/slurm"
	"github.com/paddock/paddock/examples/internal/platform"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
)

// settings are what the command line says. The library validates those that it takes.
type settings struct {
	platform       platform.Flags
	exclusive      bool
	releaseOrphans bool
	stuckTimeout   time.Duration
	slurm          slurm.Options
	reactionBudget string
	nodeClaimFile  string
	provisioning   provision.Options
	leaderElect    bool
	metricsAddress string
	probeAddress   string
	pprofAddress   string
	webhookAddress string
	kindsFile      string
}

func (s *settings) bind(f *flag.FlagSet) {
	s.platform.Bind(f)
	f.BoolVar(&s.exclusive, "exclusive", false, "Close the pool's idle nodes too, so that no pod uses them outside a quota.")
	f.BoolVar(&s.releaseOrphans, "release-orphans", false, "Release the nodes of clusters that vanished without being released, or were restored with a new UID. Running pods are waited for.")
	f.Var(duration.Flag(&s.stuckTimeout, 5*time.Minute), "stuck-timeout", "How long a release waits for a dead node, a stuck pod or a wipe before it quarantines the node.")
	f.StringVar(&s.reactionBudget, "reaction-budget", "10%", "How many nodes failed checks may act on at a time: a count, or a percentage of the pool that is rounded down to at least one.")
	f.StringVar(&s.nodeClaimFile, "karpenter-nodeclaim", "", "A `file` with a Karpenter NodeClaim. The pool grows by copies of it for clusters that lack nodes.")
	f.IntVar(&s.provisioning.Max, "provision-max", 0, "How many machines the pool may grow by, counting those on their way in or out. --karpenter-nodeclaim needs it.")
	f.Var(duration.Flag(&s.provisioning.Idle, 10*time.Minute), "provision-idle", "How long such a machine must have been idle and empty to be retired.")
	f.Var(duration.Flag(&s.provisioning.JoinTimeout, 15*time.Minute), "provision-timeout", "How long such a machine may take to join the pool before it is given up.")
	f.StringVar(&s.slurm.URL, "slurm-url", "", "slurmrestd's address, such as https://slurm.example.com:6820 or unix:///run/slurmrestd.socket.")
	f.StringVar(&s.slurm.TokenFile, "slurm-token-file", "", "A file with a JWT for slurmrestd. It is read again when it changes.")
	f.BoolVar(&s.leaderElect, "leader-elect", true, "Act only while holding a Lease, so that replicas take turns.")
	f.StringVar(&s.metricsAddress, "metrics-bind-address", "0", "Where to serve /metrics, with no authentication, such as :8080. 0 is nowhere.")
	f.StringVar(&s.probeAddress, "health-probe-bind-address", "0", "Where to serve /healthz and /readyz, such as :8081. 0 is nowhere.")
	f.StringVar(&s.pprofAddress, "pprof-bind-address", "0", "Where to serve /debug/pprof, with no authentication, such as 127.0.0.1:6060. 0 is nowhere.")
	f.StringVar(&s.webhookAddress, "webhook-bind-address", "0", "Where to serve the webhook that queues labelled jobs and places pods, such as :9443. 0 is nowhere.")
	f.StringVar(&s.kindsFile, "kinds", "", "A `file` that describes kinds of job beyond the built-in ones.")
}

func (s *settings) engineOptions() (kubeengine.Options, error) {
	opts, err := s.platform.Options(v1alpha1.Manager)
	if err != nil {
		return opts, err
	}
	opts.Publish, opts.Lease, opts.NoLease = true, v1alpha1.LeaseName, !s.leaderElect
	opts.Lifecycle.ReleaseOrphans, opts.Lifecycle.StuckTimeout = s.releaseOrphans, s.stuckTimeout
	opts.Lifecycle.Exclusive = s.exclusive
	opts.Lifecycle.ReactionBudget = intstr.Parse(s.reactionBudget)
	if opts.KarpenterNodeClaim, err = s.readNodeClaim(); err != nil {
		return opts, err
	}
	opts.Lifecycle.Provisioning = s.provisioning
	if s.kindsFile != "" {
		if opts.Kinds, err = workload.ReadConfig(s.kindsFile); err != nil {
			return opts, fmt.Errorf("--kinds: %w", err)
		}
	}
	if (s.slurm.URL == "") != (s.slurm.TokenFile == "") {
		return opts, errors.New("give both --slurm-url and --slurm-token-file, or neither")
	}
	if s.slurm.URL != "" {
		checker, err := slurm.New(s.slurm)
		if err != nil {
			return opts, fmt.Errorf("--slurm-url or --slurm-token-file: %w", err)
		}
		opts.Checkers = map[string]check.Checker{check.BackendSlurm: checker}
	}
	return opts, nil
}

// readNodeClaim returns nil if the pool is not to grow.
func (s *settings) readNodeClaim() (*unstructured.Unstructured, error) {
	const mostMachines = 5000
	limit := s.provisioning.Max
	switch {
	case s.nodeClaimFile == "" && limit == 0:
		return nil, nil
	case s.nodeClaimFile == "":
		return nil, errors.New("--provision-max needs --karpenter-nodeclaim, which says what machines to make")
	case limit < 1 || limit > mostMachines:
		return nil, fmt.Errorf("--karpenter-nodeclaim needs --provision-max: how many machines it may make, from 1 to %d", mostMachines)
	}
	err := errors.Join(
		platform.Positive("--provision-idle", s.provisioning.Idle),
		platform.Positive("--provision-timeout", s.provisioning.JoinTimeout),
	)
	if err != nil {
		return nil, err
	}
	claim, err := karpenter.ReadTemplate(s.nodeClaimFile)
	if err != nil {
		return nil, fmt.Errorf("--karpenter-nodeclaim: %w", err)
	}
	return claim, nil
}
