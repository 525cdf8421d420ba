package timeline

// This file lays out time, and shortens what is written beside it.

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
)

const day = 24 * time.Hour

// axis is the time that a chart shows.
type axis struct {
	now    time.Time
	length time.Duration
}

// fewTimes is how many starts and ends are all shown.
const fewTimes = 30

// lengthFor covers the starts and ends of the next two weeks. Of many it leaves out the last tenth, which would squeeze the rest.
func lengthFor(rows []*row, now time.Time) time.Duration {
	var ahead []time.Duration
	for _, r := range rows {
		for _, t := range []time.Time{r.from, r.until} {
			if d := t.Sub(now); d > time.Second && d <= 14*day {
				ahead = append(ahead, d)
			}
		}
	}
	if len(ahead) == 0 {
		return day
	}
	slices.Sort(ahead)
	if len(ahead) > fewTimes {
		ahead = ahead[:len(ahead)*9/10]
	}
	return max(slices.Max(ahead)*21/20, 10*time.Minute)
}

// at returns where a time lies, from 0 to 1.
func (a axis) at(t time.Time) float64 { return min(max(float64(t.Sub(a.now))/float64(a.length), 0), 1) }

// extent returns where a row begins and ends, if any of it is on the axis.
func (a axis) extent(r *row) (from, until float64, shown bool) {
	from, until = a.at(r.from), 1
	if !r.until.IsZero() {
		until = max(a.at(r.until), from)
	}
	return from, until, r.kind != unknown && from < 1
}

// runsOver reports whether some of a row lies beyond the axis.
func (a axis) runsOver(r *row) bool {
	return r.kind != unknown && (r.until.IsZero() || r.until.Sub(a.now) > a.length)
}

type tick struct {
	at    float64
	label string
}

// ticks returns at most so many round times.
func (a axis) ticks(most int) (ticks []tick) {
	const minutesInDay = 24 * 60
	least := int(a.length.Minutes()) / most
	step := (least/minutesInDay + 1) * minutesInDay
	for _, minutes := range []int{720, 360, 180, 120, 60, 30, 15, 10, 5, 2, 1} {
		if minutes > least {
			step = minutes
		}
	}
	// By the wall clock, on which a day may have 23 or 25 hours.
	year, month, date := a.now.Date()
	for minute := 0; ; minute += step {
		t := time.Date(year, month, date, 0, minute, 0, 0, a.now.Location())
		switch {
		case t.Sub(a.now) >= a.length:
			return ticks
		case !t.After(a.now):
		case minute%minutesInDay != 0:
			ticks = append(ticks, tick{a.at(t), t.Format("15:04")})
		case a.length > 14*day:
			ticks = append(ticks, tick{a.at(t), t.Format("2 Jan")})
		default:
			ticks = append(ticks, tick{a.at(t), t.Format("Mon 2")})
		}
	}
}

// when writes a time as shortly as is clear.
func (a axis) when(t time.Time) string {
	t = t.In(a.now.Location())
	switch ahead := t.Sub(a.now); {
	case t.Format(time.DateOnly) == a.now.Format(time.DateOnly):
		return t.Format("15:04")
	case ahead < 6*day:
		return t.Format("Mon 15:04")
	case ahead < 300*day:
		return t.Format("2 Jan 15:04")
	}
	return t.Format(time.DateOnly)
}

// clip makes one printable line of at most so many characters.
func clip(text string, width int) string {
	runes := []rune(progress.Line(text))
	if len(runes) <= width {
		return string(runes)
	}
	return string(runes[:width-1]) + "…"
}

// ranges joins names, and writes a run of numbered ones as gpu-[01-04].
func ranges(names []string) string {
	split := func(name string) (stem, digits string) {
		stem = strings.TrimRight(name, "0123456789")
		return stem, name[len(stem):]
	}
	follows := func(a, b string) bool {
		stemA, digitsA := split(a)
		stemB, digitsB := split(b)
		x, errA := strconv.Atoi(digitsA)
		y, errB := strconv.Atoi(digitsB)
		return stemA == stemB && errA == nil && errB == nil && y == x+1 && len(digitsA) == len(digitsB)
	}
	var runs []string
	for first, last := 0, 0; last < len(names); last++ {
		if last+1 < len(names) && follows(names[last], names[last+1]) {
			continue
		}
		run := names[first]
		if last > first {
			stem, from := split(run)
			_, to := split(names[last])
			run = stem + "[" + from + "-" + to + "]"
		}
		runs, first = append(runs, run), last+1
	}
	return strings.Join(runs, ",")
}
