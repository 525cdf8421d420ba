// Package paddock turns nodes of a shared Kubernetes pool into virtual
// clusters. It claims nodes, fences them off, checks them, pulls images and
// warms caches on them, opens them to a tenant, and later takes them back
// empty and clean.
//
// # Where to start
//
// A program describes a cluster with a [lifecycle.Spec] and calls
// [lifecycle.Engine.Reconcile] whenever something changes. Package
// lifecycle/kubeengine builds that engine for an operator on real Kubernetes,
// and package lifecycle/service runs it for a plain program. Package fake
// supplies an in-memory Kubernetes for tests. The status that comes back holds
// a [Placement], which puts workloads on the cluster's nodes.
//
// # A node's life
//
//	Idle -> claim, fence -> clear foreign pods -> check -> pull -> warm -> Open
//	Open -> close -> drain -> wipe -> check -> release -> Idle
//
// A node that cannot be wiped, or that fails a check, is quarantined until it
// is well again. Each node moves by itself, and everything needed to go on
// after a crash is in its record or in Kubernetes.
//
// # Backends
//
// The engine decides; small interfaces do the work. Each has its own package,
// with the Kubernetes adapter beneath it:
//
//   - allocator: NodeStore keeps the records that say who holds a node.
//   - isolation: Isolator, Drainer, Workspace and Guard keep tenants apart.
//   - prepull: ImageWarmer pulls images.
//   - warmup: CacheWarmer and Volumes fill, expose and wipe caches.
//   - check: Checker gives a verdict on a node's health.
//
// Every backend method is safe to repeat and to call concurrently, and none
// waits for the cluster. A read may lag behind other writers, but is never
// older than what the same backend has already written or returned. This
// package holds the few words that all of them share.
package paddock
