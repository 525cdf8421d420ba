package workload

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

const (
	trainerGroup = "trainer.kubeflow.org"
	// patchManager owns the one of a TrainJob's runtimePatches that holds all edits. It is made anew each time.
	patchManager = "paddock.dev/place"
	// podOfJob leads from a replicated job to its pod template, in a runtime and in a patch.
	podOfJob = "template.spec.template"
)

// trainJob is the spec of a TrainJob. Its templates are those of its runtime, under its patches.
func trainJob(spec location, e editor) error {
	ref := spec.get("runtimeRef")
	kind := schema.GroupVersionKind{
		Group: cmp.Or(ref.text("apiGroup"), trainerGroup), Version: "v1alpha1", Kind: cmp.Or(ref.text("kind"), "ClusterTrainingRuntime"),
	}
	if kind.Group != trainerGroup || ref.text("name") == "" {
		return fmt.Errorf("%s must name a runtime of %s", ref.at, trainerGroup)
	}
	trainingRuntime, err := e.find(kind, ref.text("name"), ref.at)
	if err != nil {
		return err
	}
	jobs := trainingRuntime.all("spec.template.spec.replicatedJobs.*")
	if len(jobs) == 0 {
		return errNoPod(trainingRuntime, "spec.template.spec.replicatedJobs.*."+podOfJob+".spec")
	}
	all := spec.all("runtimePatches.*")
	others := slices.DeleteFunc(slices.Clone(all), func(p location) bool { return p.text("manager") == patchManager })

	ended := endedBefore(jobs)
	var jobPatches []any
	for _, job := range jobs {
		before, err := patchedPod(job, others)
		if err != nil {
			return err
		}
		if isTrainer(job) {
			setTrainer(before, "image", spec.get("trainer.image"))
		}
		if isTrainer(job) || isNode(job) && launcherTrains(trainingRuntime) {
			setTrainer(before, "resources", spec.get("trainer.resourcesPerNode"))
		}
		after := location{before.at, runtime.DeepCopyJSONValue(before.value)}
		inner := e.inJobSet(job, ended).changing(labelsOfPatches(job, all))
		if err := podTemplate(after, inner.times(trainerCount(job, spec, trainingRuntime))); err != nil {
			return err
		}
		patch := additions(before, after)
		jobPatches = append(jobPatches, object{"name": job.text("name"), "template": object{"spec": object{"template": patch}}})
	}

	// Later patches win, so this one is the last.
	var patches []any
	for _, p := range others {
		patches = append(patches, p.value)
	}
	spec.fields()["runtimePatches"] = append(patches, object{
		"manager":             patchManager,
		"trainingRuntimeSpec": object{"template": object{"spec": object{"replicatedJobs": jobPatches}}},
	})
	return nil
}

// patchedPod returns the pod template of one of a runtime's jobs, as Trainer would patch it.
func patchedPod(job location, patches []location) (location, error) {
	pod := job.get(podOfJob)
	for _, patch := range podPatches(job, patches) {
		merged, err := strategicpatch.StrategicMergeMapPatch(pod.fields(), runtime.DeepCopyJSON(patch.fields()), corev1.PodTemplateSpec{})
		if err != nil {
			return pod, fmt.Errorf("%s cannot be applied: %w", patch.at, err)
		}
		pod.value = object(merged)
	}
	return pod, nil
}

// podPatches returns the parts of a TrainJob's patches that are for the pod of one of its runtime's jobs.
func podPatches(job location, patches []location) (found []location) {
	for _, patch := range patches {
		for _, jobPatch := range patch.all("trainingRuntimeSpec.template.spec.replicatedJobs.*") {
			if pod := jobPatch.get(podOfJob); jobPatch.text("name") == job.text("name") && pod.fields() != nil {
				found = append(found, pod)
			}
		}
	}
	return found
}

// labelsOfPatches lets a reader see the labels that an earlier edit gave. An editor starts without them.
func labelsOfPatches(job location, patches []location) func(*corev1.PodTemplateSpec) error {
	return func(pod *corev1.PodTemplateSpec) error {
		for _, patch := range podPatches(job, patches) {
			var added labels.Set
			if err := read(patch.get("metadata.labels"), &added); err != nil {
				return err
			}
			pod.Labels = labels.Merge(pod.Labels, added)
		}
		return nil
	}
}

// isTrainer reports whether one of a runtime's jobs takes its settings from spec.trainer. Under MPI that is the launcher.
func isTrainer(job location) bool {
	return job.get("template.metadata.labels").fields()[trainerGroup+"/trainjob-ancestor-step"] == "trainer"
}

func isNode(job location) bool { return job.text("name") == "node" }

func launcherTrains(trainingRuntime location) bool {
	return trainingRuntime.get("spec.mlPolicy.mpi.runLauncherAsNode").value == true
}

// setTrainer sets a field of the container that trains, if the TrainJob has a value for it.
func setTrainer(pod location, name string, from location) {
	for _, c := range pod.all("spec.containers.*") {
		if from.value != nil && c.text("name") == "node" {
			c.fields()[name] = from.value
		}
	}
}

// trainerCount returns how many pods one of a runtime's jobs runs at once.
func trainerCount(job, spec, trainingRuntime location) (int64, error) {
	hasNodes := isTrainer(job)
	if trainingRuntime.get("spec.mlPolicy.mpi").value != nil {
		hasNodes = isNode(job)
	}
	if !hasNodes {
		return atOnce(job.get("template.spec"))
	}
	nodes, err := trainingRuntime.number("spec.mlPolicy.numNodes", 1)
	if err != nil {
		return 0, err
	}
	nodes, err = spec.number("trainer.numNodes", nodes)
	if launcherTrains(trainingRuntime) {
		nodes = max(nodes-1, 1)
	}
	return nodes, err
}

// additions returns the patch that adds to a pod template what an edit has added.
func additions(before, after location) object {
	changed := func(path string) bool { return !reflect.DeepEqual(before.get(path).value, after.get(path).value) }
	spec := object{}
	for _, name := range []string{"nodeSelector", "tolerations", "serviceAccountName"} {
		if changed("spec." + name) {
			spec[name] = after.get("spec." + name).value
		}
	}
	if volumes := addedItems(before.get("spec.volumes"), after.get("spec.volumes")); volumes != nil {
		spec["volumes"] = volumes
	}
	for _, list := range []string{"initContainers", "containers"} {
		var patches []any
		old := before.get("spec." + list).items()
		for i, c := range after.get("spec." + list).items() {
			if mounts := addedItems(old[i].get("volumeMounts"), c.get("volumeMounts")); mounts != nil {
				patches = append(patches, object{"name": c.text("name"), "volumeMounts": mounts})
			}
		}
		if patches != nil {
			spec[list] = patches
		}
	}
	patch := object{"spec": spec}
	if changed("metadata.labels") {
		patch["metadata"] = object{"labels": after.get("metadata.labels").value}
	}
	return patch
}

func addedItems(before, after location) (added []any) {
	old := before.items()
	for _, item := range after.items() {
		if !slices.ContainsFunc(old, func(p location) bool { return reflect.DeepEqual(p.value, item.value) }) {
			added = append(added, item.value)
		}
	}
	return added
}
