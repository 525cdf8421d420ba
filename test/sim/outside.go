package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/warmup"
)

var results = map[string]world.Result{
	"succeed": world.Succeed, "fail": world.Fail, "abort": world.Abort, "stall": world.Stall, "refuse": world.Refuse, "linger": world.Linger,
}

// doWorld runs the commands by which things happen behind the operators' backs.
func (s *Sim) doWorld(c command) {
	w := s.world
	namespace, name, _ := strings.Cut(c.word(1), "/")
	switch c.word(0) {
	case "node":
		for _, node := range c.words[2:] {
			s.doNode(c.word(1), node, c.keys)
		}
	case "pod":
		pod := world.Pod{Namespace: namespace, Name: name, Stuck: c.has("stuck"), DaemonSet: c.has("daemonset"), Static: c.has("static")}
		pod.Controller = c.keys["controller"]
		if err := w.Bind(c.word(2), pod); err != nil {
			s.printf("refused: %v", err)
		}
	case "input":
		w.SetInput(namespace, name, cmp.Or(c.word(2), world.NoInput))
	case "finish":
		w.FinishPod(namespace, name)
	case "budget":
		w.SetBudget(namespace, must(strconv.Atoi(c.word(2))))
	case "quota":
		w.SetQuota(namespace, must(strconv.Atoi(c.word(2))))
	case "collect":
		w.CollectPods(must(strconv.Atoi(c.word(1))))
	case "slow":
		s.slow = slowness{call: c.word(1), by: must(time.ParseDuration(c.word(2)))}
	case "namespace":
		if c.has("delete") {
			w.DeleteNamespace(namespace)
		} else {
			w.AddNamespace(namespace, c.has("exempt"))
		}
	case "tasks":
		result, ok := results[c.word(1)]
		if !ok {
			s.failf("unknown result %q", c.word(1))
		}
		w.SetRule(world.Rule{
			Node: c.keys["node"], Step: c.keys["step"], Image: c.keys["image"], Peer: c.keys["peer"], Copies: c.keys["only"] == "copies", Result: result,
			Reason: cmp.Or(c.keys["reason"], "Error"), Message: cmp.Or(strings.Join(c.words[2:], " "), "it went wrong"),
		})
	case "outage":
		w.SetProviderOutage(strings.Join(c.words[1:], " "))
	case "clear-ledger":
		w.ClearLedger()
	case "nodes":
		s.printNodes()
	case "pool":
		s.printProblems(s.oracle.pool.Problems)
	default:
		s.failf("unknown command %q", c.word(0))
	}
}

const outsideDrain = "administrator"

// nodeEdits are what an outsider can do to a Node.
var nodeEdits = map[string]func(*world.Node){
	"cordon":     func(n *world.Node) { n.Cordoned = true },
	"uncordon":   func(n *world.Node) { n.Cordoned = false },
	"terminate":  func(n *world.Node) { n.Terminating = true },
	"leave-pool": func(n *world.Node) { delete(n.Labels, paddock.PoolLabel) },
	"join-pool":  func(n *world.Node) { n.Labels[paddock.PoolLabel] = "true" },
	"untaint": func(n *world.Node) {
		n.Taints = slices.DeleteFunc(n.Taints, func(t corev1.Taint) bool { return t.Key != paddock.ClusterKey && t.Key != paddock.ClosedTaint })
	},
	"strip-label":       func(n *world.Node) { delete(n.Labels, paddock.ClusterKey) },
	"strip-taints":      func(n *world.Node) { n.Taints = nil },
	"strip-annotations": func(n *world.Node) { n.Annotations = nil },
	"strip-added":       func(n *world.Node) { n.Added = nil },
	"strip-conditions":  func(n *world.Node) { n.Conditions = nil },
}

func (s *Sim) doNode(verb, name string, labels map[string]string) {
	w := s.world
	switch verb {
	case "add":
		labels[paddock.PoolLabel] = "true"
		s.relabelled = s.relabelled || w.Machine(name).Registered
		w.AddNode(name, labels)
	case "delete":
		w.DeleteNode(name)
	case "reboot":
		w.Reboot(name)
	case "down", "up":
		w.SetDown(name, verb == "down")
	case "label":
		s.relabelled = true
		w.EditNode(name, func(m *world.Machine) { maps.Copy(m.Node.Labels, labels) })
	case "taint":
		w.EditNode(name, func(m *world.Machine) { addTaints(&m.Node, labels) })
	case "report":
		w.EditNode(name, func(m *world.Machine) { s.report(&m.Node, labels) })
	case "disk":
		size := resource.MustParse(labels["size"])
		w.EditNode(name, func(m *world.Machine) { m.Disk = size.Value() })
	case "drop-caches":
		s.oracle.damaged[name] = w.EditNode(name, (*world.Machine).DropCaches) || s.oracle.damaged[name]
	case "empty-caches":
		s.oracle.damaged[name] = w.EditNode(name, (*world.Machine).EmptyCaches) || s.oracle.damaged[name]
	case "kill-tasks":
		w.DeleteTasks(name)
	case "drain-outside":
		w.EditNode(name, func(m *world.Machine) { m.Drained = cmp.Or(m.Drained, outsideDrain) })
	case "strip-record":
		w.EditNode(name, func(m *world.Machine) {
			if m.Record.Fence().Cluster != "" && m.Node.Labels[paddock.ClusterKey] != "" && m.Pooled {
				s.oracle.erase(m)
				s.oracle.stripped = true
				m.Store("")
			}
		})
	case "future-record":
		w.EditNode(name, func(m *world.Machine) {
			if m.Stored == "" && m.Node.Fence() == (paddock.Fence{}) {
				m.Store(`{"version":99}`)
			}
		})
	default:
		edit, ok := nodeEdits[verb]
		if !ok {
			s.failf("unknown node command %q", verb)
			return
		}
		w.EditNode(name, func(m *world.Machine) { edit(&m.Node) })
	}
}

// addTaints takes each as KEY=VALUE or KEY=VALUE:EFFECT.
func addTaints(n *world.Node, taints map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(taints)) {
		value, effect, _ := strings.Cut(taints[key], ":")
		n.Taints = slices.DeleteFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == key })
		n.Taints = append(n.Taints, corev1.Taint{Key: key, Value: value, Effect: cmp.Or(corev1.TaintEffect(effect), corev1.TaintEffectNoSchedule)})
	}
}

func (s *Sim) printNodes() {
	for _, m := range s.world.Snapshot().Machines {
		if m.Node.UID == "" && m.Stored == "" && strings.HasPrefix(m.Name, "m") {
			continue // The provider has taken it back.
		}
		var notes []string
		note := func(label string, values ...string) {
			if list := strings.Join(values, ","); list != "" {
				notes = append(notes, label+"="+list)
			}
		}
		if m.Node.UID == "" {
			note("node", "missing")
		}
		note("fence", m.Node.Fence().Cluster)
		note("closed", string(m.Node.Fence().Closed))
		note("reason", m.Record.Reason)
		note("conditions", slices.Sorted(maps.Keys(m.Node.Conditions))...)
		note("drained", m.Drained)
		note("images", m.Images...)
		note("caches", cachesOn(m)...)
		for _, effect := range m.Effects {
			note(effect.Step, effect.Inputs)
		}
		var pods []string
		for _, p := range m.Pods {
			pods = append(pods, p.Namespace+"/"+p.Name)
		}
		note("pods", pods...)
		s.printf("%s %-11s %s", m.Name, m.Record.State, strings.Join(notes, " "))
	}
}

// cachesOn names each version by its tenant and its cache, and marks those that pods get or that are not whole.
func cachesOn(m *world.Machine) (names []string) {
	for path, v := range m.Caches {
		name := path[:strings.LastIndex(path, "-")]
		tenant, cache, _ := strings.Cut(name, "/")
		if m.Resolve(warmup.CurrentLink(tenant, cache)) == path {
			name += "(shown)"
		} else if !v.Whole {
			name += "(partial)"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
