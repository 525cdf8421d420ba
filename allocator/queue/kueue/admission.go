package kueue

// This file turns the state of each ticket's Workloads into its admission. It does no I/O.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/text"
)

const (
	// messageLimit bounds Kueue's message, which ends up in a status.
	messageLimit = 1024
	// optionalWait is how long an admitted request waits to hear about its Extra nodes.
	// Kueue never looks at their Workload while a StrictFIFO queue has another ahead of it.
	optionalWait = 15 * time.Second
)

// decide has an account for each ticket of the pool.
func decide(pool queue.Pool, accounts []*account) queue.Decision {
	var again time.Time
	pool.Admissions = make(map[types.UID]queue.Admission, len(accounts))
	for _, a := range accounts {
		admission, until := a.admission(pool.Now)
		pool.Admissions[a.Owner.UID] = admission
		again = compare.Earlier(again, until)
	}
	decision := queue.Decide(pool, nil)
	decision.Again = compare.Earlier(decision.Again, again)
	return decision
}

// delay is why a request may not have nodes yet, whether or not any are free.
type delay struct {
	reason  queue.Reason
	message string
}

// delay names the Workload in its message.
func (w *workload) delay(reason queue.Reason, message string) *delay {
	return &delay{reason, text.Head(fmt.Sprintf("Workload %s: %s", w.key, message), messageLimit)}
}

// admission returns what Kueue allows the ticket, and when time alone changes that, or zero.
func (a *account) admission(now time.Time) (admission queue.Admission, again time.Time) {
	admission = queue.Admission{GiveUp: a.evictedNodes(), Rewrite: len(a.changes()) > 0}
	if !a.waits() || a.Request.Standby {
		return admission, time.Time{}
	}
	w, d := a.quota()
	if until := a.extraKnownBy(); d == nil && now.Before(until) {
		d = w.delay(queue.WaitingForNodes, "it is admitted, and Kueue has yet to say whether the cluster may have more nodes")
		again = until
	}
	if d != nil {
		admission.Reason, admission.Message = d.reason, d.message
		return admission, again
	}
	admission.Nodes = a.Request.Count + a.admittedExtra()
	admission.Labels = a.flavors[w.flavor].nodeLabels
	return admission, time.Time{}
}

// evictedNodes returns how much of the ticket's Size is covered by Workloads that Kueue has evicted.
func (a *account) evictedNodes() (count int) {
	for _, s := range a.shares {
		if s.state == evicted {
			count += s.covers
		}
	}
	return count
}

// extraKnownBy returns until when the request waits for Kueue's word on its Extra nodes, or zero if it need not.
func (a *account) extraKnownBy() time.Time {
	answered := a.optional.answer != nil && a.optional.answer.considered()
	if a.optional.ask == nil || answered {
		return time.Time{}
	}
	return meta.FindStatusCondition(a.needed.answer.conditions, conditionAdmitted).LastTransitionTime.Add(optionalWait)
}

// admittedExtra returns how many of the request's Extra nodes have quota.
func (a *account) admittedExtra() int {
	if a.optional.admitted() && a.optional.answer.flavor == a.needed.answer.flavor {
		return a.optional.answer.nodes
	}
	return 0
}

// quota returns the admitted Workload whose quota the request uses, or else the delay.
func (a *account) quota() (*workload, *delay) {
	switch {
	case !a.Terms.Preemptible:
		return nil, &delay{queue.Unsatisfiable, "Kueue may evict any cluster that it admits; set preemptible"}
	case a.Notice != nil:
		return nil, &delay{queue.OverQuota, "the cluster gets no nodes while it is giving some back"}
	case a.uncovered > 0:
		return nil, a.delayOf(nil)
	}
	// A cluster gets no more nodes until all that it has are within its quota.
	for _, s := range a.shares {
		if d := a.delayOf(s.workload); d != nil {
			return nil, d
		}
	}
	if a.replaces() {
		return a.shares[0].workload, nil
	}
	return a.needed.answer, a.delayOf(a.needed.answer)
}

// delayOf says why a Workload, which may be nil, gives no right to nodes. It returns nil if it does.
func (a *account) delayOf(w *workload) *delay {
	switch {
	case w == nil && a.refusal != "":
		return &delay{queue.Unsatisfiable, text.Head("its Workload was refused: "+a.refusal, messageLimit)}
	case w == nil:
		return &delay{queue.WaitingForNodes, "its Workload has yet to be created"}
	}
	reservation := meta.FindStatusCondition(w.conditions, conditionQuotaReserved)
	_, flavorKnown := a.flavors[w.flavor]
	switch {
	case w.deactivated:
		return w.delay(queue.Unsatisfiable, "it is deactivated; set its spec.active to true, or delete it")
	case !w.considered():
		return w.delay(queue.WaitingForNodes, "Kueue has yet to consider it")
	case w.state == pending:
		return w.delay(reasonOf(reservation), reservation.Message)
	case w.state == evicted:
		return w.delay(queue.OverQuota, meta.FindStatusCondition(w.conditions, conditionEvicted).Message)
	case w.state == checking:
		return w.delay(queue.WaitingForNodes, "it has quota, and waits for Kueue's admission checks")
	case w.flavor == "":
		return w.delay(queue.Unsatisfiable, fmt.Sprintf("ClusterQueue %q has no quota of pods, by which nodes are counted; add one, and delete the Workload", w.clusterQueue))
	case !flavorKnown:
		return w.delay(queue.WaitingForNodes, fmt.Sprintf("its ResourceFlavor %q was not found", w.flavor))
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
