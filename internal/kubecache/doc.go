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
// next read. A view keeps, for each name, whichever of the watch and the
// replies has the highest resourceVersion, so no read goes back in time. Writes
// through [Cache.Client] or [Cache.Clientset] show only when the watch brings
// them, or after a Fetch.
//
// A view needs the rights list and watch. Every client here waits and asks
// again after a 429, except for an eviction, where it is a budget's answer.
package kubecache
