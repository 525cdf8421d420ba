package spark

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/ivy"
)

const (
	// Every resolve writes to Ivy's home, and Spark's user has no home of its own.
	scratchIvyHome = "/tmp/paddock-ivy"
	// Spark's own jars win over a package's, as they do with spark.jars.packages.
	sparkClassPath = "/opt/spark/jars/*"
)

// WithCache returns a copy of the conf for a spark-submit that runs in a pod
// with this placement. Its packages then come from the node's cache.
//
// If they are the cluster's, no repository is asked. Otherwise the default and
// listed repositories supply what the cache lacks, except that a conf with Ivy
// settings of its own keeps those and does without the cache.
func (c Conf) WithCache(p paddock.Placement) Conf {
	out := c.tidyPackages()
	cache, ok := ivy.Find(p)
	switch {
	case !ok:
	case out.heldBy(cache):
		out[keyIvySettings] = cache.OfflineSettings()
		delete(out, keyRepositories)
	default:
		out.setDefault(keyIvySettings, cache.FallbackSettings())
	}
	if ok || out[keyPackages] != "" {
		out.setDefault(keyIvyHome, scratchIvyHome)
	}
	return out
}

// withClassPath is WithCache for a submitter that cannot see the cache. Such a
// submitter would resolve too, so the jars go on the class path in place of the packages.
func (c Conf) withClassPath(p paddock.Placement) Conf {
	out := c.tidyPackages()
	cache, ok := ivy.Find(p)
	if !ok || !out.heldBy(cache) {
		return out.WithCache(paddock.Placement{})
	}
	for _, key := range []string{keyPackages, keyExcludes, keyRepositories, keyIvySettings} {
		delete(out, key)
	}
	for _, r := range roles {
		key := "spark." + string(r) + ".extraClassPath"
		out[key] = strings.TrimPrefix(out.get(key)+":"+sparkClassPath+":"+cache.ClassPath(), ":")
	}
	return out
}

func (c Conf) heldBy(cache ivy.Cache) bool {
	return cache.Holds(c.list(keyPackages), c.list(keyExcludes))
}

// tidyPackages returns a copy whose lists are as the warm-up saw them. Spark
// would take a space for part of a name, and log a repository's password.
func (c Conf) tidyPackages() Conf {
	out := c.clone()
	out.setList(keyPackages, c.list(keyPackages))
	out.setList(keyExcludes, c.list(keyExcludes))
	for _, key := range []string{keyRepositories, keyMirror} {
		urls := c.list(key)
		for i, url := range urls {
			urls[i] = text.WithoutCredentials(url)
		}
		out.setList(key, urls)
	}
	return out
}

func (c Conf) ivySpec(image string) ivy.Spec {
	return ivy.Spec{
		Image:        image,
		Packages:     c.list(keyPackages),
		Excludes:     c.list(keyExcludes),
		Repositories: c.list(keyRepositories),
		SettingsFile: c.get(keyIvySettings),
	}
}

func (c Conf) validatePackages(path *field.Path) field.ErrorList {
	spec := c.ivySpec("")
	spec.SettingsFile = "" // Only a warm-up needs it to be absolute.
	_, errs := ivy.Warmup(spec)
	// The mirror is logged like any repository, so it passes the same test.
	if mirror := c.get(keyMirror); mirror != "" {
		_, faults := ivy.Warmup(ivy.Spec{Repositories: []string{mirror}})
		for _, fault := range faults {
			fault.Field = path.Key(keyMirror).String()
		}
		errs = append(errs, faults...)
	}
	return atKeys(errs, path).Filter(field.NewErrorTypeMatcher(field.ErrorTypeRequired))
}

// atKeys renames the fields of an [ivy.Spec] to the keys that they came from.
func atKeys(errs field.ErrorList, path *field.Path) field.ErrorList {
	keys := map[string]string{
		"image": keyImage, "packages": keyPackages, "excludes": keyExcludes,
		"repositories": keyRepositories, "settingsFile": keyIvySettings,
	}
	for _, err := range errs {
		name, _, _ := strings.Cut(err.Field, "[")
		if key, ok := keys[name]; ok {
			err.Field = path.Key(key).String() + strings.TrimPrefix(err.Field, name)
		}
	}
	return errs
}

// driverEnv returns the variables that the conf gives the driver. Whoever
// resolves in its stead needs them too: they may name a mirror or a proxy.
func (c Conf) driverEnv() []corev1.EnvVar {
	var env []corev1.EnvVar
	const values, references = "spark.kubernetes.driverEnv.", "spark.kubernetes.driver.secretKeyRef."
	for _, name := range c.under(values) {
		env = append(env, corev1.EnvVar{Name: name, Value: c[values+name]})
	}
	for _, name := range c.under(references) {
		if secret, key, ok := strings.Cut(c.get(references+name), ":"); ok {
			env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
			}})
		}
	}
	return env
}

// settingsSecrets returns the driver's Secret that holds the Ivy settings, if one does.
func (c Conf) settingsSecrets() []warmup.Files {
	prefix := driver.key("secrets.")
	file := strings.TrimPrefix(strings.TrimPrefix(c.get(keyIvySettings), "file:"), "//")
	for _, name := range c.under(prefix) {
		if dir := strings.TrimSuffix(c.get(prefix+name), "/"); dir != "" && strings.HasPrefix(file, dir+"/") {
			return []warmup.Files{{Secret: name, MountPath: dir}}
		}
	}
	return nil
}
