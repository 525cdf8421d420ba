package kubeengine

// This file passes a publisher's required checks on to the other managers of its pool.
//
// To a follower they are checks that each of its clusters names. So they run on its nodes as they do on
// the publisher's, and it reacts to a fail, but idle nodes are tested by the publisher alone.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

// requiredChecks returns those to publish. The source may be nil.
func requiredChecks(ctx context.Context, source check.Source) (required []settings.Check, err error) {
	if source == nil {
		return nil, nil
	}
	definitions, err := source.Definitions(ctx)
	for _, d := range definitions {
		if !d.Required {
			continue
		}
		c := settings.Check{Name: d.Name, Spec: d.Spec}
		if len(d.Faults) > 0 {
			c.Fault = d.Faults.ToAggregate().Error()
		}
		required = append(required, c)
	}
	slices.SortFunc(required, func(a, b settings.Check) int { return strings.Compare(a.Name, b.Name) })
	return required, err
}

// followedChecks is a follower's source. The pool's checks outrank its own of the same names.
type followedChecks struct {
	pool check.Fixed
	// own may be nil.
	own check.Source
}

// followChecks takes up those that the backends can run. The error is about one that they cannot.
func followChecks(p *settings.Publication, own check.Source, b *lifecycle.Backends) (_ *followedChecks, unhonoured error) {
	c := &followedChecks{own: own}
	for _, required := range p.RequiredChecks {
		d := check.Definition{Name: required.Name, Spec: required.Spec}
		d.Required = false
		if b.Provisioner == nil {
			d.Repair = slices.DeleteFunc(slices.Clone(d.Repair), func(rung check.Rung) bool { return rung.Replace })
		}
		switch {
		case required.Fault != "":
			unhonoured = fmt.Errorf("%s require check %q, which an administrator must mend: %s", describe(p), d.Name, required.Fault)
		case d.Condition == nil && b.Checkers[d.Backend()] == nil:
			unhonoured = fmt.Errorf("%s require check %q, and this program has no %q backend to run it; ask that manager for the cluster",
				describe(p), d.Name, d.Backend())
		default:
			c.pool = append(c.pool, d)
		}
	}
	return c, unhonoured
}

func (c *followedChecks) has(name string) bool {
	return slices.ContainsFunc(c.pool, func(d check.Definition) bool { return d.Name == name })
}

// Definitions implements [check.Source].
func (c *followedChecks) Definitions(ctx context.Context) ([]check.Definition, error) {
	if c.own == nil {
		return c.pool, nil
	}
	own, err := c.own.Definitions(ctx)
	own = slices.DeleteFunc(slices.Clone(own), func(d check.Definition) bool { return c.has(d.Name) })
	return append(own, c.pool...), err
}

// Notify implements [paddock.Notifier]. A change of the pool's checks starts a new session.
func (c *followedChecks) Notify(fn func(paddock.Event)) {
	if n, ok := c.own.(paddock.Notifier); ok {
		n.Notify(fn)
	}
}

// bind returns the cluster with the pool's checks named in its spec. The receiver may be nil.
func (c *followedChecks) bind(cluster lifecycle.Cluster) lifecycle.Cluster {
	if c == nil {
		return cluster
	}
	for _, d := range c.pool {
		if named := cluster.Spec.Checks; !slices.Contains(named, d.Name) {
			cluster.Spec.Checks = append(slices.Clip(named), d.Name)
		}
	}
	return cluster
}
