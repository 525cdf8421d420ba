// Package member decides which of its nodes a cluster keeps, which it claims, and what it asks for. If it has to wait, it says why.
//
// Its invariants:
//
//   - A cluster claims only the nodes of a grant that it has accepted, and all of them or none.
//   - It keeps no more nodes than its ticket allows, but for those that run a job: no job ends for that.
//   - A node that its selector chose stays, whatever becomes of its labels.
//   - Of nodes that are too many, those go first that are the least loss.
package member

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Spec says which nodes a cluster wants.
type Spec struct {
	Count int
	// MinReady is how many make the cluster available.
	MinReady int
	// Max is zero without autoscaling. With it, Count is the least, and a node leaves once it has been empty for IdleAfter.
	Max       int
	IdleAfter time.Duration
	// Names are sorted. With any, there are Count of them and no other node will do.
	Names    []string
	Selector labels.Selector
	// LabelSelector is Selector as a ticket stores it.
	LabelSelector *metav1.LabelSelector
	// TopologyKey is a label on whose value the nodes agree, or empty.
	TopologyKey string
	// Segment is nil unless the nodes come in groups. Count is then a multiple of its size.
	Segment *queue.Segment
	// SelectorHash covers these three. It tells an edit of the spec from a change to a node's labels.
	SelectorHash string
	// ReplaceAfter is zero for never.
	ReplaceAfter time.Duration
	// Tolerations are the spec's and the platform's.
	Tolerations []corev1.Toleration
	// Images are those that the nodes will have to pull.
	Images []string
}

// ByName reports whether only the named nodes will do.
func (s *Spec) ByName() bool { return len(s.Names) > 0 }

func (s *Spec) names(n *base.Node) bool {
	_, named := slices.BinarySearch(s.Names, n.Name)
	return named
}

// Judge answers for the life of a single node.
type Judge interface {
	// Usable reports whether the cluster could put it to work, and Overdue whether it is due for replacement.
	Usable(*base.Node) bool
	Overdue(*base.Node) bool
	// Unavailable says why it cannot be claimed, in a reason and in words that follow its name.
	Unavailable(*base.Node) (why, message string)
	// NoticeFor returns the notice under which it is, or nil.
	NoticeFor(*base.Node) *queue.Notice
}

// Cluster is all that bears on which nodes a cluster has.
type Cluster struct {
	Owner      types.UID
	Generation int64
	Spec       *Spec
	Standby    bool
	// Held are its nodes, sorted.
	Held []*base.Node
	// Ticket is the one that is stored, or nil.
	Ticket *queue.Ticket
	// Outranked says that an older cluster took the same label at the same time.
	Outranked bool
	Judge     Judge
	// Scaler is nil without autoscaling, and Pool until a plan has asked for it.
	Scaler *size.Scaler
	Pool   *Pool
}

// Pool is what there is to claim.
type Pool struct {
	// Nodes are sorted.
	Nodes []*base.Node
	// Obtainable is what a machine that the pool can buy would be like, or nil.
	Obtainable *allocator.Node
	// Bought names the nodes that are such machines.
	Bought sets.Set[string]
}

// Grant returns the stored one, or nil.
func (c *Cluster) Grant() *queue.Grant {
	if c.Ticket == nil {
		return nil
	}
	return c.Ticket.Grant
}

// ClaimedByGrant reports whether a held node is one of an accepted grant's.
func (c *Cluster) ClaimedByGrant(n *base.Node) bool {
	g := c.Grant()
	if !g.Is(queue.Accepted) || !g.Has(n.Name) {
		return false
	}
	return base.Staying(&n.Record) && n.Record.Standby == c.Ticket.Request.Standby
}

// Claimable returns the granted nodes that are still to be claimed. If one of them cannot be, it returns none,
// and says why: the scheduler is about to put another in its place, or to take the grant back.
func (c *Cluster) Claimable(granted []*base.Node) (nodes []*base.Node, notes base.Notes) {
	if !ticket.GoesOn(c.Ticket, c.Generation) {
		return nil, notes
	}
	for _, name := range c.Grant().Nodes {
		if held := base.Find(c.Held, name); held != nil && c.ClaimedByGrant(held) {
			continue
		}
		n, why, message := base.Find(granted, name), reason.NodeNotFound, "is gone"
		if n != nil {
			why, message = c.Judge.Unavailable(n)
		}
		if why == "" && !c.Spec.ByName() && !c.Spec.Selector.Matches(labels.Set(n.Labels)) {
			why, message = reason.NotEnoughNodes, "no longer matches the selector"
		}
		if why == "" && !c.isWithOthers(n, nodes) {
			why, message = reason.NotEnoughNodes, "is no longer in the cluster's domain"
		}
		if why != "" {
			notes.Report(name, step.Claim, why, fmt.Sprintf("the cluster waits for the scheduler to mend its grant, since node %q %s", name, message))
			return nil, notes
		}
		nodes = append(nodes, n)
	}
	return nodes, notes
}

// isWithOthers reports whether a granted node has the topology labels that the request needs, and agrees with the others that are to be claimed.
func (c *Cluster) isWithOthers(n *base.Node, others []*base.Node) bool {
	request := &c.Ticket.Request
	if segment := request.Segment; segment != nil && !labels.Set(n.Labels).Has(segment.Key) {
		return false
	}
	d := domain{request.TopologyKey, n.Labels[request.TopologyKey]}
	switch {
	case request.Domain != nil:
		d.value = *request.Domain
	case len(others) > 0:
		d.value = others[0].Labels[d.key]
	}
	return d.contains(n)
}
