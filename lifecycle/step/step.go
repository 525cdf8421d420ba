// Package step names the steps of a node's life, as a lifecycle.Problem shows
// them, and lets an embedder add steps of its own.
//
// Such a step might join a node to a fabric partition, or set a sysctl. The
// platform registers a [Definition] in lifecycle.Backends, and a cluster names it
// in its spec with a [Use]. One that is [Definition.Required] runs for every cluster,
// named or not. The engine treats it as it does a pull or a warm-up:
// it runs before the node opens, is retried with back-off, shows in the status,
// and runs again after a reboot or an edit of its inputs.
//
// # Undoing
//
// Before a step starts, the node's record notes that it is to be undone, with its
// inputs. The undo runs when the node leaves its cluster, after the wipe and in
// reverse order. It also runs when an edit removes the step or changes its
// inputs, while the node stays open. A node whose undo does not succeed stays in
// quarantine, and so does one that is released by a program that lacks the step.
package step

import (
	"context"
	"time"

	"github.com/paddock/paddock"
)

// Definition is a step that the platform offers.
type Definition struct {
	// Name is a DNS label. It is stored in records, so it never changes.
	Name   string
	Runner Runner
	// Place says when it runs. Steps of one place run one after another, in the order of their definitions.
	Place Place
	// Required runs it for every cluster, with no inputs unless the spec gives some.
	Required bool
	// Validate refuses a spec's inputs by returning an error. It is called on every pass, and may be nil.
	Validate func(inputs map[string]string) error
	// NoUndo says that the step leaves nothing on the node that the next tenant would mind.
	NoUndo bool
	// Timeout ends one attempt on one node, to do it or to undo it. The default is 10 minutes.
	Timeout time.Duration
	// Parallelism is how many of a cluster's nodes run it at once. The default is all.
	Parallelism int
}

// Place is a moment while a node is being prepared. By then it is fenced, and clear of foreign pods.
type Place string

// The places.
const (
	BeforeChecks  Place = "BeforeChecks"
	BeforePull    Place = "BeforePull"
	BeforeWarmups Place = "BeforeWarmups"
	// BeforeOpen is the default.
	BeforeOpen Place = "BeforeOpen"
)

// Runner does and undoes one step. It may be a [paddock.Notifier] or a
// [paddock.Poller], and must be one of them unless its tasks end at once.
type Runner interface {
	// Observe returns the owner's tasks, in any order. For an owner with only a
	// Manager it returns all of that manager's.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	// Start begins a task. It may return a [paddock.RefusedError].
	Start(ctx context.Context, r Request) error
	// Remove stops a task and forgets it. An unknown key is no error.
	Remove(ctx context.Context, key paddock.TaskKey) error
}

// Request asks for a step to be done or undone on one node. Both happen at least
// once, and an undo may follow a step that never ran, so both must be safe to repeat.
type Request struct {
	paddock.TaskRequest
	Undo bool
	// Cluster is the one that the step is or was for. In quarantine, Owner is a stand-in for the pool.
	Cluster paddock.Owner
	// Inputs are the spec's. An undo gets those that the step had.
	Inputs map[string]string
	// Label is the value of the node's [paddock.ClusterKey] label, or empty if it has
	// none. So that a late call is harmless, abort the task if that has changed.
	Label string
}

// +kubebuilder:object:generate=true

// Use asks for one of the platform's steps.
type Use struct {
	// Name is the step's.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Inputs are the step's to interpret, at most 4 KiB in all. They are stored on each node, so they hold no secret.
	// +optional
	Inputs map[string]string `json:"inputs,omitempty"`
}
