package cache

// This file has what holds for a version whichever cluster it is for.

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

func inUse(k allocator.Kept) bool  { return !k.Doomed && k.Until.IsZero() }
func unused(k allocator.Kept) bool { return !k.Doomed && !k.Until.IsZero() }
func hidden(k allocator.Kept) bool { return !k.Doomed && !k.Hidden.IsZero() }
func filled(k allocator.Kept) bool { return k.BootID != "" }

// HasDoomed reports whether a record has a version that is to be purged.
func HasDoomed(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return k.Doomed })
}

// AtRest reports whether all of a record's versions may stay on a node that no cluster holds.
func AtRest(r *allocator.Record) bool {
	return !slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return !unused(k) })
}

// edit returns the draft's ith version, which may then be changed in place.
func edit(d *base.Draft, i int) *allocator.Kept {
	r := d.Edit()
	r.Kept = slices.Clone(r.Kept)
	return &r.Kept[i]
}

func add(d *base.Draft, k allocator.Kept) {
	r := d.Edit()
	r.Kept = append(slices.Clip(r.Kept), k)
}

// Doom dooms the versions that match, and has the record stored if there are any.
func Doom(d *base.Draft, matches func(allocator.Kept) bool) {
	for i, k := range d.Record.Kept {
		if !k.Doomed && matches(k) {
			edit(d, i).Doomed = true
			d.Note(step.Purge, "cache "+k.Name+" is to go")
		}
	}
}

// DueToGo reports whether a version that no cluster uses has expired, or takes room that the node needs.
func DueToGo(d *base.Draft, k allocator.Kept) bool {
	if !unused(k) {
		return false
	}
	pressed := slices.ContainsFunc(d.Node.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeDiskPressure })
	return pressed || d.Reached(k.Until)
}

// HasLeftItsPool reports whether an idle node is no longer in the pool that kept a version.
// Every manager sees the records of all pools, so being outside this manager's says nothing.
func HasLeftItsPool(n *base.Node, k allocator.Kept) bool {
	if n.InPool {
		return false
	}
	if k.Pool == "" || n.Pool == "" {
		return true
	}
	pool, err := labels.Parse(k.Pool)
	return err != nil || !pool.Matches(labels.Set(n.Labels))
}

// WakeAtExpiry asks for a pass when the first version that no cluster uses expires.
func WakeAtExpiry(d *base.Draft) {
	for _, k := range d.Record.Kept {
		if unused(k) {
			d.WakeAt(k.Until)
		}
	}
}

// Expire returns a record with the versions that no cluster is using due for deletion.
func Expire(r allocator.Record, now time.Time) allocator.Record {
	r.Kept = slices.Clone(r.Kept)
	for i := range r.Kept {
		if k := &r.Kept[i]; k.Until.After(now) {
			k.Until = now
		}
	}
	return r
}

// LetGo deals with the versions of a claim that ends.
func LetGo(d *base.Draft, keepNone bool) {
	for i, k := range d.Record.Kept {
		if keepNone {
			edit(d, i).Doomed = true
		} else if inUse(k) {
			letGo(d, i)
		}
	}
}

// letGo starts the clock for a version that is whole and to be kept, and dooms any other.
func letGo(d *base.Draft, i int) {
	if k := edit(d, i); filled(*k) && !hidden(*k) && k.For.Duration > 0 {
		k.Until, k.Pool = d.Now.Add(k.For.Duration), d.Node.Pool
	} else {
		k.Doomed = true
	}
}

// hide notes who may be reading a version.
func hide(d *base.Draft, i int) {
	k := edit(d, i)
	k.Hidden = d.Now
	for j := range d.Node.Pods {
		if p := &d.Node.Pods[j]; base.MayMount(p, k) {
			k.Readers = append(k.Readers, p.UID)
		}
	}
	d.Note(step.ShowCaches, "cache "+k.Name+" has an old version")
}

// doomUnread dooms the hidden versions whose readers have ended.
func doomUnread(d *base.Draft) {
	if d.Node.Record.Owner.UID != d.Owner.UID {
		return // A claim must not fail for the sake of this.
	}
	var unread []allocator.Kept
	Doom(d, func(k allocator.Kept) bool {
		if !hidden(k) || d.Node.Has(base.ReadersOf(k).Counts) {
			return false
		}
		unread = append(unread, k)
		return true
	})
	if len(unread) > 0 {
		d.Save.IfEmpty = base.ReadersOf(unread...)
	}
}

// Users returns the pods that may still be using a doomed version, and that no drain has waited for, or nil.
func Users(n *base.Node, r *allocator.Record) *base.Pods {
	// Data that no record knew of may be read by anybody's.
	for _, k := range r.Kept {
		if readers := base.ReadersOf(k); k.Doomed && k.Namespace == "" && n.Has(readers.Counts) {
			return readers
		}
	}
	// An unfinished version that names no attempt was another cluster's, whose tasks only show as pods.
	if slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return k.Doomed && !filled(k) && k.Attempt == "" }) {
		return base.AnyHelper()
	}
	return nil
}

// AwaitPods says which pods keep a version from being purged.
func AwaitPods(d *base.Draft, pods *base.Pods) {
	d.Stall(step.Purge, reason.PodsRunning, d.Node.WaitingFor(pods.Counts))
	d.WakeAt(d.Now.Add(base.AskAgain / 5)) // The end of a pod in Paddock's own namespace sends no event.
}

// OtherTask returns a task of the caches, of another step than this, that may still be running.
// With besideWarmups it overlooks those warm-ups that the node still needs.
func OtherTask(d *base.Draft, name string, besideWarmups bool) *base.Task {
	return d.Node.FirstTask(func(t *base.Task) bool {
		switch {
		case t.Runner.Kind != base.CacheWarmer && t.Runner.Kind != base.Relay, t.Key.Step == name:
			return false
		case t.Serves() && d.Keeps(t): // It only reads a version that stays.
			return false
		case besideWarmups && strings.HasPrefix(t.Key.Step, step.WarmupPrefix) && d.Keeps(t):
			return false
		}
		return task.MayBeRunning(d, t)
	})
}
