package sim

import (
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/paddock/paddock/lifecycle"
)

const (
	// patience is how many rounds in one second a stalled cache may cause before it catches up.
	patience = 40
	// livelock is how many rounds in one second no real work needs. Two ladders of repairs under a group check take 250.
	livelock = 600
)

// wait lets operators and kubelets work while the clock moves on by d. Operators
// go first, so that they see every state that a task passes through. It reports
// whether they have come to rest.
func (s *Sim) wait(d time.Duration) (resting bool) {
	end := s.world.Now().Add(d)
	second, rounds := s.world.Now(), 0
	for s.err == nil {
		now := s.world.Now()
		if now.After(end) {
			return false // Slow calls have used up the time.
		}
		if now.Sub(second) >= time.Second {
			second, rounds = now, 0
		}
		switch rounds++; rounds {
		case patience:
			s.resume()
		case livelock:
			s.failf("livelock: still busy after %d rounds in one second", rounds)
		}
		// A pass that waits for a kubelet by polling must not starve it.
		if busy := s.round(); busy && rounds%8 != 0 || s.step() || busy {
			continue
		}
		next, ok := s.nextTimer()
		if !ok || next.After(end) {
			s.advance(end.Sub(now))
			return true
		}
		s.advance(next.Sub(now))
	}
	return false
}

// round runs each pass that is due, once, and reports whether any was.
func (s *Sim) round() (busy bool) {
	for _, r := range s.replicas {
		for _, key := range s.keys() {
			if at, ok := r.due[key]; ok && !at.After(s.world.Now()) {
				r.pass(key)
				busy = true
			}
		}
	}
	return busy
}

func (s *Sim) nextTimer() (next time.Time, ok bool) {
	for _, r := range s.replicas {
		for _, at := range r.due {
			if !ok || at.Before(next) {
				next, ok = at, true
			}
		}
	}
	return next, ok
}

// lastTimer returns a time by which every pass that was asked for has run.
func (s *Sim) lastTimer() time.Time {
	last := s.world.Now()
	for _, r := range s.replicas {
		for _, at := range r.due {
			if at.After(last) {
				last = at
			}
		}
	}
	return last
}

func (s *Sim) step() bool {
	changed := s.world.Step()
	if changed {
		s.steps++
		s.oracle.observe()
	}
	return changed
}

func (s *Sim) advance(d time.Duration) {
	s.world.Advance(d)
	s.oracle.observe()
	s.oracle.judgePromises()
}

func (s *Sim) resume() {
	for _, r := range s.replicas {
		r.resume()
	}
}

// demandCauses is for a world at rest, in which a cluster that is not about to move on must say what it waits for.
func (s *Sim) demandCauses() {
	for _, r := range s.replicas {
		for _, c := range s.clusters {
			at, queued := r.due[c.Owner.UID]
			if c.gone || !r.runs(c) || r.lags() || s.oracle.twins || queued && at.Sub(s.world.Now()) < time.Minute || len(r.passes) > 0 {
				continue
			}
			if phase := c.Status.Phase; !atGoal(phase) && len(c.Status.Problems) == 0 {
				s.oracle.broken(namesCause, c.Owner, "is %s and names no problem", phase)
			}
		}
	}
}

func atGoal(phase lifecycle.Phase) bool {
	return phase == lifecycle.PhaseReady || phase == lifecycle.PhaseStandby || phase == lifecycle.PhaseReleased
}

// demandLimits is for a world at rest, in which quotas and ends must hold if every operator could see them.
func (s *Sim) demandLimits() {
	hindered := func(r *replica) bool { return r.lags() || len(r.passes)+len(r.failures) > 0 }
	if !slices.ContainsFunc(s.replicas, hindered) {
		s.oracle.judgeRest()
	}
}

// probe runs the cluster passes that are not queued at all. Since nothing asked
// for them, one that writes or has news shows a wake-up that was lost.
func (s *Sim) probe() {
	if len(s.planned) > 0 || s.oracle.twins {
		return
	}
	for _, r := range s.replicas {
		for _, key := range s.keys() {
			c := s.byUID(key)
			if _, queued := r.due[key]; queued || r.lags() || c == nil || c.gone || !r.runs(c) {
				continue
			}
			before := c.Status
			calls, writes, trace := s.Calls, s.Writes, s.Trace
			s.Trace = nil
			r.pass(key)
			if s.Writes != writes {
				s.failf("lost wake-up: nothing asked for a pass over %s, but it had work to do", key)
			}
			if !equality.Semantic.DeepEqual(before, c.Status) {
				s.failf("lost wake-up: nothing asked for a pass over %s, but its status changed\n%s", key, cmp.Diff(before, c.Status))
			}
			s.Calls, s.Trace = calls, trace
		}
	}
}
