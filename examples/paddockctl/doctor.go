package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/paddockctl/internal/doctor"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func doctorCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find what would keep Paddock from working",
		Long: `Doctor changes nothing. It prints a remedy for each finding, and exits with 1 if

  - rights are missing, or the flags differ from the pool's settings;
  - the pool is empty, or Paddock's namespace refuses privileged pods;
  - a DaemonSet that belongs on the pool lacks Paddock's tolerations, or the guard would refuse it;
  - a tenant's namespace allows hostPath;
  - a cluster or a check cannot be decoded, or a required check is refused;
  - a restored cluster waits for the nodes of its namesake.

It warns of unwell nodes, taints, orphans, system pods on the pool, and what autoscalers, OpenShift and CRI-O
need. To check an operator's rights, add --as system:serviceaccount:NAMESPACE:NAME.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				var report strings.Builder
				var failed error
				for _, f := range c.examine(ctx) {
					fmt.Fprintf(&report, "%-4s  %s\n", f.Level, progress.Line(f.Message))
					for line := range strings.Lines(f.Remedy) {
						fmt.Fprintf(&report, "      %s\n", progress.Line(line))
					}
					if f.Level == doctor.Fail {
						failed = errors.New("some checks failed")
					}
				}
				_, err := fmt.Fprint(cmd.OutOrStdout(), report.String())
				return errors.Join(failed, err)
			})
		},
	}
}

func (c *connection) examine(ctx context.Context) []doctor.Finding {
	findings := slices.Concat(c.examineSettings(), c.examineRights(ctx), c.examineNamespace(ctx))
	nodes, err := c.nodes(ctx)
	if err != nil {
		return append(findings, doctor.Finding{Level: doctor.Fail, Message: "the pool cannot be read: " + err.Error()})
	}
	return slices.Concat(findings,
		doctor.Pool(nodes, c.pool.Options.Pool), doctor.Taints(nodes, c.pool.Options.Lifecycle.Tolerations),
		c.examineDaemonSets(ctx, nodes), c.examineTenants(ctx, nodes), c.examineSystemPods(ctx, nodes), c.examineProviders(ctx, nodes),
		c.examineObjects(ctx), c.examineSpecs(ctx), c.examineClaims(ctx, nodes))
}

func unchecked(what string, err error) []doctor.Finding {
	return []doctor.Finding{{Level: doctor.Warn, Message: fmt.Sprintf("could not check %s: %v", what, err)}}
}

func (c *connection) examineSettings() []doctor.Finding {
	switch pool := &c.pool; {
	case pool.Refusal != nil:
		return []doctor.Finding{{Level: doctor.Fail, Message: "no nodes can be claimed: " + pool.Refusal.Error()}}
	case pool.Publisher != "":
		return []doctor.Finding{{Level: doctor.OK, Message: fmt.Sprintf("manager %q schedules the pool, whose settings are in ConfigMap %s", pool.Publisher, pool.ConfigMap)}}
	}
	return []doctor.Finding{{Level: doctor.OK, Message: "no settings are published for the pool, so each program goes by its own"}}
}

func (c *connection) examineRights(ctx context.Context) []doctor.Finding {
	findings, err := doctor.Rights(kubeengine.Rules(c.pool.Options), c.told.Namespace,
		func(action authorizationv1.ResourceAttributes) (bool, error) {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action}}
			review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed, err
		})
	if err != nil {
		return unchecked("your rights", err)
	}
	return findings
}

func (c *connection) examineNamespace(ctx context.Context) []doctor.Finding {
	namespace, err := c.ownNamespace(ctx)
	if err != nil {
		return unchecked("Paddock's namespace", err)
	}
	if namespace == nil {
		return []doctor.Finding{{Level: doctor.OK, Message: "namespace " + c.told.Namespace + " will be created with the first cluster"}}
	}
	return []doctor.Finding{doctor.Namespace(namespace)}
}

func (c *connection) examineDaemonSets(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	sets, err := c.client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked("the DaemonSets", err)
	}
	if c.pool.Options.NoGuard {
		return append(doctor.DaemonSets(sets.Items, nodes, func(string) bool { return false }), doctor.GuardOff())
	}
	isExempt, err := c.exemption(ctx)
	if err != nil {
		return unchecked("the DaemonSets", err)
	}
	agents, err := c.agents(ctx)
	if err != nil {
		return unchecked("the DaemonSets", err)
	}
	guarded := func(name string) bool { return !isExempt(name) && !slices.Contains(agents, name) }
	return append(doctor.DaemonSets(sets.Items, nodes, guarded), doctor.Agents(agents)...)
}
