package fake

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/world"
)

// Result is how a task ends.
type Result int

// The results of a task.
const (
	// Succeed does the work. A check passes.
	Succeed = Result(world.Succeed)
	// Fail runs and reports failure. A check fails.
	Fail = Result(world.Fail)
	// Abort ends with no result, as when the kubelet rejects a pod. A check is inconclusive.
	Abort = Result(world.Abort)
	// Stall keeps running, and shows the reason, as a pull of a missing image does.
	Stall = Result(world.Stall)
	// Refuse makes Start return a [paddock.RefusedError], as a quota does.
	Refuse = Result(world.Refuse)
)

// Outcome says how some tasks end.
type Outcome struct {
	// Node, Step and Image select the tasks. An empty one selects any. Step is a
	// [paddock.TaskKey.Step], such as "PrePull", "Wipe" or "Check/gpu".
	Node, Step, Image string
	// Peer narrows that to the runs of a group check that have both Node and Peer, as a broken link would.
	Peer string
	// Copies narrows it to the tasks that copy a cache from another node.
	Copies bool
	Result Result
	// Reason and Message go with any result but Succeed, and have defaults.
	Reason, Message string
}

// SetOutcome decides how the selected tasks end from now on, including those
// that are running. It wins over earlier outcomes, so Outcome{} mends everything.
func (k *Kubernetes) SetOutcome(o Outcome) {
	k.world.SetRule(world.Rule{
		Node: o.Node, Step: o.Step, Image: o.Image, Peer: o.Peer, Copies: o.Copies, Result: world.Result(o.Result),
		Reason: cmp.Or(o.Reason, "Error"), Message: cmp.Or(o.Message, "the test set this outcome"),
	})
}

// Fault makes calls of the backends fail.
type Fault struct {
	// Call is an accessor and a method, such as "Store.Update" or "Images.Start". Empty is any.
	Call string
	// Node selects only the writes to that node.
	Node string
	// Err is what the calls return. It has a default.
	Err error
	// LostReply lets each call have its effect first.
	LostReply bool
	// Times is how many calls fail. Zero is all of them.
	Times int
}

// Inject adds a fault, and returns a function that removes it. It panics if
// there is no such call, since the test would pass without ever meeting its fault.
func (k *Kubernetes) Inject(f Fault) (remove func()) {
	if f.Call != "" && !k.hasCall(f.Call) {
		panic(fmt.Sprintf("fake: there is no call %q; give an accessor and a method, such as Store.Update", f.Call))
	}
	if f.Err == nil {
		f.Err = errors.New("injected fault")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults = append(k.faults, &f)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.remove(&f)
	}
}

func (k *Kubernetes) hasCall(call string) bool {
	accessor, method, _ := strings.Cut(call, ".")
	backend, ok := map[string]any{
		"Store": k.Store(), "Isolator": k.Isolator(), "Drainer": k.Drainer(), "Workspace": k.Workspace(), "Guard": k.Guard(),
		"Images": k.Images(), "Caches": k.Caches(), "Volumes": k.Volumes(), "Relay": k.Relay(),
		"Checker": k.Checker(), "DrainingChecker": k.DrainingChecker(), "Reporter": k.Reporter(),
		"Repairer": k.Repairer(), "Queue": k.Queue(), "Provisioner": k.Provisioner(), "Ledger": k.Ledger(), "Usage": k.Usage(),
	}[accessor]
	return ok && reflect.ValueOf(backend).MethodByName(method).IsValid()
}

// Writes counts the calls so far of backend methods that write, whatever came of them.
func (k *Kubernetes) Writes() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.writes
}

func (k *Kubernetes) intercept(call world.Call) world.Fault {
	k.mu.Lock()
	defer k.mu.Unlock()
	if call.Write {
		k.writes++
	}
	for _, f := range k.faults {
		if (f.Call == "" || f.Call == call.String()) && (f.Node == "" || f.Node == call.Node) {
			if f.Times--; f.Times == 0 {
				k.remove(f)
			}
			return world.Fault{Err: f.Err, Lost: f.LostReply}
		}
	}
	return world.Fault{}
}

func (k *Kubernetes) remove(f *Fault) {
	k.faults = slices.DeleteFunc(k.faults, func(have *Fault) bool { return have == f })
}
