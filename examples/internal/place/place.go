package place

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	patchapply "github.com/evanphx/json-patch/v5"
	patchdiff "gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
)

// volumePrefix starts the names of the volumes that a placement adds.
const volumePrefix = "paddock-cache-"

// Place gives an object of one of the Kinds the cluster's namespace and placement, or says
// why it would not work there. Placing it again changes only what has changed in the
// placement. After an error the object is unchanged.
func (c *Cluster) Place(obj *unstructured.Unstructured, lookup workload.Lookup) error {
	placed := obj.DeepCopy()
	if err := c.prepare(placed, lookup); err != nil {
		return fmt.Errorf("%s: %w", Describe(obj), err)
	}
	if err := c.placeCreated(placed, lookup); err != nil {
		return fmt.Errorf("%s: %w", Describe(obj), err)
	}
	if IsSpark(placed) {
		if err := c.placeSpark(placed); err != nil {
			return err
		}
	}
	// The map may also be an item of a list.
	maps.Copy(obj.Object, placed.Object)
	return nil
}

// placeCreated places what the steps of a workflow create, unless that is left to the webhook.
func (c *Cluster) placeCreated(obj *unstructured.Unstructured, lookup workload.Lookup) error {
	w, _ := c.Kinds.Open(obj, lookup)
	return w.EditCreated(func(created *unstructured.Unstructured) error {
		if _, known := c.Kinds.Open(created, lookup); !known {
			return CheckUnknown(created)
		}
		if _, labelled := created.GetLabels()[Label]; labelled {
			return nil
		}
		if !workload.IsFixed(created.GetNamespace()) {
			created.SetNamespace("")
		}
		if err := c.Place(created, lookup); err != nil {
			return fmt.Errorf("%w; or give it the label %s, so that the operator's webhook places it as it is created", err, Label)
		}
		return nil
	})
}

// Describe returns an object's kind and name, for a message.
func Describe(obj *unstructured.Unstructured) string {
	return fmt.Sprintf("%s %q", obj.GetKind(), cmp.Or(obj.GetName(), obj.GetGenerateName()))
}

// prepare does all that package spark does not. For any other kind, that is everything.
func (c *Cluster) prepare(obj *unstructured.Unstructured, lookup workload.Lookup) error {
	if err := c.setNamespace(obj); err != nil {
		return err
	}
	return c.editPods(obj, lookup, func(pod podSpec) error {
		if err := c.conflict(pod); err != nil {
			return err
		}
		if !IsSpark(obj) {
			if err := pod.apply(c.Placement); err != nil {
				return fmt.Errorf("%s cannot be edited; look for an empty item in its lists: %w", pod.at, err)
			}
		}
		pod.dropVolumes(c.staleVolumes(&pod.known))
		return nil
	})
}

func (c *Cluster) setNamespace(obj *unstructured.Unstructured) error {
	metadata, ok := obj.Object["metadata"].(object)
	if !ok {
		return errors.New("it has no metadata; give it a name")
	}
	if given := metadata["namespace"]; given != nil && given != "" && given != c.Namespace {
		return c.otherNamespace("metadata.namespace", fmt.Sprint(given))
	}
	metadata["namespace"] = c.Namespace
	return nil
}

func (c *Cluster) otherNamespace(setting, given string) error {
	return fmt.Errorf("%s is %q, but cluster %q takes only the pods of %q; remove it, or make it the cluster's spec.namespace",
		setting, given, c.Name, c.Namespace)
}

// CheckConf refuses a Spark conf that would send its pods to another namespace.
func (c *Cluster) CheckConf(conf spark.Conf) error {
	const key = "spark.kubernetes.namespace"
	if given := strings.TrimSpace(conf[key]); given != "" && given != c.Namespace {
		return c.otherNamespace(key, given)
	}
	return nil
}

func (c *Cluster) placeSpark(obj *unstructured.Unstructured) error {
	conf, err := spark.ConfOf(obj)
	if err != nil {
		return err
	}
	if err := c.CheckConf(conf); err != nil {
		return fmt.Errorf("%s: %w", Describe(obj), err)
	}
	return spark.Place(obj, c.Placement, spark.PodOptions{RunAsUser: c.Spark.RunAsUser})
}

// apply makes in the pod's fields the changes that the placement makes in the part that is known.
func (p podSpec) apply(placement paddock.Placement) error {
	placed := p.known.DeepCopy()
	placement.Apply(placed)
	patch, err := diff(&p.known, placed)
	if err != nil {
		return err
	}
	data, err := json.Marshal(p.fields)
	if err != nil {
		return err
	}
	if data, err = patch.Apply(data); err != nil {
		return err
	}
	var patched object
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &patched); err != nil {
		return err
	}
	maps.Copy(p.fields, patched)
	return nil
}

func diff(before, after *corev1.PodSpec) (patchapply.Patch, error) {
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	operations, err := patchdiff.CreatePatch(from, to)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	return patchapply.DecodePatch(data)
}

// staleVolumes names those of an earlier placement whose directory has left the
// spec. Their claims are gone, so the pod would never start.
func (c *Cluster) staleVolumes(pod *corev1.PodSpec) (names []string) {
	dirs := slices.Concat(c.Placement.Caches, c.Placement.Scratch)
	for _, v := range pod.Volumes {
		name, ours := strings.CutPrefix(v.Name, volumePrefix)
		if ours && v.PersistentVolumeClaim != nil && !slices.ContainsFunc(dirs, func(dir paddock.Cache) bool { return dir.Name == name }) {
			names = append(names, v.Name)
		}
	}
	return names
}

// dropVolumes removes volumes, and their mounts.
func (p podSpec) dropVolumes(names []string) {
	drop := func(from object, list string) {
		if items, ok := from[list].([]any); ok {
			from[list] = slices.DeleteFunc(items, func(item any) bool {
				fields, _ := item.(object)
				name, _ := fields["name"].(string)
				return slices.Contains(names, name)
			})
		}
	}
	drop(p.fields, "volumes")
	for _, list := range []string{"initContainers", "containers"} {
		containers, _ := p.fields[list].([]any)
		for _, container := range containers {
			fields, _ := container.(object)
			drop(fields, "volumeMounts")
		}
	}
}
