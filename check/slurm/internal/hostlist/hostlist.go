// Package hostlist expands Slurm's notation for sets of nodes.
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits on the result, so that a short list cannot ask for much memory.
const (
	MaxHosts   = 1 << 16
	MaxNameLen = 255
)

var (
	errTooMany = fmt.Errorf("it names more than %d hosts", MaxHosts)
	errTooLong = fmt.Errorf("a name is longer than %d bytes", MaxNameLen)
)

// Expand returns the names in a list such as "n[08-10],r[1-2]c[1,3]-ib", in
// order. Numbers keep their zero padding, and several brackets multiply.
func Expand(list string) ([]string, error) {
	var hosts []string
	for rest := list; rest != ""; {
		names, after, err := expandFirst(rest, MaxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("hostlist %.80q: %w", list, err)
		}
		hosts, rest = append(hosts, names...), after
	}
	return hosts, nil
}

// expandFirst expands the list up to its first comma outside brackets.
func expandFirst(list string, room int) (names []string, rest string, err error) {
	if room == 0 {
		return nil, "", errTooMany
	}
	names, rest = []string{""}, list
	for rest != "" && rest[0] != ',' {
		var parts []string
		if parts, rest, err = nextParts(rest, room/len(names)); err != nil {
			return nil, "", err
		}
		if names, err = multiply(names, parts); err != nil {
			return nil, "", err
		}
	}
	if names[0] == "" || rest == "," {
		return nil, "", errors.New("a name is empty")
	}
	return names, strings.TrimPrefix(rest, ","), nil
}

// nextParts takes one bracket, or one run of plain text, off the front of s.
func nextParts(s string, room int) (parts []string, rest string, err error) {
	if s[0] == '[' {
		ranges, rest, closed := strings.Cut(s[1:], "]")
		if !closed {
			return nil, "", errors.New("a bracket is not closed")
		}
		parts, err = numbers(ranges, room)
		return parts, rest, err
	}
	end := strings.IndexFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("[],", r) })
	switch end {
	case 0:
		return nil, "", fmt.Errorf("unexpected %.1q", s)
	case -1:
		end = len(s)
	}
	return []string{s[:end]}, s[end:], nil
}

func numbers(ranges string, room int) ([]string, error) {
	var out []string
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		low, lowErr := strconv.ParseUint(from, 10, 63)
		high, highErr := strconv.ParseUint(to, 10, 63)
		switch {
		case lowErr != nil || highErr != nil || low > high:
			return nil, fmt.Errorf("%.40q is not a number or a rising range", span)
		case len(from) > MaxNameLen:
			return nil, errTooLong
		case high-low >= uint64(room-len(out)):
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			out = append(out, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return out, nil
}

func multiply(heads, tails []string) ([]string, error) {
	out := make([]string, 0, len(heads)*len(tails))
	for _, head := range heads {
		for _, tail := range tails {
			if len(head)+len(tail) > MaxNameLen {
				return nil, errTooLong
			}
			out = append(out, head+tail)
		}
	}
	return out, nil
}
