// Package podpatch reads a patch for helper pods from a file.
//
// The file holds one strategic merge patch of a Pod, as YAML or JSON. The
// container named "*" stands for each of Paddock's, init containers included:
//
//	metadata:
//	  labels: {team: platform}
//	spec:
//	  containers:
//	    - name: "*"
//	      resources: {limits: {memory: 256Mi}}
//
// A container of any other name is added. The containers that make and wipe
// cache directories stay root, whatever the patch says.
package podpatch

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/internal/podspec"
	"github.com/paddock/paddock/internal/yamlfile"
)

const (
	everyContainer = "*"
	// errorAnnotation says why a pod was left as it was.
	errorAnnotation = "paddock.dev/patch-error"
)

// object is a JSON object. A patch cannot be held in a Pod, which has no place for null or $patch.
type object = map[string]any

// Read returns the JSON form of a file, if [Parse] accepts that.
func Read(path string) (json.RawMessage, error) {
	doc, err := yamlfile.ReadOne(path)
	if err == nil {
		_, err = Parse(doc)
	}
	if err != nil {
		return nil, fmt.Errorf("patch for helper pods %s: %w", path, err)
	}
	return doc, nil
}

// Parse returns a function that applies a patch, and is safe for concurrent use. It refuses
// a patch that has an unknown field, cannot be applied, or would change what a helper pod does.
func Parse(doc json.RawMessage) (func(*corev1.Pod), error) {
	p, err := parse(doc)
	if err != nil {
		return nil, err
	}
	return p.mutate, p.try()
}

// patch is never changed once it is parsed.
type patch struct {
	// pod lacks the container named "*", which is each.
	pod, each object
}

func (p patch) mutate(pod *corev1.Pod) {
	patched, err := p.apply(pod)
	if err != nil {
		// The trial in Parse leaves no known way to get here, and MutatePod cannot fail.
		pod.Annotations = labels.Merge(pod.Annotations, labels.Set{errorAnnotation: err.Error()})
		return
	}
	*pod = *patched
}

func (p patch) apply(pod *corev1.Pod) (*corev1.Pod, error) {
	base := pod.DeepCopy()
	for _, c := range podspec.Containers(base) {
		patched, err := merge(c, p.each)
		if err != nil {
			return nil, err
		}
		*c = *patched
	}
	patched, err := merge(base, p.pod)
	if err != nil {
		return nil, err
	}
	for _, was := range podspec.Containers(pod) {
		if is := podspec.Container(patched, was.Name); is != nil && runsAsRoot(was) {
			keepRoot(is, was)
		}
	}
	return patched, nil
}

func merge[T corev1.Pod | corev1.Container](original *T, patch object) (*T, error) {
	if len(patch) == 0 {
		return original, nil
	}
	before, err := json.Marshal(original)
	if err != nil {
		return nil, err
	}
	change, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	after, err := strategicpatch.StrategicMergePatch(before, change, original)
	if err != nil {
		return nil, err
	}
	merged := new(T)
	return merged, json.Unmarshal(after, merged)
}

func runsAsRoot(c *corev1.Container) bool {
	return c.SecurityContext != nil && ptr.Equal(c.SecurityContext.RunAsUser, ptr.To[int64](0))
}

func keepRoot(is, was *corev1.Container) {
	if is.SecurityContext == nil {
		is.SecurityContext = &corev1.SecurityContext{}
	}
	is.SecurityContext.RunAsUser = ptr.To[int64](0)
	is.SecurityContext.RunAsNonRoot = ptr.To(false)
	is.SecurityContext.Capabilities = was.SecurityContext.Capabilities.DeepCopy()
}
