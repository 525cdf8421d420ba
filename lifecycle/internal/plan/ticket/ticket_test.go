package ticket_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// subject is a cluster whose every next ticket is stored.
type subject struct{ ticket.Cluster }

func asking(count int) *subject {
	s := &subject{ticket.Cluster{
		Now: noon, Generation: 1, Owner: paddock.Owner{UID: "train", Created: noon.Add(-time.Hour)},
		Spec: &ticket.Spec{Count: count, Request: queue.Request{Count: count, Prefers: queue.Prefers{Recipe: "steps"}}, CanClaim: true},
	}}
	s.pass()
	return s
}

func (s *subject) pass() ticket.Outcome {
	next := ticket.Next(&s.Cluster)
	s.Stored = &next.Ticket
	return next
}

func (s *subject) offer(nodes ...string) {
	s.Stored.Grant, s.Holds.Unclaimed = &queue.Grant{State: queue.Offered, At: s.Now, Nodes: nodes}, len(nodes)
}

// get takes the request through a grant of these nodes.
func (s *subject) get(nodes ...string) {
	s.offer(nodes...)
	s.pass()
	s.Holds.All, s.Holds.Kept, s.Holds.Unclaimed = s.Holds.All+len(nodes), s.Holds.Kept+len(nodes), 0
	s.Spec.Request = queue.Request{}
	s.pass()
}

func TestOnlyACompleteGrantRaisesTheSize(t *testing.T) {
	s := asking(2)
	s.offer("a", "b")
	require.True(t, s.pass().Ticket.Grant.Is(queue.Accepted))

	s.Holds = ticket.Holding{All: 1, Kept: 1, Unclaimed: 1, Since: noon}
	s.Spec.Request.Count = 1
	assert.False(t, s.pass().Changed, "the request stands while its grant is claimed")

	s.Now = noon.Add(time.Second)
	s.Holds, s.Spec.Request = ticket.Holding{All: 2, Kept: 2, Since: s.Now}, queue.Request{}
	s.pass()
	assert.True(t, s.Stored.Grant.Is(queue.Claimed))
	assert.Equal(t, 2, s.Stored.Size)
	assert.Equal(t, noon, s.Stored.Started, "it dates from the grant, as the scheduler has reckoned")
	assert.False(t, s.pass().Changed)
}

func TestWhatEndsAnAcceptedGrant(t *testing.T) {
	for name, event := range map[string]func(*subject){
		"an edit":             func(s *subject) { s.Generation++ },
		"a pause":             func(s *subject) { s.Paused = true },
		"a release":           func(s *subject) { s.Spec = nil },
		"a refused namespace": func(s *subject) { s.Spec.Blocked = true },
		"a notice":            func(s *subject) { s.Stored.Notice = &queue.Notice{Until: noon} },
	} {
		s := asking(2)
		s.offer("a", "b")
		s.pass()
		event(s)
		s.pass()
		assert.Nil(t, s.Stored.Grant, name)
		assert.Zero(t, s.Stored.Size, name)
	}
}

func TestAPromiseIsForOneRequest(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*ticket.Spec)
		stays bool
	}{
		"other wishes":     {func(spec *ticket.Spec) { spec.Request.Prefers.Images = []string{"torch"} }, true},
		"more extras":      {func(spec *ticket.Spec) { spec.Request.Extra = 3 }, true},
		"another size":     {func(spec *ticket.Spec) { spec.Request.Count = 3 }, false},
		"other nodes":      {func(spec *ticket.Spec) { spec.Request.Names = []string{"a", "b"} }, false},
		"another priority": {func(spec *ticket.Spec) { spec.Terms.Priority = 1 }, false},
	} {
		s := asking(2)
		s.Stored.Promised = noon
		c.edit(s.Spec)
		s.pass()
		assert.Equal(t, c.stays, !s.Stored.Promised.IsZero(), name)
		assert.Equal(t, s.Owner.Created, s.Stored.Arrived, name)
	}
}

func TestTheSizeFollowsWhatIsGivenUpAndNotWhatIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		count       int
		holds       ticket.Holding
		size        int
		replacement bool
	}{
		"a node is gone":              {3, ticket.Holding{All: 2, Kept: 2}, 3, true},
		"a node is dead, and is held": {3, ticket.Holding{All: 3, Kept: 2, Lost: 1}, 3, true},
		"an edit rules one out":       {3, ticket.Holding{All: 3, Kept: 2, Dropped: 1}, 2, false},
		"which still runs a job":      {3, ticket.Holding{All: 3, Kept: 2}, 3, false},
		"scaled in, and draining":     {2, ticket.Holding{All: 3, Kept: 2}, 3, false},
		"scaled in, and released":     {2, ticket.Holding{All: 2, Kept: 2}, 2, false},
	} {
		s := asking(3)
		s.get("a", "b", "c")
		s.Holds, s.Spec.Count, s.Spec.Request.Count = c.holds, c.count, c.count-c.holds.Kept
		s.pass()
		assert.Equal(t, c.size, s.Stored.Size, name)
		assert.Equal(t, c.replacement, s.Stored.Request.Replacement, name)
	}
}

func TestAClusterThatCannotAskKeepsItsSizeOnlyWhileItKeepsANode(t *testing.T) {
	for name, silence := range map[string]func(*subject){
		"paused":  func(s *subject) { s.Paused = true },
		"blocked": func(s *subject) { s.Spec.Blocked = true },
	} {
		s := asking(2)
		s.get("a", "b")
		silence(s)
		s.Holds = ticket.Holding{All: 1, Kept: 1}
		assert.Equal(t, 2, s.pass().Ticket.Size, name)
		s.Holds = ticket.Holding{}
		assert.Zero(t, s.pass().Ticket.Size, name)
	}
}

func TestAHolderWithNoTicketGetsOneFromItsNodes(t *testing.T) {
	since := noon.Add(-time.Hour)
	next := ticket.Next(&ticket.Cluster{Now: noon, Spec: &ticket.Spec{Count: 2}, Holds: ticket.Holding{All: 2, Kept: 2, Ready: 2, Since: since}})
	assert.Equal(t, queue.Ticket{Size: 2, Started: since, Available: true}, next.Ticket)
	assert.True(t, next.Changed)
}

func TestMoreTimeIsAskedForAndLessIsTaken(t *testing.T) {
	s := asking(1)
	s.Spec.Terms.Duration.Duration = time.Hour
	s.pass()
	s.get("a")

	s.Spec.Terms.Duration.Duration = 2 * time.Hour
	assert.Equal(t, noon.Add(time.Hour), s.pass().Again)
	assert.Equal(t, &metav1.Duration{Duration: 2 * time.Hour}, s.Stored.Extension)

	s.Spec.Terms.Duration.Duration = time.Minute
	assert.Equal(t, noon.Add(time.Minute), s.pass().Again)
	assert.Nil(t, s.Stored.Extension)
}

func TestAWaiterOfAnEarlierReleaseNeedsQuotaForWhatItLacks(t *testing.T) {
	s := asking(2)
	s.Stored = &queue.Ticket{Size: 2, Started: noon, Arrived: noon.Add(-time.Minute), Request: queue.Request{Count: 2, Replacement: true}}
	s.pass()
	assert.False(t, s.Stored.Request.Replacement)
	assert.Equal(t, noon.Add(-time.Minute), s.Stored.Arrived)
}

func TestNodesThatDrainBesideANewGrantCountInTheSize(t *testing.T) {
	s := asking(2)
	s.get("a", "b")
	s.Holds.Kept, s.Spec.Request.Count = 0, 2
	s.pass()
	s.get("c", "d")
	assert.Equal(t, 4, s.Stored.Size)

	s.Holds.Lost, s.Spec.Request.Count = 1, 1
	assert.True(t, s.pass().Ticket.Request.Replacement)
}
