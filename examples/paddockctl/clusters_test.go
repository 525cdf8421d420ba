package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

var noon = time.Date(2030, time.January, 2, 12, 0, 0, 0, time.UTC)

func owner(name string) paddock.Owner {
	return paddock.Owner{Manager: "m", Name: name, UID: types.UID(name)}
}

func TestClustersShowsHoldersAndThenTheLineInItsOrder(t *testing.T) {
	var nodes []allocator.Node
	for _, r := range []allocator.Record{
		{},
		{Owner: paddock.Owner{Manager: "m"}, State: allocator.Quarantined},
		{Owner: owner("train"), Queue: "research"},
		{Owner: owner("train"), Queue: "research"},
		{Owner: owner("unqueued")},
		{Owner: owner("spares"), Standby: true},
		{Owner: owner("victim")},
		{Owner: owner("growing")},
	} {
		nodes = append(nodes, allocator.Node{Record: r})
	}
	hours := func(n int) metav1.Duration { return metav1.Duration{Duration: time.Duration(n) * time.Hour} }
	tickets := []queue.Ticket{
		{Owner: owner("train"), Terms: queue.Terms{Queue: "research", Priority: 5, Duration: hours(6)}, Started: noon.Add(-time.Hour)},
		{Owner: owner("victim"), Notice: &queue.Notice{Until: noon.Add(time.Minute)}},
		{Owner: owner("done"), Terms: queue.Terms{Duration: hours(1)}, Started: noon.Add(-5 * time.Hour), Ended: queue.DurationOver},
		{Owner: owner("big"), Request: queue.Request{Count: 99}},
		{Owner: owner("growing"), Request: queue.Request{Count: 1}},
		{Owner: owner("granted"), Request: queue.Request{Count: 1}, Grant: &queue.Grant{State: queue.Offered}},
		{Owner: owner("lapsed"), Request: queue.Request{Count: 1}, Grant: &queue.Grant{State: queue.Lapsed}},
		{Owner: owner("next"), Terms: queue.Terms{Priority: 9}, Request: queue.Request{Count: 2}},
	}
	standings := map[types.UID]queue.Standing{
		"big":     {Reason: queue.Unsatisfiable, Message: "there is no\nqueue"},
		"growing": {Reason: queue.WaitingForNodes, Position: 2},
		"next":    {Reason: queue.WaitingForNodes, Position: 1, Estimate: noon.Add(5 * time.Hour)},
	}
	var out strings.Builder
	require.NoError(t, printClusters(&out, clusterRows(nodes, tickets, standings), noon))
	assert.Equal(t, `NAME       MANAGER   STATE     QUEUE      PRIORITY   NODES   WANTS   POSITION   STARTS   ENDS     CAUSE
done       m         Ended     default    0          0       -       -          -        4h ago   DurationOver
granted    m         Waiting   default    0          0       1       -          -        -        its turn has come, and its manager has yet to claim
spares     m         Standby   -          0          1       -       -          -        -        -
train      m         Holding   research   5          2       -       -          -        in 5h    -
unqueued   m         Holding   -          0          1       -       -          -        -        -
victim     m         Ending    default    0          1       -       -          -        in 60s   Preempted
next       m         Waiting   default    9          0       2       1          in 5h    -        WaitingForNodes
growing    m         Holding   default    0          1       1       2          -        -        WaitingForNodes
big        m         Waiting   default    0          0       99      -          -        -        Unsatisfiable: there is no queue
lapsed     m         Waiting   default    0          0       1       -          -        -        PassedOver: its manager made no claim when its turn came
`, out.String())
}

func TestNodesShowsStandbyAndWhatEachKeeps(t *testing.T) {
	n := allocator.Node{NodeRef: paddock.NodeRef{Name: "a", UID: "a"}, InPool: true, Ready: true, Record: allocator.Record{
		State: allocator.Preparing, Owner: owner("spares"), Standby: true,
		Kept: []allocator.Kept{
			{Namespace: "ml", Name: "model"},
			{Namespace: "ml", Name: "ivy", Until: noon.Add(5 * time.Hour)},
			{Namespace: "ml", Name: "old", Until: noon},
			{Namespace: "etl", Name: "data", Doomed: true},
		},
	}}
	var out strings.Builder
	require.NoError(t, printNodes(&out, []nodeRow{rowOf(&n)}, noon))
	assert.Regexp(t, `\na +Standby +spares +m +- +- +- +ml/model=used,ml/ivy=5h,ml/old=expired,etl/data=deleting +-\n`, out.String())
}
