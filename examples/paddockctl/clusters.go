package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

func clustersCommand(s *settings) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "clusters",
		Short: "Show the clusters of every manager that hold nodes or wait for them",
		Long: `Clusters lists the holders, and then the waiters in their order. To see waiters, you must be allowed to read
all that the operator reads.

  STATE             Holding, Waiting, Standby, Ending, Ended, or Empty if it neither holds nor wants nodes
  NODES, WANTS      how many nodes it holds, and how many more it waits for
  POSITION, STARTS  its place in line, and its estimated start if the holders' ends are known
  ENDS              when its duration or its notice is over
  CAUSE             why it waits or gives up nodes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				nodes, err := c.nodes(ctx)
				if err != nil {
					return err
				}
				line := c.line(ctx, cmd)
				rows := clusterRows(nodes, line.Tickets, line.Standings)
				if output != "" {
					return output.print(cmd.OutOrStdout(), rows)
				}
				if len(rows) == 0 {
					cmd.PrintErrln("no cluster holds a node or has a ticket")
					return nil
				}
				return printClusters(cmd.OutOrStdout(), rows, time.Now())
			})
		},
	}
	cmd.Flags().VarP(&output, "output", "o", "Print a list in this format, not a table")
	return cmd
}

// clusterRow is what scripts read, so its fields stay as they are.
type clusterRow struct {
	// Name is NAMESPACE/NAME for a namespaced owner.
	Name    string    `json:"name"`
	UID     types.UID `json:"uid"`
	Manager string    `json:"manager"`
	// State is one of the constants below.
	State    string `json:"state"`
	Queue    string `json:"queue,omitempty"`
	Priority int32  `json:"priority"`
	// Nodes is how many it holds, and Wants how many more it waits for.
	Nodes          int       `json:"nodes"`
	Wants          int       `json:"wants,omitempty"`
	Position       int       `json:"position,omitempty"`
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
	EndsAt         time.Time `json:"endsAt,omitzero"`
	// Cause says why it waits, or gives up nodes.
	Cause string `json:"cause,omitempty"`
}

// The states of a cluster's row.
const (
	stateHolding = "Holding"
	stateWaiting = "Waiting"
	stateStandby = "Standby"
	stateEnding  = "Ending"
	stateEnded   = "Ended"
	// stateEmpty has a ticket, and neither holds nor wants a node.
	stateEmpty = "Empty"
)

const causeGranted = "its turn has come, and its manager has yet to claim"

// clusterRows returns those that want nothing first, then the line in its order, and last those that cannot start.
func clusterRows(nodes []allocator.Node, tickets []queue.Ticket, standings map[types.UID]queue.Standing) []*clusterRow {
	byUID := map[types.UID]*clusterRow{}
	rowOf := func(owner paddock.Owner) *clusterRow {
		if byUID[owner.UID] == nil {
			byUID[owner.UID] = &clusterRow{Name: owner.String(), UID: owner.UID, Manager: owner.Manager, State: stateEmpty}
		}
		return byUID[owner.UID]
	}
	for i := range nodes {
		if r := &nodes[i].Record; r.Owner.UID != "" {
			rowOf(r.Owner).addNode(r)
		}
	}
	for i := range tickets {
		t := &tickets[i]
		rowOf(t.Owner).addTicket(t, standings[t.Owner.UID])
	}
	rows := slices.AppendSeq([]*clusterRow{}, maps.Values(byUID))
	slices.SortFunc(rows, func(a, b *clusterRow) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return rows
}

func (row *clusterRow) addNode(r *allocator.Record) {
	row.Nodes++
	row.Queue = cmp.Or(row.Queue, r.Queue)
	if !r.Standby {
		row.State = stateHolding
	} else if row.State == stateEmpty {
		row.State = stateStandby
	}
}

// addTicket comes after the nodes. s is zero for a ticket that does not wait.
func (row *clusterRow) addTicket(t *queue.Ticket, s queue.Standing) {
	row.Queue, row.Priority = cmp.Or(t.Terms.Queue, row.Queue), t.Terms.Priority
	row.Wants, row.EndsAt = t.Request.Count, t.End()
	if row.Wants > 0 {
		row.Position, row.EstimatedStart, row.Cause = s.Position, s.Estimate, causeOfWait(t, &s)
	}
	losesAll := t.Notice != nil && len(t.Notice.Nodes) == 0
	switch {
	case t.Ended != "" && row.Nodes == 0:
		row.State, row.Cause = stateEnded, string(t.Ended)
	case t.Ended != "" || losesAll:
		row.State, row.Cause = stateEnding, cmp.Or(string(t.Ended), "Preempted")
	case t.Notice != nil:
		row.Cause = "Preempted: gives up " + strconv.Itoa(len(t.Notice.Nodes))
	case t.Request.Standby:
		row.State = stateStandby
	case row.Wants > 0 && row.State != stateHolding:
		row.State = stateWaiting
	}
	if row.State != stateStandby { // That counts against no quota.
		row.Queue = cmp.Or(row.Queue, queue.Default)
	}
	if losesAll {
		row.EndsAt = t.Notice.Until
	}
}

func causeOfWait(t *queue.Ticket, s *queue.Standing) string {
	switch {
	case t.Grant.Is(queue.Lapsed):
		return "PassedOver: its manager made no claim when its turn came"
	case t.Grant.Pending():
		return causeGranted
	case s.Message != "":
		return string(s.Reason) + ": " + s.Message
	}
	return string(s.Reason)
}

func (row *clusterRow) rank() int {
	if row.Wants > 0 && row.Position == 0 && row.Cause != causeGranted {
		return math.MaxInt
	}
	return row.Position
}

func printClusters(out io.Writer, rows []*clusterRow, now time.Time) error {
	lines := [][]string{{"NAME", "MANAGER", "STATE", "QUEUE", "PRIORITY", "NODES", "WANTS", "POSITION", "STARTS", "ENDS", "CAUSE"}}
	for _, row := range rows {
		lines = append(lines, []string{
			row.Name, row.Manager, row.State, row.Queue, strconv.Itoa(int(row.Priority)), strconv.Itoa(row.Nodes),
			unlessZero(row.Wants), unlessZero(row.Position), timeUntil(row.EstimatedStart, now), timeUntil(row.EndsAt, now), row.Cause,
		})
	}
	return printTable(out, lines)
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func timeUntil(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.Before(now):
		return duration.HumanDuration(now.Sub(t)) + " ago"
	}
	return "in " + duration.HumanDuration(t.Sub(now))
}
