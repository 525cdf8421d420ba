// Package reason names the causes that the engine gives in a lifecycle.Problem and
// in a quarantined node's record. Later versions add reasons, and rename none.
//
// A problem may also have a reason that a backend passed on, such as the
// kubelet's "ErrImagePull". docs/troubleshooting.md has a remedy for each.
package reason

// Reasons that concern the spec.
const (
	InvalidSpec  = "InvalidSpec"
	NotAdmitted  = "NotAdmitted"
	OutdatedSpec = "OutdatedSpec"
	Paused       = "Paused"
	// Capped is a warning: the platform allows less than the spec asks for.
	Capped = "Capped"
)

// Reasons for which a cluster does not get nodes.
const (
	NotEnoughNodes   = "NotEnoughNodes"
	NoReplacement    = "NoReplacement"
	NameInUse        = "NameInUse"
	NodeNotFound     = "NodeNotFound"
	NotInPool        = "NotInPool"
	NodeTaken        = "NodeTaken"
	NodeLeaving      = "NodeLeaving"
	NodeMarked       = "NodeMarked"
	NodeQuarantined  = "NodeQuarantined"
	UnreadableRecord = "UnreadableRecord"
)

// Reasons that concern a queue, and what was agreed with it.
const (
	OverQuota         = "OverQuota"
	QueueRefused      = "QueueRefused"
	PassedOver        = "PassedOver"
	TermsFixed        = "TermsFixed"
	ExtensionRefused  = "ExtensionRefused"
	Preempted         = "Preempted"
	DurationOver      = "DurationOver"
	NotPreparedInTime = "NotPreparedInTime"
)

// Reasons that concern the size of a cluster or of the pool.
const (
	PodDoesNotFit       = "PodDoesNotFit"
	Provisioning        = "Provisioning"
	ProvisioningFailed  = "ProvisioningFailed"
	ProvisioningStopped = "ProvisioningStopped"
)

// Reasons for which a node cannot take work.
const (
	NodeMissing     = "NodeMissing"
	NodeTerminating = "NodeTerminating"
	NodeNotReady    = "NodeNotReady"
	NodeUnreachable = "NodeUnreachable"
	NodeCordoned    = "NodeCordoned"
	NodeTainted     = "NodeTainted"
	// TaintNotTolerated is a warning: the node counts as ready, for pods that bring their own tolerations.
	TaintNotTolerated = "TaintNotTolerated"
	// AgentRefused is a warning: the guard keeps a DaemonSet's pod off the node.
	AgentRefused = "AgentRefused"
)

// Reasons for which a step has not finished.
const (
	ForeignPods       = "ForeignPods"
	VolumeBinding     = "VolumeBinding"
	InputMissing      = "InputMissing"
	InputUnreadable   = "InputUnreadable"
	NotStarted        = "NotStarted"
	Timeout           = "Timeout"
	Deleted           = "Deleted"
	StuckTerminating  = "StuckTerminating"
	DigestMismatch    = "DigestMismatch"
	CheckFailed       = "CheckFailed"
	CheckInconclusive = "CheckInconclusive"
	InvalidCheck      = "InvalidCheck"
	NodeBusy          = "NodeBusy"
	// NotCopied is a warning: nodes have run a warm-up that fills once, because they could not copy its result.
	NotCopied = "NotCopied"
	// LinkFailed says that two nodes fail a group check together, and that neither is to blame alone.
	LinkFailed = "LinkFailed"
	// NoPartner says that a node waits for others to run a group check with.
	NoPartner = "NoPartner"
	// Untested and GroupTooLarge are warnings about a group check that nodes have opened without.
	Untested      = "Untested"
	GroupTooLarge = "GroupTooLarge"
)

// Reasons for which a node is not back in the pool.
const (
	PodsRunning     = "PodsRunning"
	PodsReturning   = "PodsReturning"
	WipeFailed      = "WipeFailed"
	UndoFailed      = "UndoFailed"
	Orphaned        = "Orphaned"
	ByAdministrator = "ByAdministrator"
	Maintenance     = "Maintenance"
	Repairing       = "Repairing"
	RepairFailed    = "RepairFailed"
)

// Reasons that concern a backend.
const (
	BackendError = "BackendError"
	BackendSlow  = "BackendSlow"
	NoBackend    = "NoBackend"
	// UsageNotStored says that the pool's ledger of usage cannot be read or written. Scheduling goes on.
	UsageNotStored = "UsageNotStored"
	// Refused stands in for a refusal that gave no reason.
	Refused = "Refused"
)
