package lifecycle

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

const (
	maxNodes      = 5000
	maxImages     = 100
	maxWarmups    = 20
	maxChecks     = 20
	maxWarmupName = 40
	maxScratch    = 8
	maxCacheSize  = 1 << 50
	maxSteps      = 20
	// maxStepInputs bounds what each node's record has to hold.
	maxStepInputs  = 4096
	maxTolerations = 32
	// maxPath is Linux's PATH_MAX. A mount path is repeated in the status, which must stay small.
	maxPath = 4096
)

// Validate returns every fault that can be seen in the spec alone. at is the
// spec's own path, such as field.NewPath("spec").
func (s Spec) Validate(at *field.Path) field.ErrorList {
	var f faults
	oneOf(&f, at.Child("desiredState"), s.DesiredState, Active, Standby, Released)
	oneOf(&f, at.Child("scaleInPolicy"), s.ScaleInPolicy, isolation.BlockIfRunning, isolation.Drain, isolation.Force)
	f.positive(at.Child("ttl"), s.TTL)
	f.positive(at.Child("drainAfter"), s.DrainAfter)
	f.positive(at.Child("duration"), s.Duration)
	f.positive(at.Child("prepareDeadline"), s.PrepareDeadline)
	if s.Preemptible != nil {
		f.notNegative(at.Child("preemptible", "after"), s.Preemptible.After)
		f.notNegative(at.Child("preemptible", "notice"), s.Preemptible.Notice)
	}
	if s.Queue != "" {
		f.format(at.Child("queue"), s.Queue, validation.IsDNS1123Subdomain)
	}
	if s.ServiceAccountName != "" {
		f.format(at.Child("serviceAccountName"), s.ServiceAccountName, validation.IsDNS1123Subdomain)
	}
	if s.Namespace != "" {
		f.format(at.Child("namespace"), s.Namespace, validation.IsDNS1123Label)
	}
	f.nodes(at.Child("nodes"), s.Nodes)
	f.prePull(at.Child("prePull"), s.PrePull)
	names, mounts := map[string]bool{}, map[string]bool{}
	f.warmups(at.Child("warmups"), s.Warmups, names, mounts)
	f.scratch(at.Child("scratch"), s.Scratch, names, mounts)
	f.steps(at.Child("steps"), s.Steps)
	f.atMost(at.Child("checks"), len(s.Checks), maxChecks)
	for i, name := range s.Checks {
		f.format(at.Child("checks").Index(i), name, validation.IsDNS1123Label)
	}
	return field.ErrorList(f)
}

type faults field.ErrorList

func (f *faults) add(errs ...*field.Error) { *f = append(*f, errs...) }

func (f *faults) nodes(at *field.Path, n Nodes) {
	switch {
	case n.Count == nil && !slices.ContainsFunc(n.Names, func(name string) bool { return name != "" }):
		f.add(field.Required(at, "set names or count"))
	case n.Count != nil && len(n.Names) > 0:
		f.add(field.Forbidden(at.Child("count"), "set names or count, not both"))
	case n.Count == nil:
		f.onlyWithCount(at.Child("selector"), n.Selector != nil)
		f.onlyWithCount(at.Child("sameTopologyKey"), n.SameTopologyKey != "")
		f.onlyWithCount(at.Child("segment"), n.Segment != nil)
		f.onlyWithCount(at.Child("replaceAfter"), n.ReplaceAfter != nil)
		f.onlyWithCount(at.Child("autoscale"), n.Autoscale != nil)
	}
	f.atMost(at.Child("names"), len(distinct(n.Names)), maxNodes)
	for i, name := range n.Names {
		if name != "" && !plainName(name) {
			f.format(at.Child("names").Index(i), name, validation.IsDNS1123Subdomain)
		}
	}
	if n.Count != nil && (*n.Count < 0 || *n.Count > maxNodes) {
		f.add(field.Invalid(at.Child("count"), *n.Count, validation.InclusiveRangeError(0, maxNodes)))
	}
	if n.MinReady != nil && *n.MinReady < 0 {
		f.add(field.Invalid(at.Child("minReady"), *n.MinReady, "must not be negative"))
	}
	selector := metavalidation.ValidateLabelSelector(n.Selector, metavalidation.LabelSelectorValidationOptions{}, at.Child("selector"))
	slices.SortFunc(selector, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) }) // they come in map order
	f.add(selector...)
	if n.SameTopologyKey != "" {
		f.format(at.Child("sameTopologyKey"), n.SameTopologyKey, validation.IsQualifiedName)
	}
	if n.Segment != nil {
		f.segment(at, n)
	}
	f.positive(at.Child("replaceAfter"), n.ReplaceAfter)
	f.tolerations(at.Child("tolerations"), n.Tolerations)
	if auto := n.Autoscale; auto != nil {
		if least := max(ptr.Deref(n.Count, 0), 1); auto.Max < least || auto.Max > maxNodes {
			f.add(field.Invalid(at.Child("autoscale", "max"), auto.Max, validation.InclusiveRangeError(int(least), maxNodes)))
		}
		f.positive(at.Child("autoscale", "idleAfter"), auto.IdleAfter)
	}
}

func (f *faults) segment(at *field.Path, n Nodes) {
	f.format(at.Child("segment", "key"), n.Segment.Key, validation.IsQualifiedName)
	switch size, count := n.Segment.Size, ptr.Deref(n.Count, 0); {
	case size < 1 || size > maxNodes:
		f.add(field.Invalid(at.Child("segment", "size"), size, validation.InclusiveRangeError(1, maxNodes)))
	case count%size != 0:
		f.add(field.Invalid(at.Child("count"), count, fmt.Sprintf("must be a multiple of the segment's size, %d", size)))
	}
	if n.Autoscale != nil {
		f.add(field.Forbidden(at.Child("autoscale"), "it adds single nodes; set autoscale or segment, not both"))
	}
}

// tolerations refuses what the API server would refuse in a pod, and what would let a placed pod through a fence.
func (f *faults) tolerations(at *field.Path, tolerations []corev1.Toleration) {
	f.atMost(at, len(tolerations), maxTolerations)
	for i, t := range tolerations {
		at := at.Index(i)
		switch t.Key {
		case "":
			f.add(field.Required(at.Child("key"), "a toleration of every taint would let pods onto closed nodes"))
		case paddock.ClusterKey, paddock.ClosedTaint:
			f.add(field.Forbidden(at.Child("key"), "this taint is Paddock's own"))
		default:
			f.format(at.Child("key"), t.Key, validation.IsQualifiedName)
		}
		oneOf(f, at.Child("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		oneOf(f, at.Child("effect"), t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		f.format(at.Child("value"), t.Value, validation.IsValidLabelValue)
		if t.Operator == corev1.TolerationOpExists && t.Value != "" {
			f.add(field.Forbidden(at.Child("value"), "must be empty with the operator Exists"))
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			f.add(field.Forbidden(at.Child("tolerationSeconds"), "applies only with the effect NoExecute"))
		}
	}
}

// plainName spares the usual node name a regular expression, 5,000 times a pass.
func plainName(name string) bool {
	return len(name) <= validation.DNS1123LabelMaxLength && name[0] != '-' && name[len(name)-1] != '-' &&
		!strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' })
}

func (f *faults) onlyWithCount(at *field.Path, set bool) {
	if set {
		f.add(field.Forbidden(at, "applies only with count, not with names"))
	}
}

func (f *faults) prePull(at *field.Path, p prepull.Spec) {
	f.atMost(at.Child("images"), len(p.Images), maxImages)
	for i, image := range p.Images {
		f.image(at.Child("images").Index(i), image)
	}
	oneOf(f, at.Child("pullPolicy"), p.PullPolicy, corev1.PullIfNotPresent, corev1.PullAlways)
	f.objectNames(at.Child("pullSecrets"), p.PullSecrets)
	f.positive(at.Child("timeout"), p.Timeout)
	if p.Parallelism < 0 {
		f.add(field.Invalid(at.Child("parallelism"), p.Parallelism, "must be at least 1"))
	}
}

func (f *faults) warmups(at *field.Path, warmups []warmup.Spec, names, mounts map[string]bool) {
	f.atMost(at, len(warmups), maxWarmups)
	for i, w := range warmups {
		at := at.Index(i)
		f.cacheName(at.Child("name"), w.Name, names)
		f.image(at.Child("image"), w.Image)
		f.mountPath(at.Child("mountPath"), w.MountPath, mounts)
		f.env(at.Child("env"), w.Env)
		f.files(at.Child("files"), w)
		for j, name := range w.IgnoreChanges {
			reads := func(kind warmup.SourceKind) bool {
				return slices.ContainsFunc(w.Reads(), func(s warmup.Source) bool { return s.Kind == kind && s.Name == name })
			}
			switch at := at.Child("ignoreChanges").Index(j); {
			case !reads(warmup.ConfigMap) && !reads(warmup.Secret):
				f.add(field.Invalid(at, name, "must name a ConfigMap or a Secret of this warm-up's env or files"))
			case reads(warmup.ConfigMap) && reads(warmup.Secret):
				f.add(field.Invalid(at, name, "names both a ConfigMap and a Secret of this warm-up; rename one of them"))
			}
		}
		if w.RunAsUser != nil && (*w.RunAsUser == 0 || len(validation.IsValidUserID(*w.RunAsUser)) > 0) {
			f.add(field.Invalid(at.Child("runAsUser"), *w.RunAsUser, "must be the ID of a user other than root"))
		}
		if w.ServiceAccountName != "" {
			f.format(at.Child("serviceAccountName"), w.ServiceAccountName, validation.IsDNS1123Subdomain)
		}
		oneOf(f, at.Child("fill"), cmp.Or(w.Fill, warmup.EachNode), warmup.EachNode, warmup.Once, warmup.Auto)
		f.positive(at.Child("timeout"), w.Timeout)
		f.positive(at.Child("keep"), w.Keep)
		if w.Size != nil && (w.Size.AsApproximateFloat64() < 1 || w.Size.AsApproximateFloat64() > maxCacheSize) {
			f.add(field.Invalid(at.Child("size"), field.OmitValueType{}, "must be from 1 byte to 1Pi"))
		}
		if w.Parallelism < 0 {
			f.add(field.Invalid(at.Child("parallelism"), w.Parallelism, "must be at least 1"))
		}
	}
}

func (f *faults) scratch(at *field.Path, scratch []warmup.Scratch, names, mounts map[string]bool) {
	f.atMost(at, len(scratch), maxScratch)
	for i, s := range scratch {
		f.cacheName(at.Index(i).Child("name"), s.Name, names)
		f.mountPath(at.Index(i).Child("mountPath"), s.MountPath, mounts)
	}
}

func (f *faults) cacheName(at *field.Path, name string, seen map[string]bool) {
	f.format(at, name, validation.IsDNS1123Label)
	if len(name) > maxWarmupName {
		f.add(field.TooLong(at, name, maxWarmupName))
	}
	f.unique(at, name, seen)
}

func (f *faults) steps(at *field.Path, uses []step.Use) {
	f.atMost(at, len(uses), maxSteps)
	names := map[string]bool{}
	for i, use := range uses {
		f.format(at.Index(i).Child("name"), use.Name, validation.IsDNS1123Label)
		f.unique(at.Index(i).Child("name"), use.Name, names)
		size := 0
		for key, value := range use.Inputs {
			size += len(key) + len(value)
		}
		if size > maxStepInputs {
			f.add(field.TooLong(at.Index(i).Child("inputs"), "", maxStepInputs))
		}
	}
}

func (f *faults) files(at *field.Path, w warmup.Spec) {
	mounts := map[string]bool{path.Clean(w.MountPath): true}
	for i, files := range w.Files {
		at := at.Index(i)
		switch {
		case (files.ConfigMap == "") == (files.Secret == ""):
			f.add(field.Required(at, "set exactly one of configMap and secret"))
		case files.Secret != "":
			f.format(at.Child("secret"), files.Secret, validation.IsDNS1123Subdomain)
		default:
			f.format(at.Child("configMap"), files.ConfigMap, validation.IsDNS1123Subdomain)
		}
		f.mountPath(at.Child("mountPath"), files.MountPath, mounts)
	}
}

func (f *faults) env(at *field.Path, env []corev1.EnvVar) {
	for i, v := range env {
		f.format(at.Index(i).Child("name"), v.Name, validation.IsRelaxedEnvVarName)
		if v.Value != "" && v.ValueFrom != nil {
			f.add(field.Forbidden(at.Index(i).Child("valueFrom"), "set value or valueFrom, not both"))
		}
	}
}

func (f *faults) image(at *field.Path, image string) {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		f.add(field.Invalid(at, image, "must be an image reference such as registry.example.com/team/app:1: "+err.Error()))
	}
}

func (f *faults) mountPath(at *field.Path, p string, seen map[string]bool) {
	if len(p) > maxPath {
		f.add(field.TooLong(at, "", maxPath))
		return
	}
	if !path.IsAbs(p) || path.Clean(p) == "/" || strings.ContainsAny(p, ":\x00") || slices.Contains(strings.Split(p, "/"), "..") {
		f.add(field.Invalid(at, p, `must be an absolute path below /, without ".." or ":"`))
		return
	}
	f.unique(at, path.Clean(p), seen)
}

func (f *faults) objectNames(at *field.Path, names []string) {
	for i, name := range names {
		f.format(at.Index(i), name, validation.IsDNS1123Subdomain)
	}
}

func (f *faults) format(at *field.Path, value string, test func(string) []string) {
	if reasons := test(value); len(reasons) > 0 {
		f.add(field.Invalid(at, value, reasons[0]))
	}
}

func (f *faults) unique(at *field.Path, value string, seen map[string]bool) {
	if seen[value] {
		f.add(field.Duplicate(at, value))
	}
	seen[value] = true
}

func (f *faults) atMost(at *field.Path, n, limit int) {
	if n > limit {
		f.add(field.TooMany(at, n, limit))
	}
}

func (f *faults) positive(at *field.Path, d *metav1.Duration) {
	if d != nil && d.Duration <= 0 {
		f.add(field.Invalid(at, d.Duration.String(), "must be longer than zero"))
	}
}

func (f *faults) notNegative(at *field.Path, d *metav1.Duration) {
	if d != nil && d.Duration < 0 {
		f.add(field.Invalid(at, d.Duration.String(), "must not be negative"))
	}
}

// oneOf also accepts the empty value, which stands for the default.
func oneOf[T ~string](f *faults, at *field.Path, value T, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		f.add(field.NotSupported(at, string(value), allowed))
	}
}

// distinct returns the non-empty strings, sorted and without repeats.
func distinct(list []string) []string {
	out := slices.DeleteFunc(slices.Clone(list), func(s string) bool { return s == "" })
	slices.Sort(out)
	return slices.Compact(out)
}
