package lifecycle

// This file finds what is wrong with a spec on this platform, beyond what the spec alone shows.

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

func namespaceFaults(c *Cluster, labelled []allocator.Node) field.ErrorList {
	at, namespace := specPath.Child("namespace"), c.Spec.Namespace
	if strings.HasPrefix(namespace, "kube-") {
		return field.ErrorList{field.Forbidden(at, fmt.Sprintf("%q belongs to Kubernetes; choose another", namespace))}
	}
	if c.Owner.Namespace != "" && namespace != c.Owner.Namespace {
		return field.ErrorList{field.Forbidden(at, fmt.Sprintf("a cluster in namespace %q can use no other", c.Owner.Namespace))}
	}
	for i := range labelled {
		if r := &labelled[i].Record; r.Owner.UID == c.Owner.UID && r.Namespace != namespace {
			return field.ErrorList{field.Forbidden(at, fmt.Sprintf("is fixed at %q while nodes are held; change it back, or release the cluster first", r.Namespace))}
		}
	}
	return nil
}

// platformFaults are what the spec asks for and this platform cannot give.
func (e *Engine) platformFaults(c *Cluster, checks health.Checks) field.ErrorList {
	var f faults
	b := &e.backends
	if c.Spec.TTL != nil && c.Owner.Created.IsZero() {
		f.add(field.Forbidden(specPath.Child("ttl"), "the cluster's owner has no creation time to count from"))
	}
	if len(c.Spec.PrePull.Images) > 0 && b.Images == nil {
		f.add(field.Forbidden(specPath.Child("prePull"), "this platform has no backend that pulls images"))
	}
	if len(c.Spec.Warmups) > 0 && (b.Caches == nil || b.Volumes == nil) {
		f.add(field.Forbidden(specPath.Child("warmups"), "this platform has no backend for caches"))
	}
	for i := range c.Spec.Warmups {
		if c.Spec.Warmups[i].Fill == warmup.Once && b.Relay == nil {
			f.add(field.Forbidden(specPath.Child("warmups").Index(i).Child("fill"),
				"this platform has no agent that copies caches; give Auto or EachNode, or have the administrator set --agent-image"))
		}
	}
	if len(c.Spec.Scratch) > 0 && (b.Caches == nil || b.Volumes == nil) {
		f.add(field.Forbidden(specPath.Child("scratch"), "this platform has no backend for scratch space"))
	}
	if (len(c.Rules) > 0 || c.Spec.DeleteNamespace || c.Spec.ServiceAccountName != "") && b.Workspace == nil {
		f.add(field.Forbidden(specPath.Child("namespace"), "this platform has no backend that manages namespaces and rights"))
	}
	f.namedChecks(specPath.Child("checks"), c.Spec.Checks, checks)
	f.usedSteps(specPath.Child("steps"), c.Spec.Steps, b.Steps)
	return field.ErrorList(f)
}

// workspaceFaults are what the workspace's backend turns out not to give.
func workspaceFaults(p *pass) field.ErrorList {
	var f faults
	w := &p.seen.Workspace
	if p.want.Mode != plan.Active || !w.Current {
		return nil
	}
	if p.Spec.needsTenant() && w.NamespaceUID == "" {
		f.add(field.Forbidden(specPath.Child("warmups"), "keep and Standby need the namespace's UID, which this platform's backend does not give"))
	}
	if name := p.Spec.ServiceAccountName; name != "" && name != w.ServiceAccount {
		f.add(field.Forbidden(specPath.Child("serviceAccountName"), "this platform's backend chooses the name itself"))
	}
	return field.ErrorList(f)
}

func (f *faults) namedChecks(at *field.Path, names []string, checks health.Checks) {
	for i, name := range names {
		switch k := checks.Find(name); {
		case slices.Index(names, name) < i:
		case k == nil:
			f.add(field.Invalid(at.Index(i), name, "the platform defines no such check"))
		case k.Refused != nil:
			f.add(field.Invalid(at.Index(i), name, "the check's definition is refused: "+k.Refused.Error()))
		}
	}
}

func (f *faults) usedSteps(at *field.Path, uses []step.Use, offered []step.Definition) {
	for i, use := range uses {
		if !slices.ContainsFunc(offered, func(d step.Definition) bool { return d.Name == use.Name }) {
			f.add(field.Invalid(at.Index(i).Child("name"), use.Name, "the platform defines no such step"))
		}
	}
	for i := range offered {
		d := &offered[i]
		if inputs, runs := inputsFor(d, uses); runs && d.Validate != nil {
			if err := d.Validate(inputs); err != nil {
				f.add(field.Invalid(at, d.Name, "the step refuses its inputs: "+err.Error()))
			}
		}
	}
}
