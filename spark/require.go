package spark

import (
	"cmp"
	_ "crypto/sha256" // Package reference parses only the digests that it could compute.
	_ "crypto/sha512"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Options adjust what [Require] asks for.
type Options struct {
	// Version replaces {{SPARK_VERSION}} in image names.
	Version string
	// SkipPrePull and SkipWarmup switch those steps off.
	SkipPrePull, SkipWarmup bool
	// RunAsUser is the image's user. The default is 185, as in the official images.
	RunAsUser int64
	// IvyFiles are mounted for the warm-up, to supply spark.jars.ivySettings. A
	// Secret that spark.kubernetes.driver.secrets mounts there is found without it.
	IvyFiles []warmup.Files
	// Keep leaves the packages on each node for this long after its release, for the next cluster
	// of the namespace that resolves them alike. Size is how much disk they need.
	Keep *metav1.Duration
	Size *resource.Quantity
}

// Requirements are what a Spark conf asks of a cluster.
type Requirements struct {
	// DriverImage and ExecutorImage are empty if the conf names none.
	DriverImage, ExecutorImage string
	// PullPolicy is the conf's, or empty.
	PullPolicy corev1.PullPolicy
	// PrePull keeps its pull secrets when it is skipped, since warm-ups use them too.
	PrePull prepull.Spec
	// Warmups has one for the packages, and one for the URLs among the Python files and archives, if there are any.
	Warmups []warmup.Spec
	// Rules are the driver's rights.
	Rules []rbacv1.PolicyRule
}

// Require returns what the conf asks of a cluster, or what is wrong with it, as
// faults under path. Those belong in [lifecycle.Cluster.Faults].
func Require(conf Conf, opts Options, path *field.Path) (Requirements, field.ErrorList) {
	r := Requirements{PullPolicy: corev1.PullPolicy(conf.get(keyPullPolicy)), Rules: conf.driverRules()}
	errs := conf.validate(path)

	for _, role := range roles {
		key := conf.imageKey(role)
		image, err := expandImage(conf.get(key), opts.Version, path.Key(key))
		if err != nil && !slices.ContainsFunc(errs, func(e *field.Error) bool { return e.Field == err.Field }) {
			errs = append(errs, err)
		}
		if role == driver {
			r.DriverImage = image
		} else {
			r.ExecutorImage = image
		}
	}
	for _, image := range conf.list(keyOtherImages) {
		if _, err := expandImage(image, "", path.Key(keyOtherImages)); err != nil {
			errs = append(errs, err)
		}
	}
	policies := []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	if r.PullPolicy != "" && !slices.Contains(policies, r.PullPolicy) {
		errs = append(errs, field.NotSupported(path.Key(keyPullPolicy), r.PullPolicy, policies))
	}
	r.PrePull.PullSecrets = conf.list(keyPullSecrets)
	for _, name := range r.PrePull.PullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			errs = append(errs, field.Invalid(path.Key(keyPullSecrets), name, "must be the name of a Secret"))
		}
	}
	if len(errs) > 0 {
		return Requirements{}, conf.blameVariables(errs, path)
	}

	if !opts.SkipPrePull && r.PullPolicy != corev1.PullNever {
		r.PrePull.Images = union(nil, r.DriverImage, r.ExecutorImage)
		r.PrePull.PullPolicy = r.PullPolicy
	}
	if !opts.SkipPrePull {
		r.PrePull.Images = union(r.PrePull.Images, conf.list(keyOtherImages)...)
	}
	if !opts.SkipWarmup && len(conf.list(keyPackages)) > 0 {
		w, errs := conf.warmup(r.DriverImage, opts, path)
		if len(errs) > 0 {
			return Requirements{}, conf.blameVariables(errs, path)
		}
		r.Warmups = []warmup.Spec{w}
	}
	// With no image, the files are left to Spark.
	if !opts.SkipWarmup && !conf.downloads().Empty() && r.DriverImage != "" {
		w, errs := conf.filesWarmup(r.DriverImage, opts, path)
		if len(errs) > 0 {
			return Requirements{}, conf.blameVariables(errs, path)
		}
		r.Warmups = append(r.Warmups, w)
	}
	return r, nil
}

func expandImage(image, version string, path *field.Path) (string, *field.Error) {
	if image == "" {
		return "", nil
	}
	if strings.Contains(image, versionPlaceholder) && version == "" {
		return "", field.Invalid(path, text.Redact(image), "has "+versionPlaceholder+", so give the Spark version too")
	}
	image = strings.ReplaceAll(image, versionPlaceholder, version)
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return "", field.Invalid(path, text.Redact(image), "must be an image, such as registry.example.com/spark:4.1.2, with no quotes")
	}
	return image, nil
}

// AddTo adds the requirements to what the cluster has. The cluster's own pull
// policy wins. It writes to no slice that the cluster shares with another object.
func (r Requirements) AddTo(c *lifecycle.Cluster) {
	pull := &c.Spec.PrePull
	pull.Images = union(pull.Images, r.PrePull.Images...)
	pull.PullSecrets = union(pull.PullSecrets, r.PrePull.PullSecrets...)
	pull.PullPolicy = cmp.Or(pull.PullPolicy, r.PrePull.PullPolicy)
	c.Spec.Warmups = slices.Concat(c.Spec.Warmups, r.Warmups)
	c.Rules = slices.Concat(c.Rules, r.Rules)
}

func union(have []string, more ...string) []string {
	have = slices.Clip(have)
	for _, s := range more {
		if s != "" && !slices.Contains(have, s) {
			have = append(have, s)
		}
	}
	return have
}
