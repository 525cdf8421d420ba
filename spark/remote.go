package spark

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
)

// withCacheInDriver is [Conf.WithCache] for a submitter that cannot see the cache, and
// would resolve any packages that it finds in the conf. So the cluster's packages move to
// the arguments of the driver's container, which only the driver's own spark-submit reads.
//
// The driver then treats them as it does without Paddock: it resolves them, sends them to
// the executors, puts them on Python's path, and fails if it cannot.
func (c Conf) withCacheInDriver(container *corev1.Container, p paddock.Placement) Conf {
	out := c.tidyPackages()
	out.takeBackPackages(container)

	cache, ok := ivy.Find(p)
	ownCommand := len(container.Command)+len(container.Args) > 0
	if !ok || !out.heldBy(cache) || ownCommand || out.submitterUsesPackages() {
		return out.WithCache(paddock.Placement{})
	}
	container.Args = driverArgs(out[keyPackages], cache.OfflineSettings())
	delete(out, keyPackages)
	// The submitter would read the settings even with nothing to resolve.
	out.rename(keyIvySettings, keyOwnIvySettings)
	out.setDefault(keyIvyHome, scratchIvyHome)
	return out
}

// driverArgs returns the start of a driver's arguments. Spark appends its own, which begin
// with the word "driver" for the image's entry point. That word becomes the value of
// --queue, an option that only YARN reads.
func driverArgs(packages, settings string) []string {
	return []string{
		"driver", "--packages", packages,
		"--conf", keyIvySettings + "=" + settings, "--conf", keyRepositories + "=",
		"--queue",
	}
}

// takeBackPackages undoes an earlier placement.
func (c Conf) takeBackPackages(container *corev1.Container) {
	args := container.Args
	if len(args) != len(driverArgs("", "")) || args[1] != "--packages" || !isCacheSettings(strings.TrimPrefix(args[4], keyIvySettings+"=")) {
		return
	}
	c.setDefault(keyPackages, args[2])
	c.rename(keyOwnIvySettings, keyIvySettings)
	container.Args = nil
}

// submitterUsesPackages reports whether spark-submit may run the packages' code itself:
// as the driver, as the file system to which it uploads, or as a step that builds the driver's pod.
func (c Conf) submitterUsesPackages() bool {
	return c.get(keyDeployMode) == "client" ||
		c.get("spark.kubernetes.file.upload.path") != "" ||
		c.get(driver.key("pod.featureSteps")) != ""
}
