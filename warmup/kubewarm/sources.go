package kubewarm

// This file watches the ConfigMaps and Secrets that warm-ups read: each by its name, so
// that no other is ever read, and only for as long as a cluster names it. It keeps only hashes.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/warmup"
)

type sourceWatcher struct {
	cache *kubecache.Cache

	mu        sync.Mutex
	watches   map[sourceObject]*sourceWatch
	listeners []func(paddock.Event)
}

type sourceObject struct {
	kind warmup.SourceKind
	key  kubecache.Key
}

type sourceWatch struct {
	view   *kubecache.View[*hashes]
	stop   func()
	owners sets.Set[types.UID]
}

// hashes has the hash of each key's value, and under the empty key that of them all.
type hashes struct{ byKey map[string]string }

func hashesOf(salt string, values map[string][]byte) *hashes {
	h := &hashes{byKey: make(map[string]string, len(values)+1)}
	for key, value := range values {
		h.byKey[key] = digest.Of(salt, string(value))
	}
	h.byKey[""] = digest.JSON(h.byKey)
	return h
}

// secretHashes salts them with the UID, which only a reader of the Secret knows.
func secretHashes(s *corev1.Secret) *hashes { return hashesOf(string(s.UID), s.Data) }

func configMapHashes(m *corev1.ConfigMap) *hashes {
	values := make(map[string][]byte, len(m.Data)+len(m.BinaryData))
	maps.Copy(values, m.BinaryData)
	for key, value := range m.Data {
		values[key] = []byte(value)
	}
	return hashesOf("", values)
}

// all takes nil for an object that does not exist.
func (h *hashes) all() map[string]string {
	if h == nil {
		return nil
	}
	return h.byKey
}

func (w *sourceWatcher) contents(ctx context.Context, owner types.UID, namespace string, sources []warmup.Source) (map[warmup.Source]string, error) {
	objects := make([]sourceObject, len(sources))
	for i, source := range sources {
		objects[i] = sourceObject{source.Kind, kubecache.Key{Namespace: namespace, Name: source.Name}}
	}
	views, err := w.watch(owner, objects)
	if err != nil {
		return nil, err
	}
	contents := map[warmup.Source]string{}
	for i, source := range sources {
		h, err := views[i].GetOrFail(ctx, objects[i].key)
		if apierrors.IsForbidden(err) {
			return nil, &paddock.RefusedError{Reason: "Forbidden", Message: fmt.Sprintf(
				"cannot tell whether %s has changed; let this program list and watch it, or name it in ignoreChanges", source)}
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", source, err)
		}
		if hash, exists := h.all()[source.Key]; exists {
			contents[source] = hash
		}
	}
	return contents, nil
}

// watch makes these the owner's objects, and returns the view of each.
func (w *sourceWatcher) watch(owner types.UID, objects []sourceObject) ([]*kubecache.View[*hashes], error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for object, watch := range w.watches {
		if slices.Contains(objects, object) {
			continue
		}
		if watch.owners.Delete(owner).Len() == 0 {
			watch.stop()
			delete(w.watches, object)
		}
	}
	views := make([]*kubecache.View[*hashes], len(objects))
	for i, object := range objects {
		if w.watches[object] == nil {
			watch, err := w.start(object)
			if err != nil {
				return nil, err
			}
			w.watches[object] = watch
		}
		w.watches[object].owners.Insert(owner)
		views[i] = w.watches[object].view
	}
	return views, nil
}

func (w *sourceWatcher) start(object sourceObject) (watch *sourceWatch, err error) {
	watch = &sourceWatch{owners: sets.New[types.UID]()}
	scope := kubecache.Scope{Namespace: object.key.Namespace, Fields: "metadata.name=" + object.key.Name}
	if object.kind == warmup.Secret {
		watch.view, watch.stop, err = kubecache.WatchUntilStopped(w.cache, &corev1.Secret{}, scope, secretHashes)
	} else {
		watch.view, watch.stop, err = kubecache.WatchUntilStopped(w.cache, &corev1.ConfigMap{}, scope, configMapHashes)
	}
	if err != nil {
		return nil, err
	}
	watch.view.OnChange(func(before, after *hashes) {
		if !maps.Equal(before.all(), after.all()) {
			w.wake(watch)
		}
	})
	return watch, nil
}

func (w *sourceWatcher) wake(watch *sourceWatch) {
	w.mu.Lock()
	owners, listeners := watch.owners.UnsortedList(), slices.Clone(w.listeners)
	w.mu.Unlock()
	for _, owner := range owners {
		for _, fn := range listeners {
			fn(paddock.Event{Owner: owner})
		}
	}
}

func (w *sourceWatcher) notify(fn func(paddock.Event)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, fn)
}
