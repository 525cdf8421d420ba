package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/check"
)

func TestCheckStatusKeepsItsHistory(t *testing.T) {
	at := func(d time.Duration) *metav1.Time { return &metav1.Time{Time: time.Unix(1e9, 0).Add(d)} }
	accepted := func(status metav1.ConditionStatus, since time.Duration) []metav1.Condition {
		return []metav1.Condition{{Type: check.ConditionAccepted, Status: status, LastTransitionTime: *at(since)}}
	}
	saved := check.Status{Phase: check.PhaseComplete, LastRunTime: at(time.Hour), LastRunID: "old", Conditions: accepted("True", 0)}

	for name, tc := range map[string]struct{ seen, want check.Status }{
		"a pass that knows of no run changes nothing": {
			seen: check.Status{Phase: check.PhaseComplete, Conditions: accepted("True", time.Hour)},
			want: saved,
		},
		"a fraction of a second is no change": {
			seen: check.Status{Phase: check.PhaseComplete, LastRunTime: at(time.Hour + time.Millisecond), LastRunID: "old", Conditions: accepted("True", 0)},
			want: saved,
		},
		"an earlier run does not replace the last": {
			seen: check.Status{Phase: check.PhaseComplete, LastRunTime: at(time.Minute), LastRunID: "older", Conditions: accepted("True", 0)},
			want: saved,
		},
		"a later run and a transition are taken": {
			seen: check.Status{Phase: check.PhaseFailed, LastRunTime: at(2 * time.Hour), LastRunID: "new", Conditions: accepted("False", 2*time.Hour)},
			want: check.Status{Phase: check.PhaseFailed, LastRunTime: at(2 * time.Hour), LastRunID: "new", Conditions: accepted("False", 2*time.Hour)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Empty(t, cmp.Diff(tc.want, nextStatus(saved, tc.seen)))
		})
	}
}
