package standalone

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/paddock/paddock/examples/internal/v1alpha1"
)

func TestATakenNameIsAnErrorUnlessTheCacheIsOnlyBehind(t *testing.T) {
	for owner, want := range map[string]string{"uid": reasonStarting, "somebody-else": reasonError} {
		w := newWorld()
		w.have.sets[1].Labels[ownerLabel] = owner
		server := fake.NewClientBuilder().WithObjects(&w.have.services[0], &w.have.sets[0], &w.have.sets[1]).Build()
		runner := Runner{cached: fake.NewClientBuilder().Build(), fresh: server, writer: server}

		runner.Reconcile(t.Context(), &w.vc, &w.result)
		condition := meta.FindStatusCondition(w.result.Status.Conditions, v1alpha1.ConditionSparkReady)
		require.NotNil(t, condition)
		assert.Equal(t, want, condition.Reason, condition.Message)
	}
}
