package queues

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	queuev1alpha1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/lifecycle"
)

func addWaiter(pool *lifecycle.PoolResult, queueName, namespace, name string, standing queue.Standing) {
	owner := paddock.Owner{Namespace: namespace, Name: name, UID: types.UID(name)}
	pool.Line.Tickets = append(pool.Line.Tickets, queue.Ticket{Owner: owner, Terms: queue.Terms{Queue: queueName}, Request: queue.Request{Count: 2}})
	if pool.Line.Standings == nil {
		pool.Line.Standings = map[types.UID]queue.Standing{}
	}
	pool.Line.Standings[owner.UID] = standing
}

func TestANamespaceSeesItsQueueAndNoOtherNamespace(t *testing.T) {
	account := func(queue, namespace, nodeType string) usage.Account {
		return usage.Account{Queue: queue, Namespace: namespace, Type: nodeType}
	}
	used := []usage.Total{
		{Account: account("research", "vision", "h100"), NodeSeconds: 5400}, {Account: account("research", "vision", ""), NodeSeconds: 3600},
		{Account: account("research", "speech", "h100"), NodeSeconds: 9000}, {Account: account("sales", "vision", "a100"), NodeSeconds: 54000},
	}
	pool := &lifecycle.PoolResult{Usage: usage.Ledger{Decayed: used}}
	for i, total := range used {
		pool.Usage.Held = append(pool.Usage.Held, usage.Holding{Account: total.Account, Nodes: i + 1})
	}
	addWaiter(pool, "research", "vision", "too-large", queue.Standing{})
	addWaiter(pool, "research", "vision", "train", queue.Standing{Position: 3, Estimate: time.Date(2030, time.January, 7, 9, 0, 10, 0, time.UTC)})
	addWaiter(pool, "research", "speech", "secret", queue.Standing{Position: 2})
	addWaiter(pool, "sales", "vision", "forecast", queue.Standing{Position: 1})

	most := int32(16)
	seen, err := json.Marshal(standings(pool, used)["research"].seenFrom("vision", queuev1alpha1.QueueSpec{Max: &most, Namespaces: []string{"speech", "vision"}}))
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"nodes": 6, "waiting": 3, "types": {"h100": {"nodes": 4}}, "recentShare": "25%", "limits": {"max": 16},
		"own": {"nodes": 3, "nodeHours": "2.5", "nodeHoursByType": {"h100": "1.5"}},
		"line": [
			{"position": 2, "nodes": 2},
			{"position": 3, "cluster": "train", "nodes": 2, "estimatedStart": "2030-01-07T09:00:00Z"},
			{"cluster": "too-large", "nodes": 2}
		]}`, string(seen))
}

func TestALongLineIsCutButKeepsTheTeamsOwn(t *testing.T) {
	pool := &lifecycle.PoolResult{}
	for i := range 100 {
		addWaiter(pool, "", []string{"speech", "vision"}[i/50], fmt.Sprint("job-", i), queue.Standing{Position: i + 1})
	}
	status := standings(pool, nil)[queue.Default].seenFrom("vision", queuev1alpha1.QueueSpec{})
	assert.EqualValues(t, 100, status.Waiting)
	require.Len(t, status.Line, 2*maxLine)
	assert.Equal(t, "job-50", status.Line[maxLine].Cluster)
}
