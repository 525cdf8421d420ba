package pace

import "time"

const (
	// AtOnce asks for the next pass with no pause. Zero would ask for none.
	AtOnce = time.Millisecond
	// longestRetry is the longest pause after a pass in which every write failed.
	longestRetry = 15 * time.Second
)

// Sooner returns the shorter of two pauses, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Retry paces the passes whose writes fail. The zero value knows of no failure.
type Retry struct {
	// Turn is where among its writes the next pass starts, so that writes that keep
	// failing cannot crowd out the others.
	Turn int
	// futile counts the passes in a row in which every write failed.
	futile int
}

// Note learns from a pass that planned so many writes and made some, of which some failed.
func (r *Retry) Note(planned, made, failed int) {
	if failed > 0 && made < planned {
		r.Turn += made
	} else {
		r.Turn = 0
	}
	if failed > 0 && failed == made {
		r.futile++
	} else {
		r.futile = 0
	}
}

// Stuck reports whether the last pass got nothing done.
func (r *Retry) Stuck() bool { return r.futile > 0 }

// Pause returns how long to wait after a pass that had work. It grows while nothing succeeds.
func (r *Retry) Pause() time.Duration {
	if !r.Stuck() {
		return AtOnce
	}
	return min(25*time.Millisecond<<min(r.futile, 10), longestRetry)
}
