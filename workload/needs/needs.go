// Package needs works out what a workload asks of a cluster. It does no I/O.
//
// [Of] reads a workload. [Needs.AddTo] gives a cluster its images, pull secrets and Spark's packages. [Needs.Size] chooses the
// fewest nodes of one type that hold all of its pods, and [Needs.Misfits] names the pods that no node could hold.
package needs

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/internal/podspec"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/workload"
)

// Needs is what a workload asks of a cluster.
type Needs struct {
	Pods []workload.PodSet
	// Pull has the images and pull secrets, unless Spark has them.
	Pull prepull.Spec
	// Spark is the conf of a Spark operator's object, and otherwise nil.
	Spark spark.Conf
}

// Of reads a workload, and does not change it.
func Of(w *workload.Workload) (n Needs, err error) {
	if n.Pods, err = w.PodSets(); err != nil {
		return n, err
	}
	if slices.Contains(spark.Kinds(), w.Kind.GroupKind) {
		n.Spark, err = spark.ConfOf(w.Object)
		return n, err
	}
	for i := range n.Pods {
		n.addPulls(&n.Pods[i].Template.Spec)
	}
	return n, nil
}

func (n *Needs) addPulls(pod *corev1.PodSpec) {
	add := func(names []string, name string) []string {
		if !workload.IsFixed(name) || slices.Contains(names, name) {
			return names
		}
		return append(names, name)
	}
	for _, c := range podspec.Containers(&corev1.Pod{Spec: *pod}) {
		if c.ImagePullPolicy != corev1.PullNever {
			n.Pull.Images = add(n.Pull.Images, c.Image)
		}
	}
	for _, secret := range pod.ImagePullSecrets {
		n.Pull.PullSecrets = add(n.Pull.PullSecrets, secret.Name)
	}
}

// AddTo gives a cluster the images and pull secrets, and for Spark the packages and the driver's rights.
// A cluster caches one list of packages, so it is an error if it has another. The cluster is then unchanged.
func (n Needs) AddTo(c *lifecycle.Cluster, opts spark.Options) error {
	return n.AddWith(c, func(conf spark.Conf) (spark.Requirements, field.ErrorList) {
		return spark.Require(conf, opts, field.NewPath("conf"))
	})
}

// AddWith is [Needs.AddTo] for a caller that has its own way to call [spark.Require].
func (n Needs) AddWith(c *lifecycle.Cluster, require func(spark.Conf) (spark.Requirements, field.ErrorList)) error {
	if n.Spark == nil {
		spark.Requirements{PrePull: n.Pull}.AddTo(c)
		return nil
	}
	required, faults := require(n.Spark)
	if len(faults) > 0 {
		return fmt.Errorf("its Spark settings cannot be the cluster's: %w", faults.ToAggregate())
	}
	cached, wanted := mounts(c.Spec.Warmups), mounts(required.Warmups)
	_, hasPackages := ivy.Find(cached)
	_, wantsPackages := ivy.Find(wanted)
	if hasPackages && wantsPackages && len(n.Uncached(cached)) > 0 {
		return fmt.Errorf("it has other packages than cluster %q caches already; give all the same list, or each a cluster", c.Owner.Name)
	}
	// Of each kind of cache, the first stays. The last part of its path only says what it holds.
	required.Warmups = slices.DeleteFunc(required.Warmups, func(w warmup.Spec) bool {
		return slices.ContainsFunc(c.Spec.Warmups, func(have warmup.Spec) bool {
			return have.Name == w.Name && path.Dir(have.MountPath) == path.Dir(w.MountPath)
		})
	})
	required.AddTo(c)
	return nil
}

// Uncached returns Spark's packages, unless the placement has a cache of exactly that list. A cache serves no other whole.
func (n Needs) Uncached(p paddock.Placement) []string {
	packages := coordinates(n.Spark["spark.jars.packages"])
	if cache, exists := ivy.Find(p); exists && cache.Holds(packages, coordinates(n.Spark["spark.jars.excludes"])) {
		return nil
	}
	return packages
}

// coordinates splits a list in which no space counts.
func coordinates(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// mounts returns as much of the placement that the warm-ups will have as tells what they hold.
func mounts(warmups []warmup.Spec) (p paddock.Placement) {
	for _, w := range warmups {
		p.Caches = append(p.Caches, paddock.Cache{MountPath: w.MountPath})
	}
	return p
}
