package kubecache

// This file connects client-go's reflector to a view.

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// minWatchTimeout is the least that a watch asks to last. The reflector draws up to twice as much.
const minWatchTimeout = 15 * time.Minute

var errBrokenOff = errors.New("the watch broke off")

// feed is one list and the watches that follow it without a gap. It is both
// the source and the store of a reflector, which it stops at the first gap.
type feed[T comparable] struct {
	toolscache.ListWatch
	view *View[T]
	stop context.CancelCauseFunc
	// trusted ends once a reply contradicts the view.
	trusted context.Context
	// listing is the request for the list, whose result is entries as of version.
	listing *request[T]
	entries map[Key]entry[T]
	version uint64
	// began and timeout are the current watch's. They are zero before the first.
	began   time.Time
	timeout time.Duration
	// watchdog ends a watch whose connection died without a word.
	watchdog *time.Timer
}

// follow fills the view and keeps it current, until there is a gap. It returns why there is one.
func (v *View[T]) follow(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(klog.NewContext(ctx, v.cache.log.V(1)))
	f := &feed[T]{view: v, stop: stop, trusted: v.link.trust(), listing: v.begin(), entries: map[Key]entry[T]{}}
	f.ListWithContextFunc, f.WatchFuncWithContext = f.list, f.watch
	f.watchdog = time.AfterFunc(2*minWatchTimeout, func() { stop(errBrokenOff) })
	defer f.watchdog.Stop()
	defer v.end(f.listing)

	options := toolscache.ReflectorOptions{Name: v.resource, TypeDescription: v.resource, MinWatchTimeout: minWatchTimeout}
	err := toolscache.NewReflectorWithOptions(f, nil, f, options).ListAndWatchWithContext(ctx)
	// The reflector only logs an error that arrives within a watch.
	stop(cmp.Or(err, errBrokenOff))
	return context.Cause(ctx)
}

// stopOn makes an error a gap. The reflector would retry some, and only log others.
func (f *feed[T]) stopOn(err error) error {
	if err != nil {
		f.stop(err)
	}
	return err
}

// IsWatchListSemanticsUnSupported keeps the reflector from asking for the list as a stream.
// Not every server has that, and pages that are trimmed one by one take as little memory.
func (*feed[T]) IsWatchListSemanticsUnSupported() bool { return true }

// list trims each page as it arrives, and keeps the entries for Replace, so the reflector
// gets only the version. It ignores the reflector's options, which allow a stale list.
func (f *feed[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	version, err := f.view.read(ctx, f.view.scope, func(e entry[T]) { f.entries[e.key] = e })
	f.version = version
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatUint(version, 10)}}, f.stopOn(err)
}

// Replace takes in the list.
func (f *feed[T]) Replace([]any, string) error {
	f.view.listed(f.listing, f.entries, f.version)
	f.entries = nil
	f.view.end(f.listing)
	// No sooner, or a stream of replies could keep every list from ending.
	context.AfterFunc(f.trusted, func() { f.stop(errRestored) })
	return nil
}

// watch opens the first watch, or renews one that has run its time.
func (f *feed[T]) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	if !f.began.IsZero() && !EndedOnTime(time.Since(f.began), f.timeout) {
		return nil, errBrokenOff
	}
	f.timeout = time.Duration(*opts.TimeoutSeconds) * time.Second
	f.watchdog.Reset(f.timeout + time.Minute)
	opts.Watch = true
	// A retry by the client would hide a gap.
	events, err := f.view.collection(f.view.scope, opts).MaxRetries(0).Watch(ctx)
	if err == nil {
		f.began = time.Now()
		f.view.link.mend()
	}
	return events, f.stopOn(err)
}

// Add is Update.
func (f *feed[T]) Add(obj any) error { return f.Update(obj) }

// Update takes in an event of the watch.
func (f *feed[T]) Update(obj any) error {
	e, err := f.view.entryOf(obj.(client.Object))
	if err == nil {
		f.view.watched(e)
	}
	return f.stopOn(err)
}

// Delete takes in an object's last state.
func (f *feed[T]) Delete(obj any) error {
	v := f.view
	last, err := v.entryOf(obj.(client.Object))
	if err != nil {
		return f.stopOn(err)
	}
	v.watched(entry[T]{key: last.key, version: last.version})
	v.mu.RLock()
	listeners := v.deletions
	v.mu.RUnlock()
	for _, listener := range listeners {
		listener(last.value)
	}
	return nil
}

// UpdateResourceVersion follows every event. Only after a bookmark is the version news.
func (f *feed[T]) UpdateResourceVersion(resourceVersion string) {
	if version, err := parseVersion(resourceVersion); err == nil && version > f.view.position() {
		f.view.bookmark(version)
	}
}

// Resync is never called.
func (*feed[T]) Resync() error { return nil }
