// Package ivy builds the warm-up that resolves Spark's packages.
//
// [Warmup] runs the spark-submit of the tenant's own image, so the cache is
// written by the Ivy that will read it. The warm-up is done only once a second
// resolve has succeeded with no repository at all, and every jar reads whole.
//
// Each combination of image, packages and repositories gets a directory of its
// own, which appears in one rename. So a job never sees half a cache, and an
// edit takes nothing from the jobs that are running. Workloads mount the cache
// read-only and find their way in it with [Find]; package spark does both.
package ivy

import (
	_ "embed"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/sparkpod"
	"github.com/paddock/paddock/warmup"
)

// DefaultUser is the user of the official Spark images.
const DefaultUser = 185

const name = "ivy"

var (
	// script is part of the step's fingerprint: any edit would run the step again on
	// every node. What it lacks goes into the launcher, which is not.
	//go:embed warm.sh
	script string

	//go:embed launch.sh
	launchScript string
	//go:embed CheckJars.java
	checkJars string
	//go:embed CheckLogin.java
	checkLogin string
)

// Spec says what to resolve, and how. Image and Packages are required.
type Spec struct {
	// Image has bash, sed and Spark, in $SPARK_HOME or /opt/spark.
	Image string
	// Packages are group:artifact:version, as in spark.jars.packages.
	Packages []string
	// Excludes are group:artifact, as in spark.jars.excludes.
	Excludes []string
	// Repositories are tried after the default ones, as in spark.jars.repositories.
	// A user and password in a URL are dropped: Ivy would log them and never send
	// them. They belong in SettingsFile.
	Repositories []string
	// SettingsFile replaces the default repositories, as spark.jars.ivySettings
	// does. It is a path in the image, or under one of Files.
	SettingsFile string
	// Files are mounted read-only.
	Files []warmup.Files
	// Env is added to the image's.
	Env []corev1.EnvVar
	// RunAsUser needs a name: from the image's /etc/passwd, its /opt/entrypoint.sh or
	// its nss_wrapper. The default is [DefaultUser].
	RunAsUser int64
	// Keep and Size are as in a [warmup.Spec]. Nothing else in the warm-up depends on the
	// cluster, so a kept cache serves each one of its namespace that has the same Spec.
	Keep *metav1.Duration
	Size *resource.Quantity
}

// Warmup returns the warm-up for s, named "ivy", or what is wrong with s. No error quotes a repository.
func Warmup(s Spec) (warmup.Spec, field.ErrorList) {
	if errs := s.validate(); len(errs) > 0 {
		return warmup.Spec{}, errs
	}
	var sources []string
	if len(s.Repositories) > 0 {
		sources = append(sources, "--repositories", strings.Join(withoutCredentials(s.Repositories), ","))
	}
	if s.SettingsFile != "" {
		sources = append(sources, "--conf", "spark.jars.ivySettings="+s.SettingsFile)
	}
	cache := Cache{key: packagesKey(s.Packages, s.Excludes) + "-" + digest.Of(append([]string{s.Image}, sources...)...)}

	user := s.RunAsUser
	if user == 0 {
		user = DefaultUser
	}
	command := []string{"bash", "-c", script, name, cache.dir(), strings.Join(s.Packages, ","), strings.Join(s.Excludes, ",")}
	return warmup.Spec{
		Name:      name,
		Image:     s.Image,
		Command:   append(command, sources...),
		Launcher:  sparkpod.WithUserName("bash", "-c", launchScript, name, cache.dir(), s.SettingsFile, checkJars, checkLogin),
		Env:       slices.Clone(s.Env),
		Files:     slices.Clone(s.Files),
		MountPath: path.Dir(cache.dir()),
		RunAsUser: &user,
		Fill:      warmup.Auto,
		Keep:      s.Keep,
		Size:      s.Size,
		Resources: &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("1Gi")},
		},
	}, nil
}
