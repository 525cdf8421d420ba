package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/warmup"
)

// Setting is what every decision of one pass has in common.
type Setting struct {
	Now time.Time
	// Owner owns the tasks that the pass starts. For the pool it is a stand-in.
	Owner paddock.Owner
	// StuckTimeout ends a wait that nothing else will end.
	StuckTimeout time.Duration
	// Exclusive says that the pool's idle nodes are to be closed.
	Exclusive bool
	Checks    Checks
	// UndoTimeouts has an entry for each custom step that this program can undo.
	UndoTimeouts map[string]time.Duration
	// CacheRoot is where this program keeps caches. It is empty if it has no backend for them.
	CacheRoot string
	// Sites are the nodes on which caches may lie.
	Sites warmup.Sites
	// Unobserved has the error of each checker that could not be read.
	Unobserved map[Runner]error
}

// reached reports whether t has come.
func (s *Setting) reached(t time.Time) bool { return !s.Now.Before(t) }

// Mode is what a pass does with a cluster.
type Mode int

// The modes.
const (
	// Active works towards the spec.
	Active Mode = iota
	// Hold keeps the nodes as their records say, because the spec cannot be followed.
	Hold
	// Release gives everything back.
	Release
)

// Cause says why a cluster is not [Active].
type Cause int

// The causes.
const (
	NoCause Cause = iota
	// SpecRefused is the cause of a [Hold], and the others are those of a [Release].
	SpecRefused
	Deleted
	AskedToRelease
	DurationOver
	TTLEnded
	NotPreparedInTime
)

// Want is a cluster's spec, judged and with its defaults filled in.
type Want struct {
	Setting
	Generation int64
	Mode       Mode
	Cause      Cause
	// Refusals say what is wrong with the spec. With any, nothing below may destroy anything.
	Refusals []Problem
	// Paused says that only the writes that are [Write.Agreed] will be made.
	Paused bool
	// Standby says that the nodes are prepared, and not opened.
	Standby bool
	// Expires is when the TTL ends, or zero.
	Expires time.Time

	Tenancy         isolation.Tenancy
	Namespace       string
	DeleteNamespace bool
	Nodes           Nodes

	ForeignPods isolation.ForeignPodPolicy
	ScaleIn     isolation.ScaleInPolicy
	// DrainAfter is zero for never.
	DrainAfter time.Duration

	// Steps prepare a node. They are sorted by stage.
	Steps []Step
	// Caches are the directories that the tenant mounts.
	Caches []Cache
	// Tenant is the UID of its namespace. TenantUnknown says that the caches are
	// to lie under that UID, and that the namespace does not exist just now.
	Tenant        types.UID
	TenantUnknown bool

	// Terms are those that the spec asks for.
	Terms queue.Terms
	// PrepareDeadline is zero for none.
	PrepareDeadline time.Duration
	// MaxGrace bounds the grace of a pod that is deleted when notice is over.
	MaxGrace time.Duration
}

// Cache is that of a warm-up, or a scratch directory.
type Cache struct {
	Name string
	// Inputs is a hash of the warm-up, and Contents one of what it reads. Together they name the version that is wanted.
	Inputs, Contents string
	// Unknown, if set, says why there is no Contents.
	Unknown *Problem
	Scratch bool
	// User and Size are as in a [warmup.Dir].
	User, Size int64
	// Keep is how long it stays after a release.
	Keep time.Duration
	// Shown is the volume that pods mount, and Filling the warm-up's. One that does not exist has no State.
	Shown, Filling warmup.Volume
}

// Nodes says which nodes a cluster wants.
type Nodes struct {
	Count int
	// MinReady is how many make the cluster available.
	MinReady int
	// Max is zero without autoscaling. With it, Count is the least, and a node leaves once it has been empty for IdleAfter.
	Max       int
	IdleAfter time.Duration
	// Names are sorted. With any, there are Count of them and no other node will do.
	Names    []string
	Selector labels.Selector
	// LabelSelector is Selector as a ticket stores it.
	LabelSelector *metav1.LabelSelector
	// TopologyKey is a label on whose value the nodes agree, or empty.
	TopologyKey string
	// SelectorHash covers both. It tells an edit of the spec from a change to a node's labels.
	SelectorHash string
	// ReplaceAfter is zero for never.
	ReplaceAfter time.Duration
	// Tolerations are the spec's and the platform's.
	Tolerations []corev1.Toleration
	// Images are those that the nodes will have to pull.
	Images []string
}

func (n *Nodes) byName() bool { return len(n.Names) > 0 }
