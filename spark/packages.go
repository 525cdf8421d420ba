package spark

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/warmup"
)

// Every resolve writes to Ivy's home, and Spark's user has no home of its own.
const scratchIvyHome = "/tmp/paddock-ivy"

// WithCache returns a copy of the conf for a spark-submit that runs in a pod
// with this placement. Its packages then come from the node's cache.
//
// If they are the cluster's, no repository is asked. Otherwise the default and
// listed repositories supply what the cache lacks, except that a conf with Ivy
// settings of its own keeps those and does without the cache.
//
// So do its Python files and archives, if their URLs are the cluster's and the conf
// rules out Kubernetes' cluster mode, by its master or its deploy mode.
func (c Conf) WithCache(p paddock.Placement) Conf {
	out := c.withCachedPackages(p)
	out.useCachedFiles(p)
	return out
}

func (c Conf) withCachedPackages(p paddock.Placement) Conf {
	out := c.tidyPackages()
	cache, ok := ivy.Find(p)
	if ok && isCacheSettings(out[keyIvySettings]) {
		delete(out, keyIvySettings) // An earlier placement's.
	}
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

// isCacheSettings reports whether the Ivy settings are those of some cache.
func isCacheSettings(file string) bool {
	_, ok := ivy.Find(paddock.Placement{Caches: []paddock.Cache{{MountPath: path.Dir(path.Dir(file))}}})
	return ok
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
	return c.blameVariables(atKeys(errs, path).Filter(field.NewErrorTypeMatcher(field.ErrorTypeRequired)), path)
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

// warmup returns the warm-up that resolves the packages as the driver would.
func (c Conf) warmup(image string, opts Options, path *field.Path) (warmup.Spec, field.ErrorList) {
	env, files, errs := c.driverInputs(opts, path)
	if len(errs) > 0 {
		return warmup.Spec{}, errs
	}
	spec := c.ivySpec(image)
	spec.Env, spec.Files = env, files
	spec.RunAsUser, spec.Keep, spec.Size = opts.RunAsUser, opts.Keep, opts.Size
	w, errs := ivy.Warmup(spec)
	return w, atKeys(errs, path)
}

// driverInputs returns the variables and files with which the driver would download.
func (c Conf) driverInputs(opts Options, path *field.Path) (env []corev1.EnvVar, files []warmup.Files, errs field.ErrorList) {
	if errs := slices.Concat(getJSON(c, keyWarmupEnv, &env, path), getJSON(c, keyWarmupFiles, &files, path)); len(errs) > 0 {
		return nil, nil, errs
	}
	// Where the options mount something too, theirs wins.
	files = slices.DeleteFunc(files, func(f warmup.Files) bool {
		return slices.ContainsFunc(opts.IvyFiles, func(own warmup.Files) bool { return strings.TrimSuffix(own.MountPath, "/") == f.MountPath })
	})
	return slices.Concat(c.tidyPackages().env(driver), env), slices.Concat(c.settingsSecrets(), files, opts.IvyFiles), nil
}

func getJSON[T any](c Conf, key string, items *[]T, path *field.Path) field.ErrorList {
	if c.get(key) == "" {
		return nil
	}
	if err := unmarshal([]byte(c[key]), items); err != nil {
		return field.ErrorList{field.Invalid(path.Key(key), field.OmitValueType{}, "must be a list in JSON, as in a warm-up: "+err.Error())}
	}
	return nil
}

// env returns the variables that the conf gives the role. Whoever resolves in
// the driver's stead needs the driver's: they may name a mirror or a proxy.
func (c Conf) env(r role) []corev1.EnvVar {
	var env []corev1.EnvVar
	values, secrets := r.envPrefix(), r.key("secretKeyRef.")
	for _, name := range c.under(values) {
		env = append(env, corev1.EnvVar{Name: name, Value: c[values+name]})
	}
	for _, name := range c.under(secrets) {
		if secret, key, ok := strings.Cut(c.get(secrets+name), ":"); ok {
			env = append(env, secretVariable(name, secret, key))
		}
	}
	return env
}

func secretVariable(name, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
	}}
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
