package spark

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

const confPath = "spec.sparkConf"

// document reads and edits an unstructured object by dotted paths, and keeps its
// first error. A null counts as absent, as it does for the API server.
type document struct {
	root map[string]any
	err  error
}

func split(path string) []string { return strings.Split(path, ".") }

func (d *document) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *document) get(path string) any {
	value, _, err := unstructured.NestedFieldNoCopy(d.root, split(path)...)
	if err != nil {
		d.fail(fmt.Errorf("something on the way to %s is not an object", path))
	}
	return value
}

// as returns the zero T for null. Its error leaves the value out, which may be a secret.
func as[T any](d *document, value any, path, want string) T {
	typed, ok := value.(T)
	if !ok && value != nil {
		d.fail(fmt.Errorf("%s must be %s", path, want))
	}
	return typed
}

const wantString = "a string; put it in quotes"

func (d *document) string(path string) string { return as[string](d, d.get(path), path, wantString) }

func (d *document) strings(path string) []string {
	var items []string
	for _, item := range as[[]any](d, d.get(path), path, "a list") {
		items = append(items, as[string](d, item, "each of "+path, wantString))
	}
	return items
}

func (d *document) conf() Conf {
	conf := Conf{}
	values := as[map[string]any](d, d.get(confPath), confPath, "a map")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != nil {
			conf[key] = as[string](d, values[key], confPath+"["+key+"]", wantString)
		}
	}
	return conf
}

// parent returns the object that holds the last field of path, and makes it if need be.
func (d *document) parent(path string) map[string]any {
	at, fields := d.root, split(path)
	for _, name := range fields[:len(fields)-1] {
		next := as[map[string]any](d, at[name], name+" in "+path, "an object")
		if next == nil {
			next = map[string]any{}
			at[name] = next
		}
		at = next
	}
	return at
}

// setStrings removes the field for an empty list.
func (d *document) setStrings(path string, items []string) {
	if len(items) == 0 {
		unstructured.RemoveNestedField(d.root, split(path)...)
		return
	}
	d.fail(unstructured.SetNestedStringSlice(d.root, items, split(path)...))
}

// editPod writes back only what edit changed, so fields newer than this
// library's PodSpec survive. The path ends in "spec".
func (d *document) editPod(path string, edit func(*corev1.PodSpec)) {
	own := d.get(path)
	var pod corev1.PodSpec
	data, err := json.Marshal(own)
	if err == nil {
		err = json.Unmarshal(data, &pod)
	}
	if err != nil {
		d.fail(fmt.Errorf("%s is not a pod's spec: %w", path, err))
		return
	}
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	d.fail(err)
	edit(&pod)
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
	d.fail(err)
	d.parent(path)["spec"] = overlay(own, before, after)
}

// overlay makes in own the changes that lead from before to after. Lists only
// grow at their ends, so their items are matched by position.
func overlay(own, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return own
	}
	switch after := after.(type) {
	case map[string]any:
		out, ok := own.(map[string]any)
		old, _ := before.(map[string]any)
		if !ok {
			return after
		}
		for key := range old {
			if _, kept := after[key]; !kept {
				delete(out, key)
			}
		}
		for key, value := range after {
			if !reflect.DeepEqual(old[key], value) {
				out[key] = overlay(out[key], old[key], value)
			}
		}
		return out
	case []any:
		items, _ := own.([]any)
		old, _ := before.([]any)
		for i := range min(len(items), len(old), len(after)) {
			after[i] = overlay(items[i], old[i], after[i])
		}
	}
	return after
}
