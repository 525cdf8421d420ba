package lifecycle

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
)

// pinnedContents returns the contents that a cluster stays with, or "" if it follows its sources.
// It stays only while no node has to be filled, or new contents would get the name of the old.
func (p *pass) pinnedContents(k *cache.Cache) (contents string) {
	if !p.Spec.PinCaches {
		return ""
	}
	isShown := func(v allocator.Kept) bool {
		inUse := !v.Doomed && v.Until.IsZero() && v.Hidden.IsZero()
		return v.Name == k.Name && v.Inputs == k.Inputs && v.BootID != "" && inUse
	}
	anyOpen := false
	for _, n := range p.seen.Nodes {
		r := &n.Record
		if r.Owner.UID != p.Owner.UID || r.State != allocator.Open && r.State != allocator.Preparing {
			continue
		}
		at := slices.IndexFunc(r.Kept, isShown)
		if at < 0 || contents != "" && r.Kept[at].Contents != contents {
			return ""
		}
		contents, anyOpen = r.Kept[at].Contents, anyOpen || r.State == allocator.Open
	}
	if !anyOpen {
		return ""
	}
	return contents
}
