package base

import (
	"cmp"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/reason"
)

const (
	// MaxMessage bounds a message in a status.
	MaxMessage = 1024
	// MaxStoredMessage bounds one in a record.
	MaxStoredMessage = 256
	// AskAgain is the longest pause before looking at something that sends no event.
	AskAgain = 15 * time.Second
)

// Pass is what every decision of one pass has in common.
type Pass struct {
	Now time.Time
	// Owner owns the tasks that the pass starts. For the pool it is a stand-in.
	Owner paddock.Owner
	// StuckTimeout ends a wait that nothing else will end.
	StuckTimeout time.Duration
}

// Reached reports whether t has come.
func (p *Pass) Reached(t time.Time) bool { return !p.Now.Before(t) }

// Manages reports whether a node that is not idle is this manager's concern. One
// that an administrator has quarantined while it was idle is everybody's.
func (p *Pass) Manages(r *allocator.Record) bool {
	return r.Owner.Manager == p.Owner.Manager || r.Owner.Manager == ""
}

// Notes are what a decision has to say besides its writes.
type Notes struct {
	Problems []Problem
	// Failing says that a problem needs somebody's attention.
	Failing bool
	// LookAgain is when time alone changes the decision, or zero for never.
	LookAgain time.Time
}

// Report adds a problem.
func (n *Notes) Report(node, step, reason, message string) {
	n.Problems = append(n.Problems, Problem{Node: node, Step: step, Reason: reason, Message: text.Head(message, MaxMessage)})
}

// LookAgainAt asks for a pass at t, which may be zero for no time.
func (n *Notes) LookAgainAt(t time.Time) { n.LookAgain = compare.Earlier(n.LookAgain, t) }

// Merge adds what another decision has to say.
func (n *Notes) Merge(other *Notes) {
	n.Problems = append(n.Problems, other.Problems...)
	n.Failing = n.Failing || other.Failing
	n.LookAgainAt(other.LookAgain)
}

// ReasonOf returns a refusal's reason, which is never empty.
func ReasonOf(no *paddock.RefusedError) string { return cmp.Or(no.Reason, reason.Refused) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// WithDetail adds a detail, which may be empty, to a message.
func WithDetail(message, detail string) string {
	if detail == "" {
		return message
	}
	return message + "; " + detail
}
