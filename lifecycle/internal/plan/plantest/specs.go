package plantest

// This file has the parts of specs that the tests of several packages share.

import (
	"cmp"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/warmup"
)

// CacheRoot is where caches lie.
const CacheRoot = "/var/cache"

// Warms adds a warm-up with these inputs, the steps around it, and the volume that pods mount. The namespace's UID is "team" too.
func Warms(w *World, inputs string, keep time.Duration) {
	w.CacheRoot, w.Tenant = CacheRoot, cmp.Or(w.Tenant, "team")
	shown := warmup.Volume{Namespace: "team", Name: "model", Path: warmup.CurrentLink(string(w.Tenant), "model")}
	filling := warmup.Volume{Namespace: "team", Name: "model", Path: warmup.FillingLink(string(w.Tenant), "model")}
	w.Caches = []cache.Cache{{Name: "model", Inputs: inputs, Contents: "contents", Keep: keep, Shown: shown, Filling: filling}}
	if len(w.Seen.Volumes) == 0 {
		call(w, base.EnsureVolume{Volume: shown})
	}
	runner := base.Runner{Kind: base.CacheWarmer}
	w.Steps = []task.Step{
		{Name: "CacheDirs", Inputs: inputs, Stage: 1, Timeout: StepTimeout, Runner: runner},
		{Name: "Warmup/model", Inputs: inputs, Stage: 2, Timeout: StepTimeout, Runner: runner, Namespace: "team", Fills: "model"},
		{Name: "ShowCaches", Inputs: inputs, Stage: 3, Timeout: StepTimeout, Runner: runner},
	}
}

// Provisions lets the pool have three machines, each of which goes after ten idle minutes.
func Provisions(w *World) {
	w.provisioning = &provision.Options{Max: 3, Idle: 10 * time.Minute, JoinTimeout: JoinTimeout}
	w.PoolSeen.Machines = &size.Machines{ByNode: map[string]*provision.Machine{}, Spare: sets.New[string]()}
}

// Bought adds a machine that was bought just now. Its node, if it has one, is one that no waiter wants.
func Bought(w *World, n int, node string) {
	ms := w.PoolSeen.Machines
	ms.All = append(ms.All, provision.Machine{Name: Slot(n), UID: types.UID(fmt.Sprint("machine-", n)), Created: w.Now, Node: node})
	for i := range ms.All {
		if m := &ms.All[i]; m.Node != "" {
			ms.ByNode[m.Node] = m
			ms.Spare.Insert(m.Node)
		}
	}
}

// SetAside gives the administrator's word to quarantine a node.
func SetAside(w *World, name string) {
	r, err := health.Quarantine(w.Node(name).Node, "fan rattles", w.Now)
	require.NoError(w.T, err)
	*w.Record(name) = r
}

// Overrule takes that word back, and lifts all reactions.
func Overrule(w *World, name string) {
	r, err := health.Overrule(w.Node(name).Node, false)
	require.NoError(w.T, err)
	*w.Record(name) = r
}

// StepTimeout is that of every step.
const StepTimeout = 20 * time.Minute

// Pulls adds a pull in the tenant's namespace.
func Pulls(w *World) {
	w.Steps = append(w.Steps, task.Step{
		Name: "PrePull", Inputs: "app:1", Images: []string{"app:1"}, Stage: 1, Timeout: StepTimeout,
		Runner: base.Runner{Kind: base.ImageWarmer}, Namespace: "team", BlamesSpec: true,
	})
}

// CustomStep adds an embedder's step that must be undone.
func CustomStep(w *World, name string, stage int, input string) {
	w.Steps = append(w.Steps, task.Step{
		Name: "Step/" + name, Inputs: input, Stage: stage, Timeout: StepTimeout, Runner: base.Runner{Kind: base.CustomStep, Name: name},
		Undo: &allocator.Undo{Step: name, Cluster: Train, Inputs: map[string]string{"input": input}},
	})
	w.UndoTimeouts = map[string]time.Duration{"fabric": time.Minute, "sysctl": time.Minute}
}

// InQueue has the cluster's ticket stored, and the queue named default defined with these limits.
func InQueue(w *World, limits queue.Limits) {
	limits.Name = queue.Default
	w.ShowsTicket, w.queues = true, []queue.Limits{limits}
}

// KeptFor returns a tenant's finished cache that no cluster uses, and that expires so long after noon.
func KeptFor(tenant string, left time.Duration) allocator.Kept {
	return allocator.Kept{
		Root: CacheRoot, Path: tenant + "/model-1", Namespace: tenant, Name: "model", Inputs: "1", Contents: "contents", BootID: "boot-1",
		For: *Lasting(24 * time.Hour), Until: Noon.Add(left),
	}
}

// JoinTimeout is the provisioner's.
const JoinTimeout = 15 * time.Minute

// Slot is the name of the pool's nth machine.
func Slot(n int) string { return fmt.Sprintf("paddock-%s-%d", digest.Of(Manager)[:6], n) }
