package kubewarm

import (
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/warmup"
)

var (
	//go:embed dirs.sh
	dirsScript string
	//go:embed empty.sh
	emptyScript string
)

// ownerDir returns the directory that holds an owner's caches. The UID of a wipe
// comes from a Node's annotation, which that Node's kubelet can write.
func (o Options) ownerDir(uid types.UID) (string, error) {
	// A label value has no slash, and neither starts nor ends with a dot.
	if uid == "" || len(validation.IsValidLabelValue(string(uid))) > 0 {
		return "", fmt.Errorf("owner UID %q cannot name a cache directory: it must be a label value", uid)
	}
	return path.Join(o.CacheRoot, string(uid)), nil
}

func (o Options) cacheDir(uid types.UID, name string) (string, error) {
	if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
		return "", fmt.Errorf("warm-up name %q: %s", name, strings.Join(faults, "; "))
	}
	dir, err := o.ownerDir(uid)
	return path.Join(dir, name), err
}

// dirsPod mounts each cache by itself. The kubelet creates it, and its parents,
// for root, and the pod never sees those parents.
func (o Options) dirsPod(owner paddock.Owner, dirs []warmup.Dir) (*corev1.Pod, error) {
	spec := corev1.PodSpec{NodeSelector: nodetask.OnNodeOf(owner)}
	c := o.rootContainer(nodetask.MainContainer, []string{"sh", "-c", dirsScript, "sh"}, "CHOWN", "DAC_OVERRIDE", "FOWNER")
	for i, dir := range dirs {
		hostPath, err := o.cacheDir(owner.UID, dir.Name)
		if err != nil {
			return nil, err
		}
		if dir.User < 1 {
			return nil, fmt.Errorf("warm-up %q has user %d; it must be at least 1", dir.Name, dir.User)
		}
		mountPath := "/caches/" + dir.Name
		mountHost(&spec, &c, "cache-"+strconv.Itoa(i), hostPath, mountPath)
		c.Command = append(c.Command, mountPath, strconv.FormatInt(dir.User, 10))
	}
	spec.Containers = []corev1.Container{c}
	return &corev1.Pod{Spec: spec}, nil
}

// wipePod has two containers, so that the one that walks the tenant's files sees
// nothing else of the node, and the one that sees the root walks nothing.
func (o Options) wipePod(uid types.UID) (*corev1.Pod, error) {
	dir, err := o.ownerDir(uid)
	if err != nil {
		return nil, err
	}
	spec := corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: byOwnerLabel(corev1.NodeSelectorOpDoesNotExist),
	}}}
	empty := o.rootContainer(nodetask.InitContainer, []string{"sh", "-c", emptyScript, "sh", "/caches"}, "DAC_OVERRIDE", "FOWNER")
	mountHost(&spec, &empty, "caches", dir, "/caches")
	remove := o.rootContainer(nodetask.MainContainer, []string{"sh", "-c", `[ ! -e "$1" ] || rmdir "$1"`, "sh", "/cache-root/" + string(uid)})
	mountHost(&spec, &remove, "root", o.CacheRoot, "/cache-root")
	spec.InitContainers, spec.Containers = []corev1.Container{empty}, []corev1.Container{remove}
	return &corev1.Pod{Spec: spec}, nil
}

// trustedPod returns the pod for a request that is not a warm-up.
func (o Options) trustedPod(r warmup.Request) (*corev1.Pod, error) {
	switch {
	case r.Key.Namespace != "":
		return nil, errors.New("cache directories are made and wiped from Paddock's namespace: the key must name none")
	case r.Wipe != "":
		return o.wipePod(r.Wipe)
	default:
		return o.dirsPod(r.Owner, r.Dirs)
	}
}

func (o Options) rootContainer(name string, command []string, capabilities ...corev1.Capability) corev1.Container {
	return corev1.Container{
		Name: name, Image: o.HelperImage, Command: command, Resources: nodetask.Resources(nil),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                ptr.To[int64](0),
			AllowPrivilegeEscalation: ptr.To(false),
			ReadOnlyRootFilesystem:   ptr.To(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func mountHost(spec *corev1.PodSpec, c *corev1.Container, name, hostPath, mountPath string) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: hostPath, Type: ptr.To(corev1.HostPathDirectoryOrCreate)},
	}})
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mountPath})
}

func byOwnerLabel(operator corev1.NodeSelectorOperator, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: paddock.ClusterKey, Operator: operator, Values: values}},
	}}}
}
