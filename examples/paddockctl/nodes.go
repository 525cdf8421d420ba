package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/inventory"
	"github.com/paddock/paddock/allocator/kubenodes"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func nodesCommand(s *settings) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show who holds each node of the pool, and how it stands",
		Long: `Nodes lists the pool, and every other node that has a record.

  STATE, AGE      where the node is in its life, and for how long
  OWNER, MANAGER  the cluster that holds it, and the program that manages that cluster
  STEPS           the steps in its record: finished, or with the reason that they failed
  VERDICT         the last check to run, and its result
  KEEPS           each cache as NAMESPACE/NAME, with the time until it expires
  NOTE            why it is quarantined or cannot be claimed, or else its next reservation

The table has three further states. Standby is Preparing for a standby cluster, Occupied is Idle with foreign
pods that Paddock may not evict, and Reserved is Idle in a reservation. JSON and YAML have the fields standby,
occupiedBy and reservation for those.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				nodes, err := c.nodes(ctx)
				if err != nil {
					return err
				}
				occupants, err := c.occupants(ctx, nodes)
				if err != nil {
					warn(cmd, "an idle node may be occupied, since the pods could not be read: "+err.Error())
				}
				reservations, err := c.reservationsByNode(ctx)
				if err != nil {
					warn(cmd, "a node may be reserved, since the reservations could not be read: "+err.Error())
				}
				rows := make([]nodeRow, len(nodes))
				for i := range nodes {
					rows[i] = rowOf(&nodes[i])
					rows[i].addOccupants(occupants[nodes[i].Name])
					rows[i].addReservation(reservations[nodes[i].Name])
				}
				if output != "" {
					return output.print(cmd.OutOrStdout(), rows)
				}
				if len(rows) == 0 {
					cmd.PrintErrln("the pool is empty; run paddockctl doctor")
					return nil
				}
				return printNodes(cmd.OutOrStdout(), rows, time.Now())
			})
		},
	}
	cmd.Flags().VarP(&output, "output", "o", "Print a list in this format, not a table")
	return cmd
}

// nodes reads the store alone, which takes far fewer rights than an engine.
func (c *connection) nodes(ctx context.Context) (nodes []allocator.Node, err error) {
	client, err := c.newCache()
	if err != nil {
		return nil, err
	}
	var store allocator.NodeStore
	if c.pool.Options.Store == kubeengine.StoreInventory {
		store, err = inventory.New(client, inventory.Options{Pool: c.pool.Options.Pool})
	} else {
		store, err = kubenodes.New(client, kubenodes.Options{Pool: c.pool.Options.Pool})
	}
	if err != nil {
		return nil, err
	}
	err = while(ctx, client, func() (err error) {
		nodes, err = store.List(ctx, allocator.Query{})
		return err
	})
	slices.SortFunc(nodes, func(a, b allocator.Node) int { return cmp.Compare(a.String(), b.String()) })
	return nodes, err
}

// occupants returns, by node, the pods that keep idle nodes from being granted.
func (c *connection) occupants(ctx context.Context, nodes []allocator.Node) (map[string][]string, error) {
	var idle []string
	for i := range nodes {
		if n := &nodes[i]; n.Name != "" && n.Record.Takeable() {
			idle = append(idle, n.Name)
		}
	}
	if len(idle) == 0 || c.pool.Options.Lifecycle.ForeignPods != isolation.Wait {
		return nil, nil
	}
	client, err := c.newCache()
	if err != nil {
		return nil, err
	}
	drainer, err := kubeisolation.NewDrainer(client)
	if err != nil {
		return nil, err
	}
	occupants := map[string][]string{}
	return occupants, while(ctx, client, func() error {
		pods, err := drainer.Pods(ctx, isolation.PodQuery{Nodes: idle})
		for _, pod := range pods {
			if pod.ForeignTo("") && !pod.Helper && !pod.DaemonSet {
				occupants[pod.Node] = append(occupants[pod.Node], pod.String())
			}
		}
		return err
	})
}

// nodeRow is what scripts read, so its fields stay as they are.
type nodeRow struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`
	Since   time.Time `json:"since,omitzero"`
	Owner   string    `json:"owner,omitempty"`
	Manager string    `json:"manager,omitempty"`
	// Steps maps each step that the record knows to Done, Pending or the reason that it failed.
	Steps       map[string]string `json:"steps,omitempty"`
	LastVerdict *verdict          `json:"lastVerdict,omitempty"`
	// Standby says that its owner only keeps it prepared.
	Standby bool        `json:"standby,omitempty"`
	Keeps   []keptCache `json:"keeps,omitempty"`
	// OccupiedBy counts the foreign pods on a node that is idle or on standby, unless the policy is to evict or ignore them.
	OccupiedBy int `json:"occupiedBy,omitempty"`
	// Reservation is the one that has the node now, or else the next that will.
	Reservation *nodeReservation `json:"reservation,omitempty"`
	// Note says why the node is quarantined or cannot be used.
	Note string `json:"note,omitempty"`
}

type verdict struct {
	Check   string    `json:"check"`
	Verdict string    `json:"verdict"`
	At      time.Time `json:"at"`
	Message string    `json:"message,omitempty"`
}

// keptCache is one that belongs to a namespace, and may outlive the node's claim.
type keptCache struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Until is zero while a cluster uses it.
	Until    time.Time `json:"until,omitzero"`
	Deleting bool      `json:"deleting,omitempty"`
}

func (k keptCache) describe(now time.Time) string {
	left := duration.HumanDuration(k.Until.Sub(now))
	switch {
	case k.Deleting:
		left = "deleting"
	case k.Until.IsZero():
		left = "used"
	case !k.Until.After(now):
		left = "expired"
	}
	return k.Namespace + "/" + k.Name + "=" + left
}

func rowOf(n *allocator.Node) nodeRow {
	r := &n.Record
	row := nodeRow{
		Name: n.String(), State: r.State.String(), Since: r.Since, Owner: r.Owner.String(), Manager: r.Owner.Manager,
		Steps: map[string]string{}, Standby: r.Standby, Note: n.Unusable(),
	}
	for _, k := range r.Kept {
		row.Keeps = append(row.Keeps, keptCache{k.Namespace, k.Name, k.Until, k.Doomed})
	}
	for name, step := range r.Steps {
		row.Steps[name] = cmp.Or(step.Reason, "Pending")
		if step.Done {
			row.Steps[name] = "Done"
		}
	}
	for _, c := range r.Checks {
		if row.LastVerdict == nil || c.At.After(row.LastVerdict.At) {
			row.LastVerdict = &verdict{c.Check, c.Verdict, c.At, cmp.Or(c.Message, c.Failure)}
		}
		if c.Reaction.Quarantine && !c.Reaction.Lifted {
			row.Note = "to be quarantined: " + c.Failure
		}
	}
	switch {
	case n.Unreadable != "":
		row.State, row.Note = "Unknown", n.Unreadable
	case r.State == allocator.Quarantined:
		row.Note = r.Reason + ": " + r.Message
	case r.State == allocator.Idle && n.Labels[paddock.ClusterKey] != "":
		row.State, row.Note = "Unknown", fmt.Sprintf("fenced for %q but not in this store; try --store", n.Labels[paddock.ClusterKey])
	case !n.InPool && row.Note == "":
		row.Note = "NotInPool"
	}
	return row
}

func (row *nodeRow) addOccupants(pods []string) {
	if row.OccupiedBy = len(pods); len(pods) == 0 || row.Note != "" {
		return
	}
	row.Note = "occupied by pod " + slices.Min(pods)
	if len(pods) > 1 {
		row.Note += fmt.Sprintf(" and %d more", len(pods)-1)
	}
}

func printNodes(out io.Writer, rows []nodeRow, now time.Time) error {
	lines := [][]string{{"NAME", "STATE", "OWNER", "MANAGER", "STEPS", "VERDICT", "AGE", "KEEPS", "NOTE"}}
	for _, row := range rows {
		var steps, keeps []string
		for _, name := range slices.Sorted(maps.Keys(row.Steps)) {
			steps = append(steps, strings.TrimSuffix(name+"="+row.Steps[name], "=Done"))
		}
		for _, k := range row.Keeps {
			keeps = append(keeps, k.describe(now))
		}
		var last, age string
		if v := row.LastVerdict; v != nil {
			last = v.Check + "=" + v.Verdict
		}
		if !row.Since.IsZero() {
			age = duration.HumanDuration(max(now.Sub(row.Since), 0))
		}
		state := row.State
		switch {
		case row.Standby && state == allocator.Preparing.String():
			state = "Standby"
		case row.Reservation.isKeeping(now) && state == allocator.Idle.String():
			state = "Reserved"
		case row.OccupiedBy > 0 && state == allocator.Idle.String():
			state = "Occupied"
		}
		lines = append(lines, []string{row.Name, state, row.Owner, row.Manager, strings.Join(steps, ","), last, age, strings.Join(keeps, ","), row.Note})
	}
	return printTable(out, lines)
}
