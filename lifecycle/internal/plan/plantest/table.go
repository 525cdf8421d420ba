// Package plantest runs the tables with which the planner's packages are tested.
// A row sets up a [World], and says what the next pass does in it.
//
// A write reads "verb node step (detail) > new state [conditions]", and a problem "node step reason".
package plantest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// Row is one behaviour. A field that it leaves out asserts that there is no such thing.
type Row struct {
	Given    func(w *World)
	Writes   []string
	Problems []string
	// Says, if set, is part of some problem's message.
	Says    string
	Failing bool
	// Wake is how long it is until the plan wants another look.
	Wake time.Duration
	// Then, if set, looks at the world once the writes have been made.
	Then func(t *testing.T, w *World)
}

// Table has its rows by the name of their behaviour.
type Table map[string]Row

// OfCluster checks each row against a pass over the cluster. The setups come before each row's own.
func (rows Table) OfCluster(t *testing.T, setups ...func(*World)) {
	rows.check(t, (*World).ClusterPass, setups)
}

// OfPool checks each row against a pass over the pool.
func (rows Table) OfPool(t *testing.T, setups ...func(*World)) {
	rows.check(t, (*World).PoolPass, setups)
}

func (rows Table) check(t *testing.T, pass func(*World) Outcome, setups []func(*World)) {
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			for _, setup := range setups {
				setup(w)
			}
			if r.Given != nil {
				r.Given(w)
			}
			got := pass(w)
			assert.Equal(t, r.Writes, SpellWrites(got.Writes), "writes")
			problems, messages := spellProblems(got.Problems)
			assert.Equal(t, r.Problems, problems, "problems")
			assert.Contains(t, messages, r.Says)
			assert.Equal(t, r.Failing, got.Failing, "failing")
			var wake time.Duration
			if !got.LookAgain.IsZero() {
				wake = got.LookAgain.Sub(w.Now)
				assert.Positive(t, wake, "a look that is already due would make the engine spin")
			}
			assert.Equal(t, r.Wake, wake, "wake")
			if r.Then != nil {
				r.Then(t, w)
			}
		})
	}
}

// SpellWrites returns a line for each.
func SpellWrites(writes []base.Write) (spelled []string) {
	for i := range writes {
		w := &writes[i]
		line := words(string(w.Verb), w.Node, w.Step)
		if w.Detail != "" {
			line += " (" + w.Detail + ")"
		}
		if c := w.Change; c != nil && c.Record.State != c.From.Record.State {
			line += " > " + c.Record.State.String()
		}
		if conditions := conditionsOf(w); len(conditions) > 0 {
			line += fmt.Sprintf(" [%s]", strings.Join(conditions, ", "))
		}
		spelled = append(spelled, line)
	}
	return spelled
}

func conditionsOf(w *base.Write) (conditions []string) {
	add := func(holds bool, condition string) {
		if holds {
			conditions = append(conditions, condition)
		}
	}
	add(w.IfUnchanged != nil, "if unchanged")
	add(w.IfEmpty != nil, "if empty")
	add(w.IfGone != "", "if gone")
	add(w.ChangeFirst, "record first")
	add(w.Change != nil && w.Change.Fence && w.Change.Store, "then the fence")
	add(w.Change != nil && !w.Change.Store, "only the fence")
	add(w.Tidies, "tidies")
	add(w.Agreed, "agreed")
	return conditions
}

func spellProblems(problems []base.Problem) (spelled []string, messages string) {
	for _, p := range problems {
		spelled = append(spelled, words(p.Node, p.Step, p.Reason))
		messages += p.Message + "\n"
	}
	return spelled, messages
}

func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}
