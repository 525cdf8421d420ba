package spark

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Conf holds Spark properties.
type Conf map[string]string

const (
	keyImage       = "spark.kubernetes.container.image"
	keyPullPolicy  = "spark.kubernetes.container.image.pullPolicy"
	keyPullSecrets = "spark.kubernetes.container.image.pullSecrets" //nolint:gosec // The name of a setting.

	keyPackages     = "spark.jars.packages"
	keyExcludes     = "spark.jars.excludes"
	keyRepositories = "spark.jars.repositories"
	keyIvySettings  = "spark.jars.ivySettings"
	keyIvyHome      = "spark.jars.ivy"
	keyMirror       = "spark.kubernetes.driverEnv.DEFAULT_ARTIFACT_REPOSITORY"

	keyPyFiles  = "spark.submit.pyFiles"
	keyArchives = "spark.archives"

	keyOwnClaims   = "spark.kubernetes.driver.ownPersistentVolumeClaim"
	keyReuseClaims = "spark.kubernetes.driver.reusePersistentVolumeClaim"

	keyMaster       = "spark.master"
	keyDeployMode   = "spark.submit.deployMode"
	keyAnnotateExit = "spark.kubernetes.driver.annotateExitException"

	// Paddock's own keys, which Spark ignores. The two for the warm-up are lists in JSON.
	keyOtherImages    = "spark.paddock.images"
	keyWarmupEnv      = "spark.paddock.warmup.env"
	keyWarmupFiles    = "spark.paddock.warmup.files"
	keyOwnIvySettings = "spark.paddock.ivySettings"

	versionPlaceholder = "{{SPARK_VERSION}}"
)

// role is the word for a kind of pod in Spark's keys.
type role string

const (
	driver   role = "driver"
	executor role = "executor"
)

var roles = []role{driver, executor}

func (r role) key(suffix string) string { return "spark.kubernetes." + string(r) + "." + suffix }

// container is the name that Spark gives the role's container.
func (r role) container() string { return "spark-kubernetes-" + string(r) }

// envPrefix starts the keys that set a variable.
func (r role) envPrefix() string {
	if r == driver {
		return "spark.kubernetes.driverEnv."
	}
	return "spark.executorEnv."
}

// account returns the ServiceAccount that the conf names for the role.
func (c Conf) account(r role) string {
	return c.get("spark.kubernetes.authenticate." + string(r) + ".serviceAccountName")
}

// imageKey returns the key from which the role takes its image.
func (c Conf) imageKey(r role) string {
	if key := r.key("container.image"); c.get(key) != "" {
		return key
	}
	return keyImage
}

func (c Conf) get(key string) string { return strings.TrimSpace(c[key]) }

func (c Conf) isTrue(key string) bool { return strings.EqualFold(c.get(key), "true") }

// list splits a value at commas, and forgives spaces and empty items.
func (c Conf) list(key string) []string {
	var items []string
	for item := range strings.SplitSeq(c[key], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// setList removes the key for an empty list.
func (c Conf) setList(key string, items []string) {
	if len(items) == 0 {
		delete(c, key)
		return
	}
	c[key] = strings.Join(items, ",")
}

func (c Conf) setDefault(key, value string) {
	if c.get(key) == "" {
		c[key] = value
	}
}

// rename moves a value to another key, unless that has one already.
func (c Conf) rename(from, to string) {
	if c.get(from) != "" {
		c.setDefault(to, c[from])
	}
	delete(c, from)
}

func (c Conf) keys() []string { return slices.Sorted(maps.Keys(c)) }

// under returns, sorted, what follows the prefix in each key that has it.
func (c Conf) under(prefix string) []string {
	var names []string
	for _, key := range c.keys() {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// clone never returns nil.
func (c Conf) clone() Conf {
	out := make(Conf, len(c))
	maps.Copy(out, c)
	return out
}

// onDemand is the name of a claim that Spark creates.
const onDemand = "OnDemand"

var claimName = regexp.MustCompile(`^spark\.kubernetes\.(driver|executor)\.volumes\.persistentVolumeClaim\..+\.options\.claimName$`)

// managesClaims reports whether the driver is meant to create or delete PersistentVolumeClaims.
func (c Conf) managesClaims() bool {
	for key := range c {
		if claimName.MatchString(key) && c.get(key) == onDemand {
			return true
		}
	}
	return c.isTrue(keyOwnClaims) || c.isTrue(keyReuseClaims)
}

// validate finds what is wrong whatever the conf is used for.
func (c Conf) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, key := range c.keys() {
		if !strings.HasPrefix(key, "spark.") {
			errs = append(errs, field.Forbidden(path.Key(key), `Spark ignores a key that does not start with "spark."`))
		}
	}
	return append(errs, c.validatePackages(path)...)
}

var variable = regexp.MustCompile(`\$[{(A-Z]`)

// blameVariables gives the true cause to each fault of a value that has a variable in it.
func (c Conf) blameVariables(errs field.ErrorList, path *field.Path) field.ErrorList {
	for key, value := range c {
		for _, err := range errs {
			if err.Type != field.ErrorTypeForbidden && strings.HasPrefix(err.Field, path.Key(key).String()) && variable.MatchString(value) {
				err.Detail = "has a variable such as ${env:NAME}, whose value Paddock cannot know before the job runs; write the value out"
			}
		}
	}
	return errs
}
