package workload

// This file has Jobs, and the kinds that are sets of pods with nothing made up.

import (
	"math"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// job is the spec of a Job.
func job(spec location, e editor) error {
	return podTemplate(spec.get("template"), e.times(atOnce(spec)))
}

func namedJob(spec location, e editor) error {
	return job(spec, e.labelled(labels.Set{batchv1.JobNameLabel: e.name, "job-name": e.name}))
}

// atOnce returns how many pods the spec of a Job runs at a time.
func atOnce(spec location) (int64, error) {
	parallelism, err := spec.number("parallelism", 1)
	if err != nil {
		return 0, err
	}
	completions, err := spec.number("completions", math.MaxInt32)
	return min(parallelism, completions), err
}

// jobSet is the spec of a JobSet.
func jobSet(spec location, e editor) error {
	jobs := spec.all("replicatedJobs.*")
	if len(jobs) == 0 {
		return errMissing(spec, "replicatedJobs")
	}
	after := endedBefore(jobs)
	for _, replicated := range jobs {
		inner := e.inJobSet(replicated, after).times(replicated.number("replicas", 1))
		if err := job(replicated.get("template.spec"), inner); err != nil {
			return err
		}
	}
	return nil
}

// inJobSet notes what JobSet makes of one of its replicated jobs, but for the count.
func (e editor) inJobSet(replicated location, after map[string][]string) editor {
	name := replicated.text("name")
	e.use.stage, e.use.after = name, after[name]
	return e.labelled(labels.Set{"jobset.sigs.k8s.io/jobset-name": e.name, "jobset.sigs.k8s.io/replicatedjob-name": name})
}

// endedBefore returns for each replicated job those that are complete when it starts. A job depends only on earlier ones.
func endedBefore(jobs []location) map[string][]string {
	after := map[string][]string{}
	for _, replicated := range jobs {
		var ended []string
		for _, dependency := range replicated.all("dependsOn.*") {
			ended = append(ended, after[dependency.text("name")]...)
			if dependency.text("status") == "Complete" {
				ended = append(ended, dependency.text("name"))
			}
		}
		slices.Sort(ended)
		after[replicated.text("name")] = slices.Compact(ended)
	}
	return after
}

// replicaSpecs is a job of Kubeflow's training operator or MPI operator, which has a template for each role.
func replicaSpecs(framework string) walker {
	return within("spec."+framework+"ReplicaSpecs.*", func(role location, e editor) error {
		path := split(role.at.String())
		name := strings.ToLower(path[len(path)-1])
		added := labels.Set{"training.kubeflow.org/job-name": e.name, "training.kubeflow.org/replica-type": name}
		return replicated("template", "replicas")(role, e.labelled(added))
	})
}

// leaderAndWorkers is the spec of a LeaderWorkerSet. A group with no template for its leader makes that from the workers'.
func leaderAndWorkers(spec location, e editor) error {
	group := spec.get("leaderWorkerTemplate")
	e = e.times(spec.number("replicas", 1))
	size, unreadable := group.number("size", 1)
	leaders := group.all("leaderTemplate")
	workers := max(size-int64(len(leaders)), 0)
	if err := podTemplate(group.get("workerTemplate"), e.times(workers, unreadable)); err != nil {
		return err
	}
	return each(leaders, podTemplate, e)
}
