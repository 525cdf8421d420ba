package reservation

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/text"
)

// Phase says where a reservation is in time.
type Phase string

// The phases.
const (
	// Invalid reserves nothing until it is edited.
	Invalid  Phase = "Invalid"
	Upcoming Phase = "Upcoming"
	Active   Phase = "Active"
	Over     Phase = "Over"
)

// Status is how a reservation stands.
// +kubebuilder:object:generate=true
type Status struct {
	// ObservedGeneration is that of the spec which this speaks of.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Manager is the one whose scheduler says so.
	// +optional
	Manager string `json:"manager,omitempty"`
	// Phase is Upcoming, Active, Over or Invalid. One that is Over or Invalid reserves nothing, and stays until it is
	// deleted.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// End is when it is over.
	// +optional
	End *metav1.Time `json:"end,omitempty"`
	// Count is how many nodes it has.
	// +optional
	Count int32 `json:"count"`
	// Nodes are their names, sorted.
	// +optional
	// +listType=atomic
	Nodes []string `json:"nodes,omitempty"`
	// InTheWay names the clusters of other queues that hold some of them, and are not known to have gone by its start.
	// +optional
	// +listType=atomic
	InTheWay []string `json:"inTheWay,omitempty"`
	// Problems say what is wrong with it, such as too few matching nodes, an overlap with another, or a queue that does
	// not exist.
	// +optional
	// +listType=atomic
	Problems []string `json:"problems,omitempty"`
	// Message has the first problem, or else who is in the way.
	// +optional
	Message string `json:"message,omitempty"`
}

// longestProblem bounds what is stored of each.
const longestProblem = 1024

// Phase returns the entry's at a time.
func (e *Entry) Phase(now time.Time) Phase {
	switch {
	case e.Fault != "":
		return Invalid
	case !now.Before(e.End):
		return Over
	case now.Before(e.Start):
		return Upcoming
	}
	return Active
}

// StatusOf returns what a manager has to report of the entry, given its scheduler's booking.
func (e *Entry) StatusOf(manager string, booking queue.Booking, now time.Time) Status {
	s := Status{ObservedGeneration: e.Generation, Manager: manager, Phase: e.Phase(now)}
	switch {
	case s.Phase == Invalid:
		booking = queue.Booking{Problems: []string{e.Fault}}
	case !e.End.After(e.Created):
		booking = queue.Booking{Problems: []string{"it was over before it was made; give a later start"}}
	case s.Phase == Over:
		booking = queue.Booking{}
	}
	if s.Phase != Invalid {
		s.End = &metav1.Time{Time: e.End.Truncate(time.Second)} // As it is stored.
	}
	s.Count, s.Nodes = int32(len(booking.Nodes)), booking.Nodes
	for _, owner := range booking.InTheWay {
		s.InTheWay = append(s.InTheWay, owner.String())
	}
	for _, problem := range booking.Problems {
		s.Problems = append(s.Problems, text.Head(problem, longestProblem))
	}
	switch holders := len(s.InTheWay); {
	case len(s.Problems) > 0:
		s.Message = s.Problems[0]
	case holders == 1:
		s.Message = fmt.Sprintf("cluster %s is in its way", s.InTheWay[0])
	case holders > 1:
		s.Message = fmt.Sprintf("cluster %s and %d more are in its way", s.InTheWay[0], holders-1)
	}
	return s
}

// Supersedes reports whether a status is to be stored in place of another. That it is another manager's is no reason.
// isOurs says whether a node is in the pool that s speaks of.
//
// The schedulers of disjoint pools all see every reservation. So that they do not overwrite each
// other for ever, the word of one that has booked nodes stands until it is out of date.
func (s *Status) Supersedes(stored *Status, isOurs func(node string) bool) bool {
	life := []Phase{Upcoming, Active, Over}
	news := *s
	news.Manager = stored.Manager
	switch {
	case equality.Semantic.DeepEqual(&news, stored):
		return false
	case s.ObservedGeneration != stored.ObservedGeneration:
		return true
	case s.Manager == stored.Manager, slices.ContainsFunc(stored.Nodes, isOurs):
		return true
	case s.Phase != stored.Phase:
		return slices.Index(life, s.Phase) > slices.Index(life, stored.Phase)
	}
	return s.Count > 0 && stored.Count == 0
}
