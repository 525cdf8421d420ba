package node_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestAProofFromTheLastPass(t *testing.T) {
	// No store changes a record and keeps its version. That makes it show whether a pass has looked.
	dropProof := func(w *world) { w.Record("a").Steps = nil }
	table{
		"spares a look at the steps": {Given: dropProof},
		"does not cover another version of the record": {
			Given:  func(w *world) { dropProof(w); w.Node("a").Version = "2" },
			Writes: lines{"start a PrePull"},
		},
		"or other inputs": {
			Given:  func(w *world) { w.Steps[0].Inputs = "app:2" },
			Writes: lines{"record a PrePull (to run again)"},
		},
		"or fewer steps": {
			Given:  func(w *world) { w.Steps = nil },
			Writes: lines{"record a PrePull (no longer wanted)"},
		},
		"or another boot": {
			Given:  func(w *world) { w.Node("a").BootID = "boot-2" },
			Writes: lines{"close a Node (restarted) > Preparing"},
			Then:   func(t *testing.T, w *world) { require.False(t, w.Record("a").Steps["PrePull"].Done) },
		},
	}.OfCluster(t, func(w *world) {
		w.Idle("a")
		plantest.Pulls(w)
		w.Complete()
		w.Node("a").Version = "1"
		w.ClusterPass()
		w.Seen.Hints.Proven = w.Plan.Proven
	})
}
