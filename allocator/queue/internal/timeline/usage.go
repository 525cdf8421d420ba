package timeline

import (
	"cmp"
	"slices"
)

// usage is how much of one quota is held over time. A nil one is that of no account, and stays at zero.
type usage struct {
	total int
	// steps say how much of the total comes free when, the soonest first.
	steps []step
}

type step struct {
	until Time
	count int
}

func (u *usage) add(count int, until Time) {
	if u == nil || count == 0 || until == Now {
		return
	}
	u.total += count
	i, exists := slices.BinarySearchFunc(u.steps, until, func(s step, at Time) int { return cmp.Compare(s.until, at) })
	if !exists {
		u.steps = slices.Insert(u.steps, i, step{until: until})
	}
	if u.steps[i].count += count; u.steps[i].count == 0 {
		u.steps = slices.Delete(u.steps, i, i+1)
	}
}

func (u *usage) at(at Time) int {
	if u == nil {
		return 0
	}
	held := u.total
	for _, s := range u.steps {
		if s.until > at || s.until == Unknown {
			break
		}
		held -= s.count
	}
	return held
}

// downTo returns when no more than so much is held.
func (u *usage) downTo(most int) Time {
	at, held := Now, u.total
	for _, s := range u.steps {
		if held <= most {
			break
		}
		at, held = s.until, held-s.count
	}
	if held > most {
		return Unknown
	}
	return at
}

// appendTimes adds those at which some of it comes free.
func (u *usage) appendTimes(times []Time) []Time {
	if u != nil {
		for _, s := range u.steps {
			times = append(times, s.until)
		}
	}
	return times
}
