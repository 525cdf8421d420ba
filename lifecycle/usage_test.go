package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func meteredSite(t *testing.T, nodes int) *site {
	s := queuedSite(t, nodes)
	s.backends.Usage = s.Usage()
	s.restart()
	return s
}

// wantBill compares the node-hours that an engine with no memory reports.
func (s *site) wantBill(hours float64) {
	s.t.Helper()
	engine, err := lifecycle.New(s.backends, s.opts)
	require.NoError(s.t, err)
	days, err := engine.Usage(s.t.Context(), time.Time{})
	require.NoError(s.t, err)
	seconds := 0.0
	for _, total := range usage.Sum(days) {
		seconds += total.NodeSeconds
	}
	assert.InDelta(s.t, hours*3600, seconds, 0.5)
}

func (s *site) ledger() usage.Ledger {
	l, err := s.Usage().Read(s.t.Context())
	require.NoError(s.t, err)
	return l
}

func TestUsageIsWrittenOnlyOnAChangeOrWhenADayEnds(t *testing.T) {
	s := meteredSite(t, 2)
	s.ready("train", counted(2))
	s.wait(time.Minute)
	s.wantNoWritesFor(59 * time.Minute)
	s.wantBill(2)

	s.Advance(20*24*time.Hour - time.Hour)
	s.restart()
	s.wait(time.Minute)
	assert.Empty(t, s.ledger().Closed())
	archived, err := s.Usage().History(t.Context(), time.Time{})
	require.NoError(t, err)
	assert.Len(t, archived, 20)
	s.wantNoWritesFor(59 * time.Minute)
	s.wantBill(2 * (20*24 + 1))
}

func TestClaimsShareAWriteOfTheLedger(t *testing.T) {
	s := meteredSite(t, 8)
	for i := range 8 {
		s.ready(fmt.Sprint("c", i), counted(1))
	}
	s.wait(time.Minute)
	assert.Equal(t, "1", s.ledger().Version)
	assert.Len(t, s.ledger().Held, 8)
	assert.Len(t, s.pool.Usage.Recent(), 8)
}

type neverLeads struct{}

func (neverLeads) Term(context.Context) (int64, error) { return 0, nil }

func TestAManagerThatDoesNotScheduleStoresWhatItReleases(t *testing.T) {
	s := meteredSite(t, 2)
	c := s.ready("train", counted(2))
	require.Zero(t, s.ledger(), "the program has ended before it stored the claims")
	s.backends.Lease = neverLeads{}
	s.restart()
	s.Advance(3 * time.Hour)
	c.delete()
	s.settle()
	require.True(t, c.gone)
	s.Advance(5 * time.Hour)
	s.wantBill(6)
}

func TestALedgerThatFailsStopsNothingAndLosesNothing(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"no write": {Call: "Usage.Write", Err: errors.New("the cause")},
		"no read":  {Call: "Usage.Read", Err: errors.New("the cause")},
		"refused":  {Call: "Usage.Write", Err: &paddock.RefusedError{Message: "the cause"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := meteredSite(t, 1)
			mend := s.Inject(fault)
			first := s.ready("first", counted(1))
			s.wait(time.Hour)
			s.wantProblem(s.pool.Problems, "UsageNotStored", "the cause")
			first.delete()
			second := s.ready("second", counted(1))
			s.wait(time.Hour)
			second.delete()
			s.wait(time.Hour)

			mend()
			s.wait(time.Minute)
			assert.Empty(t, s.pool.Problems)
			s.wantBill(2)
		})
	}
}

func TestATicketWaitsUntilItsUseIsStored(t *testing.T) {
	s := meteredSite(t, 1)
	c := s.ready("train", counted(1))
	s.wait(time.Hour)
	mend := s.Inject(fake.Fault{Call: "Usage.Write", Err: errors.New("the cause")})
	c.delete()
	s.wait(3 * time.Second)
	s.wantClean("n1")
	assert.False(t, c.gone)
	s.wantProblem(c.Status.Problems, "store its usage first", "the cause")

	mend()
	s.wait(time.Minute)
	assert.True(t, c.gone)
	s.wantBill(1)
}
