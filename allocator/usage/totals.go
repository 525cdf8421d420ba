package usage

// This file adds use to the totals of its days, and to those of fair share.

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// maxDecayed bounds the namespaces that fair share remembers, since each cluster may have one of its own.
const maxDecayed = 2000

func (l Ledger) advance(c *census, halfLife time.Duration) Ledger {
	spans := c.spans(l.Held)
	return Ledger{
		Version: l.Version, At: c.now, Held: c.held,
		Days:    addToDays(l.Days, spans, c.now),
		Decayed: addToDecayed(l.Decayed, spans, c, halfLife),
	}
}

// sums are node-seconds.
type sums map[Account]float64

func (s sums) add(totals []Total, factor float64) {
	for _, t := range totals {
		s[t.Account] += t.NodeSeconds * factor
	}
}

// totals rounds to the milliseconds that records keep.
func (s sums) totals() (totals []Total) {
	for _, account := range slices.SortedFunc(maps.Keys(s), Account.compare) {
		if seconds := math.Round(s[account]*1000) / 1000; seconds > 0 {
			totals = append(totals, Total{account, seconds})
		}
	}
	return totals
}

// calendar has sums by date.
type calendar map[time.Time]sums

func (c calendar) on(date time.Time) sums {
	date = DateOf(date)
	if c[date] == nil {
		c[date] = sums{}
	}
	return c[date]
}

func (c calendar) add(days []Day) {
	for _, d := range days {
		c.on(d.Date).add(d.Totals, 1)
	}
}

// between returns the days from that of one time to that of another.
func (c calendar) between(from, to time.Time) (days []Day) {
	for _, date := range slices.SortedFunc(maps.Keys(c), time.Time.Compare) {
		if date.Before(DateOf(from)) || date.After(to) {
			continue
		}
		if totals := c[date].totals(); len(totals) > 0 {
			days = append(days, Day{Date: date, Totals: totals})
		}
	}
	return days
}

func addToDays(days []Day, spans []span, now time.Time) []Day {
	all, oldest := calendar{}, DateOf(now.Add(-Keep))
	all.add(days)
	for _, s := range spans {
		for from := slices.MaxFunc([]time.Time{s.from, oldest}, time.Time.Compare); from.Before(now); {
			midnight := DateOf(from).Add(day)
			all.on(from)[s.Account] += float64(s.Nodes) * min(midnight.Sub(from), now.Sub(from)).Seconds()
			from = midnight
		}
	}
	return all.between(oldest, now)
}

func addToDecayed(decayed []Total, spans []span, c *census, halfLife time.Duration) []Total {
	if halfLife <= 0 {
		return nil
	}
	meanLife := halfLife.Seconds() / math.Ln2
	all := sums{}
	all.add(decayed, math.Exp(-c.now.Sub(c.since).Seconds()/meanLife))
	for _, s := range spans {
		// Each moment of a span has decayed since, so the result does not depend on how often it is counted.
		all[Account{Queue: s.Queue, Namespace: s.Namespace}] -= float64(s.Nodes) * meanLife * math.Expm1(-c.now.Sub(s.from).Seconds()/meanLife)
	}
	totals := all.totals()
	if len(totals) <= maxDecayed {
		return totals
	}
	// The lightest namespaces are forgotten, and their queues keep their use.
	slices.SortStableFunc(totals, func(a, b Total) int { return cmp.Compare(b.NodeSeconds, a.NodeSeconds) })
	for _, t := range totals[maxDecayed:] {
		if t.Namespace != "" {
			delete(all, t.Account)
			all[Account{Queue: t.Queue}] += t.NodeSeconds
		}
	}
	return all.totals()
}

// Report returns the use of each day from that of since on, the oldest first. Read
// the ledger before the [Store.History], so that a day that moves in between is in one of them.
func (l Ledger) Report(history []Day, since time.Time) []Day {
	all, archived := calendar{}, map[time.Time]bool{}
	all.add(history)
	for _, d := range history {
		if !d.Foreign {
			archived[DateOf(d.Date)] = true
		}
	}
	all.add(slices.DeleteFunc(slices.Clone(l.Days), func(d Day) bool { return archived[DateOf(d.Date)] }))
	return all.between(since, l.At)
}

// Sum returns each account's total over the days, sorted.
func Sum(days []Day) []Total {
	all := sums{}
	for _, d := range days {
		all.add(d.Totals, 1)
	}
	return all.totals()
}
