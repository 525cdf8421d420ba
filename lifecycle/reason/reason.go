// Package reason names the causes that the engine gives in a lifecycle.Problem and
// in a quarantined node's record. Later versions add reasons, and rename none.
// The comments here are the manual's page of reasons, so each says what a user can do.
//
// A problem may also have a reason that the kubelet or an adapter has passed on:
//
//   - ErrImagePull, ImagePullBackOff, InvalidImageName: The message is the registry's or the kubelet's. Push the image,
//     or mend its name or its secret.
//   - PullSecretsChanged: A pod could not pull, and starts again with a pull secret that is new.
//   - Error, OOMKilled: A warm-up failed, and the message is the end of its output. Its pod stays in the tenant's
//     namespace for kubectl logs. If it ran out of memory, raise its resources.
//   - NotEnoughDisk: The node has too little room for the caches' size. Free its disk, lower the size, or set
//     nodes.replaceAfter.
//   - PeerUnreachable, ServerGone: A node could not copy a cache from another. It tries again, and then runs the
//     command itself.
//   - NoResult: A helper pod ended before it had run. It is retried.
//   - Forbidden, Denied, Invalid: A quota or an admission policy refused a helper pod. See the message, and
//     --helper-pod-patch.
//   - Unschedulable, OutOfpods, OutOfcpu, OutOfmemory, Evicted: The node has no room for a helper pod. Free it.
//   - NamespaceReserved, NamespaceExempt, NamespaceForbidden, NamespaceTaken: The namespace is Paddock's or
//     Kubernetes', is exempt, is not the owner's own, or is another cluster's. Choose another.
//   - NamespaceTerminating, NamespaceMissing, NamespaceNotFound: The namespace is being deleted, or is gone. Wait, or
//     create it.
//   - NameTaken: An object that is not Paddock's has a name that Paddock needs. Delete or rename it.
//   - Terminating: An object that Paddock needs is being deleted, and a finalizer holds it. Wait, or see whose
//     finalizer it is.
//   - Mutated: A webhook changes the workspace's Role or the guard's policy whenever Paddock writes it. Exempt that
//     object.
//   - ClaimTerminating, VolumeTerminating: A cache's claim was deleted, and a pod, even a finished one, still names it.
//     Delete that pod.
//   - TicketUnreadable: Somebody has damaged the object that holds the cluster's ticket. Correct or delete it.
//   - DisruptionBudget: An eviction was refused. Let the budget recover, or relax it.
package reason

// Reasons that concern the spec.
const (
	// InvalidSpec means that a field is wrong, and the message has its path. Every fault is reported at once. Until you
	// mend them the cluster keeps its nodes and its fences, and changes nothing. It can still be deleted or released,
	// which then waits for running pods and keeps the namespace.
	InvalidSpec = "InvalidSpec"
	// NotAdmitted means that the platform refuses the spec, or that its manager cannot follow the pool's settings. The
	// operator refuses a TenantCluster on standby, or with a priority above 0 under Kueue. It is asked again every 15s.
	NotAdmitted = "NotAdmitted"
	// OutdatedSpec means that a node's record comes from a later generation of the spec. It passes by itself, unless a
	// second replica is running. If the generation has gone back, edit the spec until it is as high.
	OutdatedSpec = "OutdatedSpec"
	// Paused means that there is work to do, and spec.paused is set. Unset it.
	Paused = "Paused"
	// Capped is a warning: the platform allows a shorter preemptible.after, preemptible.notice or keep than the spec asks
	// for.
	Capped = "Capped"
)

// Reasons for which a cluster does not get nodes.
const (
	// NotEnoughNodes means that too few free nodes match, or that it is not the cluster's turn. The message says what has
	// become of those that match. Wait, add nodes, or ask for less.
	NotEnoughNodes = "NotEnoughNodes"
	// NoReplacement means that a node is due for replacement and none is free. Add a node, or repair that one.
	NoReplacement = "NoReplacement"
	// NameInUse means that an earlier cluster of this name, or another manager's, holds nodes. Let its release finish, or
	// release it as an orphan.
	NameInUse = "NameInUse"
	// NodeNotFound means that a node which the spec names does not exist.
	NodeNotFound = "NodeNotFound"
	// NotInPool means that a node which the spec names lacks the pool's label. Add the label.
	NotInPool = "NotInPool"
	// NodeTaken means that a node which the spec names is another cluster's. Release it there, or wait.
	NodeTaken = "NodeTaken"
	// NodeLeaving means that a node which the spec names is still being released. Wait.
	NodeLeaving = "NodeLeaving"
	// NodeMarked means that a node has Paddock's marks but no claim, as after its record was removed by hand. Empty
	// /var/lib/paddock on it. Then remove the label, the taints, the annotation paddock.dev/added and those that it names.
	NodeMarked = "NodeMarked"
	// NodeQuarantined means that a node is set aside. paddockctl nodes gives the reason for that.
	NodeQuarantined = "NodeQuarantined"
	// UnreadableRecord means that a newer version wrote a node's record, or that somebody damaged it. Upgrade. If it is
	// damaged, remove the annotation paddock.dev/claim: the cluster whose label the node has claims it again.
	UnreadableRecord = "UnreadableRecord"
)

// Reasons that concern a queue, and what was agreed with it.
const (
	// OverQuota means that the queue has no room. Wait, raise its limit, or set preemptible to borrow.
	OverQuota = "OverQuota"
	// QueueRefused means that the queue does not exist or does not list the namespace, or that the size, priority or
	// duration is past its limit. Change the request or the Queue.
	QueueRefused = "QueueRefused"
	// PassedOver means that the cluster did not accept its grant, or answer the scheduler, within a minute. See its other
	// problems, and whether its manager runs. It is back in line once it is ready for nodes.
	PassedOver = "PassedOver"
	// TermsFixed means that queue, priority or preemptible was edited after the cluster started. Undo the edit, or release
	// the cluster and start it again.
	TermsFixed = "TermsFixed"
	// ExtensionRefused means that a longer duration is past the queue's limit, or would delay a cluster that has been
	// promised the nodes. Save your work before status.endsAt.
	ExtensionRefused = "ExtensionRefused"
	// Preempted means that the cluster gives up nodes, as it agreed to. It then waits for them again.
	Preempted = "Preempted"
	// DurationOver means that the cluster's duration is over. To run it again, create it anew, or set desiredState to
	// Released and back.
	DurationOver = "DurationOver"
	// NotPreparedInTime means that the cluster missed its prepareDeadline. Its Events show what failed. Any edit of the
	// spec lets it try again.
	NotPreparedInTime = "NotPreparedInTime"
)

// Reasons that concern the size of a cluster or of the pool.
const (
	// PodDoesNotFit means that no node which the cluster may have would hold the pod that is named, so none is added for
	// it. The message has the cause.
	PodDoesNotFit = "PodDoesNotFit"
	// Provisioning means that machines are on their way. Wait.
	Provisioning = "Provisioning"
	// ProvisioningFailed means that a purchase was refused, or that a machine did not join. The message is the provider's.
	// Mend the template or the cloud's quota. It is retried.
	ProvisioningFailed = "ProvisioningFailed"
	// ProvisioningStopped means that three machines in a row have failed. Mend the cause, and delete the ConfigMap
	// paddock-failures-MANAGER in Paddock's namespace.
	ProvisioningStopped = "ProvisioningStopped"
)

// Reasons for which a node cannot take work.
const (
	// NodeMissing means that a claimed node's Node was deleted. Bring it back, or set nodes.replaceAfter. To retire such a
	// machine of the inventory from quarantine, run paddockctl unquarantine.
	NodeMissing = "NodeMissing"
	// NodeTerminating means that a claimed Node is being deleted. Set nodes.replaceAfter to get another.
	NodeTerminating = "NodeTerminating"
	// NodeNotReady means that a claimed node is not ready. It stays claimed. Repair it, or set nodes.replaceAfter.
	NodeNotReady = "NodeNotReady"
	// NodeUnreachable means that a node died during its release. Its quarantine ends once it is back, empty and wiped.
	NodeUnreachable = "NodeUnreachable"
	// NodeCordoned means that a claimed node is cordoned. It stays claimed. Uncordon it, or set nodes.replaceAfter.
	NodeCordoned = "NodeCordoned"
	// NodeTainted means that a node has a taint which the cluster does not tolerate. Remove the taint, list it in
	// nodes.tolerations, or set nodes.replaceAfter.
	NodeTainted = "NodeTainted"
	// TaintNotTolerated is a warning: the node counts as ready, but only for pods that bring their own tolerations. List
	// the taint in nodes.tolerations.
	TaintNotTolerated = "TaintNotTolerated"
	// AgentRefused is a warning: the guard keeps a DaemonSet's pod off the node. If its namespace is the platform's, label
	// that paddock.dev/exempt=true.
	AgentRefused = "AgentRefused"
)

// Reasons for which a step has not finished.
const (
	// ForeignPods means that pods which are not the cluster's are on the node. Move them, exempt their namespace, or have
	// the platform evict them.
	ForeignPods = "ForeignPods"
	// VolumeBinding means that Kubernetes has not yet bound a cache's claim. If it lasts, look at the controller manager.
	VolumeBinding = "VolumeBinding"
	// InputMissing means that a ConfigMap, Secret or key which a warm-up reads does not exist. Create it. Meanwhile nodes
	// keep the version that they have.
	InputMissing = "InputMissing"
	// InputUnreadable means that the manager may not list and watch what a warm-up reads. Grant those rights, or name the
	// object in ignoreChanges.
	InputUnreadable = "InputUnreadable"
	// NotStarted means that a helper pod has not started after 30s, which is normal for a large image. Otherwise see the
	// kubelet's warning in the message.
	NotStarted = "NotStarted"
	// Timeout means that an attempt passed its timeout. Raise that, or see what the message says held it up.
	Timeout = "Timeout"
	// Deleted means that a helper pod was deleted. It is retried. If that goes on, find what deletes the pods.
	Deleted = "Deleted"
	// StuckTerminating means that a pod has outlived its grace period. A quarantine for that ends once the pod is gone and
	// the node is wiped.
	StuckTerminating = "StuckTerminating"
	// DigestMismatch is a warning: a tag was pushed again between two nodes' pulls. Change prePull.refresh, or name images
	// by digest.
	DigestMismatch = "DigestMismatch"
	// CheckFailed means that a check failed. A closed node opens once it passes. A quarantine ends after recoverAfter
	// passes in a row, or by paddockctl unquarantine.
	CheckFailed = "CheckFailed"
	// CheckInconclusive means that a check gave no verdict, and the message says why. The node stays closed until it
	// passes.
	CheckInconclusive = "CheckInconclusive"
	// InvalidCheck means that the definition of a required check is refused. No node opens until you mend or delete it,
	// and if it is for AfterRelease, nodes that leave wait in quarantine. Its condition Accepted has the cause.
	InvalidCheck = "InvalidCheck"
	// NodeBusy means that a check which needs an empty node, as any group check does, finds a workload there. Wait for
	// that to end.
	NodeBusy = "NodeBusy"
	// NotCopied is a warning: nodes have run a warm-up with fill: Once themselves, because they could not copy its result.
	// Let the pods of Paddock's namespace reach each other on TCP port 7070, or mend --agent-image.
	NotCopied = "NotCopied"
	// LinkFailed means that two nodes fail a group check together, and that neither is to blame alone. Mend the link, or
	// set nodes.replaceAfter. If one of the two is open, run paddockctl unquarantine on either once it is mended.
	LinkFailed = "LinkFailed"
	// NoPartner means that too few nodes are empty to run a group check with this one. Let one of the cluster's nodes
	// empty, add an idle node, or set group.ifAlone to Open.
	NoPartner = "NoPartner"
	// Untested is a warning: the node is open without a group check. It is tested when a node that joins needs it as a
	// partner.
	Untested = "Untested"
	// GroupTooLarge is a warning: the cluster has fewer nodes than a check's group, so they open untested.
	GroupTooLarge = "GroupTooLarge"
)

// Reasons for which a node is not back in the pool.
const (
	// PodsRunning means that the tenant's pods are still on a node that leaves. There is no deadline. Let them end, or set
	// scaleInPolicy or drainAfter, which works during a deletion too. If the node is Wiping, the pod is a DaemonSet's:
	// give that the placement's node selector.
	PodsRunning = "PodsRunning"
	// PodsReturning means that a controller puts a new pod on the node for each that is evicted, which can hold it past
	// the cluster's end. Scale that down, or take away its toleration of every taint.
	PodsReturning = "PodsReturning"
	// WipeFailed means that a wipe failed three times or hung. Often the helper image cannot be pulled, or Pod Security or
	// SELinux forbids its hostPath. It is retried for ever, and the quarantine ends when it succeeds.
	WipeFailed = "WipeFailed"
	// UndoFailed means that the undo of a platform's step failed three times or hung, or that this program lacks the step.
	// It is retried for ever, and cannot be waived.
	UndoFailed = "UndoFailed"
	// Orphaned means that a cluster vanished without being released. Give the operator --release-orphans, or run
	// paddockctl release --orphaned.
	Orphaned = "Orphaned"
	// ByAdministrator means that somebody ran paddockctl quarantine, and the message is their reason. Only paddockctl
	// unquarantine ends it.
	ByAdministrator = "ByAdministrator"
	// Maintenance means that a Reservation with no queues has the node, or had. The quarantine ends once that is over and
	// the node has passed the required checks.
	Maintenance = "Maintenance"
	// Repairing means that a repair is under way. The quarantine ends if the check passes after it.
	Repairing = "Repairing"
	// RepairFailed means that every repair has been tried, and the message says what came of each. Mend the node by hand.
	// It then returns as after CheckFailed.
	RepairFailed = "RepairFailed"
)

// Reasons that concern a backend.
const (
	// BackendError means that a request failed, often for want of a right, which paddockctl doctor finds. It is retried.
	BackendError = "BackendError"
	// BackendSlow means that a request has had no answer for 5s. Look for a slow admission webhook.
	BackendSlow = "BackendSlow"
	// NoBackend means that the node holds a step's work or a kept cache, and this program has no backend to clear it away.
	// Run one that has, under the manager's name that holds the node.
	NoBackend = "NoBackend"
	// UsageNotStored means that the pool's ledger of usage cannot be read or written. Scheduling goes on. Mend the cause
	// before the manager restarts, and nothing is lost.
	UsageNotStored = "UsageNotStored"
	// Refused stands in for a refusal that gave no reason. See the message.
	Refused = "Refused"
)
