package v1alpha1

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	queuev1alpha1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
)

func onlyItem[T any](t *testing.T, spec string) T {
	t.Helper()
	var list struct{ Items []T }
	require.NoError(t, json.Unmarshal([]byte(`{"items": [{"metadata": {"name": "a"}, "spec": `+spec+`}]}`), &list))
	require.Len(t, list.Items, 1)
	return list.Items[0]
}

func TestATypedClientReadsDaysAndWeeks(t *testing.T) {
	const week = 7 * 24 * time.Hour
	const spec = `{"ttl": "1w", "warmups": [{"name": "7d", "keep": "7d"}], "spark": {"keep": "1d12h", "version": "4"}}`
	cluster := onlyItem[VirtualCluster](t, spec)
	assert.Equal(t, "a", cluster.Name)
	assert.Equal(t, week, cluster.Spec.TTL.Duration)
	require.Len(t, cluster.Spec.Warmups, 1)
	assert.Equal(t, "7d", cluster.Spec.Warmups[0].Name)
	assert.Equal(t, week, cluster.Spec.Warmups[0].Keep.Duration)
	assert.Equal(t, 36*time.Hour, cluster.Spec.Spark.Keep.Duration)
	assert.Equal(t, "4", cluster.Spec.Spark.Version)

	assert.Equal(t, cluster.Spec, onlyItem[TenantCluster](t, spec).Spec)
	assert.Equal(t, week, onlyItem[ActiveCheck](t, `{"every": "1w"}`).Spec.Every.Duration)
	assert.Equal(t, week, onlyItem[queuev1alpha1.Queue](t, `{"maxDuration": "7d"}`).Spec.MaxDuration.Duration)
}

func TestATypedClientIsToldWhichValueDoesNotFit(t *testing.T) {
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"spec": {"ttl": "1y"}}`), new(VirtualCluster)), `spec.ttl: Invalid value: "1y" cannot be read`)
}
