package plan

// This file completes a cluster's ticket at the end of a plan: with more time, with notice, or with its end.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// planTicket completes the ticket with what the pass has learnt, and plans its write.
func (c *cluster) planTicket(p *ClusterPlan) {
	stored := c.seen.Ticket
	if p.Ticket == nil {
		if stored != nil && c.Queued {
			p.Writes = append(p.Writes, Write{Verb: VerbRemove, Step: step.Queue, Detail: "ticket", Call: RemoveTicket{*stored}})
		}
		return
	}
	t := *p.Ticket
	p.Ticket = &t
	if c.Paused {
		t.Request = queue.Request{}
	}
	if over := t.PassedOver.Add(PassOverAfter); !t.PassedOver.IsZero() && !c.reached(over) {
		p.LookAgainAt(over)
	}
	if !c.Queued {
		return
	}
	var verdict queue.Verdict
	if c.seen.Pool != nil {
		verdict = c.seen.Pool.Verdict
	}
	c.settleExtension(p, &t, &verdict)
	c.noteAvailable(p, &t)
	c.noteEnd(p, &t, &verdict)
	c.reportTerms(p, &t)
	if t.Notice != nil && (stored == nil || stored.Notice == nil) {
		// From this write on it is the notice that ends the node's jobs, not the scale-in policy.
		p.Writes = slices.DeleteFunc(p.Writes, func(w Write) bool {
			evict, evicts := w.Call.(Evict)
			return evicts && w.Step == step.Drain && t.Notice.Covers(evict.Pod.Node)
		})
	}
	if stored == nil || verdict.Rewrite || !SameTicket(stored, &t) {
		t.Generation = c.Generation
		p.Writes = append(p.Writes, Write{Verb: VerbEnsure, Step: step.Queue, Detail: describe(&t), Call: PutTicket{t}, Agreed: true})
	}
}

func describe(t *queue.Ticket) string {
	switch {
	case t.Ended != "":
		return "ended"
	case t.Notice != nil:
		return "notice"
	case t.Request.Count > 0:
		return fmt.Sprint("ask for ", t.Request.Count)
	}
	return fmt.Sprint("hold ", t.Size)
}

func (c *cluster) settleExtension(p *ClusterPlan, t *queue.Ticket, v *queue.Verdict) {
	switch {
	case t.Extension == nil:
	case v.Denial != "" || c.Paused:
		p.Report("", step.Queue, reason.ExtensionRefused, fmt.Sprintf("the duration stays at %s: %s", t.Terms.Duration.Duration, cmp.Or(v.Denial, "the cluster is paused")))
		p.Waiting = true
	default:
		t.Terms.Duration, t.AskedDuration = v.Terms.Duration, c.Terms.Duration
	}
	t.Extension = nil
}

func (c *cluster) noteAvailable(p *ClusterPlan, t *queue.Ticket) {
	ready := 0
	for i := range p.Nodes {
		// A cluster that was running before it had a ticket has met its deadline.
		if p.Nodes[i].Ready || c.seen.Ticket == nil && p.Nodes[i].Record.State == allocator.Open {
			ready++
		}
	}
	t.Available = t.Available || c.Mode == Active && !t.Started.IsZero() && ready >= max(c.Nodes.MinReady, 1)
}

// noteEnd gives the notice or the end that is due.
func (c *cluster) noteEnd(p *ClusterPlan, t *queue.Ticket, v *queue.Verdict) {
	end, deadline := t.End(), t.Started.Add(c.PrepareDeadline)
	hasDeadline := c.Mode == Active && c.PrepareDeadline > 0 && !t.Started.IsZero() && !t.Available && t.Ended == "" && !c.Paused && c.holdsForTenant()
	// A notice that has been given runs its course, since a waiter's start rests on it.
	keepsNotice := t.Notice != nil && (len(t.Notice.Nodes) == 0 || !c.reached(t.Notice.Until))
	switch {
	case t.Ended == queue.DurationOver:
		if t.Notice == nil && c.holdsForTenant() {
			t.Notice = &queue.Notice{Until: c.Now} // A stale replica has claimed since.
		}
		return
	case !end.IsZero() && c.reached(end) && !keepsNotice:
		t.Ended, t.Request = queue.DurationOver, queue.Request{}
		t.Notice = &queue.Notice{Until: end.Add(t.Terms.Notice.Duration)}
	case hasDeadline && c.reached(deadline) && t.Notice == nil:
		t.Ended, t.EndedGeneration, t.Request = queue.NotPreparedInTime, c.Generation, queue.Request{}
	case v.Notice != nil && t.Notice == nil && t.Terms.Preemptible:
		t.Notice, t.Request = v.Notice, queue.Request{}
	}
	if !c.reached(end) {
		p.LookAgainAt(end)
	}
	if keepsNotice && !end.IsZero() && c.reached(end) && !c.reached(t.Notice.Until) {
		p.LookAgainAt(t.Notice.Until)
	}
	if hasDeadline && !c.reached(deadline) {
		p.LookAgainAt(deadline)
	}
}

// reportTerms says what the ticket does to the cluster, and which edits it has not taken up.
func (c *cluster) reportTerms(p *ClusterPlan, t *queue.Ticket) {
	switch {
	case t.Ended == queue.NotPreparedInTime:
		p.Report("", step.Queue, reason.NotPreparedInTime, "the cluster was not available within its prepareDeadline, and gives its nodes back until the spec is edited")
	case t.Ended == queue.DurationOver && t.Notice != nil:
		p.Report("", step.Queue, reason.DurationOver, "pods that are left at "+t.Notice.Until.Format(time.RFC3339)+" are deleted")
	case t.Notice != nil && len(t.Notice.Nodes) > 0:
		p.Report("", step.Queue, reason.Preempted, fmt.Sprintf("it gives up %d nodes; pods that are left on them at %s are deleted", len(t.Notice.Nodes), t.Notice.Until.Format(time.RFC3339)))
	case t.Notice != nil:
		p.Report("", step.Queue, reason.Preempted, "it gives up its nodes and waits again; pods that are left at "+t.Notice.Until.Format(time.RFC3339)+" are deleted")
	}
	asked, have := c.Terms, t.Terms
	sameQueue := asked.Queue == have.Queue || asked.Queue == "" && have.Queue == queue.Default
	sameConsent := asked.Preemptible == have.Preemptible && asked.After == have.After && asked.Notice == have.Notice
	if c.Mode == Active && c.agreed(t) && (!sameQueue || !sameConsent || asked.Priority != have.Priority) {
		p.Report("", step.Queue, reason.TermsFixed, "queue, priority and preemptible stay as they were at the first claim; release the cluster to change them")
	}
}

// ticketIsSpent reports whether a cluster that holds nothing has no more use for its ticket. One whose duration is over needs it to stay ended.
func (c *cluster) ticketIsSpent() bool { return c.Cause != DurationOver }
