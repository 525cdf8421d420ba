package world

// This file has what happens when a cache's directory goes from a node.

import (
	"context"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

const failedMount = "FailedMount: the cache's claim or directory is missing"

// mountCaches gives a new pod the caches of its placement, or has it wait for the first that is missing.
func (s *State) mountCaches(m *Machine, p *Pod, placement paddock.Placement) {
	for i, cache := range slices.Concat(placement.Caches, placement.Scratch) {
		v := s.Volumes[p.Namespace+"/"+cache.ClaimName]
		if v.State != warmup.VolumeReady && v.State != warmup.VolumeBinding {
			continue
		}
		if i == 0 {
			p.Mounts, p.link = cache.ClaimName, v.Link()
		}
		if p.Awaits == "" && m.Resolve(v.Link()) == "" {
			p.Awaits = v.Link()
		}
	}
	if p.Awaits == "" {
		p.Reads = m.Resolve(p.link)
	}
}

// startWaitingPods starts those whose directory has come. The machine's list of pods is its own.
func (m *Machine) startWaitingPods() {
	for i := range m.Pods {
		if p := &m.Pods[i]; m.Resolve(p.Awaits) != "" {
			p.Awaits, p.Reads = "", m.Resolve(p.link)
		}
	}
}

// Awaited returns the links that lead nowhere, and that pods on the machine wait for.
func (m *Machine) Awaited() (links []string) {
	for _, p := range m.Pods {
		if p.Awaits != "" && m.Resolve(p.Awaits) == "" {
			links = append(links, p.Awaits)
		}
	}
	for i := range m.Tasks {
		if t := &m.Tasks[i]; t.State == paddock.TaskRunning && t.Message == failedMount && t.Link != "" && m.Resolve(t.Link) == "" {
			links = append(links, t.Link)
		}
	}
	return links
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
					if v := b.w.state.Volumes[key]; v.Owner.UID == owner.UID && v.Link() == path {
						// The kubelet tries again and again, so the news is as new as the view.
						out = append(out, warmup.Loss{Node: m.Name, Name: v.Name, Path: v.Path, At: view.Now.Add(1)})
					}
				}
			}
		}
		return out
	})
}
