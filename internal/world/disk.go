package world

// This file has what the tasks of caches do to a machine's disk.

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock/paddock/warmup"
)

// Version is what a directory under the cache root holds.
type Version struct {
	// Writer is the ID of the warm-up that wrote to it, "several", or empty.
	Writer string
	// Whole says that it has all that this warm-up wrote, and nothing of another's.
	Whole bool
	// Sealed says that it has been measured, and Altered that it has changed since.
	Sealed, Altered bool
	Scratch         bool
	Size            int64
}

// MovedAside ends the path of a directory that has made way for a link.
const MovedAside = ".old"

// Resolve returns the directory that a mount of this path gets, or "".
func (m *Machine) Resolve(link string) string {
	dir := cmp.Or(m.Links[link], link)
	if _, exists := m.Caches[dir]; !exists {
		return ""
	}
	return dir
}

// mountForFilling reports whether a warm-up has its directory and its inputs. It starts to write as soon as it has.
func (s *State) mountForFilling(m *Machine, t *Task) bool {
	if t.Path != "" {
		return true
	}
	read, found := s.Reading(t.Key.Namespace, t.Cache.Run)
	ready := s.Volumes[t.Key.Namespace+"/"+t.Cache.ClaimName].State == warmup.VolumeReady
	if !found || !ready || m.Resolve(t.Link) == "" {
		return false
	}
	t.Path, t.Read, t.Message = m.Resolve(t.Link), read, ""
	m.Caches = with(m.Caches, t.Path, m.Caches[t.Path].begunBy(t))
	return true
}

// begunBy returns the version as a task's first write leaves it. A second task spoils it, even if it has the first one's name.
func (v Version) begunBy(t *Task) Version {
	if v.Writer == "" {
		v.Writer = t.ID
	} else {
		v.Writer = "several"
	}
	v.Whole, v.Altered = false, v.Sealed
	return v
}

func (m *Machine) finishFilling(t *Task) {
	if v, exists := m.Caches[t.Path]; exists {
		v.Whole = v.Writer == t.ID
		m.Caches = with(m.Caches, t.Path, v)
	}
}

func (m *Machine) makeDirs(r *warmup.Request) (reason, message string) {
	m.sweep(r.Keep)
	var needed, free, spare int64
	for _, dir := range r.Dirs {
		v := m.Caches[dir.Path]
		if v.Sealed {
			continue
		}
		needed += max(dir.Size-v.Size, 0)
		v.Scratch = dir.Scratch
		m.Caches = with(m.Caches, dir.Path, v)
		if !dir.Scratch {
			m.Links = with(m.Links, dir.Link, dir.Path)
		}
	}
	free = cmp.Or(m.Disk, 1<<50)
	for path, v := range m.Caches {
		free -= v.Size
		if slices.Contains(r.Spare, path) {
			spare += v.Size
		}
	}
	switch {
	case needed > 0 && needed > free+spare:
		return warmup.ReasonNotEnoughDisk, "the node's disk is too small"
	case needed > 0 && needed > free:
		return warmup.ReasonMakingRoom, "kept caches are in the way"
	}
	for _, dir := range r.Dirs {
		v := m.Caches[dir.Path]
		v.Size = max(v.Size, dir.Size)
		m.Caches = with(m.Caches, dir.Path, v)
	}
	return "", ""
}

func (m *Machine) show(dirs []warmup.Dir) (reason, message string) {
	for _, dir := range dirs {
		if !m.looksWhole(dir) {
			message += " " + dir.Path
			m.point(dir.Link, "nothing")
		}
	}
	if message != "" {
		return warmup.ReasonDamaged, "not as filled:" + message
	}
	for _, dir := range dirs {
		v := m.Caches[dir.Path]
		v.Sealed = !dir.Scratch
		m.Caches = with(m.Caches, dir.Path, v)
		m.Links = without(m.Links, m.FilledThrough(dir.Path))
		if dir.Link != dir.Path {
			m.point(dir.Link, dir.Path)
		}
	}
	return "", ""
}

// looksWhole knows only what a look at the disk could tell.
func (m *Machine) looksWhole(dir warmup.Dir) bool {
	switch v, exists := m.Caches[dir.Path]; {
	case !exists || dir.Scratch:
		return exists
	case v.Sealed:
		return !v.Altered
	default:
		return !dir.Rebooted && (v.Writer != "" || m.FilledThrough(dir.Path) != "")
	}
}

// FilledThrough returns the link by which a warm-up reaches a directory, or "".
func (m *Machine) FilledThrough(dir string) string {
	for link, target := range m.Links {
		if target == dir && path.Ext(link) == path.Ext(warmup.FillingLink("", "")) {
			return link
		}
	}
	return ""
}

func (m *Machine) point(link, target string) {
	if v, inTheWay := m.Caches[link]; inTheWay {
		m.Caches = with(without(m.Caches, link), link+MovedAside, v)
		m.Pods = slices.Clone(m.Pods)
		for i := range m.Pods {
			if m.Pods[i].Reads == link {
				m.Pods[i].Reads += MovedAside
			}
		}
	}
	m.Links = with(m.Links, link, target)
}

func (m *Machine) purge(r *warmup.Request) {
	for _, at := range r.Purge {
		m.Caches = without(without(m.Caches, at.Path), at.Path+MovedAside)
		for link, target := range m.Links {
			if warmup.TenantOf(link) == at.Path && !slices.Contains(r.Keep, at.Path) && !slices.Contains(r.Keep, target) {
				m.Links = without(m.Links, link)
			}
		}
	}
	m.sweep(r.Keep)
}

func (m *Machine) sweep(keep []string) {
	keepsSome := func(tenant string) bool {
		return slices.ContainsFunc(keep, func(kept string) bool { return warmup.TenantOf(kept) == tenant })
	}
	for link := range m.Links {
		if !keepsSome(warmup.TenantOf(link)) {
			m.Links = without(m.Links, link)
		}
	}
	linked := slices.Collect(maps.Values(m.Links))
	for dir := range m.Caches {
		kept := slices.Contains(keep, strings.TrimSuffix(dir, MovedAside)) || slices.Contains(keep, warmup.TenantOf(dir))
		if !kept && (!keepsSome(warmup.TenantOf(dir)) || !slices.Contains(linked, dir)) {
			m.Caches = without(m.Caches, dir)
		}
	}
}

// EmptyCaches removes the files of each version that has been shown, and leaves its directory.
func (m *Machine) EmptyCaches() {
	for dir, v := range m.Caches {
		if v.Sealed {
			m.Caches = with(m.Caches, dir, Version{Sealed: true, Altered: true})
		}
	}
}

// DropCaches removes all that is under the cache root, as an outsider would. The pods that were reading have nothing left to lose.
func (m *Machine) DropCaches() {
	m.Caches, m.Links, m.Pods = nil, nil, slices.Clone(m.Pods)
	for i := range m.Pods {
		m.Pods[i].Reads = ""
	}
}
