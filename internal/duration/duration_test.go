package duration

import (
	"flag"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const day = 24 * time.Hour

func TestDaysAndWeeksMixWithGosUnits(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7d": 7 * day, "1w": 7 * day, "1d12h": 36 * time.Hour, "2w3d4h5m6s": 17*day + 4*time.Hour + 5*time.Minute + 6*time.Second,
		"1.5d": 36 * time.Hour, "0.1d": 144 * time.Minute, "30m1d": day + 30*time.Minute, "-1d": -day,
		"0": 0, "0d": 0, "250ms": 250 * time.Millisecond, "168h0m0s": 7 * day,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAnythingElseIsToldTheSpelling(t *testing.T) {
	for _, text := range []string{"", "7", "d", "7D", "7 d", "7days", "1wk", "1y", "1mo", "P7D", "1d 12h", "1,5d", "1.2.3d", "1dh", "1ds", "1d-2h", "99999w"} {
		_, err := Parse(text)
		assert.EqualError(t, err, Remedy, text)
	}
}

func TestAFlagTakesDays(t *testing.T) {
	var keep time.Duration
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Var(Flag(&keep, time.Hour), "keep", "")
	require.ErrorContains(t, set.Parse([]string{"--keep=2days"}), Remedy)
	assert.Equal(t, time.Hour, keep)
	require.NoError(t, set.Parse([]string{"--keep=2d"}))
	assert.Equal(t, 2*day, keep)
}
