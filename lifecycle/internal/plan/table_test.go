package plan_test

// This file runs the tables. A row sets up a world, and says what the next pass does in it.
//
// A write reads "verb node step (detail) > new state [conditions]", and a problem "node step reason".

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/lifecycle/internal/plan"
)

type lines = []string

// row is one behaviour. A field that it leaves out asserts that there is no such thing.
type row struct {
	given    func(w *world)
	writes   lines
	problems lines
	// says, if set, is part of some problem's message.
	says    string
	failing bool
	// wake is how long it is until the plan wants another look.
	wake time.Duration
	// then, if set, looks at the world once the writes have been made.
	then func(t *testing.T, w *world)
}

// table has its rows by the name of their behaviour.
type table map[string]row

// ofCluster checks each row against a pass over the cluster. The setups come before each row's own.
func (rows table) ofCluster(t *testing.T, setups ...func(*world)) {
	rows.check(t, (*world).clusterPass, setups)
}

// ofPool checks each row against a pass over the pool.
func (rows table) ofPool(t *testing.T, setups ...func(*world)) {
	rows.check(t, (*world).poolPass, setups)
}

func (rows table) check(t *testing.T, pass func(*world) outcome, setups []func(*world)) {
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for _, setup := range setups {
				setup(w)
			}
			if r.given != nil {
				r.given(w)
			}
			got := pass(w)
			assert.Equal(t, r.writes, spellWrites(got.writes), "writes")
			problems, messages := spellProblems(got.Problems)
			assert.Equal(t, r.problems, problems, "problems")
			assert.Contains(t, messages, r.says)
			assert.Equal(t, r.failing, got.Failing, "failing")
			var wake time.Duration
			if !got.LookAgain.IsZero() {
				wake = got.LookAgain.Sub(w.Now)
				assert.Positive(t, wake, "a look that is already due would make the engine spin")
			}
			assert.Equal(t, r.wake, wake, "wake")
			if r.then != nil {
				r.then(t, w)
			}
		})
	}
}

func spellWrites(writes []plan.Write) (spelled lines) {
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

func conditionsOf(w *plan.Write) (conditions []string) {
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

func spellProblems(problems []plan.Problem) (spelled lines, messages string) {
	for _, p := range problems {
		spelled = append(spelled, words(p.Node, p.Step, p.Reason))
		messages += p.Message + "\n"
	}
	return spelled, messages
}

func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}
