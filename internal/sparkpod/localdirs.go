package sparkpod

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/podspec"
)

const (
	// LocalDirVolume starts the names of the volumes that Spark takes for the local
	// directories of a pod that it creates. With none it makes an emptyDir for each.
	LocalDirVolume = "spark-local-dir-"
	// scratchVolume starts those among them that are a placement's scratch space.
	scratchVolume = LocalDirVolume + "paddock-"

	localDirsVariable = "SPARK_LOCAL_DIRS"
)

// writableDirs are those of the official images. A volume there could hide the image's files.
var writableDirs = []string{"/tmp", "/opt/spark/work-dir"}

// MountLocalDirs makes each of Spark's local directories writable in a container of a placed
// pod. Spark does that only for the pods that it creates. The dirs are the value of
// spark.local.dir. They lie on the scratch space if there is any, which is also their default.
func MountLocalDirs(pod *corev1.PodSpec, c *corev1.Container, dirs string, scratch []paddock.Cache) {
	named, mounts := namedDirs(c, dirs), takeScratch(pod, c, scratch)
	if len(mounts) > 0 && strings.TrimSpace(dirs) == "" && !slices.ContainsFunc(c.Env, isLocalDirs) {
		c.Env = append(c.Env, corev1.EnvVar{Name: localDirsVariable, Value: pathsOf(mounts)})
	}
	for i, dir := range named {
		// A relative one is in the working directory.
		if !path.IsAbs(dir) || isWritable(c, dir) {
			continue
		}
		name, subPath := "paddock-local-"+strconv.Itoa(i), ""
		if len(mounts) > 0 {
			name, subPath = mounts[0].Name, mounts[0].SubPath
		} else {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir, SubPath: subPath})
	}
}

// OfferScratch makes the scratch space the local directories of a placed template from which Spark
// creates a pod. A job that has chosen other storage for them keeps it, unless it names the scratch space too.
func OfferScratch(pod *corev1.PodSpec, c *corev1.Container, dirs string, scratch []paddock.Cache, chosen bool) {
	named := namedDirs(c, dirs)
	// Spark's emptyDir there would collide with the placement's mount.
	namesScratch := slices.ContainsFunc(scratch, func(s paddock.Cache) bool { return slices.Contains(named, path.Clean(s.MountPath)) })
	// An emptyDir on one of these may be all that makes it writable, and pods must not share it.
	chosen = chosen || slices.ContainsFunc(named, isInImage) || slices.ContainsFunc(c.VolumeMounts, IsLocalDir)
	if chosen && !namesScratch {
		return
	}
	mounts := takeScratch(pod, c, scratch)
	for _, dir := range named {
		// The job's own code may count on the directory.
		if len(mounts) > 0 && path.IsAbs(dir) && !isWritable(c, dir) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: mounts[0].Name, MountPath: dir, SubPath: mounts[0].SubPath})
		}
	}
}

// ForgetScratch undoes what this file has done with an earlier placement's scratch space.
func ForgetScratch(pod *corev1.PodSpec) {
	isScratch := func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, scratchVolume) }
	for _, c := range podspec.InSpec(pod) {
		mounts := slices.DeleteFunc(slices.Clone(c.VolumeMounts), func(m corev1.VolumeMount) bool { return !isScratch(m) })
		if len(mounts) > 0 {
			c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, isScratch)
			c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return isLocalDirs(v) && v.Value == pathsOf(mounts) })
		}
	}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, scratchVolume) })
}

// IsLocalDir reports whether Spark takes a mount for a local directory.
func IsLocalDir(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, LocalDirVolume) }

// takeScratch renames the volumes that the placement has added for its scratch space, and returns the container's mounts of them.
func takeScratch(pod *corev1.PodSpec, c *corev1.Container, scratch []paddock.Cache) (mounts []corev1.VolumeMount) {
	for n, s := range scratch {
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == s.ClaimName && strings.HasPrefix(v.Name, "paddock-")
		})
		if i < 0 {
			continue // The pod names the claim in a volume of its own.
		}
		name := scratchVolume + strconv.Itoa(n)
		renameVolume(pod, &pod.Volumes[i], name)
		if j := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name }); j >= 0 {
			mounts = append(mounts, c.VolumeMounts[j])
		}
	}
	return mounts
}

func renameVolume(pod *corev1.PodSpec, v *corev1.Volume, name string) {
	for _, c := range podspec.InSpec(pod) {
		for i := range c.VolumeMounts {
			if c.VolumeMounts[i].Name == v.Name {
				c.VolumeMounts[i].Name = name
			}
		}
	}
	v.Name = name
}

func isLocalDirs(v corev1.EnvVar) bool { return v.Name == localDirsVariable }

// namedDirs returns the directories of the container's variable, or else those of the conf.
func namedDirs(c *corev1.Container, dirs string) (named []string) {
	for _, v := range c.Env {
		if isLocalDirs(v) {
			dirs = v.Value
		}
	}
	for dir := range strings.SplitSeq(dirs, ",") {
		named = append(named, path.Clean(strings.TrimSpace(dir)))
	}
	return named
}

func pathsOf(mounts []corev1.VolumeMount) string {
	paths := make([]string, len(mounts))
	for i, m := range mounts {
		paths[i] = m.MountPath
	}
	return strings.Join(paths, ",")
}

func holds(parent, dir string) bool { return strings.HasPrefix(dir+"/", path.Clean(parent)+"/") }

func isInImage(dir string) bool {
	return slices.ContainsFunc(writableDirs, func(parent string) bool { return holds(parent, dir) })
}

func isWritable(c *corev1.Container, dir string) bool {
	return isInImage(dir) || slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return holds(m.MountPath, dir) })
}
