// Package duration reads lengths of time as people write them, which includes days and weeks.
package duration

import (
	"errors"
	"flag"
	"regexp"
	"strconv"
	"time"
)

// Remedy says how a duration is written.
const Remedy = "give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h"

var (
	daysOrWeeks = regexp.MustCompile(`[0-9.]+[dw]`)
	hoursIn     = map[string]float64{"d": 24, "w": 7 * 24}
)

// Parse is [time.ParseDuration] with the units d and w. A day is always 24 hours.
func Parse(text string) (time.Duration, error) {
	d, err := time.ParseDuration(daysOrWeeks.ReplaceAllStringFunc(text, inHours))
	if err != nil {
		return 0, errors.New(Remedy)
	}
	return d, nil
}

// inHours returns a term with a malformed number as it is, to be refused with the whole.
func inHours(term string) string {
	number, unit := term[:len(term)-1], term[len(term)-1:]
	count, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return term
	}
	return strconv.FormatFloat(count*hoursIn[unit], 'f', 9, 64) + "h"
}

// Value is a flag, for package flag or pflag, that is read by [Parse].
type Value time.Duration

var _ flag.Value = (*Value)(nil)

// Flag sets target to its default, and returns the flag that changes it.
func Flag(target *time.Duration, byDefault time.Duration) *Value {
	*target = byDefault
	return (*Value)(target)
}

// Set implements [flag.Value].
func (v *Value) Set(text string) error {
	d, err := Parse(text)
	if err == nil {
		*v = Value(d)
	}
	return err
}

func (v *Value) String() string { return time.Duration(*v).String() }

// Type names the flag's argument in pflag's help.
func (*Value) Type() string { return "duration" }
