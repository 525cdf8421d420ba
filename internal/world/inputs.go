package world

// This file has the ConfigMaps and Secrets that warm-ups read, and the sites of caches. Reads of them never lag.

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/warmup"
)

// NoInput is the contents of a ConfigMap or Secret that was deleted.
const NoInput = "(deleted)"

// SetInput replaces the contents of the ConfigMap and the Secret of that name.
func (w *World) SetInput(namespace, name, contents string) {
	defer w.lock()()
	key := namespace + "/" + name
	w.state.Inputs = with(w.state.Inputs, key, contents)
	for _, c := range w.conns {
		for _, owner := range sortedKeys(c.reading) {
			if slices.Contains(c.reading[owner], key) {
				c.emit(Volumes, "Volumes", paddock.Event{Owner: owner})
			}
		}
	}
}

// Reading returns the contents that decide a warm-up's version, and whether all that it must read exists.
func (s *State) Reading(namespace string, spec *warmup.Spec) (contents string, found bool) {
	var all []string
	for _, source := range spec.Sources() {
		all = append(all, s.Inputs[namespace+"/"+source.Name])
	}
	return strings.Join(all, ","), !slices.ContainsFunc(spec.Reads(), func(source warmup.Source) bool {
		return !source.Optional && s.Inputs[namespace+"/"+source.Name] == NoInput
	})
}

func (b volumes) Contents(ctx context.Context, owner types.UID, namespace string, sources []warmup.Source) (map[warmup.Source]string, error) {
	return read(ctx, b.backend, Call{Method: "Contents", Kind: Volumes, Arg: sources}, func() map[warmup.Source]string {
		hashes := map[warmup.Source]string{}
		b.reading[owner] = nil
		for _, source := range sources {
			key := namespace + "/" + source.Name
			b.reading[owner] = append(b.reading[owner], key)
			if contents := b.w.state.Inputs[key]; contents != NoInput {
				hashes[source] = digest.Of(contents)
			}
		}
		return hashes
	})
}

func (b volumes) Unwatch(owner types.UID) {
	defer b.w.lock()()
	delete(b.reading, owner)
}

func (c caches) Sites(ctx context.Context) (warmup.Sites, error) {
	defer c.w.lock()()
	return c.w.state.Sites, ctx.Err()
}

func (c caches) ChangeSites(ctx context.Context, change warmup.SiteChange) error {
	return write(ctx, c.backend, Call{Method: "ChangeSites", Kind: Volumes, Arg: change}, func() error {
		c.w.state.Sites = change.Apply(c.w.state.Sites)
		for _, node := range slices.Concat(sortedKeys(change.Note), sortedKeys(change.Forget)) {
			c.w.emit(Volumes, c.name, paddock.Event{Node: node})
		}
		return nil
	}, nil)
}
