package kubeengine

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var outage = roundTripper(func(*http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED })

// unconnected returns an engine whose server is down. With k it has that for its backends.
func unconnected(t *testing.T, k *fake.Kubernetes) *Engine {
	opts := Options{Lifecycle: lifecycle.Options{Manager: "test"}}
	if k != nil {
		opts.Backends = func(_ *kube.Client, b *lifecycle.Backends) error {
			b.Store, b.Isolator, b.Drainer, b.Workspace, b.Reporter = k.Store(), k.Isolator(), k.Drainer(), k.Workspace(), k.Reporter()
			b.Images, b.Caches, b.Volumes, b.Checkers["pod"] = k.Images(), k.Caches(), k.Volumes(), k.Checker()
			return nil
		}
	}
	e, err := New(&rest.Config{Host: "http://in-memory.invalid", Transport: outage}, opts)
	require.NoError(t, err)
	return e
}

func passOver(t *testing.T, e *Engine, name string) error {
	_, err := e.Reconcile(t.Context(), lifecycle.Cluster{
		Owner: paddock.Owner{Name: name, UID: types.UID(name)}, Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Count: new(int32)}},
	})
	return err
}

func TestAnOutageEndsReadinessButNeverLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := unconnected(t, nil)
		time.Sleep(time.Hour)
		require.NoError(t, errors.Join(e.Ready(nil), e.Live(nil)), "a replica that waits for the lease")

		go func() { assert.NoError(t, e.Start(t.Context())) }()
		go func() {
			for t.Context().Err() == nil {
				assert.Error(t, passOver(t, e, "etl"))
			}
		}()
		for range 60 {
			time.Sleep(time.Minute)
			require.ErrorContains(t, e.Ready(nil), "the pool's settings")
			require.NoError(t, e.Live(nil))
		}
	})
}

func TestPassesThatKeepFailingEndReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := fake.New(fake.Options{})
		e := unconnected(t, k)
		require.NoError(t, errors.Join(passOver(t, e, "a"), passOver(t, e, "b")))
		mend := k.Inject(fake.Fault{Call: "Store.List", Err: errors.New("no database")})

		require.Error(t, passOver(t, e, "a"))
		time.Sleep(2 * failureTolerance)
		require.NoError(t, e.Ready(nil), "one cluster's trouble")
		require.Error(t, passOver(t, e, "b"))
		require.ErrorContains(t, e.Ready(nil), "no database")
		require.NoError(t, e.Live(nil))

		mend()
		require.NoError(t, passOver(t, e, "a"))
		require.NoError(t, e.Ready(nil))
	})
}

func TestAFailingPoolPassEndsReadinessUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := fake.New(fake.Options{})
		e := unconnected(t, k)
		mend := k.Inject(fake.Fault{Call: "Store.List"})
		go func() { assert.NoError(t, e.Start(t.Context())) }()
		time.Sleep(failureTolerance / 2)
		require.NoError(t, e.Ready(nil))
		time.Sleep(failureTolerance)
		require.ErrorContains(t, e.Ready(nil), "over the pool")
		mend()
		time.Sleep(2 * maxRetry)
		require.NoError(t, e.Ready(nil))
	})
}

func TestAMonitoredReconcilerCountsWhenItFailsOrHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := unconnected(t, fake.New(fake.Options{}))
		outcome := make(chan error, 1)
		r := e.Monitor(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, errors.Join(passOver(t, e, "etl"), <-outcome)
		}))
		pass := func() {
			_, _ = r.Reconcile(t.Context(), reconcile.Request{NamespacedName: types.NamespacedName{Name: "etl"}})
		}

		outcome <- errors.New("the status is forbidden")
		pass()
		time.Sleep(2 * failureTolerance)
		require.ErrorContains(t, e.Ready(nil), "the status is forbidden")

		go pass()
		time.Sleep(slowPass + time.Second)
		require.ErrorContains(t, e.Ready(nil), "a pass over etl has run for 2m1s")
		require.NoError(t, e.Live(nil))
		time.Sleep(deadPass)
		require.ErrorContains(t, e.Live(nil), "a pass over etl")

		outcome <- nil
		synctest.Wait()
		require.NoError(t, errors.Join(e.Ready(nil), e.Live(nil)))
	})
}

func TestAnInformersWatchFailsUnlessItRanItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var informers Informers
		req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/v1/pods?watch=true&timeoutSeconds=300", nil)
		watchFor := func(lasts time.Duration) error {
			body, server := io.Pipe()
			time.AfterFunc(lasts, func() { _ = server.Close() })
			resp, err := informers.Wrap(roundTripper(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
			})).RoundTrip(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			_, err = io.ReadAll(resp.Body)
			return err
		}

		require.NoError(t, watchFor(300*time.Second))
		assert.False(t, informers.behind())
		require.ErrorIs(t, watchFor(time.Minute), errGap)
		assert.True(t, informers.behind())
		require.NoError(t, informers.Ready(nil), "a short break")
		time.Sleep(time.Minute)
		_, err := informers.Wrap(outage).RoundTrip(req) //nolint:bodyclose // There is no response.
		require.ErrorIs(t, err, errGap)
		assert.False(t, utilnet.IsConnectionRefused(err), "client-go would resume")
		require.EqualError(t, informers.Ready(nil), "the watch of /api/v1/pods has been broken for 1m0s")

		time.AfterFunc(time.Second, func() { assert.True(t, informers.behind(), "its list may still be on its way") })
		require.NoError(t, watchFor(300*time.Second))
		require.NoError(t, informers.Ready(nil))
		assert.False(t, informers.behind())
	})
}
