package jobs

// This file has all that a job's user is told.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

// news is an Event of a job. The zero value is none.
type news struct {
	reason, message string
	warning         bool
	// lasts says that it describes how the job stands, and so must not expire while it holds.
	lasts bool
}

// The reasons of a job's Events. One about a problem of its cluster has that problem's reason.
const (
	reasonQueued    = "Queued"
	reasonPreparing = "Preparing"
	reasonStarted   = "NodesReady"
	reasonReleased  = "NodesReleased"

	reasonBadAnnotation   = "InvalidAnnotation"
	reasonNoTemplate      = "TemplateNotFound"
	reasonInvalidTemplate = "InvalidTemplate"
	reasonInvalidJob      = "InvalidJob"
	reasonDoesNotFit      = reason.PodDoesNotFit
)

var (
	missedTheWebhook = news{
		reason: "NotQueued", warning: true, lasts: true,
		message: "the job got the label " + QueueLabel + " while Paddock's webhook was off, so it has no nodes of its own; turn that on, and create the job again",
	}
	suspendedByUser = news{
		reason: reasonReleased, lasts: true,
		message: "the job was suspended, and gives its nodes back; resume it to have it wait in line again",
	}
	durationIsOver = news{
		reason: reason.DurationOver, warning: true, lasts: true,
		message: "the job's duration is over, so it stays suspended; to have it wait in line again, resume it, with a longer " + DurationAnnotation + " if it needs one",
	}
	preempted      = news{reason: reason.Preempted, warning: true, message: "the job gives its nodes to another, and waits again in its old place"}
	lostItsCluster = news{reason: "ClusterDeleted", warning: true, message: "the job's cluster was deleted, so it is suspended and waits for a new one"}
)

func hasEnded(how string) news {
	return news{reason: reasonReleased, message: fmt.Sprintf("the job is %s, and gives its nodes back", how)}
}

func failure(err error) news {
	return news{reason: reason.BackendError, warning: true, message: err.Error()}
}

// refusal is a fault that only the job's user or an administrator can mend. The job waits until then.
type refusal struct{ news }

func (r *refusal) Error() string { return r.message }

func refuse(why, format string, args ...any) error {
	return &refusal{news{reason: why, warning: true, lasts: true, message: fmt.Sprintf(format, args...)}}
}

func badAnnotation(key, value, want string) error {
	const longestShown = 64
	return refuse(reasonBadAnnotation, "the annotation %s is %q, and must be %s", key, text.Head(value, longestShown), want)
}

// progress says how far a cluster is from Ready.
func (c *cluster) progress() news {
	s := &c.status
	switch {
	case !c.isCurrent() || c.has(reason.Preempted):
		return news{}
	case s.Phase == lifecycle.PhaseFailed, s.Queue != nil && s.Queue.Reason == queue.Unsatisfiable:
		return c.trouble()
	case s.Queue != nil:
		return news{reason: reasonQueued, lasts: true, message: c.placeInLine() + c.causes()}
	}
	message := fmt.Sprintf("%d of %s are ready", s.ReadyNodes, c.size())
	for _, at := range s.Steps {
		message += fmt.Sprintf(", %d at %s", at.Nodes, at.Step)
	}
	return news{reason: reasonPreparing, lasts: true, message: message + c.causes()}
}

func (c *cluster) placeInLine() string {
	line := c.status.Queue
	message := fmt.Sprintf("waits for %s in queue %q", c.size(), c.spec.Queue)
	if line.Position > 0 {
		message += fmt.Sprintf(", as number %d in line", line.Position)
	}
	if line.EstimatedStart != nil {
		message += ", and should start at " + timeOf(line.EstimatedStart)
	}
	return message
}

// trouble names a cluster's problems, if it has any.
func (c *cluster) trouble() news {
	problems := c.status.Problems
	// These are the cause of any shortage that is reported beside them.
	first := slices.IndexFunc(problems, func(p lifecycle.Problem) bool { return p.Reason != reason.NotEnoughNodes })
	if len(problems) == 0 {
		return news{}
	}
	return news{reason: problems[max(first, 0)].Reason, warning: true, lasts: true, message: strings.TrimPrefix(c.causes(), "; ")}
}

// causes returns the first few problems, each after a semicolon.
func (c *cluster) causes() (all string) {
	const most = 3
	for i, problem := range c.status.Problems {
		if i == most {
			return all + fmt.Sprintf("; %s %q has more", c.GetKind(), c.GetName())
		}
		all += "; " + problem.String()
	}
	return all
}

func (c *cluster) started() news {
	const longestList = 200
	message := "the job starts on " + text.Head(strings.Join(c.status.AssignedNodes, ", "), longestList)
	if c.status.EndsAt != nil {
		message += ", and may run until " + timeOf(c.status.EndsAt)
	}
	return news{reason: reasonStarted, message: message}
}

func (c *cluster) stillReleasing() news {
	message := "waits until its last cluster has gone"
	if ready := meta.FindStatusCondition(c.status.Conditions, lifecycle.ConditionReady); ready != nil && c.isCurrent() {
		message += ": " + ready.Message
	}
	return news{reason: reasonQueued, lasts: true, message: message}
}

func (c *cluster) size() string {
	count := c.spec.Nodes.Count
	switch {
	case count == nil:
		return "its nodes"
	case *count == 1:
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", *count)
}

func timeOf(t *metav1.Time) string { return t.UTC().Format(time.RFC3339) }
