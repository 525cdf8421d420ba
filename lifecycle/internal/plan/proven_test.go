package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAProofFromTheLastPass(t *testing.T) {
	// No store changes a record and keeps its version. That makes it show whether a pass has looked.
	dropProof := func(w *world) { w.record("a").Steps = nil }
	table{
		"spares a look at the steps": {given: dropProof},
		"does not cover another version of the record": {
			given:  func(w *world) { dropProof(w); w.node("a").Version = "2" },
			writes: lines{"start a PrePull"},
		},
		"or other inputs": {
			given:  func(w *world) { w.Steps[0].Inputs = "app:2" },
			writes: lines{"record a PrePull (to run again)"},
		},
		"or fewer steps": {
			given:  func(w *world) { w.Steps = nil },
			writes: lines{"record a PrePull (no longer wanted)"},
		},
		"or another boot": {
			given:  func(w *world) { w.node("a").BootID = "boot-2" },
			writes: lines{"close a Node (restarted) > Preparing"},
			then:   func(t *testing.T, w *world) { require.False(t, w.record("a").Steps["PrePull"].Done) },
		},
	}.ofCluster(t, func(w *world) {
		w.idle("a")
		w.pulls()
		w.complete()
		w.node("a").Version = "1"
		w.clusterPass()
		w.seen.Hints.Proven = w.plan.Proven
	})
}
