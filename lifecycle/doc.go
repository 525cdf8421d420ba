// Package lifecycle takes virtual clusters through their life.
//
// A [Spec] says what a cluster should be and a [Status] how it stands; both
// embed in a custom resource. An [Engine] closes the gap, one pass at a time:
//
//  1. It observes the world through its [Backends].
//  2. It plans with a pure function of the spec, that observation and the time.
//  3. It acts, on many nodes side by side, and says when to look again.
//
// [Engine.Reconcile] is a pass over one cluster, and [Engine.ReconcilePool] one
// over what outlives clusters: quarantine, reactions to checks, and orphans.
// What the engine keeps in memory only saves work. It can be killed at any
// moment, and several can run at once.
//
// Package kubeengine builds an Engine for real Kubernetes, and package fake has
// backends for tests.
package lifecycle
