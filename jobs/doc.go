// Package jobs gives each job that has the label [QueueLabel] a cluster of its own. A job is
// an object of any kind that package workload can suspend.
//
// It has two parts, and an operator needs both. The webhook suspends a new job, names its cluster, and
// places each of its pods there. The [Controller] makes that cluster, resumes the job once
// it is Ready, and deletes it when the job has no more use for it. The cluster is an object of
// the operator's own kind, which the operator hands to the engine as it does any other.
//
// A job's [StateAnnotation] says who has suspended it. It changes in the same write as the suspend
// field, so the controller keeps nothing else, and may be killed after any write.
//
//	                  the cluster is Ready
//	(created) Waiting --------------------> Started --> ends, is deleted, or is suspended by its user
//	           ^  ^------------------------  |
//	           |    pre-empted               | the duration is over
//	           |                             v
//	           +-------------------------- Expired
//	                its user resumes it
//
// A Started job also waits again after an edit for which its controller would run it again, as Spark's does.
//
// A job has a cluster while it is Waiting, and while it is Started and runs. Any other cluster that names a job is deleted.
package jobs
