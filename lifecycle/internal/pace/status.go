package pace

import (
	"cmp"
	"time"
)

// StatusEvery is the shortest time between two saves of mere progress.
const StatusEvery = time.Second

// Status throttles the saves of a cluster's status.
type Status struct {
	// SavedAt is when it was last worth saving.
	SavedAt time.Time
	// ReadySince is when the cluster became Ready, or zero if it is not.
	ReadySince time.Time
	deletedAt  time.Time
}

// NoteDeleted returns when it was first called.
func (s *Status) NoteDeleted(now time.Time) time.Time {
	s.deletedAt = cmp.Or(s.deletedAt, now)
	return s.deletedAt
}

// NextSave returns when mere progress may be saved again.
func (s *Status) NextSave() time.Time { return s.SavedAt.Add(StatusEvery) }

// NoteReady follows whether the cluster is Ready, and reports whether it has just become so.
func (s *Status) NoteReady(ready bool, now time.Time) (just bool) {
	just = ready && s.ReadySince.IsZero()
	if just {
		s.ReadySince = now
	} else if !ready {
		s.ReadySince = time.Time{}
	}
	return just
}
