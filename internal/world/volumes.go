package world

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/warmup"
)

type volumes struct{ backend }

// Volumes returns the connection's keeper of volumes.
func (c *Conn) Volumes() warmup.Volumes { return volumes{backend{c, "Volumes"}} }

func claimName(v warmup.Volume) string {
	return "cache-" + v.Name + "-" + digest.Of(string(v.Owner.UID) + v.Path)[:6]
}

// CacheRoot is where the caches lie.
const CacheRoot = "/var/lib/paddock"

func volumeKey(v warmup.Volume) string { return v.Namespace + "/" + claimName(v) }

func (b volumes) List(ctx context.Context, owner paddock.Owner) ([]warmup.Volume, error) {
	return read(ctx, b.backend, Call{Method: "List", Kind: Volumes, Arg: owner}, func() (out []warmup.Volume) {
		all := b.view(Volumes).Volumes
		for _, key := range sortedKeys(all) {
			if selects(owner, all[key].Owner) {
				out = append(out, all[key])
			}
		}
		return out
	})
}

func (b volumes) Ensure(ctx context.Context, v warmup.Volume) error {
	key := volumeKey(v)
	return write(ctx, b.backend, Call{Method: "Ensure", Kind: Volumes, Arg: v}, func() error {
		switch have, ok := b.w.state.Volumes[key]; {
		case b.w.state.Namespaces[v.Namespace].Terminating:
			return terminating(v.Namespace)
		case !ok && v.Tenant != "" && b.w.state.Namespaces[v.Namespace].UID != v.Tenant:
			return &paddock.RefusedError{Reason: "NamespaceMissing", Message: fmt.Sprintf("namespace %q has been deleted", v.Namespace)}
		case !ok:
			v.ClaimName, v.Tenant = claimName(v), ""
			b.w.setVolume(v, warmup.VolumeBinding)
		case have.State == warmup.VolumeBroken:
			b.w.setVolume(have, warmup.VolumeRemoved)
		case have.State == warmup.VolumeRemoved:
			return &paddock.RefusedError{Reason: "ClaimTerminating", Message: fmt.Sprintf("claim %s is still being deleted", key)}
		}
		return nil
	}, func() { copyKey(b.view(Volumes).Volumes, b.w.state.Volumes, key) })
}

func (b volumes) Remove(ctx context.Context, v warmup.Volume) error {
	key := volumeKey(v)
	return write(ctx, b.backend, Call{Method: "Remove", Kind: Volumes, Arg: v}, func() error {
		if have, ok := b.w.state.Volumes[key]; ok && have.State != warmup.VolumeRemoved {
			b.w.setVolume(have, warmup.VolumeRemoved)
		}
		return nil
	}, func() { copyKey(b.view(Volumes).Volumes, b.w.state.Volumes, key) })
}

// DeleteClaims deletes the claims of an owner's volumes, as an outsider would.
func (w *World) DeleteClaims(owner types.UID) {
	defer w.lock()()
	w.breakVolumes(func(v warmup.Volume) bool { return v.Owner.UID == owner })
}

func (w *World) breakVolumes(match func(warmup.Volume) bool) {
	for _, key := range sortedKeys(w.state.Volumes) {
		if v := w.state.Volumes[key]; match(v) && v.State != warmup.VolumeRemoved {
			w.setVolume(v, warmup.VolumeBroken)
		}
	}
}

// setVolume deletes the volume if state is empty.
func (w *World) setVolume(v warmup.Volume, state warmup.VolumeState) {
	v.State = state
	if w.state.Volumes[volumeKey(v)] = v; state == "" {
		delete(w.state.Volumes, volumeKey(v))
	}
	w.emit(Volumes, "Volumes", paddock.Event{Owner: v.Owner.UID})
}

func (w *World) stepVolumes() (changed bool) {
	for _, key := range sortedKeys(w.state.Volumes) {
		switch v := w.state.Volumes[key]; {
		case v.State == warmup.VolumeBinding:
			w.setVolume(v, warmup.VolumeReady)
		case v.State == warmup.VolumeRemoved && !w.state.mounted(v):
			w.setVolume(v, "")
		default:
			continue
		}
		changed = true
	}
	return changed
}

// mounted reports whether a helper pod, even a finished one, or a pod that mounts the cache keeps the claim from going.
func (s *State) mounted(v warmup.Volume) bool {
	return slices.ContainsFunc(s.Machines, func(m *Machine) bool {
		return slices.ContainsFunc(m.Pods, func(p Pod) bool { return p.Mounts == v.ClaimName }) || slices.ContainsFunc(m.Tasks, func(t Task) bool {
			return t.Cache != nil && t.Cache.ClaimName == v.ClaimName && t.Key.Namespace == v.Namespace
		})
	})
}
