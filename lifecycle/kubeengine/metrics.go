package kubeengine

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

// metrics have no label whose values a tenant chooses, and none per node or cluster.
type metrics struct {
	ready           prometheus.Histogram
	steps, pass     *prometheus.HistogramVec
	nodes           *prometheus.GaugeVec
	troubled        *prometheus.GaugeVec
	orphans         prometheus.Gauge
	conflicts       prometheus.Counter
	writes, runs    *prometheus.CounterVec
	caches, repairs *prometheus.CounterVec
	machines        *prometheus.GaugeVec
	buyingStopped   prometheus.Gauge
	usageNotStored  prometheus.Gauge
	queues          *queueMetrics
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
	byQueue := []string{"queue"}
	m := &metrics{
		ready: prometheus.NewHistogram(seconds("time_to_ready_seconds", "Time from a cluster's creation, edit or loss of readiness until it was Ready.", 0.125)),
		steps: prometheus.NewHistogramVec(seconds("step_duration_seconds", "Time that one run of a step took on one node.", 0.125), []string{"step", "state"}),
		pass:  prometheus.NewHistogramVec(seconds("pass_duration_seconds", "Time that a pass over a cluster or the pool took.", 0.001), []string{"scope"}),
		nodes: prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("nodes", "Nodes that are in the pool or have a record.")), []string{"state"}),

		troubled:  prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("troubled_clusters", "Clusters that have failed, or are stalled: a problem holds up one of their nodes. A wait for nodes or for a job is neither.")), []string{"trouble"}),
		orphans:   prometheus.NewGauge(prometheus.GaugeOpts(opts("orphans", "Clusters that are gone and still hold nodes."))),
		conflicts: prometheus.NewCounter(prometheus.CounterOpts(opts("conflicts_total", "Conditional writes that lost to another writer. Some are normal."))),
		writes:    prometheus.NewCounterVec(prometheus.CounterOpts(opts("actions_total", "Writes to backends, whose result is ok or error.")), []string{"verb", "result"}),
		runs:      prometheus.NewCounterVec(prometheus.CounterOpts(opts("check_verdicts_total", "Runs of checks that have ended.")), []string{"check", "verdict"}),
		caches:    prometheus.NewCounterVec(prometheus.CounterOpts(opts("kept_caches_total", "Kept caches that a claimed node held already (hit), or had to fill (miss).")), []string{"result"}),
		repairs:   prometheus.NewCounterVec(prometheus.CounterOpts(opts("repairs_total", "Repairs that were begun, by the check that had failed.")), []string{"check"}),
		machines:  prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("machines", "Machines that the provisioner has made: joining or joined.")), []string{"state"}),

		buyingStopped:  prometheus.NewGauge(prometheus.GaugeOpts(opts("buying_stopped", "One while no machine is bought, because too many in a row have failed."))),
		usageNotStored: prometheus.NewGauge(prometheus.GaugeOpts(opts("usage_not_stored", "One while the ledger of usage cannot be read or written."))),
		queues: &queueMetrics{
			byType:  prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("queue_type_nodes", "Nodes of each type that the clusters of all managers hold.")), []string{"queue", "type"}),
			share:   prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("queue_recent_share", "Part of the use that fair share goes by, from 0 to 1.")), byQueue),
			nodes:   prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("queue_nodes", "Nodes that the clusters of all managers hold.")), byQueue),
			waiters: prometheus.NewGaugeVec(prometheus.GaugeOpts(opts("queue_waiters", "Clusters of all managers that wait for nodes.")), byQueue),
			used:    prometheus.NewCounterVec(prometheus.CounterOpts(opts("queue_node_seconds_total", "Time for which the clusters of all managers have held nodes. It restarts with the process, so bill from paddockctl usage.")), byQueue),
			waited:  prometheus.NewHistogramVec(seconds("queue_wait_seconds", "Time that a cluster of this manager waited for nodes.", 4), byQueue),
		},
	}
	m.troubled.WithLabelValues(string(troubleFailed))
	m.troubled.WithLabelValues(string(troubleStalled))
	return m
}

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{
		m.ready, m.steps, m.pass, m.nodes, m.troubled, m.orphans, m.conflicts, m.writes, m.runs, m.caches, m.repairs, m.machines, m.buyingStopped,
		m.queues.nodes, m.queues.waiters, m.queues.used, m.queues.waited, m.queues.byType, m.queues.share, m.usageNotStored,
	}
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
	if claim := a.Claim; claim != nil {
		m.caches.WithLabelValues("hit").Add(float64(claim.Hits))
		m.caches.WithLabelValues("miss").Add(float64(claim.Misses))
		if claim.Waited != nil {
			m.queues.waited.WithLabelValues(claim.Queue).Observe(claim.Waited.Seconds())
		}
	}
	if a.Verb == lifecycle.VerbRepair {
		_, name, _ := strings.Cut(a.Step, "/")
		m.repairs.WithLabelValues(name).Inc()
	}
	for _, run := range a.Runs {
		kind, _, _ := strings.Cut(run.Step, "/")
		m.steps.WithLabelValues(kind, string(run.State)).Observe(run.Took.Seconds())
		if name, ok := strings.CutPrefix(run.Step, check.StepPrefix); ok {
			m.runs.WithLabelValues(name, string(check.VerdictOf(paddock.Task{State: run.State}))).Inc()
		}
	}
}

func (m *metrics) pool(result *lifecycle.PoolResult, now time.Time) {
	for _, state := range []allocator.State{
		allocator.Idle, allocator.Preparing, allocator.Open, allocator.Draining, allocator.Wiping, allocator.Unfencing, allocator.Quarantined,
	} {
		m.nodes.WithLabelValues(state.String()).Set(float64(result.Nodes[state]))
	}
	m.orphans.Set(float64(len(result.Orphans)))
	m.machines.WithLabelValues("joining").Set(float64(result.Joining))
	m.machines.WithLabelValues("joined").Set(float64(result.Machines - result.Joining))
	if result.BuyingStopped {
		m.buyingStopped.Set(1)
	} else {
		m.buyingStopped.Set(0)
	}
	if slices.ContainsFunc(result.Problems, func(p lifecycle.Problem) bool { return p.Reason == reason.UsageNotStored }) {
		m.usageNotStored.Set(1)
	} else {
		m.usageNotStored.Set(0)
	}
	m.queues.update(result.Queues, now)
	m.queues.updateSharing(result.Usage)
}

func (m *metrics) forgetPool() {
	for _, gauges := range []*prometheus.GaugeVec{m.nodes, m.machines, m.queues.nodes, m.queues.waiters, m.queues.byType, m.queues.share} {
		gauges.Reset()
	}
	m.orphans.Set(0)
	m.buyingStopped.Set(0)
	m.usageNotStored.Set(0)
	m.queues.last, m.queues.lastLedger = nil, usage.Ledger{}
}

// trouble is why a cluster needs somebody's attention. The zero trouble is none.
type trouble string

const (
	troubleFailed  trouble = "failed"
	troubleStalled trouble = "stalled"
)

// troubleOf calls a cluster stalled if a problem holds up one of its nodes. To wait for
// nodes, for a step that is running or for a job that may take its time is no trouble.
func troubleOf(result *lifecycle.Result) trouble {
	if result.Status.Phase == lifecycle.PhaseFailed {
		return troubleFailed
	}
	for _, p := range result.Status.Problems {
		holdsUp := func(n lifecycle.NodeStatus) bool { return n.Step == p.Step && (p.Node == "" || p.Node == n.Name) }
		if p.Step != "" && p.Reason != reason.PodsRunning && slices.ContainsFunc(result.Nodes, holdsUp) {
			return troubleStalled
		}
	}
	return ""
}

// recount moves one cluster from one kind of trouble to another.
func (m *metrics) recount(from, to trouble) {
	if from == to {
		return
	}
	if from != "" {
		m.troubled.WithLabelValues(string(from)).Dec()
	}
	if to != "" {
		m.troubled.WithLabelValues(string(to)).Inc()
	}
}

// queueMetrics account for what each queue holds. Only the pool pass updates them, one at a time.
type queueMetrics struct {
	nodes, waiters *prometheus.GaugeVec
	byType, share  *prometheus.GaugeVec
	used           *prometheus.CounterVec
	waited         *prometheus.HistogramVec

	// last is what the previous pass saw, at this time. Every claim and release wakes a pass.
	last       map[string]lifecycle.QueueUsage
	at         time.Time
	lastLedger usage.Ledger
}

func (q *queueMetrics) update(queues map[string]lifecycle.QueueUsage, now time.Time) {
	elapsed := max(now.Sub(q.at), 0)
	for name, before := range q.last {
		q.used.WithLabelValues(name).Add(float64(before.Nodes) * elapsed.Seconds())
		if _, inUse := queues[name]; !inUse {
			q.nodes.WithLabelValues(name).Set(0)
			q.waiters.WithLabelValues(name).Set(0)
		}
	}
	for name, u := range queues {
		q.nodes.WithLabelValues(name).Set(float64(u.Nodes))
		q.waiters.WithLabelValues(name).Set(float64(u.Waiters))
	}
	q.last, q.at = queues, now
}

// updateSharing sets to zero what the last ledger had and this one lacks.
func (q *queueMetrics) updateSharing(ledger usage.Ledger) {
	nodes, shares := map[usage.Account]int{}, ledger.Shares()
	for _, h := range q.lastLedger.Held {
		nodes[usage.Account{Queue: h.Queue, Type: h.Type}] = 0
	}
	for _, h := range ledger.Held {
		nodes[usage.Account{Queue: h.Queue, Type: h.Type}] += h.Nodes
	}
	for account, count := range nodes {
		q.byType.WithLabelValues(account.Queue, account.Type).Set(float64(count))
	}
	for _, t := range slices.Concat(q.lastLedger.Decayed, ledger.Decayed) {
		q.share.WithLabelValues(t.Queue).Set(shares[t.Queue])
	}
	q.lastLedger = ledger
}
