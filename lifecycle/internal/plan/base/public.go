package base

// This file has the types that reach the engine's callers. Package lifecycle gives each an alias.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
)

// Problem is a cause of delay.
type Problem struct {
	// Node is empty if the problem is the whole cluster's.
	// +optional
	Node string `json:"node,omitempty"`
	// Step is one of those that package step names, such as Claim or Warmup/NAME.
	// It is empty if a pass could not even observe.
	Step string `json:"step"`
	// Reason is one CamelCase word: one of package reason, or a backend's.
	// Later versions add reasons, and rename none.
	Reason string `json:"reason"`
	// Message is the underlying one.
	// +optional
	Message string `json:"message,omitempty"`
}

// String returns a line such as "node-1: PrePull: ErrImagePull: not found".
func (p Problem) String() string {
	parts := []string{p.Node, p.Step, p.Reason, p.Message}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Verb is a kind of write. Later versions may add more.
type Verb string

// The verbs.
const (
	VerbClaim      Verb = "claim"
	VerbFence      Verb = "fence"
	VerbOpen       Verb = "open"
	VerbClose      Verb = "close"
	VerbWipe       Verb = "wipe"
	VerbRelease    Verb = "release"
	VerbQuarantine Verb = "quarantine"
	// VerbRecord changes a node's record but not its state.
	VerbRecord Verb = "record"
	// VerbStart and VerbRemove apply to a task.
	VerbStart  Verb = "start"
	VerbRemove Verb = "remove"
	// VerbEvict, VerbDelete and VerbAbandon apply to a pod.
	VerbEvict   Verb = "evict"
	VerbDelete  Verb = "delete"
	VerbAbandon Verb = "abandon"
	// VerbRepair starts a rung of a repair.
	VerbRepair Verb = "repair"
	// VerbBuy and VerbRetire apply to a provisioner's machine.
	VerbBuy    Verb = "buy"
	VerbRetire Verb = "retire"
	// VerbEnsure, and VerbRemove too, apply to a workspace, volume, guard, ticket, ledger, condition or outside drain.
	VerbEnsure Verb = "ensure"
)

// ClaimStats tells how a node was come by.
type ClaimStats struct {
	// Queue is empty for none.
	Queue string
	// Waited is how long the cluster was in line. Only one claim of a grant has it.
	Waited *time.Duration
	// Hits counts the kept caches that the node held for the cluster, and Misses those that it must fill.
	Hits, Misses int
}

// Run is a task that has ended.
type Run struct {
	Step string
	// State is Done, Failed or Aborted.
	State paddock.TaskState
	Took  time.Duration
}

// Shortfall says what has become of the nodes of the pool that a waiting cluster asks for.
type Shortfall struct {
	// Needed is how many more it needs, and Matching how many there are besides its own.
	Needed, Matching int
	// These add up to Matching. Reserved nodes are free, but promised to a cluster that is ahead.
	// Occupied ones have foreign pods that Paddock may not evict.
	Free, Reserved, Held, Quarantined, Cordoned, Tainted, NotReady, Occupied, Other int
}

// String returns a line such as "12 match: 9 held, 2 quarantined, 1 cordoned".
func (s Shortfall) String() string {
	var parts []string
	for _, part := range []struct {
		count int
		what  string
	}{
		{s.Free, "free"}, {s.Reserved, "reserved"}, {s.Held, "held"}, {s.Quarantined, "quarantined"},
		{s.Cordoned, "cordoned"}, {s.Tainted, "tainted"}, {s.NotReady, "not ready"}, {s.Occupied, "occupied"}, {s.Other, "otherwise unavailable"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.what))
		}
	}
	if len(parts) == 0 {
		return "no other node matches"
	}
	return fmt.Sprintf("%d match: %s", s.Matching, strings.Join(parts, ", "))
}
