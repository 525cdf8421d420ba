package podpatch

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/internal/podspec"
)

func parse(doc []byte) (patch, error) {
	var p patch
	if kjson.UnmarshalCaseSensitivePreserveInts(doc, &p.pod) != nil {
		return patch{}, errors.New("it must be part of a Pod, with metadata or spec at the top; a JSON patch with op and path is not read")
	}
	// This comes before the patch is read as a Pod, which never ends on some quantities.
	if misfits := decode.Into(p.pod, new(corev1.Pod), nil).Misfits; len(misfits) > 0 {
		return patch{}, errors.New(misfits[0].String())
	}
	if err := checkFields(doc); err != nil {
		return patch{}, err
	}
	delete(p.pod, "apiVersion")
	delete(p.pod, "kind")

	spec, _ := p.pod["spec"].(object)
	containers, _ := spec["containers"].([]any)
	var added []any
	for _, entry := range containers {
		c, _ := entry.(object)
		switch {
		case c["name"] != everyContainer:
			added = append(added, entry)
		case p.each != nil:
			return patch{}, fmt.Errorf("two containers are named %q; join them", everyContainer)
		default:
			p.each = c
			delete(p.each, "name")
		}
	}
	if len(added) > 0 {
		spec["containers"] = added
	} else if p.each != nil {
		delete(spec, "containers")
	}
	return p, nil
}

// checkFields reads the patch as a Pod, in which only directives such as $patch may be unknown.
func checkFields(doc []byte) error {
	var pod corev1.Pod
	unknown, err := kjson.UnmarshalStrict(doc, &pod, kjson.DisallowUnknownFields)
	if err != nil {
		return err
	}
	unknown = slices.DeleteFunc(unknown, func(err error) bool {
		var field kjson.FieldError
		return errors.As(err, &field) && strings.HasPrefix(path.Ext("."+field.FieldPath()), ".$")
	})
	if len(unknown) > 0 {
		return fmt.Errorf("%w; a Pod has no such field", errors.Join(unknown...))
	}
	if pod.Kind != "" && pod.Kind != "Pod" {
		return fmt.Errorf("its kind is %s, and must be Pod or left out", pod.Kind)
	}
	if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == everyContainer }) {
		return fmt.Errorf("move the container %q to spec.containers, from where it reaches init containers too", everyContainer)
	}
	for _, c := range podspec.Containers(&pod) {
		if c.Name != everyContainer && (c.Name == "" || c.Image == "" || strings.HasPrefix(c.Name, "paddock-")) {
			return fmt.Errorf("container %q: name it %q to patch Paddock's containers, or give it an image and a name of your own to add it",
				c.Name, everyContainer)
		}
	}
	return nil
}

// try applies the patch to a pod like Paddock's, and checks that it still does the same work.
func (p patch) try() error {
	container := corev1.Container{
		Name: "paddock-task", Image: "paddock-image", Command: []string{"paddock-command"},
		Env:          []corev1.EnvVar{{Name: "PADDOCK_SAMPLE"}},
		VolumeMounts: []corev1.VolumeMount{{Name: "paddock-volume", MountPath: "/paddock"}},
	}
	sample := &corev1.Pod{Spec: corev1.PodSpec{
		NodeName: "paddock-node", RestartPolicy: corev1.RestartPolicyNever,
		InitContainers: []corev1.Container{{Name: "paddock-init"}},
		Containers:     []corev1.Container{container},
		Volumes:        []corev1.Volume{{Name: "paddock-volume"}},
	}}
	patched, err := p.apply(sample)
	if err != nil {
		return err
	}
	// Some faults of a list show only when the pod already has that list.
	if _, err := p.apply(patched); err != nil {
		return err
	}

	is := podspec.Container(patched, container.Name)
	if is == nil || podspec.Container(patched, "paddock-init") == nil {
		return errors.New("it removes Paddock's containers")
	}
	for _, field := range []struct {
		name string
		kept bool
	}{
		{"metadata.name", patched.Name == "" && patched.GenerateName == ""},
		{"metadata.namespace", patched.Namespace == ""},
		{"spec.nodeName", patched.Spec.NodeName == sample.Spec.NodeName},
		{"spec.restartPolicy", patched.Spec.RestartPolicy == sample.Spec.RestartPolicy},
		{"the image", is.Image == container.Image},
		{"the command", slices.Equal(is.Command, container.Command) && len(is.Args) == 0},
		{"the environment that is there", has(is.Env, container.Env[0])},
		{"the mounts that are there", has(is.VolumeMounts, container.VolumeMounts[0])},
		{"the volumes that are there", has(patched.Spec.Volumes, sample.Spec.Volumes[0])},
		{"the status", equality.Semantic.DeepEqual(patched.Status, sample.Status)},
	} {
		if !field.kept {
			return fmt.Errorf("it changes %s, which Paddock sets for each pod; take that out", field.name)
		}
	}
	return nil
}

// has does not use ==, since later versions of Kubernetes's types have lists in them.
func has[T any](list []T, item T) bool {
	return slices.ContainsFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(other, item) })
}
