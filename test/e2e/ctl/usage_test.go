//go:build e2e

package ctl

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUsageIsCountedWithNoOperator(t *testing.T) {
	setUp(t)
	began := time.Now()
	namespace := up(t, manifest("billed", "{nodes: {count: 2}}")).Namespace
	wasReady := time.Now()
	billed := func() (seconds float64) {
		var rows []struct {
			Namespace   string
			NodeSeconds float64
		}
		require.NoError(t, json.Unmarshal([]byte(succeeds(t, "", "usage", "--since", "1d", "-o", "json")), &rows))
		for _, row := range rows {
			if row.Namespace == namespace {
				seconds += row.NodeSeconds
			}
		}
		return seconds
	}
	running := billed()
	assert.Greater(t, billed(), running, "the report has the use up to now")

	atLeast := time.Since(wasReady)
	succeeds(t, "", "release", "billed")
	atMost, final := time.Since(began), billed()
	assert.Greater(t, final, 2*atLeast.Seconds())
	assert.Less(t, final, 2*atMost.Seconds())
	assert.InDelta(t, final, billed(), 0, "the count has stopped")

	assert.Contains(t, fails(t, "", "usage", "-o", "xml"), "give csv, json or yaml")
	assert.Contains(t, fails(t, "", "usage", "--since", "-1d"), "--since")
	assertNothingIsLeft(t)
}
