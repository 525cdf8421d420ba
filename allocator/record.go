package allocator

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// State is where a node is in its life.
type State string

// The states of a node, in the order in which it passes them.
const (
	// Idle is the zero State: nobody holds the node.
	Idle State = ""
	// Preparing is claimed and fenced, and closed to the tenant.
	Preparing State = "Preparing"
	// Open is the tenant's to use.
	Open State = "Open"
	// Draining is closed and waits for the tenant's pods. It can reopen.
	Draining State = "Draining"
	// Wiping is being cleaned. There is no way back.
	Wiping State = "Wiping"
	// Unfencing is clean and about to be idle. A store that holds the fence skips it.
	Unfencing State = "Unfencing"
	// Quarantined is set aside, and held by no cluster.
	Quarantined State = "Quarantined"
	// Retiring is an idle machine that is being given back to its provider.
	Retiring State = "Retiring"
)

// String returns the state's name, also for [Idle].
func (s State) String() string {
	if s == Idle {
		return "Idle"
	}
	return string(s)
}

// Record is all that Paddock remembers about a node. A store treats it as
// opaque, through [Encode] and [Decode].
type Record struct {
	State State     `json:"state,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Owner holds the node. While the pool is working on the node, as in quarantine, only Manager is set.
	Owner paddock.Owner `json:"owner,omitzero"`
	// Namespace is the tenant's. It stays in quarantine while its pods may remain.
	Namespace string `json:"namespace,omitempty"`
	// Claim is new for each claim.
	Claim string `json:"claim,omitempty"`
	// Generation is that of the spec that last wrote the record.
	Generation int64 `json:"generation,omitempty"`
	// Selector is a hash of the selector and topology key that chose the node.
	Selector string `json:"selector,omitempty"`
	// Claimed is when the claim was made. It is zero in one that an older version
	// made, or that was restored.
	Claimed time.Time `json:"claimed,omitzero"`
	// Queue is that of the cluster's terms. It counts only while the cluster has no ticket.
	Queue string `json:"queue,omitempty"`
	// Passing says that the claim went ahead of a waiter, which may take the node back.
	Passing bool `json:"passing,omitempty"`
	// Standby says that the node is only kept prepared, and that any cluster may take it over.
	// Prepared says that nothing is left to do on it.
	Standby  bool `json:"standby,omitempty"`
	Prepared bool `json:"prepared,omitempty"`
	// Recipe is a hash of the steps that a node on standby has been prepared with.
	Recipe string `json:"recipe,omitempty"`
	// EarlierPods are the pods of the tenant's namespace that were on the node
	// before the claim, with no placement. They are not the cluster's.
	EarlierPods []types.UID `json:"earlierPods,omitempty"`
	// Stopping are the pods that have been told to stop, and have not been seen to.
	Stopping []StoppingPod `json:"stopping,omitempty"`
	// Taints are others' taints that the node has had ever since the claim, as in
	// "key=value:NoSchedule". Nil, unlike empty, says that they were not noted.
	Taints []string `json:"taints,omitzero"`
	// ClosedBy is the manager that keeps the node closed while it is idle. It outlives claims.
	ClosedBy string `json:"closedBy,omitempty"`
	// Epoch orders the writes to a fence that is kept apart from the record.
	Epoch int64 `json:"epoch,omitempty"`
	// NodeUID and BootID say which incarnation and boot the record speaks of.
	NodeUID types.UID `json:"nodeUID,omitempty"`
	BootID  string    `json:"bootID,omitempty"`
	// Steps is keyed by [paddock.TaskKey.Step].
	Steps map[string]Step `json:"steps,omitempty"`
	// Unwiped is an owner under whose UID the node may have caches or links. That is so if its volumes have no path.
	Unwiped types.UID `json:"unwiped,omitempty"`
	// Kept are the versions of caches on the node. They belong to a tenant, and can outlive claims.
	Kept []Kept `json:"kept,omitempty"`
	// Undo lists the custom steps that may have run on the node, in their order.
	Undo []Undo `json:"undo,omitempty"`
	// Unchecked names the AfterRelease checks that a quarantined node has yet to run.
	Unchecked []string `json:"unchecked,omitempty"`
	// StuckSince starts the clock for replacing the node.
	StuckSince time.Time `json:"stuckSince,omitzero"`
	// Checks outlive claims.
	Checks []CheckResult `json:"checks,omitempty"`
	// Sightings say since when the Node has had the conditions that checks look for. They outlive claims.
	Sightings []Sighting `json:"sightings,omitempty"`
	// Trials are the group checks that have yet to reach a verdict on the node.
	Trials []Trial `json:"trials,omitempty"`
	// Links are those to other nodes that a group check has put in doubt. They outlive claims.
	Links []Link `json:"links,omitempty"`
	// Repairs outlive claims for a while, so that a node that relapses goes on to the next rung.
	Repairs []Repair `json:"repairs,omitempty"`
	// EmptySince starts the clock for giving up a node that nothing runs on.
	// In quarantine, only a fail since then can start a repair.
	EmptySince time.Time `json:"emptySince,omitzero"`
	// Reason and Message say why the node is quarantined.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	// newer holds the fields that only a later version knows.
	newer map[string]json.RawMessage
}

// StoppingPod is a pod whose grace period has begun. Its containers may run until
// that is over or the node reboots, even if the pod is deleted by force.
type StoppingPod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	StopBy    time.Time `json:"stopBy"`
	BootID    string    `json:"bootID,omitempty"`
}

// Step is the state of a pull, warm-up or wipe.
type Step struct {
	Fingerprint string `json:"fingerprint"`
	// Attempt only grows within a claim, so that an old task never passes for a new one.
	Attempt int  `json:"attempt,omitempty"`
	Done    bool `json:"done,omitempty"`
	// DoneAt is kept only where later news is compared with it.
	DoneAt time.Time `json:"doneAt,omitzero"`
	// Digests follow the sorted images of a pull.
	Digests []string `json:"digests,omitempty"`
	// Failures counts for this fingerprint. The rest describes the last of them.
	Failures int       `json:"failures,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	// By is for a warm-up, and is stored just before the attempt starts. CopyFailed says that the last failure was a copy's.
	By         FilledBy `json:"by,omitempty"`
	CopyFailed bool     `json:"copyFailed,omitempty"`
}

// FilledBy says how an attempt fills its version.
type FilledBy string

// The ways to fill one.
const (
	ByCommand FilledBy = "Command"
	ByCopy    FilledBy = "Copy"
	// ByFallback is the command, on a node that could not copy. The step's Reason and Message say why, even once it is done.
	ByFallback FilledBy = "Fallback"
)

// Kept is a version of a cache, or a scratch directory. No other tenant gets the node before it is deleted.
type Kept struct {
	// Root and Path locate it, as in a warmup.Location. The path starts with the UID of the tenant's namespace.
	// A path with no more than that stands for whatever the tenant left on a Node whose record was lost.
	Root string `json:"root"`
	Path string `json:"path"`
	// Namespace is the tenant's, and Name the warm-up's.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Inputs is a hash of the warm-up, and Contents one of the ConfigMaps and Secrets that it read.
	// Contents is empty if it was not noted. The version then takes the first that is seen.
	Inputs   string `json:"inputs,omitempty"`
	Contents string `json:"contents,omitempty"`
	// Attempt identifies the one task that may fill it, until that has.
	Attempt string `json:"attempt,omitempty"`
	// BootID is the boot on which its warm-up finished, or empty if that has not.
	BootID string `json:"bootID,omitempty"`
	// For is how long it is kept after a release.
	For metav1.Duration `json:"for,omitzero"`
	// Until is when it expires. It is zero while a cluster uses it.
	Until time.Time `json:"until,omitzero"`
	// Pool is the node's [Node.Pool] when the version was last let go. It is kept only while the node is in that pool.
	Pool string `json:"pool,omitempty"`
	// Hidden is a time from which no new pod gets it. It stays for the pods
	// that are older, among which are the Readers that were on the node then.
	Hidden  time.Time   `json:"hidden,omitzero"`
	Readers []types.UID `json:"readers,omitempty"`
	// Doomed says that its deletion may have begun, so that it is of no more use.
	Doomed bool `json:"doomed,omitempty"`
}

// Sighting is a condition that a Node has had ever since it was first seen, whatever its agent says of its age.
type Sighting struct {
	Manager string                 `json:"manager"`
	Type    string                 `json:"type"`
	Status  corev1.ConditionStatus `json:"status"`
	Since   time.Time              `json:"since"`
}

// Trial is how far a group check has come with a node.
type Trial struct {
	Manager string `json:"manager"`
	Check   string `json:"check"`
	// Fingerprint says for which definition, claim, boot and last verdict.
	Fingerprint string `json:"fingerprint"`
	// Runs counts the node's runs, and Last identifies the last of them.
	Runs int    `json:"runs"`
	Last string `json:"last"`
	// Passed says that it passed its last run that counts, and Crossed that it needs no further one across domains.
	Passed  bool `json:"passed,omitempty"`
	Crossed bool `json:"crossed,omitempty"`
	// Tried names one partner of each run that it has failed since, along with other suspects.
	Tried []string `json:"tried,omitempty"`
	// Struck names one partner of each run that it has failed with only good partners.
	Struck []string `json:"struck,omitempty"`
	// Common are the partners that were in every one of those runs, and so may be to blame for all.
	Common []string `json:"common,omitempty"`
	// Referred is when a cluster that lacks partners left the trial to the pool, or the pool last ran it.
	Referred time.Time `json:"referred,omitzero"`
	// Aborted says that its last run gave no result.
	Aborted bool `json:"aborted,omitempty"`
	// Message is that of its last run that did not pass.
	Message string `json:"message,omitempty"`
}

// Link says that a node has failed a group check together with Peer, and that
// since then the two have not passed together and neither has been found to be bad.
type Link struct {
	Manager string `json:"manager"`
	Check   string `json:"check"`
	Peer    string `json:"peer"`
	// Failures counts those runs. The rest describes the last of them.
	Failures int       `json:"failures"`
	At       time.Time `json:"at"`
	Message  string    `json:"message,omitempty"`
	// Trial is the fingerprint of the trial that it was part of.
	Trial string `json:"trial"`
}

// Repair is how far up a check's ladder a node has come.
type Repair struct {
	Manager string `json:"manager"`
	Check   string `json:"check"`
	// Tried says what came of each rung so far. The last may still be under way.
	Tried []string `json:"tried"`
	// At is when the last rung began or, once it has, ended.
	At time.Time `json:"at"`
	// BootID is the node's while that rung is under way, and empty afterwards.
	BootID string `json:"bootID,omitempty"`
}

// Undo is what it takes to undo a custom step.
type Undo struct {
	// Step is its name, and Cluster the one that it ran for.
	Step    string            `json:"step"`
	Cluster paddock.Owner     `json:"cluster"`
	Inputs  map[string]string `json:"inputs,omitempty"`
	// Begun says that the undo may have started while the node was held, and so must finish.
	Begun bool `json:"begun,omitempty"`
}

// CheckResult is the last run of a check, and what was done about it.
type CheckResult struct {
	Manager string `json:"manager"`
	Check   string `json:"check"`
	// Runs counts the runs so far. ID is the backend's name for the last.
	Runs        int       `json:"runs"`
	ID          string    `json:"id,omitempty"`
	At          time.Time `json:"at"`
	Fingerprint string    `json:"fingerprint"`
	// Boot is a fingerprint that leaves out the claim. Only a check with ValidFor notes it.
	Boot string `json:"boot,omitempty"`
	// Verdict is a check.Verdict. Streak counts how many runs in a row had it.
	Verdict string `json:"verdict"`
	Streak  int    `json:"streak"`
	Message string `json:"message,omitempty"`
	// Failure is the message of the last fail, until a pass follows.
	Failure  string   `json:"failure,omitempty"`
	Reaction Reaction `json:"reaction,omitzero"`
}

// Reaction is what a failed check was allowed to do to a node. A node with
// one counts against the pool's budget.
type Reaction struct {
	// Condition is the message of the Node condition, or empty for none.
	Condition  string `json:"condition,omitempty"`
	Quarantine bool   `json:"quarantine,omitempty"`
	// Backend names the checker that must drain the node in its own system.
	// Drained says that it has done so since the last fail.
	Backend string `json:"backend,omitempty"`
	Drained bool   `json:"drained,omitempty"`
	// Lifted says that the reaction is to be undone.
	Lifted bool `json:"lifted,omitempty"`
}

// Unclaimed returns an idle record with only what outlives a claim, which includes
// the fields that only a later version knows.
func (r *Record) Unclaimed() Record {
	return Record{
		Epoch: r.Epoch, NodeUID: r.NodeUID, BootID: r.BootID, ClosedBy: r.ClosedBy, Kept: r.Kept,
		Checks: r.Checks, Sightings: r.Sightings, Links: r.Links, Repairs: r.Repairs, newer: r.newer,
	}
}

// Takeable reports whether a cluster may claim the node now, if it is well: it is idle and
// nobody is cleaning it, or it is on standby and no step that must be undone is under way.
func (r *Record) Takeable() bool {
	for i := range r.Checks {
		if r.Checks[i].Reaction.Quarantine {
			return false
		}
	}
	if r.Standby {
		return r.State == Preparing && r.Unwiped == "" && (r.Prepared || len(r.Undo) == 0)
	}
	return r.State == Idle && r.Owner.Manager == ""
}

// Fence returns the fence that goes with the record.
func (r *Record) Fence() paddock.Fence {
	switch r.State {
	case Preparing:
		return paddock.Fence{Cluster: r.Owner.Label(), Closed: paddock.ClosedPreparing}
	case Open:
		return paddock.Fence{Cluster: r.Owner.Label()}
	case Draining:
		return paddock.Fence{Cluster: r.Owner.Label(), Closed: paddock.ClosedDraining}
	case Wiping:
		return paddock.Fence{Closed: paddock.ClosedDraining}
	case Retiring:
		return paddock.Fence{Closed: paddock.ClosedRetiring}
	case Quarantined:
		return paddock.Fence{Closed: paddock.ClosedQuarantined}
	default:
		if r.ClosedBy != "" {
			return paddock.Fence{Closed: paddock.ClosedIdle}
		}
		return paddock.Fence{}
	}
}
