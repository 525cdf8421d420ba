package share

// This file finds the holders of a version, and the servers on them.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/warmup"
)

const (
	// slowServer is how long one may take to start. A holder that has died is found out sooner than two of these.
	slowServer = time.Minute
	// triesEach is how many servers may fail on a holder before it is passed over.
	triesEach = 2
	// mostFaults, on two holders at least, show that the cause is not the holder.
	mostFaults = 2 * triesEach
)

// servers are those of one version. A server that has failed stays while any node lacks the version, as the only memory of that.
type servers struct {
	// tasks has them by key, and faults says what is wrong with those that do not work.
	tasks  map[paddock.TaskKey]*base.Task
	faults []base.Problem
	// starting has those that this pass starts.
	starting map[paddock.TaskKey]bool
	// choices are made once for all copiers that are alike.
	choices map[copiers]choice
}

type copiers struct {
	zone     string
	failures int
}

type choice struct {
	lines
	byHolder map[string]*server
}

// server is one that runs, or could, on a node that holds the version.
type server struct {
	*base.Node
	key paddock.TaskKey
	// task is nil until it has been started.
	task *base.Task
	// version is the holder's. trusted says that it is known to be whole, shown or not.
	version allocator.Kept
	trusted bool
}

func (s *server) ready() bool {
	return s.task != nil && s.task.State == paddock.TaskRunning && s.task.Reason == "" && s.task.Message == ""
}

func (s *server) request() *warmup.RelayRequest {
	return &warmup.RelayRequest{Path: s.version.Path, Label: s.Record.Fence().Cluster, MustBeShown: !s.trusted}
}

// serverOn returns the first on a node, or nil if the node does not hold the version.
func (f *fill) serverOn(n *base.Node) *server {
	version, holds := f.Caches.Held(&n.Record, f.step.Fills)
	if !holds || n.Missing() || !n.Up() {
		return nil
	}
	return &server{
		Node: n, version: version, trusted: n.Record.Owner.UID == f.Owner.UID && version.BootID == n.Boot(),
		key: paddock.TaskKey{
			Owner: f.Owner.UID, Node: n.Name, Step: warmup.ServePrefix + f.step.Fills,
			Fingerprint: f.step.Inputs + digest.Of(version.Path, string(n.UID), n.BootID),
		},
	}
}

func (f *fill) findServers() {
	f.servers = servers{tasks: map[paddock.TaskKey]*base.Task{}, starting: map[paddock.TaskKey]bool{}, choices: map[copiers]choice{}}
	for _, n := range f.Staying {
		for i := range n.Tasks {
			if t := &n.Tasks[i]; t.Serves() {
				if s := f.serverOn(n); s != nil && s.key.Step == t.Key.Step && s.key.Fingerprint == t.Key.Fingerprint {
					f.addServer(t)
				}
			}
		}
	}
	for i := range f.Strays {
		// Of a node that is not the cluster's, a pass need know no more than this.
		if t := &f.Strays[i]; t.Key.Step == warmup.ServePrefix+f.step.Fills && strings.HasPrefix(t.Key.Fingerprint, f.step.Inputs) {
			f.addServer(t)
		}
	}
}

func (f *fill) addServer(t *base.Task) {
	f.tasks[t.Key] = t
	if why := f.faultOf(t); why != "" {
		f.faults = append(f.faults, base.Problem{Node: t.Key.Node, Step: t.Key.Step, Reason: why, Message: t.Message})
	}
}

// faultOf says why a server, which may be nil, is not to be waited for.
func (f *fill) faultOf(t *base.Task) (why string) {
	switch {
	case t == nil, t.State == paddock.TaskStopping:
		return ""
	case t.State != paddock.TaskRunning:
		return cmp.Or(t.Reason, string(t.State))
	case t.Reason == "" && t.Message != "" && f.Reached(t.Started.Add(slowServer)):
		return reason.NotStarted
	}
	return t.Reason
}

// agentFaults returns the faults for which the holder's version is not to blame.
func (f *fill) agentFaults() []base.Problem {
	return base.Without(f.faults, func(p base.Problem) bool { return p.Reason == warmup.ReasonDamaged })
}

// isOnAHolder reports whether the node of a fault is still up, and has the version.
func (f *fill) isOnAHolder(fault base.Problem) bool {
	return slices.ContainsFunc(f.Pool, func(n *base.Node) bool { return n.Name == fault.Node && f.serverOn(n) != nil })
}

// Keeps reports whether a task is a server that is still needed.
func (r *Round) Keeps(t *base.Task) bool {
	return slices.ContainsFunc(r.fills, func(f *fill) bool { return f.tasks[t.Key] != nil && (f.copying || !t.Active()) })
}

// workingOn returns the server on a node for the copiers that have failed so often, or nil if none can work there.
func (f *fill) workingOn(n *base.Node, failures int) *server {
	s := f.serverOn(n)
	isDamaged := func(p base.Problem) bool { return p.Node == n.Name && p.Reason == warmup.ReasonDamaged }
	if s == nil || slices.ContainsFunc(f.faults, isDamaged) {
		return nil
	}
	for try := range triesEach {
		s.key.Attempt = failures*triesEach + try
		if s.task = f.tasks[s.key]; f.faultOf(s.task) == "" {
			return s
		}
	}
	return nil
}

// sourceFor returns the server that a node is to copy from, or nil. Other nodes than the cluster's serve only if none of those can.
func (f *fill) sourceFor(n *base.Node, failures int) *server {
	alike := copiers{zoneOfNode(n), failures}
	c, made := f.choices[alike]
	if !made {
		if c = f.choose(f.Staying, alike); len(c.lines) == 0 {
			c = f.choose(f.outsiders(), alike)
		}
		f.choices[alike] = c
	}
	if len(c.lines) == 0 {
		return nil
	}
	return c.byHolder[c.holderOf(n.Name)]
}

// outsiders returns the pool's other nodes, but for those that are being cleaned or are not to be trusted.
func (f *fill) outsiders() (nodes []*base.Node) {
	for _, n := range f.Pool {
		settled := n.Record.State == allocator.Idle || base.Staying(&n.Record)
		if settled && n.InPool && n.Record.Owner.UID != f.Owner.UID {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (f *fill) choose(nodes []*base.Node, alike copiers) choice {
	var candidates []candidate
	byHolder := map[string]*server{}
	for _, n := range nodes {
		if s := f.workingOn(n, alike.failures); s != nil {
			byHolder[n.Name] = s
			candidates = append(candidates, candidate{name: n.Name, zone: zoneOfNode(n), serving: s.task != nil || f.starting[s.key]})
		}
	}
	return choice{linesFor(candidates, alike.zone, alike.failures, len(f.Staying)), byHolder}
}

func zoneOfNode(n *base.Node) string { return n.Labels[corev1.LabelTopologyZone] }
