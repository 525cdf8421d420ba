package sim

// This file judges what is on the nodes' disks, and what pods get to see of it.

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

// leak returns a cache directory that is not allowed. Only a stale twin's task can leave one that nobody could know of.
func (o *oracle) leak(m *world.Machine, allowed func(path string) bool) string {
	for _, path := range slices.Sorted(maps.Keys(m.Caches)) {
		if !o.late[m.Name] && !allowed(path) {
			return path
		}
	}
	return ""
}

func noCache(string) bool { return false }

// tenants returns the UIDs that the pass can have seen its namespace have.
func (o *oracle) tenants(p *pass, namespace string) (uids []string) {
	for _, s := range o.history[p.cached:] {
		if ns, exists := s.Namespaces[namespace]; exists {
			uids = append(uids, string(ns.UID))
		}
	}
	return slices.Compact(uids)
}

// judgeData makes sure that a node which opens holds no other tenant's data.
func (o *oracle) judgeData(p *pass, m *world.Machine) {
	own := o.tenants(p, m.Record.Namespace)
	if path := o.leak(m, func(path string) bool { return slices.Contains(own, warmup.TenantOf(path)) }); path != "" {
		o.broken(noLeak, p, "opened %s with another tenant's cache %s on it", m.Name, path)
	}
}

// judgeKept makes sure that a node which is released holds only versions that are whole, and that its record
// knows of. One whose record was lost may hold more, as long as the list of sites knows of the node.
func (o *oracle) judgeKept(p *pass, after *world.Machine) {
	_, listed := o.truth().Sites[after.Name]
	kept := func(path string) bool {
		recorded := slices.ContainsFunc(after.Record.Kept, func(k allocator.Kept) bool { return k.Path == path })
		return listed && (recorded && (!isPartial(after.Caches[path]) || o.twins) || o.unrecorded[after.Name])
	}
	if path := o.leak(after, kept); path != "" {
		o.broken(noLeak, p, "released %s with the cache %s on it", after.Name, path)
	}
}

// isPartial reports whether a directory lacks what a warm-up was to write, other than by an outsider's doing.
func isPartial(v world.Version) bool {
	emptied := v.Altered && v.Writer == ""
	return !v.Whole && !v.Scratch && !emptied
}

// judgeReaders makes sure that a pod can get only a whole version, and keeps it. A stale twin's task can come at any time.
func (o *oracle) judgeReaders(m *world.Machine) {
	if o.twins {
		return
	}
	for _, link := range slices.Sorted(maps.Keys(m.Links)) {
		if dir := m.Resolve(link); dir != "" && m.FilledThrough(dir) != link && isPartial(m.Caches[dir]) {
			o.sim.failf("%s: %s on %s leads to %s, which is partial", wholeCache, link, m.Name, dir)
		}
	}
	for _, pod := range m.Pods {
		if v, exists := m.Caches[pod.Reads]; pod.Reads != "" && (!exists || isPartial(v)) {
			o.sim.failf("%s: %s on %s was deleted or written to under the pod %s/%s", wholeCache, pod.Reads, m.Name, pod.Namespace, pod.Name)
		}
	}
}

func sameInputs(a, b warmup.Spec) bool {
	a.Timeout, a.Keep, a.Size, a.Parallelism, a.IgnoreChanges, a.Fill = b.Timeout, b.Keep, b.Size, b.Parallelism, b.IgnoreChanges, b.Fill
	return equality.Semantic.DeepEqual(a, b)
}

// shows reports whether a node can have been seen to give the pass's tenant a whole version of a warm-up, with the contents of that time.
func (o *oracle) shows(p *pass, node string, want warmup.Spec) bool {
	namespace := namespaceOf(p.cluster)
	isWanted := func(w work) bool {
		return slices.ContainsFunc(w.spec.Warmups, func(have warmup.Spec) bool { return sameInputs(have, want) }) &&
			slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool {
				// While an input is missing, any version will do. And nobody sees an edit that is undone before the next pass.
				contents, found := s.Reading(namespace, &want)
				return !found || contents == w.read || contents == w.readAtStart
			})
	}
	if o.damaged[node] || o.twins {
		// The link tells nothing: an outsider has acted since the last look, or a twin's task may have.
		return slices.ContainsFunc(o.work[node], func(w work) bool { return w.done && isWanted(w) })
	}
	return slices.ContainsFunc(o.tenants(p, namespace), func(tenant string) bool {
		return o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
			v := m.Caches[m.Resolve(warmup.CurrentLink(tenant, want.Name))]
			// A copy has the writer of its source, which ran on another node.
			return v.Whole && slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(o.work))...), func(w work) bool { return w.id == v.Writer && isWanted(w) })
		})
	})
}

// judgeCacheTask judges the start of one.
func (o *oracle) judgeCacheTask(p *pass, m *world.Machine, r warmup.Request) {
	if outdated := o.history[p.cached].Machine(m.Name).Stored != m.Stored; outdated && o.twins {
		o.late[m.Name] = true
	}
	switch {
	case r.Run != nil:
		o.readAtStart[r.Key], _ = o.history[p.fresh].Reading(r.Key.Namespace, r.Run)
	case len(r.Dirs) > 0:
		if !o.ever(p.fresh, m.Name, func(s *world.State, _ *world.Machine) bool { return s.Sites[m.Name] != warmup.Site{} }) {
			o.broken(noLeak, p, "made a cache on %s, which only its own record would remember", m.Name)
		}
	case r.Key.Step == warmup.StepWipe:
		o.judgeWipe(p, m.Name)
	}
}

// judgeRelayTask makes sure that data goes only to its own tenant, and only into a directory that nothing else writes to.
func (o *oracle) judgeRelayTask(p *pass, m *world.Machine, r warmup.RelayRequest) {
	namespace := namespaceOf(p.cluster)
	if !slices.Contains(o.tenants(p, namespace), warmup.TenantOf(r.Path)) {
		o.broken(noLeak, p, "started %s on %s for %s, which is another tenant's", r.Key.Step, m.Name, r.Path)
	}
	if r.From == nil {
		isFilled := func(k allocator.Kept) bool { return k.Path == r.Path && k.BootID != "" }
		if !o.ever(p.cached, m.Name, func(_ *world.State, m *world.Machine) bool { return slices.ContainsFunc(m.Record.Kept, isFilled) }) {
			o.broken(wholeCache, p, "offered %s on %s, which its record does not call filled", r.Path, m.Name)
		}
		return
	}
	if server, _ := o.truth().Machine(r.From.Node).Task(*r.From); server.Relay != nil && warmup.TenantOf(server.Relay.Path) != warmup.TenantOf(r.Path) {
		o.broken(noLeak, p, "copied %s to %s on %s", server.Relay.Path, r.Path, m.Name)
	}
	if slices.ContainsFunc(m.Tasks, func(t world.Task) bool { return t.Key != r.Key && t.Live() && t.Path == r.Path }) {
		o.broken(wholeCache, p, "copied into %s on %s, which another task fills", r.Path, m.Name)
	}
	i := slices.IndexFunc(p.cluster.Spec.Warmups, func(w warmup.Spec) bool { return warmup.StepPrefix+w.Name == r.Key.Step })
	o.readAtStart[r.Key], _ = o.history[p.fresh].Reading(namespace, &p.cluster.Spec.Warmups[i])
}

// judgeDownloads makes sure that a node decides to run the command of a warm-up that fills once only
// if the pool has no source. One that falls back to it says so in the status, and is not judged here.
func (o *oracle) judgeDownloads(p *pass, before, after *world.Machine) {
	for _, version := range after.Record.Kept {
		name := warmup.StepPrefix + version.Name
		decides := after.Record.Steps[name].By == allocator.ByCommand && before.Record.Steps[name].By != allocator.ByCommand
		if !decides || version.Attempt == "" || version.Doomed || !o.fillsOnce(p.cluster, version.Name) {
			continue
		}
		for _, other := range o.truth().Machines {
			lapsed := o.ever(p.cached, other.Name, func(s *world.State, m *world.Machine) bool { return !isSource(p, s, m, version) })
			if !lapsed && !o.ever(0, other.Name, foundDamaged) {
				o.broken(fillsOnce, p, "has %s download %s, which %s holds", after.Name, version.Name, other.Name)
			}
		}
	}
}

func (o *oracle) fillsOnce(c *lifecycle.Cluster, name string) bool {
	return slices.ContainsFunc(c.Spec.Warmups, func(w warmup.Spec) bool {
		return w.Name == name && (w.Fill == warmup.Once || w.Fill == warmup.Auto && o.sim.options.relay)
	})
}

// isSource reports whether a machine holds the like of a version, and is not one that the pass's cluster may give up.
func isSource(p *pass, s *world.State, m *world.Machine, want allocator.Kept) bool {
	r, spec := &m.Record, &p.cluster.Spec
	switch {
	case !m.Up() || m.Node.Terminating || !m.Pooled:
		return false
	case r.State != allocator.Idle && r.State != allocator.Preparing && r.State != allocator.Open:
		return false
	case r.Owner.UID == p.key:
		held := holds(s, p.key)
		mayChoose := len(held) > wanted(spec) || spec.Nodes.SameTopologyKey != "" || !r.StuckSince.IsZero()
		if mayChoose || !slices.Contains(fitFor(spec, held), m) {
			return false
		}
	}
	return slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool {
		same := warmup.TenantOf(k.Path) == warmup.TenantOf(want.Path) && k.Name == want.Name && k.Inputs == want.Inputs && k.Contents == want.Contents
		return same && k.BootID != "" && !k.Doomed && k.Hidden.IsZero()
	})
}

func foundDamaged(_ *world.State, m *world.Machine) bool {
	return slices.ContainsFunc(m.Tasks, func(t world.Task) bool { return t.Relay != nil && t.Reason == warmup.ReasonDamaged })
}
