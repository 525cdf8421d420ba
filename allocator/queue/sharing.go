package queue

// This file has what an administrator says about sharing the pool, beyond each queue's limits.

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
)

// Policy is how a pool is shared. The zero Policy has no types, no packing and no fair share.
type Policy struct {
	// TypeLabel is the label whose value is a node's type.
	TypeLabel string
	// Topology has the labels that clusters are packed by, the widest first. The type comes before them all.
	Topology []string
	// HalfLife is the time after which use counts half in fair share. Zero turns fair share off.
	HalfLife time.Duration
}

// TypeLimits are a queue's limits for the nodes of one type. They mean what those of [Limits] do.
type TypeLimits struct{ Max, Guaranteed *int32 }

// Use is how much of the pool one namespace has had through one queue, decayed by the [Policy.HalfLife].
type Use struct {
	Queue, Namespace string
	NodeSeconds      float64
}

// Reservation keeps nodes for some queues, or with no queues for maintenance, from Start until End.
// Until then other clusters get its nodes only if they will have gone by Start.
type Reservation struct {
	Name string
	// Created decides between two that want the same node: the older has it.
	Created    time.Time
	Start, End time.Time
	// Its nodes are those of the pool that have one of the Names, if there are any, and that
	// the Selector selects, if there is one. With a Count it has only so many of them, and they are healthy.
	Names    []string
	Selector *metav1.LabelSelector
	Count    int
	Queues   []string
	// Had are the nodes of its last [Booking], if that is known. With a Count, it keeps them while they suit it.
	Had []string
}

// Booking is how a [Reservation] stands.
type Booking struct {
	// Nodes are those that it has, sorted.
	Nodes []string
	// InTheWay are the clusters of other queues that hold some of them, and are not known to have gone by its start.
	InTheWay []paddock.Owner
	// Problems say why it has fewer nodes than it asks for.
	Problems []string
}
