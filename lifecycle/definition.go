package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
)

// checks returns the platform's checks, sorted by name.
func (e *Engine) checks(ctx context.Context, now time.Time) (health.Checks, error) {
	if e.opts.Checks == nil {
		return nil, nil
	}
	list, err := e.opts.Checks.Definitions(ctx)
	if err != nil {
		return nil, fmt.Errorf("list checks: %w", err)
	}
	var checks health.Checks
	for _, given := range list {
		if twin := checks.Find(given.Name); twin != nil {
			twin.Refused = field.Duplicate(field.NewPath("name"), given.Name)
			continue
		}
		_, drains := e.backends.Checkers[given.Backend()].(check.Drainer)
		checks = append(checks, &health.Check{
			Definition: checkWithDefaults(given),
			Step:       check.StepPrefix + given.Name,
			Inputs:     digest.JSON(check.Spec{Pod: given.Pod, Slurm: given.Slurm, Custom: given.Custom, Condition: given.Condition, Group: given.Group}),
			Refused:    validateCheck(given, &e.backends).ToAggregate(),
			Drains:     drains,
			Applies:    given.Required,
		})
	}
	slices.SortFunc(checks, func(a, b *health.Check) int { return strings.Compare(a.Name, b.Name) })
	e.checkAges.date(checks, now)
	return checks, nil
}

// checkAges remembers when each check was first seen. It is safe for concurrent use.
type checkAges struct {
	mu    sync.Mutex
	known map[string]time.Time
}

// date tells each check that time.
func (a *checkAges) date(checks health.Checks, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.known, func(name string, _ time.Time) bool { return checks.Find(name) == nil })
	for _, k := range checks {
		if _, seen := a.known[k.Name]; !seen {
			a.known[k.Name] = now
		}
		k.Known = a.known[k.Name]
	}
}

func validateCheck(d check.Definition, b *Backends) field.ErrorList {
	if len(d.Faults) > 0 {
		return d.Faults
	}
	var f faults
	at := field.NewPath("spec")
	f.format(field.NewPath("name"), d.Name, validation.IsDNS1123Label)
	switch {
	case !exactlyOne(d.Pod != nil, d.Slurm != nil, d.Custom != nil, d.Condition != nil):
		f.add(field.Required(at, "set exactly one of pod, slurm, custom and condition"))
	case d.Condition != nil:
		f.condition(at, &d.Spec)
	case b.Checkers[d.Backend()] == nil:
		f.add(field.Forbidden(at, fmt.Sprintf("this platform has no %q backend for checks", d.Backend())))
	}
	if d.Pod != nil {
		f.checkPod(at.Child("pod"), d.Pod)
	}
	if d.Slurm != nil && !strings.HasPrefix(d.Slurm.Script, "#!") {
		f.add(field.Required(at.Child("slurm", "script"), `must start with "#!"`))
	}
	for i, moment := range d.When {
		if moment != check.BeforeOpen && moment != check.AfterRelease {
			f.add(field.NotSupported(at.Child("when").Index(i), string(moment), []check.When{check.BeforeOpen, check.AfterRelease}))
		}
	}
	if d.Every != nil && d.Every.Duration < time.Second {
		f.add(field.Invalid(at.Child("every"), d.Every.Duration.String(), "must be at least 1s"))
	}
	f.positive(at.Child("timeout"), d.Timeout)
	f.positive(at.Child("validFor"), d.ValidFor)
	if d.Group != nil {
		f.group(at.Child("group"), &d.Spec, b)
	}
	f.repair(at.Child("repair"), &d.Spec, b)
	if d.RecoverAfter < 0 {
		f.add(field.Invalid(at.Child("recoverAfter"), d.RecoverAfter, "must be at least 1"))
	}
	if d.Reactions.SetCondition && b.Reporter == nil {
		f.add(field.Forbidden(at.Child("reactions", "setCondition"), "this platform has no backend for Node conditions"))
	}
	return field.ErrorList(f)
}

func (f *faults) condition(at *field.Path, spec *check.Spec) {
	c := spec.Condition
	f.format(at.Child("condition", "type"), c.Type, validation.IsQualifiedName)
	if c.Type == string(corev1.NodeReady) || strings.HasPrefix(c.Type, check.ConditionPrefix) {
		f.add(field.Forbidden(at.Child("condition", "type"), "must be another tool's condition; for nodes that are not ready, use nodes.replaceAfter"))
	}
	oneOf(f, at.Child("condition", "status"), c.Status, corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown)
	f.notNegative(at.Child("condition", "for"), c.For)
	if spec.Group != nil || spec.Every != nil || spec.ValidFor != nil || slices.Contains(spec.When, check.AfterRelease) {
		f.add(field.Forbidden(at.Child("condition"), "is always watched, so group, every, validFor and AfterRelease do not apply"))
	}
}

func (f *faults) group(at *field.Path, spec *check.Spec, b *Backends) {
	const maxGroup = 64
	if size := spec.Group.Size; size < 2 || size > maxGroup {
		f.add(field.Invalid(at.Child("size"), size, validation.InclusiveRangeError(2, maxGroup)))
	}
	if alone := spec.Group.IfAlone; alone != "" {
		oneOf(f, at.Child("ifAlone"), alone, check.Wait, check.Open)
	}
	if key := spec.Group.TopologyKey; key != "" {
		f.format(at.Child("topologyKey"), key, validation.IsQualifiedName)
	}
	checker := b.Checkers[spec.Backend()]
	if _, runsGroups := checker.(check.GroupChecker); checker != nil && !runsGroups {
		f.add(field.Forbidden(at, fmt.Sprintf("the %q backend cannot run a check on a group", spec.Backend())))
	}
	if slices.Contains(spec.When, check.AfterRelease) {
		f.add(field.Forbidden(at, "a group runs before nodes open and on idle ones, not AfterRelease"))
	}
	if spec.Slurm != nil && spec.Slurm.Array != "" {
		f.add(field.Forbidden(at, "a group is one job, and cannot be an array"))
	}
}

func (f *faults) repair(at *field.Path, spec *check.Spec, b *Backends) {
	const maxRungs = 10
	f.atMost(at, len(spec.Repair), maxRungs)
	if len(spec.Repair) > 0 && !spec.Reactions.Quarantine {
		f.add(field.Forbidden(at, "a repair runs only on a quarantined node; set reactions.quarantine"))
	}
	for i, rung := range spec.Repair {
		at := at.Index(i)
		f.positive(at.Child("timeout"), rung.Timeout)
		switch {
		case !exactlyOne(rung.Pod != nil, rung.Replace):
			f.add(field.Required(at, "set exactly one of pod and replace"))
		case rung.Replace && b.Provisioner == nil:
			f.add(field.Forbidden(at.Child("replace"), "this platform has no provisioner to replace a machine"))
		case rung.Replace && (i < len(spec.Repair)-1 || rung.Reboots):
			f.add(field.Forbidden(at.Child("replace"), "must be the last rung, and does not reboot"))
		case rung.Replace:
		case b.Repairer == nil:
			f.add(field.Forbidden(at.Child("pod"), "this platform has no backend for repairs"))
		default:
			f.checkPod(at.Child("pod"), rung.Pod)
		}
	}
}

func (f *faults) checkPod(at *field.Path, pod *check.Pod) {
	f.image(at.Child("image"), pod.Image)
	f.env(at.Child("env"), pod.Env)
	f.objectNames(at.Child("pullSecrets"), pod.PullSecrets)
	f.objectNames(at.Child("resourceClaimTemplates"), pod.ResourceClaimTemplates)
	mounts := map[string]bool{}
	for i, m := range pod.HostMounts {
		at := at.Child("hostMounts").Index(i)
		if !strings.HasPrefix(m.HostPath, "/") {
			f.add(field.Invalid(at.Child("hostPath"), m.HostPath, "must be an absolute path"))
		}
		f.mountPath(at.Child("mountPath"), m.MountPath, mounts)
	}
}

func exactlyOne(set ...bool) bool {
	first := slices.Index(set, true)
	return first >= 0 && !slices.Contains(set[first+1:], true)
}
