package standalone

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
)

func TestATakenNameIsAnErrorUnlessTheCacheIsOnlyBehind(t *testing.T) {
	for owner, want := range map[string]string{"uid": reasonStarting, "somebody-else": reasonError} {
		w := newWorld()
		w.have.services[0].Labels[ownerLabel] = owner
		server := fake.NewClientBuilder().WithObjects(w.have.stop().remove...).Build()
		runner := Runner{cached: fake.NewClientBuilder().Build(), fresh: server, writer: server, saved: expiring.NewExpiring()}

		runner.Reconcile(t.Context(), &w.vc, &w.result)
		condition := meta.FindStatusCondition(w.result.Status.Conditions, v1alpha1.ConditionSparkReady)
		require.NotNil(t, condition)
		assert.Equal(t, want, condition.Reason, condition.Message)
	}
}

func TestAMessageThatAlwaysDiffersIsNotSavedOnEveryPass(t *testing.T) {
	w, calls := newWorld(), 0
	failing := interceptor.Funcs{List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
		calls++
		return fmt.Errorf("connection %d was reset", calls)
	}}
	clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
	runner := Runner{cached: fake.NewClientBuilder().WithInterceptorFuncs(failing).Build(), saved: expiring.NewExpiringWithClock(clock)}
	saves := func() bool {
		result := w.result
		runner.Reconcile(t.Context(), &w.vc, &result)
		w.vc.Status.Status = result.Status
		assert.Equal(t, pollInterval, result.RequeueAfter)
		return result.SaveStatus
	}
	assert.True(t, saves())
	assert.False(t, saves())
	clock.Step(pollInterval)
	assert.True(t, saves())
}

func TestAnothersSecretOfThatNameIsLeftAloneAndNoPodMountsIt(t *testing.T) {
	w := newWorld()
	theirs := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "etl", Name: "etl-spark"}, Data: map[string][]byte{"own": []byte("1")}}
	server := fake.NewClientBuilder().WithObjects(theirs.DeepCopy()).Build()
	runner := Runner{cached: server, fresh: server, writer: server, saved: expiring.NewExpiring()}

	runner.Reconcile(t.Context(), &w.vc, &w.result)
	assert.Contains(t, meta.FindStatusCondition(w.result.Status.Conditions, v1alpha1.ConditionSparkReady).Message, `secrets "etl-spark" already exists`)
	var sets appsv1.StatefulSetList
	require.NoError(t, server.List(t.Context(), &sets))
	assert.Empty(t, sets.Items)

	w.result.Released = true
	runner.Reconcile(t.Context(), &w.vc, &w.result)
	var left corev1.Secret
	require.NoError(t, server.Get(t.Context(), client.ObjectKeyFromObject(theirs), &left))
	assert.Equal(t, theirs.Data, left.Data)
}

func TestTheMasterIsAskedForItsPageAndMayNotRedirect(t *testing.T) {
	var request strings.Builder
	_, err := ask(t.Context(), func(context.Context) (io.ReadWriter, error) {
		return struct {
			io.Reader
			io.Writer
		}{strings.NewReader("HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\n\r\n"), &request}, nil
	})
	assert.ErrorContains(t, err, "status 302")
	assert.Regexp(t, `^GET /json/ HTTP`, request.String())
}
