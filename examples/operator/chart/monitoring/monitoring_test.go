// Package monitoring holds the alerts and the dashboard against the metrics and the manual.
// The tests that need promtool or Lua are in test/e2e/chart.
package monitoring

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const docs = "../../../../docs/"

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "alerts.yaml")), &file))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

// query is an expression, and a text in which labels of its result are filled in.
type query struct{ Expr, LegendFormat string }

func dashboardQueries(t *testing.T) (queries []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, query{Expr: labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")})
		}
	}
	return queries
}

var (
	labelValues = regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`)
	// A selector is a word with an underscore that is not a function or a variable of Grafana's.
	selector = regexp.MustCompile(`(?:^|[\s(])([a-z]+_\w+)(?:\{(.*?)\}|[^(\w]|$)`)
	matcher  = regexp.MustCompile(`^(\w+)!?="(.*)"$`)
	grouping = regexp.MustCompile(`by \((.*?)\)`)
	filledIn = regexp.MustCompile(`\{\{(?: \$labels\.)?(\w+) ?\}\}`)
)

// faults returns what a query names that does not exist.
func (s series) faults(q query) (faults []string) {
	selectors := selector.FindAllStringSubmatch(q.Expr, -1)
	if len(selectors) == 0 {
		return []string{"no metric"}
	}
	var groups []string
	for _, by := range grouping.FindAllStringSubmatch(q.Expr, -1) {
		groups = append(groups, strings.Split(by[1], ", ")...)
	}
	for _, found := range selectors {
		labels, exists := s[found[1]]
		if !exists {
			faults = append(faults, "metric "+found[1])
			continue
		}
		for _, label := range groups {
			if labels[label] == nil {
				faults = append(faults, "label "+label)
			}
		}
		for _, text := range strings.Fields(strings.ReplaceAll(found[2], ",", " ")) {
			m := matcher.FindStringSubmatch(text)
			if text != `manager="$manager"` && (m == nil || !slices.Contains(labels[m[1]], m[2])) {
				faults = append(faults, "matcher "+text)
			}
		}
	}
	for _, used := range filledIn.FindAllStringSubmatch(q.LegendFormat, -1) {
		if !slices.Contains(groups, used[1]) {
			faults = append(faults, "result label "+used[1])
		}
	}
	return faults
}

func TestEveryQueryNamesMetricsLabelsAndValuesThatExist(t *testing.T) {
	exported, queries := realSeries(t), dashboardQueries(t)
	for _, a := range alerts(t) {
		queries = append(queries, query{a.Expr, a.Annotations["summary"]})
	}
	for _, q := range queries {
		assert.Empty(t, exported.faults(q), q.Expr)
	}
}

func TestAQueryThatNamesSomethingElseIsFound(t *testing.T) {
	exported := realSeries(t)
	for q, want := range map[query]string{
		{Expr: `paddock_orphans + padock_nodes`}:                     "metric padock_nodes",
		{Expr: `rate(paddock_pass_duration_seconds[5m])`}:            "metric paddock_pass_duration_seconds",
		{Expr: `sum by (phase) (paddock_nodes)`}:                     "label phase",
		{Expr: `paddock_nodes{state="quarantined"}`}:                 `matcher state="quarantined"`,
		{Expr: `max(paddock_nodes)`, LegendFormat: "{{state}}"}:      "result label state",
		{Expr: `paddock_orphans`, LegendFormat: "{{ $labels.pod }}"}: "result label pod",
		{Expr: `up`}: "no metric",
	} {
		assert.Equal(t, []string{want}, exported.faults(q))
	}
}

func TestEveryMetricIsOnTheDashboardAndInTheManual(t *testing.T) {
	dashboard, manual := read(t, "dashboard.json"), read(t, docs+"reference/metrics.md")
	for name := range realSeries(t) {
		name = regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
		assert.Contains(t, dashboard, name, "the dashboard lacks %s", name)
		assert.Contains(t, manual, "| `"+name+"` |", "the manual lacks %s", name)
	}
}

func TestEveryAlertLinksToItsRemedyAndHasATest(t *testing.T) {
	tests := read(t, "testdata/alerts_test.yaml")
	for _, a := range alerts(t) {
		_, link, _ := strings.Cut(a.Annotations["runbook_url"], "/blob/main/docs/")
		page, anchor, found := strings.Cut(link, "#")
		require.True(t, found, "%s links to no section of the manual", a.Alert)
		heading := regexp.MustCompile(`(?m)^#+ ` + regexp.QuoteMeta(anchor) + `$`)
		assert.True(t, heading.MatchString(strings.ToLower(read(t, docs+page))), "%s has no heading %s", page, anchor)
		assert.Contains(t, tests, "alertname: "+a.Alert+"\n", "no test sees %s fire", a.Alert)
	}
}
