package kueue

// This file turns Kueue's answers into a decision. It does no I/O.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/text"
)

const (
	// messageLimit bounds Kueue's message, which ends up in a status.
	messageLimit = 1024
	// optionalWait is how long an admitted request waits to hear about its Extra nodes.
	// Kueue never looks at their Workload while a StrictFIFO queue has another ahead of it.
	optionalWait = 15 * time.Second
)

// delay is why a request may not have nodes yet, whether or not any are free.
type delay struct {
	*account
	reason  queue.Reason
	message string
	// since is its place in Kueue's line.
	since time.Time
	// until is when time alone ends it, or zero.
	until time.Time
}

// decide has an account for each ticket of the pool.
func decide(pool queue.Pool, accounts []*account) queue.Decision {
	held := map[types.UID][]*allocator.Node{}
	for _, n := range pool.Nodes {
		if owner := n.Record.Owner.UID; owner != "" && !n.Record.Standby && !n.Record.Partner {
			held[owner] = append(held[owner], n)
		}
	}

	// 1. Let the built-in policy pick nodes for what Kueue has admitted. With no
	// limits and no priorities it serves the oldest that fits, and pre-empts nobody.
	var delays []*delay
	pool.Tickets = make([]queue.Ticket, len(accounts))
	for i, a := range accounts {
		t := &pool.Tickets[i]
		*t = *a.Ticket
		t.Terms.Queue, t.Terms.Restricted, t.Terms.Priority = "", false, 0
		var d *delay
		if t.Request, d = a.admittedRequest(pool.Now, held[a.Owner.UID]); d != nil {
			delays = append(delays, d)
		}
	}
	decision := queue.Decide(pool, nil)

	// 2. Put the others in line behind those.
	addDelays(&decision, delays)

	// 3. Give notice for evictions, and ask for repairs.
	for _, a := range accounts {
		v, answered := decision.Verdicts[a.Owner.UID]
		v.Rewrite = len(a.changes()) > 0
		var due time.Time
		v.Notice, due = a.notice(pool.Now, held[a.Owner.UID])
		decideAgainAt(&decision, due)
		if answered || v.Rewrite || v.Notice != nil {
			v.Terms = a.terms(v)
			decision.Verdicts[a.Owner.UID] = v
		}
	}
	return decision
}

func decideAgainAt(decision *queue.Decision, due time.Time) {
	if !due.IsZero() && (decision.Again.IsZero() || due.Before(decision.Again)) {
		decision.Again = due
	}
}

// terms are the ticket's own, with its queue, and with any extension that the verdict grants.
func (a *account) terms(v queue.Verdict) queue.Terms {
	terms := a.Terms
	terms.Queue = a.queueName()
	if a.Extension != nil {
		terms.Duration = v.Terms.Duration
	}
	return terms
}

// addDelays orders them as Kueue does within one ClusterQueue.
func addDelays(decision *queue.Decision, delays []*delay) {
	position := 0
	for _, v := range decision.Verdicts {
		position = max(position, v.Position)
	}
	slices.SortFunc(delays, func(a, b *delay) int {
		return cmp.Or(cmp.Compare(b.Terms.Priority, a.Terms.Priority), a.since.Compare(b.since), a.Arrived.Compare(b.Arrived), cmp.Compare(a.Owner.UID, b.Owner.UID))
	})
	for _, d := range delays {
		v := decision.Verdicts[d.Owner.UID]
		v.Reason, v.Message = d.reason, d.message
		if d.reason != queue.Unsatisfiable {
			position++
			v.Position = position
		}
		decision.Verdicts[d.Owner.UID] = v
		decideAgainAt(decision, d.until)
	}
}

// admittedRequest returns as much of the request as Kueue has admitted, narrowed to the
// nodes of its flavor. For a request that it has not admitted, it returns the delay.
func (a *account) admittedRequest(now time.Time, held []*allocator.Node) (queue.Request, *delay) {
	request := a.Request
	if !a.waits() || request.Standby {
		return request, nil
	}
	w, d := a.quotaFor(held)
	if d == nil {
		request.Extra, d = a.admittedExtra(now)
	}
	if d != nil {
		return queue.Request{}, d
	}
	f := a.flavors[w.flavor]
	request.Selector = &metav1.LabelSelector{MatchLabels: f.nodeLabels, MatchExpressions: requirements(request.Selector)}
	request.Tolerations = joined(request.Tolerations, f.tolerations)
	return request, nil
}

// admittedExtra returns how many of an admitted request's Extra nodes have quota, or the delay until Kueue has said.
func (a *account) admittedExtra(now time.Time) (int, *delay) {
	w := a.optional.answer
	switch {
	case a.optional.ask == nil:
		return 0, nil
	case a.optional.admitted() && w.flavor == a.needed.answer.flavor:
		return w.nodes, nil
	case w != nil && w.considered():
		return 0, nil
	}
	until := meta.FindStatusCondition(a.needed.answer.conditions, conditionAdmitted).LastTransitionTime.Add(optionalWait)
	if !now.Before(until) {
		return 0, nil
	}
	d := a.delay(a.needed.answer, queue.WaitingForNodes, "it is admitted, and Kueue has yet to say whether the cluster may have more nodes")
	d.until = until
	return 0, d
}

// quotaFor returns the admitted Workload whose quota the request uses, or else the delay.
func (a *account) quotaFor(held []*allocator.Node) (*workload, *delay) {
	switch {
	case !a.Terms.Preemptible:
		return nil, a.delay(nil, queue.Unsatisfiable, "Kueue may evict any cluster that it admits; set preemptible")
	case a.Notice != nil:
		return nil, a.delay(nil, queue.OverQuota, "the cluster gets no nodes while it is giving some back")
	case a.uncovered > 0:
		return nil, a.delayOf(nil)
	}
	// A cluster gets no more nodes until all that it has are within its quota.
	for _, s := range a.shares {
		if d := a.delayOf(s.workload); d != nil {
			return nil, d
		}
	}
	if !a.replaces() {
		return a.needed.answer, a.delayOf(a.needed.answer)
	}
	kept := 0
	for _, n := range held {
		if staying(n) && n.Record.Batch < a.Request.Batch {
			kept++
		}
	}
	if kept+a.Request.Count > a.Size {
		return nil, a.delay(nil, queue.OverQuota, fmt.Sprintf("the cluster has quota for %d nodes and still has %d, so one must leave before it is replaced", a.Size, kept))
	}
	return a.shares[0].workload, nil
}

// delayOf says why a Workload, which may be nil, gives no right to nodes. It returns nil if it does.
func (a *account) delayOf(w *workload) *delay {
	if w == nil {
		return a.delay(nil, queue.WaitingForNodes, "its Workload has yet to be created")
	}
	reservation := meta.FindStatusCondition(w.conditions, conditionQuotaReserved)
	_, flavorKnown := a.flavors[w.flavor]
	switch {
	case w.deactivated:
		return a.delay(w, queue.Unsatisfiable, "it is deactivated; set its spec.active to true, or delete it")
	case !w.considered():
		return a.delay(w, queue.WaitingForNodes, "Kueue has yet to consider it")
	case w.state == pending:
		return a.delay(w, reasonOf(reservation), reservation.Message)
	case w.state == evicted:
		return a.delay(w, queue.OverQuota, meta.FindStatusCondition(w.conditions, conditionEvicted).Message)
	case w.state == checking:
		return a.delay(w, queue.WaitingForNodes, "it has quota, and waits for Kueue's admission checks")
	case w.flavor == "":
		return a.delay(w, queue.Unsatisfiable, fmt.Sprintf("ClusterQueue %q has no quota of pods, by which nodes are counted; add one, and delete the Workload", w.clusterQueue))
	case !flavorKnown:
		return a.delay(w, queue.WaitingForNodes, fmt.Sprintf("its ResourceFlavor %q was not found", w.flavor))
	}
	return nil
}

// hopeless are Kueue's words for a Workload that no release of quota would help. Only later versions have reasons for them.
var hopeless = []string{"> maximum capacity", "doesn't match", "untolerated taint", "unavailable in ClusterQueue"}

func reasonOf(unreserved *metav1.Condition) queue.Reason {
	switch unreserved.Reason {
	case "Inadmissible", "Misconfigured", "Suspended", "NoMatchingFlavor", "ExceedsMaxQuota":
		return queue.Unsatisfiable
	case "WaitingForPodsReady":
		return queue.WaitingForNodes
	}
	says := func(words string) bool { return strings.Contains(unreserved.Message, words) }
	// The message covers every flavor, and one that is only full is enough for hope.
	if slices.ContainsFunc(hopeless, says) && !says("insufficient unused quota") {
		return queue.Unsatisfiable
	}
	return queue.OverQuota
}

// delay names the Workload, if there is one.
func (a *account) delay(w *workload, reason queue.Reason, message string) *delay {
	if w == nil {
		return &delay{account: a, reason: reason, message: message, since: a.Arrived}
	}
	message = text.Head(fmt.Sprintf("Workload %s: %s", w.key, message), messageLimit)
	return &delay{account: a, reason: reason, message: message, since: w.created}
}

func staying(n *allocator.Node) bool {
	return n.Record.State == allocator.Preparing || n.Record.State == allocator.Open
}
