package step

import (
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// The steps that concern a whole cluster.
const (
	Spec      = "Spec"
	Queue     = "Queue"
	Autoscale = "Autoscale"
	Provision = "Provision"
	Workspace = "Workspace"
	Volume    = "Volume"
	Guard     = "Guard"
)

// The steps of a node, in the order of its life.
const (
	Claim = "Claim"
	Fence = "Fence"
	// Node is the wait for a node that cannot take work.
	Node = "Node"
	// Clear is the wait for foreign pods to leave.
	Clear = "Clear"
	// Purge deletes versions of caches.
	Purge      = warmup.StepPurge
	PrePull    = prepull.Step
	CacheDirs  = warmup.StepDirs
	ShowCaches = warmup.StepShow
	Open       = "Open"
	Drain      = "Drain"
	Wipe       = warmup.StepWipe
	Release    = "Release"
	Quarantine = "Quarantine"
)

// These are followed by the name of a check, a warm-up or a [Definition].
const (
	CheckPrefix  = check.StepPrefix
	RepairPrefix = check.RepairPrefix
	WarmupPrefix = warmup.StepPrefix
	ServePrefix  = warmup.ServePrefix
	CustomPrefix = "Step/"
	UndoPrefix   = "Undo/"
)
