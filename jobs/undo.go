package jobs

// This file remembers what [Options.BeforeStart] has changed. A job that waits again is sized, and
// then edited, as its user wrote it, and not as it was placed on nodes that it no longer has.

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/workload"
)

// change is an edit of one value that is no object. A value that is missing is nil.
type change struct {
	Path   []string `json:"path"`
	Before any      `json:"before,omitempty"`
	// After is a hash of the new value.
	After string `json:"after"`
}

// noteChanges stores in edited how its spec differs from that of original.
func noteChanges(original, edited *unstructured.Unstructured) error {
	changes := changesAt([]string{"spec"}, original.Object["spec"], edited.Object["spec"])
	if len(changes) == 0 {
		unstructured.RemoveNestedField(edited.Object, "metadata", "annotations", undoAnnotation)
		return nil
	}
	data, err := json.Marshal(changes)
	annotate(edited, undoAnnotation, string(data))
	return err
}

func changesAt(path []string, before, after any) (changes []change) {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	old, wasObject := before.(map[string]any)
	now, isObject := after.(map[string]any)
	if !isObject || !wasObject && before != nil {
		return []change{{Path: path, Before: before, After: digest.JSON(after)}}
	}
	for _, name := range union(slices.Sorted(maps.Keys(old)), slices.Sorted(maps.Keys(now))) {
		changes = append(changes, changesAt(slices.Concat(path, []string{name}), old[name], now[name])...)
	}
	return changes
}

// asWritten returns a copy of the job without the noted changes. A value that its user has edited since then stays.
func asWritten(job *workload.Workload) *workload.Workload {
	job = job.Copy()
	var changes []change
	if kjson.Unmarshal([]byte(job.Object.GetAnnotations()[undoAnnotation]), &changes) != nil {
		return job
	}
	fields := job.Object.Object
	for _, c := range changes {
		now, _, err := unstructured.NestedFieldNoCopy(fields, c.Path...)
		// The job's user can write the annotation, and gets no more by that than by editing the spec.
		withinSpec := len(c.Path) > 1 && c.Path[0] == "spec"
		switch {
		case err != nil || !withinSpec || digest.JSON(now) != c.After:
		case c.Before == nil:
			removeWithEmptyParents(fields, c.Path)
		default:
			_ = unstructured.SetNestedField(fields, c.Before, c.Path...) // If a parent is null, the user has removed it.
		}
	}
	return job
}

// removeWithEmptyParents leaves the fields of the spec itself, which a schema may require.
func removeWithEmptyParents(fields map[string]any, path []string) {
	unstructured.RemoveNestedField(fields, path...)
	for path = path[:len(path)-1]; len(path) > 2; path = path[:len(path)-1] {
		if parent, _, _ := unstructured.NestedMap(fields, path...); len(parent) > 0 {
			return
		}
		unstructured.RemoveNestedField(fields, path...)
	}
}
