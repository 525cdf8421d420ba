package lifecycle

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/reason"
)

const maxCheckFailures = 10

// checkStatus sums up a check from the nodes' records and its running tasks.
func (p *poolPass) checkStatus(k *health.Check) check.Status {
	if k.Refused != nil {
		return check.Status{Phase: check.PhaseFailed, Conditions: []metav1.Condition{
			condition(check.ConditionAccepted, false, reason.InvalidSpec, text.Head(k.Refused.Error(), base.MaxMessage), 0, p.want.Now),
		}}
	}
	type failure struct {
		check.Failure
		at time.Time
	}
	var s check.Status
	var failures []failure
	var latest time.Time
	panel := p.want.Panel()
	size, brokenLinks, pending := 0, 0, p.plan.Running.Has(k.Step)
	for _, n := range p.seen.Nodes {
		if n.InPool {
			size++
		}
		links := panel.LinksOf(&n.Record, k)
		if i := slices.IndexFunc(links, health.Broken); i >= 0 {
			brokenLinks++
			failures = append(failures, failure{check.Failure{Node: n.String(), Verdict: check.Fail, Message: health.DescribeLink(n.Name, links[i])}, links[i].At})
		}
		c := panel.ResultOf(&n.Record, k.Name)
		if c == nil {
			pending = pending || k.Required && k.Every != nil && n.InPool && n.Record.State == allocator.Idle && n.Ready && !n.Terminating
			continue
		}
		if c.At.After(latest) {
			latest, s.LastRunID = c.At, c.ID
		}
		if c.Failure != "" {
			s.FailedNodes++
			failures = append(failures, failure{check.Failure{Node: n.String(), Verdict: check.Fail, Message: c.Failure}, c.At})
		} else if c.Verdict == string(check.Inconclusive) {
			failures = append(failures, failure{check.Failure{Node: n.String(), Verdict: check.Inconclusive, Message: c.Message}, c.At})
		}
	}
	if !latest.IsZero() {
		s.LastRunTime = &metav1.Time{Time: latest.Truncate(time.Second)}
	}
	slices.SortStableFunc(failures, func(a, b failure) int { return b.at.Compare(a.at) })
	for _, f := range failures[:min(len(failures), maxCheckFailures)] {
		s.Failures = append(s.Failures, f.Failure)
	}
	switch {
	case len(failures)-brokenLinks >= max(size, 1):
		s.Phase = check.PhaseFailed
	case len(failures) > 0:
		s.Phase = check.PhaseDegraded
	case pending:
		s.Phase = check.PhaseInProgress
	default:
		s.Phase = check.PhaseComplete
	}
	s.Conditions = []metav1.Condition{condition(check.ConditionAccepted, true, "Valid", "", 0, p.want.Now), p.budgetCondition(k)}
	return s
}

func (p *poolPass) budgetCondition(k *health.Check) metav1.Condition {
	message := fmt.Sprintf("reactions are in force on %d nodes, and the budget is %d", p.plan.Budget.Used, p.plan.Budget.Limit)
	if withheld := p.plan.Budget.Withheld[k.Name]; withheld > 0 {
		message += fmt.Sprintf("; %d more failed and are left as they are", withheld)
		return condition(check.ConditionBudgetExhausted, true, "BudgetExhausted", message, 0, p.want.Now)
	}
	return condition(check.ConditionBudgetExhausted, false, "WithinBudget", message, 0, p.want.Now)
}
