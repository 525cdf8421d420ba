package node

// This file says what others' taints mean to a cluster.
//
// A taint that the placement does not tolerate makes a node unusable if it marks the node as
// unwell, if it arrived after the claim, or if the cluster lists any tolerations. What is left
// is a pool that is tainted throughout, for pods that bring their own tolerations.

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// repellingTaints returns the node's taints as a record notes them. The result is never nil.
func repellingTaints(n *base.Node) []string {
	names := []string{}
	for i := range n.Taints {
		if t := &n.Taints[i]; taints.Repels(t) {
			names = append(names, t.ToString())
		}
	}
	return names
}

// Tolerance is what a cluster makes of others' taints.
type Tolerance struct {
	Owner       types.UID
	Tolerations []corev1.Toleration
	// Known says that a taint on a claim that noted none has arrived since.
	Known bool
}

// barring returns a taint that makes the node unusable for the cluster, or nil.
func (c *Tolerance) barring(n *base.Node) *corev1.Taint {
	for i := range n.Taints {
		t := &n.Taints[i]
		if taints.Bars(t, c.Tolerations) || !taints.Passes(t, c.Tolerations) && c.arrivedAfterClaim(n, t) {
			return t
		}
	}
	return nil
}

func (c *Tolerance) arrivedAfterClaim(n *base.Node, t *corev1.Taint) bool {
	r := &n.Record
	return r.Owner.UID == c.Owner && !c.adopts(r) && !slices.Contains(r.Taints, t.ToString())
}

// adopts reports whether a claim of an older version takes its node's taints as they are.
// It does so when this engine first sees it. One with no taint needs no write for that.
func (c *Tolerance) adopts(r *allocator.Record) bool { return r.Taints == nil && !c.Known }

// HasToAdopt reports whether such a claim has taints that it has yet to note.
func (c *Tolerance) HasToAdopt(n *base.Node) bool {
	return c.adopts(&n.Record) && len(repellingTaints(n)) > 0
}

// Usable reports whether the cluster could put a node to work.
func (c *Tolerance) Usable(n *base.Node) bool { return n.Unusable() == "" && c.barring(n) == nil }

// WentBad reports whether a held node is unusable for something that has happened to it, and not for an edit of the tolerations.
func (c *Tolerance) WentBad(n *base.Node) bool {
	t := c.barring(n)
	return n.Unusable() != "" || t != nil && c.arrivedAfterClaim(n, t)
}

// Unclaimable says why a new claim could not use a node. That takes a standby node's taints as they are, like an idle one's.
func (c *Tolerance) Unclaimable(n *base.Node) (why, message string) {
	unclaimed := *n.Node
	unclaimed.Record = allocator.Record{}
	return c.Unusable(&base.Node{Node: &unclaimed})
}

// Unusable says why the cluster could not put a node to work, in a reason and in words that follow the node's name.
func (c *Tolerance) Unusable(n *base.Node) (why, message string) {
	if why := n.Unusable(); why != "" {
		return why, "cannot take work"
	}
	if t := c.barring(n); t != nil {
		return reason.NodeTainted, "has the taint " + t.ToString() + ", which the cluster does not tolerate"
	}
	return "", ""
}

// note keeps the record's list to the taints that the node has had ever since its claim.
func (c *Tolerance) note(d *base.Draft) {
	noted, has := d.Record.Taints, repellingTaints(d.Node)
	if len(noted)+len(has) == 0 {
		return
	}
	if c.adopts(d.Record) {
		d.Edit().Taints = has
		d.Note(step.Node, "adopt its taints")
		return
	}
	still := slices.DeleteFunc(has, func(t string) bool { return !slices.Contains(noted, t) })
	if noted == nil || len(still) < len(noted) {
		d.Edit().Taints = still
		d.Note(step.Node, "taints changed")
	}
}

// Report names each taint that only a pod's own tolerations can pass, once.
func (c *Tolerance) Report(notes *base.Notes, staying []*base.Node) {
	named := sets.New[string]()
	for _, n := range staying {
		i := slices.IndexFunc(n.Taints, func(t corev1.Taint) bool { return !taints.Passes(&t, c.Tolerations) })
		if i < 0 || c.barring(n) != nil {
			continue
		}
		if taint := n.Taints[i].ToString(); !named.Has(taint) {
			named.Insert(taint)
			notes.Report(n.String(), step.Node, reason.TaintNotTolerated, fmt.Sprintf(
				"only pods that tolerate the taint %s can run here; list it in spec.nodes.tolerations to have the placement do so", taint))
		}
	}
}
