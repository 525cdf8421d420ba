package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// moment is an index into the oracle's history.
type moment int

// oracle remembers all that has been true, and judges each write against it.
type oracle struct {
	sim     *Sim
	history []*world.State
	// started holds the spec from which each task was started, and ended those whose end is in work.
	started map[paddock.TaskKey]lifecycle.Spec
	ended   map[paddock.TaskKey]bool
	// work is what really ran on each node, oldest first.
	work map[string][]work
	// closed is when each node last began to drain.
	closed map[string]time.Time
	// readAtStart holds what each warm-up's inputs had when it was started.
	readAtStart map[paddock.TaskKey]string
	// unrecorded holds the nodes whose record has lost its caches, by an outsider's or an administrator's doing.
	unrecorded map[string]bool
	// erased holds the nodes whose record an outsider has removed, by itself or with its Node.
	erased map[string]bool
	// pardoned holds the nodes for which an administrator has spoken.
	pardoned map[string]bool
	// late holds the nodes on which one of two replicas has started a task just as the other moved on.
	late map[string]bool
	// damaged holds the nodes whose caches an outsider has deleted or emptied since they were last shown.
	damaged map[string]bool
	// claims holds what was true when each claim was made.
	claims map[string]*claim
	// firstClaim is when each cluster first had a grant that it accepted.
	firstClaim map[types.UID]time.Time
	// allowed is how many nodes each cluster's queue could hold with its last grant.
	allowed map[types.UID]int
	// preempted counts the notices for each victim and waiter since the last change from outside.
	preempted map[[2]types.UID]int
	// notices counts all that were for pre-emption.
	notices int
	// promised holds the time by which a cluster is to start, and kept counts those that did.
	promised map[types.UID]time.Time
	kept     int
	// disturbed says that something has happened that no estimate allows for.
	disturbed bool
	// repairs are those that were started on each Node.
	repairs map[string][]repair
	// lasting holds the checks that have had validFor.
	lasting map[string]bool
	// stripped says that an outsider has removed a record from a Node that stays.
	stripped bool
	// twins says that two replicas of one program have run.
	twins bool
	bill  bill
	// pool is the last outcome of the primary's pool pass.
	pool lifecycle.PoolResult
}

// work is a task that ran to its end.
type work struct {
	step, claim, boot string
	uid               types.UID
	done              bool
	spec              lifecycle.Spec
	// id is the task's. read and readAtStart are what a warm-up's inputs had when it ran, and when it was started.
	id, read, readAtStart string
	// group says that it ran on several nodes.
	group bool
}

func newOracle(s *Sim) oracle {
	return oracle{
		sim: s, history: []*world.State{s.world.Snapshot()},
		started: map[paddock.TaskKey]lifecycle.Spec{}, ended: map[paddock.TaskKey]bool{}, work: map[string][]work{},
		closed: map[string]time.Time{}, unrecorded: map[string]bool{}, readAtStart: map[paddock.TaskKey]string{}, pardoned: map[string]bool{}, erased: map[string]bool{},
		damaged: map[string]bool{}, late: map[string]bool{}, claims: map[string]*claim{},
		firstClaim: map[types.UID]time.Time{}, preempted: map[[2]types.UID]int{}, promised: map[types.UID]time.Time{}, repairs: map[string][]repair{},
		allowed: map[types.UID]int{}, lasting: map[string]bool{},
	}
}

func (o *oracle) now() moment { return moment(len(o.history) - 1) }

func (o *oracle) truth() *world.State { return o.history[len(o.history)-1] }

// observe follows every change of the world.
func (o *oracle) observe() {
	before, after := o.truth(), o.sim.world.Snapshot()
	o.history = append(o.history, after)
	o.addToBill(before, after)
	for _, m := range after.Machines {
		old := before.Machine(m.Name)
		if old == m {
			continue
		}
		if old.Node.UID != m.Node.UID {
			delete(o.repairs, m.Name)
			if !o.sim.options.inventory {
				o.erase(old)
			}
		}
		for i := range m.Tasks {
			if t := &m.Tasks[i]; (t.State == paddock.TaskDone || t.State == paddock.TaskFailed) && !o.ended[t.Key] {
				o.noteWork(t, after)
			}
		}
		o.judgeReaders(m)
	}
}

func (o *oracle) noteWork(t *world.Task, s *world.State) {
	o.ended[t.Key] = true
	if t.Key.Step == warmup.StepShow && t.State == paddock.TaskDone {
		delete(o.damaged, t.Key.Node)
	}
	for _, node := range append([]string{t.Key.Node}, t.Peers...) {
		m := s.Machine(node)
		w := work{
			step: t.Key.Step, claim: m.Record.Claim, boot: t.Boot, uid: m.Node.UID, done: t.State == paddock.TaskDone,
			spec: o.started[t.Key], id: t.ID, read: t.Read, readAtStart: o.readAtStart[t.Key], group: len(t.Peers) > 0,
		}
		if node != t.Key.Node {
			w.boot = m.Node.BootID
		}
		o.work[node] = append(o.work[node], w)
	}
}

// calm are the commands that no estimate has to allow for.
var calm = []string{"apply", "delete", "schedule", "finish", "settle", "wait", "round", "step", "pass", "probe", "at", "crash", "status", "nodes", "converge"}

// noteCommand runs before each command.
func (o *oracle) noteCommand(c command) {
	verb := c.word(0)
	o.bill.excused = o.bill.excused || verb == "node"
	if !slices.Contains([]string{"settle", "wait", "round", "step", "pass", "probe", "advance", "converge"}, verb) {
		clear(o.preempted)
	}
	beforeAll := len(o.sim.clusters) == 0 && (verb == "queue" || verb == "node" && c.word(1) == "add")
	edits := verb == "apply" && o.sim.find(c.word(1)) != nil
	extends := verb == "edit" && strings.HasPrefix(c.yaml, "{duration:") && len(holds(o.truth(), o.uidOf(c.word(1)))) > 0
	// A cluster with no placement sends its pod to any node, where that is a foreign one.
	tenant := o.sim.find(c.word(1))
	intrudes := verb == "schedule" && tenant != nil && len(tenant.Status.Placement.NodeSelector) == 0
	if (!slices.Contains(calm, verb) || edits || intrudes || c.has("stuck") || c.keys["on"] == twin) && !beforeAll && !extends {
		o.disturbed = true
	}
}

func (o *oracle) uidOf(name string) types.UID {
	if c := o.sim.find(name); c != nil {
		return c.Owner.UID
	}
	return "nobody"
}

// erase notes that a record is lost, and with it the means to undo what it spoke of.
func (o *oracle) erase(m *world.Machine) {
	if m.Stored != "" {
		o.erased[m.Name] = true
		o.claims[m.Name] = &claim{pods: o.claimOn(m).podsOnceForgotten(), runs: map[string]int{}}
		o.unrecorded[m.Name] = true
	}
}

// ever reports whether something was true of a node at any moment from since on.
func (o *oracle) ever(since moment, node string, holds func(*world.State, *world.Machine) bool) bool {
	return slices.ContainsFunc(o.history[since:], func(s *world.State) bool { return holds(s, s.Machine(node)) })
}

// always returns a pod that matched, on the node, at every moment from since on.
func (o *oracle) always(since moment, node string, match func(isolation.Pod) bool) (isolation.Pod, bool) {
	for _, pod := range o.truth().PodsOn(o.truth().Machine(node)) {
		if !o.ever(since, node, func(s *world.State, m *world.Machine) bool {
			return !slices.ContainsFunc(s.PodsOn(m), func(p isolation.Pod) bool { return p.UID == pod.UID && match(p) })
		}) {
			return pod, true
		}
	}
	return isolation.Pod{}, false
}

// The promises, as failures name them.
const (
	exclusive   = "exclusive"
	reserved    = "a reservation is kept"
	prepared    = "open means prepared"
	unasked     = "no job dies unasked"
	noLeak      = "nothing leaks"
	wholeCache  = "a pod gets a whole cache"
	fillsOnce   = "a version that the pool holds is copied"
	othersStay  = "others' changes stay"
	takeEffect  = "every edit takes effect"
	namesCause  = "a stall names its cause"
	keeps       = "a complete cluster keeps its healthy nodes"
	noWait      = "nothing waits behind a slow call"
	reactions   = "only a fail causes a reaction, within the budget"
	granted     = "a cluster claims only what it was granted"
	usableFree  = "an occupied node is not granted"
	withinQuota = "a quota holds at rest"
	onTime      = "the head starts by its estimate"
	noLoop      = "pre-emption never loops"
	repairs     = "a rung runs once, on an empty node that has the fault"
	billed      = "use is counted once"
	retires     = "only what is lacking is bought, and only what is idle is retired"
)

func (o *oracle) broken(promise string, by fmt.Stringer, format string, args ...any) {
	o.sim.failf("%s: %s %s", promise, by, fmt.Sprintf(format, args...))
}

// judgeWrite runs after each write. The history does not have its effect yet.
func (o *oracle) judgeWrite(p *pass, call world.Call, err error) {
	defer o.observe()
	if p.cluster != nil && p.cluster.Spec.Paused && !o.agreedBefore(p, call) {
		o.broken(takeEffect, p, "is paused, but called %s", call)
	}
	if r, ok := call.Arg.(check.Request); ok {
		o.noteCheck(r)
	}
	if err != nil {
		return
	}
	if change, ok := call.Arg.(allocator.Change); ok && p.delays > 0 && change.Fence.Closed == paddock.ClosedDraining && change.From.Record.State == allocator.Open {
		o.broken(noWait, p, "closed %s only after one", call.Node)
	}
	before, after := o.truth().Machine(call.Node), o.sim.world.Machine(call.Node)
	switch arg := call.Arg.(type) {
	case allocator.Change:
		o.judgeRecord(p, before, after)
		o.noteClaim(p, before, after)
		o.judgeReactions(p, before, after)
		o.judgeExcuse(p, before, after)
		o.judgeDownloads(p, before, after)
		if !o.sim.options.inventory {
			o.judgeFence(p, before, after)
		}
	case world.FenceChange:
		if !o.sim.options.inventory {
			o.broken(exclusive, p, "set a fence on %s that the store holds", call.Node)
		}
		o.judgeFence(p, before, after)
	case isolation.Pod:
		if call.Method == "Abandon" {
			o.judgeAbandonment(p, arg)
		} else {
			o.judgeEviction(p, arg, call.Method != "Evict")
		}
	case world.Removal:
		o.judgeRemoval(p, arg)
	case prepull.Request:
		o.noteStart(p, before, arg.Key)
	case warmup.Request:
		o.noteStart(p, before, arg.Key)
		o.judgeCacheTask(p, before, arg)
	case warmup.RelayRequest:
		o.noteStart(p, before, arg.Key)
		o.judgeRelayTask(p, before, arg)
	case step.Request:
		o.noteStart(p, before, arg.Key)
		if arg.Undo && arg.Label == "" {
			o.judgeWipe(p, call.Node)
		}
		if o.twins && o.history[p.fresh].Machine(call.Node).Stored != before.Stored {
			o.late[call.Node] = true
		}
	case check.Request:
		o.noteStart(p, before, arg.Key)
		o.judgeGroup(p, arg)
	case check.RepairRequest:
		o.judgeRepair(p, before, arg)
	case provision.Machine:
		o.judgeRetirement(p, arg)
	case string:
		o.judgePurchase(p, arg)
	case queue.Ticket:
		if call.Method != "Remove" && !o.isBlanked(p, &arg) {
			o.judgeTicket(p, &arg)
		}
	case check.DrainRequest:
		o.judgeCause(p, call.Node, arg.Check, call.Method == "Drain")
	case check.Condition:
		o.judgeCause(p, call.Node, arg.Check, call.Method == "Set")
	}
}

func (o *oracle) noteStart(p *pass, m *world.Machine, key paddock.TaskKey) {
	if _, exists := m.Task(key); exists {
		return
	}
	delete(o.ended, key)
	// A task tests only the node's label, so a stale replica's can land on a namesake's claim.
	if p.cluster != nil && o.twins && m.Record.Owner.UID != p.key && m.Record.Owner.Label() == p.cluster.Owner.Label() {
		o.late[m.Name] = true
	}
	if p.cluster != nil {
		o.started[key] = p.cluster.Spec
	}
}

// holds returns the machines whose record names the owner.
func holds(s *world.State, owner types.UID) (machines []*world.Machine) {
	for _, m := range s.Machines {
		if m.Record.Owner.UID == owner {
			machines = append(machines, m)
		}
	}
	return machines
}

// heldThroughout reports whether the owner held some node at every moment from since on.
func (o *oracle) heldThroughout(since moment, owner types.UID) bool {
	return !slices.ContainsFunc(o.history[since:], func(s *world.State) bool { return len(holds(s, owner)) == 0 })
}

// refused reports whether a spec is one of those that scripts get wrong on purpose.
func refused(spec *lifecycle.Spec) bool {
	n := spec.Nodes
	return (n.Count == nil) == (strings.Join(n.Names, "") == "") || n.Count != nil && (*n.Count < 0 || *n.Count >= refusedCount) ||
		(n.Autoscale != nil || spec.DesiredState == lifecycle.Standby) && len(spec.Validate(field.NewPath("spec"))) > 0
}

// judgeResult holds what a pass reports against the truth.
func (o *oracle) judgeResult(p *pass, result lifecycle.Result) {
	if result.Released && o.heldThroughout(p.fresh, p.key) {
		o.broken(noLeak, p, "reported itself released, but holds nodes")
	}
	for _, n := range result.Nodes {
		if n.Ready {
			o.judgeTaints(p, n.Name, &result.Status)
		}
		spec := &p.cluster.Spec
		if n.Ready && len(spec.PrePull.Images)+len(spec.Warmups) > 0 && !o.excusedIn(p) &&
			!o.ever(p.cached, n.Name, func(_ *world.State, m *world.Machine) bool { return m.Record.BootID == m.Node.BootID }) {
			o.broken(prepared, p, "counts %s as ready, though it was rebooted", n.Name)
		}
	}
	if result.Status.Phase != lifecycle.PhaseReady {
		return
	}
	for _, node := range result.Status.AssignedNodes {
		if !o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
			return m.Record.Owner.UID == p.key && m.Record.State == allocator.Open
		}) {
			o.broken(prepared, p, "reported Ready, but %s is not open to it", node)
		} else if lack := o.unprepared(p, node, nil); lack != "" {
			o.broken(prepared, p, "reported Ready, but %s %s", node, lack)
		}
	}
}
