package kubewarm

// This file builds the pods that run as root. They see the cache root and nothing else of the node,
// so a link that a tenant plants leads them only to caches, and a node holds only one tenant's.

import (
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/agent"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/warmup"
)

var (
	// sweepScript goes before each of the others.
	//go:embed sweep.sh
	sweepScript string
	//go:embed make.sh
	makeScript string
	//go:embed show.sh
	showScript string
	//go:embed purge.sh
	purgeScript string
)

// scriptAnnotation marks a pod whose exit status is one of exitReasons. From a warm-up the same status could mean anything.
const scriptAnnotation = "paddock.dev/script"

// The scripts exit as the agent does.
var exitReasons = map[int32]string{
	agent.ExitDiskFull: warmup.ReasonNotEnoughDisk, exitMakingRoom: warmup.ReasonMakingRoom,
	agent.ExitDamaged: warmup.ReasonDamaged, agent.ExitUnreachable: warmup.ReasonUnreachable,
}

const exitMakingRoom = 29

// judge is [nodetask.ByExit], and names the failures that the scripts tell apart.
func judge(pod *corev1.Pod) nodetask.Outcome {
	out := nodetask.ByExit(pod)
	end := nodetask.Container(pod.Status.ContainerStatuses, nodetask.MainContainer).State.Terminated
	if out.State != paddock.TaskFailed || pod.Annotations[scriptAnnotation] == "" || end == nil {
		return out
	}
	if reason, named := exitReasons[end.ExitCode]; named {
		out.Reason = reason
	}
	return out
}

// trustedPod returns the pod for a request that is not a warm-up.
func (o Options) trustedPod(r warmup.Request) (*corev1.Pod, error) {
	if r.Key.Namespace != "" {
		return nil, errors.New("caches are made, shown and deleted from Paddock's namespace: the key must name none")
	}
	if err := o.checkPaths(r); err != nil {
		return nil, invalidCache(err)
	}
	switch {
	case len(r.Purge) > 0:
		return o.purgePod(r), nil
	case len(r.Show) > 0:
		return o.showPod(r), nil
	default:
		return o.dirsPod(r)
	}
}

func invalidCache(err error) error {
	return &paddock.RefusedError{Reason: "InvalidCache", Message: err.Error() + "; nothing was done, so correct the node's record"}
}

func (o Options) dirsPod(r warmup.Request) (*corev1.Pod, error) {
	args := []string{strings.Join(r.Keep, " "), strings.Join(r.Spare, " ")}
	for _, dir := range r.Dirs {
		user := strconv.FormatInt(dir.User, 10)
		switch {
		case dir.Size < 0:
			return nil, fmt.Errorf("cache %s has size %d; it must not be negative", dir.Path, dir.Size)
		case dir.Scratch:
			user = ""
		case dir.User < 1:
			return nil, fmt.Errorf("cache %s has user %d; it must be at least 1", dir.Path, dir.User)
		}
		kib := (dir.Size + 1023) / 1024
		args = append(args, dir.Path, dir.Link, user, strconv.FormatInt(kib, 10))
	}
	pod := o.scriptPod(makeScript, args, []string{o.CacheRoot}, "CHOWN")
	pod.Spec.NodeSelector = nodetask.OnNodeOf(r.Owner)
	return pod, nil
}

func (o Options) showPod(r warmup.Request) *corev1.Pod {
	var args []string
	for _, dir := range r.Show {
		kind := "cache"
		if dir.Scratch {
			kind = "scratch"
		} else if dir.Rebooted {
			kind = "rebooted"
		}
		args = append(args, dir.Path, dir.Link, kind)
	}
	pod := o.scriptPod(showScript, args, []string{o.CacheRoot})
	pod.Spec.NodeSelector = nodetask.OnNodeOf(r.Owner)
	return pod
}

func (o Options) purgePod(r warmup.Request) *corev1.Pod {
	args, roots := []string{strings.Join(r.Keep, " ")}, []string{o.CacheRoot}
	for _, at := range r.Purge {
		if !slices.Contains(roots, at.Root) {
			roots = append(roots, at.Root)
		}
		args = append(args, "/"+rootName(slices.Index(roots, at.Root)), at.Path)
	}
	pod := o.scriptPod(purgeScript, args, roots)
	pod.Spec.Affinity = nodetask.WhileLabelled(r.Label)
	return pod
}

func rootName(i int) string { return "root-" + strconv.Itoa(i) }

func (o Options) scriptPod(script string, args, roots []string, more ...corev1.Capability) *corev1.Pod {
	return rootPod(o.HelperImage, append([]string{"sh", "-c", sweepScript + script, "sh"}, args...), roots, more...)
}

// rootPod mounts the first of the roots at /root-0, and so on.
func rootPod(image string, command, roots []string, more ...corev1.Capability) *corev1.Pod {
	c := corev1.Container{
		Name: nodetask.MainContainer, Image: image, Command: command, Resources: nodetask.Resources(nil),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                ptr.To[int64](0),
			AllowPrivilegeEscalation: ptr.To(false),
			ReadOnlyRootFilesystem:   ptr.To(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: append(more, "DAC_OVERRIDE", "FOWNER")},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	pod := &corev1.Pod{}
	pod.Annotations = map[string]string{scriptAnnotation: "true"}
	for i, root := range roots {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: rootName(i), VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: root, Type: ptr.To(corev1.HostPathDirectoryOrCreate)},
		}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: rootName(i), MountPath: "/" + rootName(i)})
	}
	pod.Spec.Containers = []corev1.Container{c}
	return pod
}
