package labtest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/warmup"
)

// Node reads a Node.
func Node(t testing.TB, name string) *corev1.Node {
	t.Helper()
	var node corev1.Node
	require.NoError(t, Client(t).Get(context.Background(), client.ObjectKey{Name: name}, &node))
	return &node
}

// Nodes reads all Nodes, sorted by name.
func Nodes(t testing.TB) []corev1.Node {
	t.Helper()
	var list corev1.NodeList
	require.NoError(t, Client(t).List(context.Background(), &list))
	return list.Items
}

// Record reads the record in a Node's annotation.
func Record(t testing.TB, node string) allocator.Record {
	t.Helper()
	r, err := allocator.Decode(Node(t, node).Annotations[paddock.ClaimAnnotation])
	require.NoError(t, err)
	return r
}

// WaitState waits until a node's [Record] has a state.
func WaitState(t testing.TB, node string, want allocator.State) {
	t.Helper()
	Eventually(t, node+" is "+want.String(), func() error {
		if r := Record(t, node); r.State != want {
			return fmt.Errorf("its record is %+v", r)
		}
		return nil
	})
}

// PatchNode applies a JSON merge patch to a Node.
func PatchNode(t testing.TB, name, patch string) {
	t.Helper()
	node := &corev1.Node{}
	node.Name = name
	require.NoError(t, Client(t).Patch(context.Background(), node, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// AddToPool gives nodes the pool label: those named, or else all.
func AddToPool(t testing.TB, names ...string) {
	t.Helper()
	if len(names) == 0 {
		for _, node := range Nodes(t) {
			names = append(names, node.Name)
		}
	}
	for _, name := range names {
		PatchNode(t, name, fmt.Sprintf(`{"metadata": {"labels": {%q: "lab"}}}`, paddock.PoolLabel))
	}
}

// Cache returns the directory that a new pod on a real node would get for a cache, or "" if there is none.
func Cache(t testing.TB, node, name string) string {
	t.Helper()
	links, err := filepath.Glob(VarLib(node, "paddock", warmup.CurrentLink("*", name)))
	require.NoError(t, err)
	require.LessOrEqual(t, len(links), 1, "two tenants have a cache on %s", node)
	if len(links) == 0 {
		return ""
	}
	dir, _ := filepath.EvalSymlinks(links[0]) // A wipe may have been faster.
	return dir
}

// VarLib returns where a real node's /var/lib/ELEM is on this machine.
func VarLib(node string, elem ...string) string {
	return filepath.Join(Dir(), node, "var-lib", filepath.Join(elem...))
}

// StopKubelet kills a node's kubelet until [StartKubelet] or the end of the
// test. Its containers go on. The Node turns not ready after [Options.NodeGrace].
func StopKubelet(t testing.TB, node string) {
	t.Helper()
	Run(t, Path("test/lab/node"), "stop", node)
	t.Cleanup(func() { StartKubelet(t, node) })
}

// StartKubelet starts a node's kubelet unless it runs, and waits until the Node
// is ready. A Node that was deleted registers again.
func StartKubelet(t testing.TB, node string) {
	t.Helper()
	Run(t, Path("test/lab/node"), "start", node)
	WaitNodeReady(t, node, true)
}

// PowerSwitch is a pipe on each real node. A pod that mounts it and runs as root reboots the node
// by writing the line "reboot" to it. After "reset" the node also loses its containers and images.
const PowerSwitch = "/run/lab/power"

// Reboot kills all of a node's processes, keeps its disk, and waits until the Node shows a new boot ID.
func Reboot(t testing.TB, node string) {
	t.Helper()
	before := Node(t, node).Status.NodeInfo.BootID
	Run(t, Path("test/lab/node"), "reboot", node)
	Eventually(t, node+" has booted", func() error {
		if Node(t, node).Status.NodeInfo.BootID == before {
			return errors.New("its boot ID is the old one")
		}
		return nil
	})
}

// WaitNodeReady waits until a Node exists and is ready, or is not, and its taints agree.
func WaitNodeReady(t testing.TB, name string, want bool) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s has Ready=%v", name, want), func() error {
		var node corev1.Node
		if err := Client(t).Get(context.Background(), client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		ready, tainted := false, false
		for _, c := range node.Status.Conditions {
			ready = ready || c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}
		for _, taint := range node.Spec.Taints {
			tainted = tainted || taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
		}
		if ready != want || tainted == want {
			return fmt.Errorf("ready is %v and the taints are %v", ready, node.Spec.Taints)
		}
		return nil
	})
}
