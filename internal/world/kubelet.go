package world

import (
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
)

// Result is how a task ends.
type Result int

// The results.
const (
	Succeed Result = iota
	Fail
	Abort
	Stall
	Refuse
	// Linger is Stall for a task that, once admitted, does not stop when it is removed either.
	Linger
)

// Rule gives the tasks that it matches a result. An empty Node, Step or Image matches any.
type Rule struct {
	Node, Step, Image string
	// Peer, if set, narrows it to the runs of a group that this node is in too.
	Peer string
	// Copies narrows it to the tasks that copy a version.
	Copies          bool
	Result          Result
	Reason, Message string
}

// SetRule adds a rule, which wins over earlier ones.
func (w *World) SetRule(r Rule) {
	defer w.lock()()
	same := func(old Rule) bool {
		return old.Node == r.Node && old.Step == r.Step && old.Image == r.Image && old.Peer == r.Peer && old.Copies == r.Copies
	}
	w.state.Rules = append(except(w.state.Rules, same), r)
}

func (s *State) ruleFor(t *Task) Rule {
	for _, r := range slices.Backward(s.Rules) {
		if r.Copies && (t.Relay == nil || t.Relay.From == nil) {
			continue
		}
		if (r.Node == "" || r.Node == t.Key.Node) && (r.Step == "" || r.Step == t.Key.Step) &&
			(r.Image == "" || slices.Contains(t.images(), r.Image)) && (r.Peer == "" || slices.Contains(t.Peers, r.Peer)) {
			return r
		}
	}
	return Rule{}
}

func (t *Task) images() []string {
	switch {
	case t.Pull != nil:
		return t.Pull.Images
	case t.Cache != nil && t.Cache.Run != nil:
		return []string{t.Cache.Run.Image}
	}
	return nil
}

// stepTasks admits each new task, ends each admitted one and drops each stopping one.
func (w *World) stepTasks(m *Machine) (changed bool) {
	old := m.Tasks
	m.Tasks = nil
	for _, t := range old {
		was := t
		switch {
		case t.State == paddock.TaskStopping && t.Boot != "" && w.state.ruleFor(&t).Result == Linger:
		case t.State == paddock.TaskStopping:
			// It may do its work in the moment before it stops.
			if t.Boot != "" && (t.Custom != nil || t.Cache != nil && t.Cache.Run == nil) && w.state.ruleFor(&t).Result == Succeed {
				m.apply(&t)
			}
			changed = true
			continue
		case t.State != paddock.TaskRunning:
		case t.Boot != "":
			w.run(m, &t)
		case t.Backend == jobs && m.Drained != "":
			t.Reason, t.Message = "NodeDrained", "the node is drained"
		case m.admits(&t):
			t.Boot, t.Reason, t.Incomplete = m.Node.BootID, "", len(t.Peers) > 0
			// A relay's task that a rule holds up never starts. Any other starts before it has looked at the disk.
			if !t.Incomplete && (t.Relay == nil || w.state.ruleFor(&t).Result == Succeed) {
				t.Message = ""
			}
			if t.Cache != nil && t.Cache.Run != nil {
				w.state.mountForFilling(m, &t)
			}
			if t.Relay != nil && t.Relay.From != nil {
				m.beginCopy(&t)
			}
		default:
			t.end(w.state.Now, paddock.TaskAborted, "NodeAffinity", "the node's labels do not match the pod's")
		}
		changed = changed || t.State != was.State || t.Boot != was.Boot || t.Reason != was.Reason || t.Message != was.Message || t.Path != was.Path
		m.Tasks = append(m.Tasks, t)
	}
	return changed
}

func (m *Machine) admits(t *Task) bool {
	label, labelled := m.Node.Labels[paddock.ClusterKey]
	switch {
	case t.Repair != nil:
		return !labelled && t.Repair.BootID == m.Node.BootID
	case t.Cache != nil && len(t.Cache.Purge) > 0:
		return label == t.Cache.Label
	case t.Custom != nil:
		return label == t.Custom.Label
	case t.Relay != nil:
		return label == t.Relay.Label
	case t.Pull == nil && t.Cache == nil:
		return true
	}
	return label == t.Owner.Label()
}

func (w *World) run(m *Machine, t *Task) {
	if len(t.Peers) > 0 {
		w.runGroup(t)
		return
	}
	if t.Cache != nil && t.Cache.Run != nil && !w.state.mountForFilling(m, t) {
		t.Message = failedMount
		return
	}
	switch rule := w.state.ruleFor(t); rule.Result {
	case Fail:
		if t.Custom != nil && !t.Custom.Undo {
			m.applyStep(t) // It may have got halfway.
		}
		t.end(w.state.Now, paddock.TaskFailed, rule.Reason, rule.Message)
	case Abort:
		t.end(w.state.Now, paddock.TaskAborted, rule.Reason, rule.Message)
	case Stall, Linger:
		t.Reason, t.Message = rule.Reason, rule.Message
	case Succeed, Refuse:
		if t.Relay != nil {
			w.state.runRelay(m, t)
			return
		}
		if reason, message := m.apply(t); reason != "" {
			t.end(w.state.Now, paddock.TaskFailed, reason, message)
			return
		}
		if t.Repair != nil && t.Repair.Rung.Reboots {
			m.Node.BootID = w.newID("boot")
		}
		t.end(w.state.Now, paddock.TaskDone, "", "")
	}
}

// apply does a task's work on the machine's disk, and says why if that fails.
func (m *Machine) apply(t *Task) (reason, message string) {
	if images := t.images(); len(images) > 0 {
		m.Images = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Images, images))))
	}
	switch c := t.Cache; {
	case t.Pull != nil:
		t.Digests = map[string]string{}
		for _, image := range t.Pull.Images {
			t.Digests[image] = "sha256:" + strings.Repeat(digest.Of(image), 4)
		}
	case t.Custom != nil:
		m.applyStep(t)
	case c == nil:
	case c.Run != nil:
		m.finishFilling(t)
	case len(c.Show) > 0:
		return m.show(c.Show)
	case len(c.Purge) > 0:
		m.purge(c)
	default:
		return m.makeDirs(c)
	}
	return "", ""
}
