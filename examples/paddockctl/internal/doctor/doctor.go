// Package doctor holds the rules that find what would keep Paddock from working.
package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

// Level is how much a finding matters.
type Level string

// The levels. Only Fail makes the command fail.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "FAIL"
)

// Finding is one result. Its remedy may have several lines.
type Finding struct {
	Level   Level
	Message string
	Remedy  string
}

// Pool says whether there is anything to claim.
func Pool(nodes []allocator.Node, pool labels.Selector) []Finding {
	var findings []Finding
	var size, free int
	unusable := map[string][]string{}
	for _, n := range nodes {
		switch {
		case n.Unreadable != "":
			findings = append(findings, Finding{Warn, fmt.Sprintf("node %s is left alone: %s", n, n.Unreadable), ""})
		case n.Record.State == allocator.Quarantined:
			findings = append(findings, Finding{
				Warn, fmt.Sprintf("node %s is quarantined: %s: %s", n, n.Record.Reason, n.Record.Message),
				"Once it is well: paddockctl unquarantine " + n.String(),
			})
		case n.Unusable() != "":
			unusable[n.Unusable()] = append(unusable[n.Unusable()], n.String())
		case n.InPool && n.Record.State == allocator.Idle:
			free++
		}
		if n.InPool {
			size++
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(unusable)) {
		findings = append(findings, Finding{Warn, reason + ": " + some(unusable[reason]), ""})
	}
	summary := Finding{OK, fmt.Sprintf("%d of the pool's %d nodes are free", free, size), ""}
	if size == 0 {
		summary = Finding{Fail, "the pool is empty", "Add nodes with: kubectl label node NAME " + paddock.PoolLabel + "=default"}
		if pool.String() != paddock.PoolLabel {
			summary.Remedy = fmt.Sprintf("Label nodes so that they match --pool %q", pool)
		}
	} else if free == 0 {
		summary.Level = Warn
	}
	return append([]Finding{summary}, findings...)
}

func some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
