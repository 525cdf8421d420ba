package workload

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const argoGroup = "argoproj.io"

var (
	// sharedFields are those of a pod's spec that a workflow has for all its pods.
	sharedFields = []string{"nodeSelector", "tolerations", "affinity", "serviceAccountName", "volumes", "imagePullSecrets"}
	// replacingFields are those with which one of its templates replaces the workflow's, unless they are empty.
	replacingFields = []string{"nodeSelector", "tolerations", "affinity"}
)

// workflow is the spec of an Argo Workflow. It is shown as one pod that has the containers
// of all its templates, and as one with no container for each template that is scheduled in its own way.
func workflow(spec location, e editor) error {
	if spec.fields() == nil {
		return fmt.Errorf("%s must hold the spec of a workflow", spec.at)
	}
	steps := withInline(spec.all("templates.*"))
	if err := editSharedPod(spec, steps, e); err != nil {
		return err
	}
	for _, step := range slices.Concat(steps, spec.all("templateDefaults")) {
		own := copyFields(step, replacingFields)
		if len(own) == 0 {
			continue
		}
		view := Template{At: step.at, Pod: object{"spec": runtime.DeepCopyJSON(own)}}
		if err := e.visit(view); err != nil {
			return err
		}
		// To set any other field would cut the template off from the workflow's.
		for name := range own {
			step.fields()[name] = view.Spec()[name]
		}
	}
	return nil
}

// withInline adds the templates that stand within the steps and tasks of others.
func withInline(templates []location) (all []location) {
	for _, t := range templates {
		inline := slices.Concat(t.all("steps.*.*.inline"), t.all("dag.tasks.*.inline"))
		all = append(append(all, t), withInline(inline)...)
	}
	return all
}

func editSharedPod(spec location, steps []location, e editor) error {
	given, err := inheritedFields(spec, e)
	if err != nil {
		return err
	}
	for name, value := range copyFields(spec, sharedFields) {
		given[name] = value
	}
	mounting, others := containersOf(steps)
	view := Template{At: spec.at, Pod: object{"spec": runtime.DeepCopyJSON(given)}}
	var containers []any
	for _, c := range slices.Concat(mounting, others) {
		containers = append(containers, runtime.DeepCopyJSONValue(c.value))
	}
	view.Spec()["containers"] = containers
	if metadata := spec.get("podMetadata").value; metadata != nil {
		view.Pod["metadata"] = metadata
	}
	if err := e.visit(view); err != nil {
		return err
	}

	if metadata := view.Pod["metadata"]; metadata != nil {
		spec.fields()["podMetadata"] = metadata
	}
	for _, name := range sharedFields {
		if value := view.Spec()[name]; !reflect.DeepEqual(value, given[name]) {
			spec.fields()[name] = value
		}
	}
	edited := location{value: view.Spec()["containers"]}.items()
	for i, c := range mounting {
		if mounts := edited[i].get("volumeMounts").value; mounts != nil {
			c.fields()["volumeMounts"] = mounts
		}
	}
	return nil
}

// inheritedFields returns those that a workflow takes from the template that it names, and loses if it sets its own.
func inheritedFields(spec location, e editor) (object, error) {
	ref := spec.get("workflowTemplateRef")
	if ref.value == nil {
		return object{}, nil
	}
	kind := schema.GroupVersionKind{Group: argoGroup, Version: "v1alpha1", Kind: "WorkflowTemplate"}
	if ref.fields()["clusterScope"] == true {
		kind.Kind = "ClusterWorkflowTemplate"
	}
	template, err := e.find(kind, ref.text("name"), ref.at)
	return copyFields(template.get("spec"), []string{"serviceAccountName", "tolerations"}), err
}

// containersOf returns the containers that have mounts of their own, and those that get theirs from another.
// A set of containers counts as one of the first, since Argo adds volumes only for the set's mounts.
func containersOf(steps []location) (mounting, others []location) {
	for _, step := range steps {
		for _, path := range []string{"container", "script", "containerSet", "initContainers.*", "sidecars.*"} {
			for _, c := range step.all(path) {
				if c.fields() == nil || c.fields()["mirrorVolumeMounts"] == true {
					others = append(others, c)
				} else {
					mounting = append(mounting, c)
				}
			}
		}
		others = append(others, step.all("containerSet.containers.*")...)
	}
	return mounting, others
}

// copyFields leaves out those that are missing or empty.
func copyFields(from location, names []string) object {
	fields := object{}
	for _, name := range names {
		if p := from.get(name); from.text(name) != "" || len(p.items()) > 0 {
			fields[name] = runtime.DeepCopyJSONValue(p.value)
		}
	}
	return fields
}
