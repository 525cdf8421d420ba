package world

// This file has what happens when a cache's directory goes from a node.

import (
	"context"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

const failedMount = "FailedMount: the cache's claim or directory is missing"

// missingCache returns a directory that a placed pod would wait for on the machine, or "".
func (s *State) missingCache(m *Machine, namespace string, placement paddock.Placement) string {
	for _, cache := range slices.Concat(placement.Caches, placement.Scratch) {
		if v, bound := s.Volumes[namespace+"/"+cache.ClaimName]; bound {
			if path := pathOf(v.Owner.UID, v.Name, v.Path); !m.hasDir(path) {
				return path
			}
		}
	}
	return ""
}

func (m *Machine) hasDir(path string) bool {
	_, exists := m.Caches[path]
	return exists
}

// mountCaches starts the pods whose directory has come. The machine's list of pods is its own.
func (m *Machine) mountCaches() {
	for i := range m.Pods {
		if p := &m.Pods[i]; m.hasDir(p.Awaits) {
			p.Awaits = ""
		}
	}
}

// Awaited returns the missing directories that pods on the machine wait for.
func (m *Machine) Awaited() (paths []string) {
	for _, p := range m.Pods {
		if p.Awaits != "" && !m.hasDir(p.Awaits) {
			paths = append(paths, p.Awaits)
		}
	}
	for i := range m.Tasks {
		if t := &m.Tasks[i]; t.State == paddock.TaskRunning && t.Message == failedMount && !m.hasDir(t.Path) {
			paths = append(paths, t.Path)
		}
	}
	return paths
}

func (w *World) announceLosses(old, m *Machine) {
	for _, path := range m.Awaited() {
		if !slices.Contains(old.Awaited(), path) {
			w.emit(Pods, "Volumes", paddock.Event{Owner: m.Record.Owner.UID})
		}
	}
}

func (b volumes) Losses(ctx context.Context, owner paddock.Owner) ([]warmup.Loss, error) {
	return read(ctx, b.backend, Call{Method: "Losses", Kind: Pods, Arg: owner}, func() (out []warmup.Loss) {
		view := b.view(Pods)
		for _, m := range view.Machines {
			for _, path := range m.Awaited() {
				for _, key := range sortedKeys(b.w.state.Volumes) {
					if v := b.w.state.Volumes[key]; v.Owner.UID == owner.UID && pathOf(owner.UID, v.Name, v.Path) == path {
						// The kubelet tries again and again, so the news is as new as the view.
						out = append(out, warmup.Loss{Node: m.Name, Name: v.Name, Path: v.Path, At: view.Now.Add(1)})
					}
				}
			}
		}
		return out
	})
}
