package kubeengine

import (
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
)

// metrics have no label whose values a tenant chooses, and none per node or cluster.
type metrics struct {
	ready        prometheus.Histogram
	steps, pass  *prometheus.HistogramVec
	nodes        *prometheus.GaugeVec
	orphans      prometheus.Gauge
	conflicts    prometheus.Counter
	writes, runs *prometheus.CounterVec
}

func newMetrics(manager string) *metrics {
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Namespace: "paddock", Name: name, Help: help, ConstLabels: prometheus.Labels{"manager": manager}}
	}
	seconds := func(name, help string, from float64) prometheus.HistogramOpts {
		o := opts(name, help)
		return prometheus.HistogramOpts{
			Namespace: o.Namespace, Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels, Buckets: prometheus.ExponentialBuckets(from, 2, 16),
		}
	}
	return &metrics{
		ready: prometheus.NewHistogram(seconds("time_to_ready_seconds", "Time from a cluster's creation, edit or loss of readiness until it was Ready.", 0.125)),
		steps: prometheus.NewHistogramVec(seconds("step_duration_seconds", "Time that one run of a step took on one node.", 0.125), []string{"step", "state"}),
		pass:  prometheus.NewHistogramVec(seconds("pass_duration_seconds", "Time that a pass over a cluster or the pool took.", 0.001), []string{"scope"}),
		nodes: prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("nodes", "Nodes that are in the pool or have a record.")), []string{"state"}),

		orphans:   prometheus.NewGauge(prometheus.GaugeOpts(opts("orphans", "Clusters that are gone and still hold nodes."))),
		conflicts: prometheus.NewCounter(prometheus.CounterOpts(opts("conflicts_total", "Conditional writes that lost to another writer."))),
		writes:    prometheus.NewCounterVec(prometheus.CounterOpts(opts("actions_total", "Writes to backends.")), []string{"verb", "result"}),
		runs:      prometheus.NewCounterVec(prometheus.CounterOpts(opts("check_verdicts_total", "Runs of checks that have ended.")), []string{"check", "verdict"}),
	}
}

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{m.ready, m.steps, m.pass, m.nodes, m.orphans, m.conflicts, m.writes, m.runs}
}

func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	for _, c := range m.all() {
		c.Describe(to)
	}
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	for _, c := range m.all() {
		c.Collect(to)
	}
}

func (m *metrics) action(a *lifecycle.Action) {
	if a.Err != nil {
		m.writes.WithLabelValues(string(a.Verb), "error").Inc()
		if errors.Is(a.Err, paddock.ErrConflict) {
			m.conflicts.Inc()
		}
		return // its runs come again with the write that succeeds
	}
	m.writes.WithLabelValues(string(a.Verb), "ok").Inc()
	for _, run := range a.Runs {
		kind, _, _ := strings.Cut(run.Step, "/")
		m.steps.WithLabelValues(kind, string(run.State)).Observe(run.Took.Seconds())
		if name, ok := strings.CutPrefix(run.Step, check.StepPrefix); ok {
			m.runs.WithLabelValues(name, string(check.VerdictOf(paddock.Task{State: run.State}))).Inc()
		}
	}
}

func (m *metrics) pool(result *lifecycle.PoolResult) {
	for _, state := range []allocator.State{
		allocator.Idle, allocator.Preparing, allocator.Open, allocator.Draining, allocator.Wiping, allocator.Unfencing, allocator.Quarantined,
	} {
		m.nodes.WithLabelValues(state.String()).Set(float64(result.Nodes[state]))
	}
	m.orphans.Set(float64(len(result.Orphans)))
}
