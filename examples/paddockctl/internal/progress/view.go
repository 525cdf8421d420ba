package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/lifecycle"
)

// view is what there is to say about a cluster.
type view struct {
	summary string
	// problems are those of no node that the cluster holds.
	problems []string
	nodes    []row
}

type row struct {
	name, state, detail string
	// rank puts nodes with a problem first and ready ones last.
	rank int
}

func viewOf(result lifecycle.Result) view {
	status := result.Status
	v := view{summary: summaryOf(&status, len(result.Nodes))}
	problems := slices.Clone(status.Problems)
	for _, node := range result.Nodes {
		r := row{name: node.Name, state: node.State.String(), detail: node.Step, rank: 1}
		if node.Ready && node.Step == "" {
			r.rank = 2
		}
		if status.Phase == lifecycle.PhaseStandby {
			r.state = string(lifecycle.PhaseStandby)
		}
		if i := slices.IndexFunc(problems, func(p lifecycle.Problem) bool { return p.Node == node.Name }); i >= 0 {
			problems[i].Node = ""
			r.detail, r.rank = Problem(problems[i]), 0
			problems = slices.Delete(problems, i, i+1)
		}
		v.nodes = append(v.nodes, r)
	}
	for _, p := range problems {
		v.problems = append(v.problems, Problem(p))
	}
	return v
}

func summaryOf(status *lifecycle.Status, nodes int) string {
	parts := []string{string(status.Phase)}
	switch {
	case nodes == 0:
	case status.Phase == lifecycle.PhaseReleasing:
		parts = append(parts, fmt.Sprintf("nodes held: %d", nodes))
	case status.Phase == lifecycle.PhaseStandby:
		parts = append(parts, fmt.Sprintf("nodes prepared: %d", nodes))
	default:
		parts = append(parts, fmt.Sprintf("%d of %d nodes ready", status.ReadyNodes, nodes))
	}
	for _, at := range status.Steps {
		parts = append(parts, fmt.Sprintf("%d at %s%s", at.Nodes, at.Step, describeCopy(at.Copy)))
	}
	if wait := status.Queue; wait != nil {
		parts = append(parts, string(wait.Reason))
		if wait.Position > 0 {
			parts = append(parts, fmt.Sprintf("position %d in line", wait.Position))
		}
		if wait.EstimatedStart != nil {
			parts = append(parts, "estimated start "+wait.EstimatedStart.UTC().Format(time.RFC3339))
		}
	}
	return strings.Join(parts, ", ")
}

// describeCopy returns a text such as " (21.5 GiB of 140.0 GiB, 1.1 GiB/s, 1m48s left)", or "" for nil.
func describeCopy(c *lifecycle.CopyProgress) string {
	switch {
	case c == nil:
		return ""
	case c.BytesPerSecond == 0:
		return fmt.Sprintf(" (%s of %s)", size(c.Bytes), size(c.TotalBytes))
	}
	return fmt.Sprintf(" (%s of %s, %s/s, %s left)", size(c.Bytes), size(c.TotalBytes), size(c.BytesPerSecond), time.Duration(c.SecondsLeft)*time.Second)
}

func size(bytes int64) string {
	value, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}

func (v view) changesSince(before view) []string {
	var lines []string
	old := map[string]row{}
	for _, r := range before.nodes {
		old[r.name] = r
	}
	for _, r := range v.nodes {
		if was := old[r.name]; was.state != r.state || was.detail != r.detail {
			lines = append(lines, strings.TrimSpace(r.name+" "+r.state+" "+r.detail))
		}
		delete(old, r.name)
	}
	for _, r := range before.nodes {
		if _, left := old[r.name]; left {
			lines = append(lines, r.name+" left")
		}
	}
	for _, p := range v.problems {
		if !slices.Contains(before.problems, p) {
			lines = append(lines, p)
		}
	}
	if v.summary != before.summary {
		lines = append(lines, v.summary)
	}
	return lines
}

// table returns at most room lines. If nodes must be left out, the ready ones go first.
func (v view) table(room int) []string {
	if room < 1 {
		return nil
	}
	nodes := slices.Clone(v.nodes)
	if len(v.problems)+len(nodes) > room {
		slices.SortStableFunc(nodes, func(a, b row) int { return cmp.Compare(a.rank, b.rank) })
	}
	width := 0
	for _, r := range nodes {
		width = max(width, len(r.name))
	}
	var lines []string
	for _, p := range v.problems {
		lines = append(lines, "  "+p)
	}
	for _, r := range nodes {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  %-*s  %-9s  %s", width, r.name, r.state, r.detail), " "))
	}
	if len(lines) > room {
		lines = append(lines[:room-1], fmt.Sprintf("  and %d more", len(lines)-room+1))
	}
	return lines
}
