//go:build e2e

package peers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/allocator/usage/kubeusage"
	"github.com/paddock/paddock/allocator/usage/usagetest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

func startUsage(t *testing.T, config *rest.Config, namespace, pool string) *kubeusage.Store {
	return start(t, config, func(c *kube.Client) (*kubeusage.Store, error) {
		return kubeusage.New(c, kubeusage.Options{Pool: pool, Namespace: namespace})
	})
}

func usageNamespace(t *testing.T) (string, *rest.Config) {
	namespace := conformance.Name()
	labtest.Namespace(t, namespace)
	return namespace, account(t, namespace, kubeusage.Rules())
}

type usageHarness struct{}

func (usageHarness) NewStores(t *testing.T) (store, peer usage.Store) {
	namespace, config := usageNamespace(t)
	return startUsage(t, config, namespace, "pool"), startUsage(t, config, namespace, "pool")
}

func TestTheStoreOfUsageConforms(t *testing.T) {
	t.Parallel()
	usagetest.Run(t, usageHarness{})
}

func TestANewPoolGoesOnWhereTheOldOneEnded(t *testing.T) {
	t.Parallel()
	namespace, config := usageNamespace(t)
	day := usage.Day{Date: time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC), Totals: []usage.Total{{NodeSeconds: 5}}}
	old, end := startUsage(t, config, namespace, "old"), day.Date.Add(25*time.Hour)
	require.NoError(t, old.Write(t.Context(), usage.Ledger{At: end, Days: []usage.Day{day}}))
	require.NoError(t, old.Archive(t.Context(), day))

	next := startUsage(t, config, namespace, "new")
	first, err := next.Read(t.Context())
	require.NoError(t, err)
	assert.Equal(t, usage.Ledger{At: end}, first)
	history, err := next.History(t.Context(), day.Date)
	require.NoError(t, err)
	day.Foreign = true
	assert.Equal(t, []usage.Day{day}, history)
}

func TestUsageThatMayNotBeReadIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	_, config := usageNamespace(t)
	_, err := startUsage(t, config, kube.DefaultNamespace, "pool").Read(t.Context())
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	assert.Contains(t, refused.Message, `cannot list resource "configmaps"`)
}
