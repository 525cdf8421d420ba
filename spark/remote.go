package spark

import (
	"slices"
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
		return out.withCachedPackages(paddock.Placement{})
	}
	container.Args = driverArgs(out[keyPackages], cache.OfflineSettings())
	delete(out, keyPackages)
	// The submitter would read the settings even with nothing to resolve.
	out.rename(keyIvySettings, keyOwnIvySettings)
	out.setDefault(keyIvyHome, scratchIvyHome)
	return out
}

func driverArgs(packages, settings string) []string {
	return inDriverArgs("--packages", packages, "--conf", keyIvySettings+"="+settings, "--conf", keyRepositories+"=")
}

const lastDriverArg = "--queue"

// inDriverArgs returns the start of a driver's arguments. Spark appends its own, which begin
// with the word "driver" for the image's entry point. That word becomes the value of
// --queue, an option that only YARN reads.
func inDriverArgs(options ...string) []string {
	return slices.Concat([]string{"driver"}, options, []string{lastDriverArg})
}

// resolvesFromCache reports whether a driver's arguments are some [driverArgs].
func resolvesFromCache(args []string) bool {
	return len(args) == len(driverArgs("", "")) && args[1] == "--packages" && isCacheSettings(strings.TrimPrefix(args[4], keyIvySettings+"="))
}

// takeBackPackages undoes an earlier placement.
func (c Conf) takeBackPackages(container *corev1.Container) {
	if !resolvesFromCache(container.Args) {
		return
	}
	c.setDefault(keyPackages, container.Args[2])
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
