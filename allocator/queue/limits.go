package queue

// This file reads the rules of the queues, and says what they never admit.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// rules are the limits of a queue, with what they leave unsaid filled in. Every name has rules, even that of no Queue.
type rules struct {
	Limits
	max, guaranteed int
	types           typeRules
	// weight is against the mean of all queues' weights, so that only their ratios matter.
	weight float64
	// missing says that there is no such queue. It admits nobody, and its holders borrow all that they have.
	missing bool
	// lendsToAll says that a cluster need not be preemptible to borrow.
	lendsToAll bool
}

func (s *snapshot) newRules(l Limits) *rules {
	q := &rules{Limits: l, max: timeline.Unlimited, types: s.readTypes(&l), weight: float64(max(l.Weight, 1))}
	if l.Max != nil {
		q.max = int(*l.Max)
	}
	q.guaranteed = q.max
	if l.Guaranteed != nil {
		q.guaranteed = int(*l.Guaranteed)
	}
	return q
}

// readQueues returns the rules by name. Where no Queue is named Default, that one has no
// limit. It is then guaranteed nothing, so that it takes nothing from the Queues that there are.
func (s *snapshot) readQueues(queues []Limits) map[string]*rules {
	all := map[string]*rules{Default: s.newRules(Limits{Name: Default})}
	if len(queues) > 0 {
		all[Default].guaranteed, all[Default].lendsToAll = 0, true
	}
	for _, l := range queues {
		all[l.Name] = s.newRules(l)
	}
	weights := 0.0
	for _, q := range all {
		weights += q.weight
	}
	for _, q := range all {
		q.weight *= float64(len(all)) / weights
	}
	return all
}

// rulesOf returns those of the queue that terms or a record name.
func (s *snapshot) rulesOf(name string) *rules {
	if s.Admissions != nil {
		return s.queues[Default]
	}
	name = cmp.Or(name, Default)
	if s.queues[name] == nil {
		s.queues[name] = &rules{Limits: Limits{Name: name}, max: timeline.Unlimited, weight: 1, missing: true}
	}
	return s.queues[name]
}

// limitFor returns how many nodes the queue may hold with those of a cluster.
func (q *rules) limitFor(terms *Terms) int {
	if terms.Preemptible || q.lendsToAll || q.missing {
		return q.max
	}
	return q.guaranteed
}

// objection says why the queue will never admit a ticket's request as it is, or returns "".
func (q *rules) objection(t *Ticket) string {
	terms, namespace, count := &t.Terms, t.Owner.Namespace, t.Request.Count
	needsListing := terms.Restricted || namespace != "" && len(q.Namespaces) > 0
	unlisted := needsListing && !slices.Contains(q.Namespaces, namespace)
	switch {
	case q.missing:
		return fmt.Sprintf("there is no queue %q; create it, or name another", q.Name)
	case q.Fault != "":
		return fmt.Sprintf("queue %q is not valid: %s", q.Name, q.Fault)
	case q.guaranteed > q.max:
		return fmt.Sprintf("queue %q is not valid: guaranteed, %d, is above max, %d", q.Name, q.guaranteed, q.max)
	case unlisted && terms.Queue == "":
		return fmt.Sprintf("the cluster needs a queue that lists the namespace %q; name one", namespace)
	case unlisted:
		return fmt.Sprintf("queue %q does not list the namespace %q; name one that does", q.Name, namespace)
	case t.Request.Standby, t.Request.Replacement:
		return ""
	case q.MaxPriority != nil && terms.Priority > *q.MaxPriority:
		return fmt.Sprintf("priority %d is above the limit of queue %q, which is %d", terms.Priority, q.Name, *q.MaxPriority)
	case q.MaxDuration > 0 && terms.Duration.Duration > q.MaxDuration:
		return fmt.Sprintf("duration %s is above the limit of queue %q, which is %s", terms.Duration.Duration, q.Name, q.MaxDuration)
	// What the cluster keeps never makes room for it. If such a request had a promise, it would hold up its queue until its own end.
	case t.Size+count > q.max:
		return fmt.Sprintf("the cluster needs %d nodes, and queue %q may hold at most %d", t.Size+count, q.Name, q.max)
	case t.Size+count > q.limitFor(terms):
		return fmt.Sprintf("the cluster needs %d nodes, and queue %q is guaranteed %d; only a preemptible cluster may borrow", t.Size+count, q.Name, q.guaranteed)
	}
	return ""
}
