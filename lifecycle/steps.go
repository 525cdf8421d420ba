package lifecycle

// This file describes the steps that prepare a cluster's nodes. Their inputs are hashed
// into stored fingerprints, so a change to what is hashed would run them again on upgrade.

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// steps lists them in order. The pull and the cache directories run side by side, and all others one at a time.
func (e *Engine) steps(p *pass) (steps []task.Step) {
	stage := -len(e.backends.Steps)
	add := func(together ...task.Step) {
		for _, s := range together {
			s.Stage = stage
			steps = append(steps, s)
		}
		stage++
	}
	addCustom := func(place step.Place) {
		for i := range e.backends.Steps {
			d := &e.backends.Steps[i]
			if inputs, runs := inputsFor(d, p.Spec.Steps); runs && d.Place == place {
				add(customStep(d, inputs, p.Owner))
			}
		}
	}

	addCustom(step.BeforeChecks)
	stage = 1
	addCustom(step.BeforePull)
	add(slices.Concat(pullSteps(p), cacheSteps(p, step.CacheDirs))...)
	addCustom(step.BeforeWarmups)
	for i := range p.Spec.Warmups {
		add(e.warmupStep(p, &p.Spec.Warmups[i], &p.want.Caches[i]))
	}
	add(cacheSteps(p, step.ShowCaches)...)
	addCustom(step.BeforeOpen)
	return steps
}

func pullSteps(p *pass) []task.Step {
	pull := &p.Spec.PrePull
	if len(pull.Images) == 0 {
		return nil
	}
	return []task.Step{{
		Name:   step.PrePull,
		Inputs: digest.JSON(prepull.Spec{Images: pull.Images, PullPolicy: pull.PullPolicy, PullSecrets: pull.PullSecrets, Refresh: pull.Refresh}),
		Runner: base.Runner{Kind: base.ImageWarmer},
		Work:   base.Work{Pull: &prepull.Request{Images: pull.Images, PullPolicy: pull.PullPolicy, PullSecrets: pull.PullSecrets}},

		Namespace: p.Spec.Namespace, ServiceAccount: p.seen.Workspace.ServiceAccount,
		Timeout: pull.Timeout.Duration, Parallelism: int(pull.Parallelism),
		BlamesSpec: true, Images: pull.Images,
	}}
}

// cacheSteps returns the step that makes the caches' directories, or the one that shows them. Their work differs from
// node to node, so the plan fills it in. The inputs only tell it when a node that had finished needs another look.
func cacheSteps(p *pass, name string) []task.Step {
	if len(p.want.Caches) == 0 {
		return nil
	}
	var inputs []string
	for _, k := range p.want.Caches {
		inputs = append(inputs, k.Name, k.Inputs, k.Contents, k.Shown.Path, k.Keep.String())
	}
	return []task.Step{{Name: name, Inputs: digest.Of(inputs...), Runner: base.Runner{Kind: base.CacheWarmer}, Timeout: p.want.StuckTimeout}}
}

func (e *Engine) warmupStep(p *pass, w *warmup.Spec, k *cache.Cache) task.Step {
	once := w.Fill == warmup.Once || w.Fill == warmup.Auto && e.backends.Relay != nil
	return task.Step{
		Name: step.WarmupPrefix + w.Name, Inputs: digest.Of(k.Inputs, k.Contents, string(p.want.Tenant)), Once: once,
		Runner: base.Runner{Kind: base.CacheWarmer},
		Work:   base.Work{Cache: &warmup.Request{Run: w, ClaimName: k.Filling.ClaimName, PullSecrets: p.Spec.PrePull.PullSecrets}},

		Namespace: p.Spec.Namespace, ServiceAccount: p.seen.Workspace.ServiceAccount,
		Timeout: w.Timeout.Duration, Parallelism: int(w.Parallelism), Fills: k.Name, BlamesSpec: true,
	}
}

// inputsFor returns a cluster's inputs to a custom step, and whether the step runs for it.
func inputsFor(d *step.Definition, uses []step.Use) (inputs map[string]string, runs bool) {
	for _, use := range uses {
		if use.Name == d.Name && len(use.Inputs) > 0 {
			return use.Inputs, true
		}
		runs = runs || use.Name == d.Name
	}
	return nil, runs || d.Required
}

func customStep(d *step.Definition, inputs map[string]string, owner paddock.Owner) task.Step {
	s := task.Step{
		Name: step.CustomPrefix + d.Name, Inputs: digest.JSON(inputs),
		Runner:  base.Runner{Kind: base.CustomStep, Name: d.Name},
		Work:    base.Work{Custom: &step.Request{Cluster: owner, Inputs: inputs, Label: owner.Label()}},
		Timeout: d.Timeout, Parallelism: d.Parallelism, BlamesSpec: len(inputs) > 0,
	}
	if !d.NoUndo {
		s.Undo = &allocator.Undo{Step: d.Name, Cluster: owner, Inputs: inputs}
	}
	return s
}

func stepWithDefaults(d step.Definition) step.Definition {
	d.Place = cmp.Or(d.Place, step.BeforeOpen)
	d.Timeout = cmp.Or(d.Timeout, defaultTimeout)
	return d
}
