// Package kubecache is the machinery behind kube.Client.
//
// An adapter's constructor calls [Of], and then takes the shared [Cache.Nodes]
// or [Cache.Pods], or makes a [View] of its own with [Watch]:
//
//	cache := kubecache.Of(client)
//	maps, err := kubecache.Watch(cache, &corev1.ConfigMap{}, kubecache.Scope{Labels: "example.com/mine"}, kubecache.Whole)
//	byOwner := maps.Index(func(m *corev1.ConfigMap) []string { return []string{m.Labels["owner"]} })
//	maps.OnChange(func(before, after *corev1.ConfigMap) { ... })
//
// A view needs the rights list and watch. Every client here waits and asks
// again after a 429, except for an eviction, where it is a budget's answer.
//
// # Reads
//
// [View.Get], [View.List] and [Index.Get] make no request and no copy: the
// caller must not change what they return. They wait for the first list. For a
// fresh read, call [View.Fetch], or [View.Refresh] or [View.CatchUp] and then
// read as usual.
//
// # Writes
//
// [View.Create], [View.Update], [View.Patch] and [View.Delete] show in the
// next read. Writes through [Cache.Client] or [Cache.Clientset] show only when
// the watch brings them, or after a Fetch.
//
// # Order
//
// A reply replaces all that was known before its request began. Of the replies
// and events that overlap in time, the highest resourceVersion wins. So no read
// goes back in time, unless the server does.
//
// It does when etcd is restored: versions then go back, or return with other
// contents. A view therefore lists again whenever its watch ends before its time,
// and whenever a reply contradicts it. At rest it only renews the watch.
//
// # Why a view is not an informer
//
// A view is made of an informer's parts: client-go's reflector, indexer and
// pager, and apimachinery's back-off. It leaves out the queue between reflector
// and indexer, because the rule above needs one store that replies write too:
//
//   - Only its watch may write an informer's store. client-go's MutationCache lays
//     replies over that, but prefers the higher resourceVersion. After a restore it
//     would answer a write or a fresh read with what etcd has lost. It also cannot
//     show that an object is gone, and calls no handler.
//   - An informer resumes a broken watch, which after a restore reports no error.
//     It also shows a new list one object at a time, so readers would see two
//     histories mixed.
//   - An informer calls its transform only when it has the whole list, unless the
//     server streams lists. A view trims each page as it arrives, which is what
//     bounds the memory for a large pool.
package kubecache
