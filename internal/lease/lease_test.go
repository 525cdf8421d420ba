package lease

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	goruntime "runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

// process is a candidate that leads until it is stopped or loses the Lease.
type process struct {
	leading, ended chan struct{}
	stop           func()
}

func start(t *testing.T, api *fake.Clientset) *process {
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{leading: make(chan struct{}), ended: make(chan struct{})}
	p.stop = func() { cancel(); <-p.ended }
	t.Cleanup(p.stop)
	go func() {
		defer close(p.ended)
		Candidate{Client: api.CoordinationV1(), Lease: types.NamespacedName{Namespace: "ns", Name: "turn"}}.Run(ctx, func(ctx context.Context) {
			close(p.leading)
			<-ctx.Done()
		})
	}()
	synctest.Wait()
	return p
}

func isClosed(c chan struct{}) bool {
	synctest.Wait()
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func heldBy(holder string) *coordinationv1.Lease {
	seconds := int32(duration.Seconds())
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "turn"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: &seconds, RenewTime: &metav1.MicroTime{Time: time.Now()}},
	}
}

// refuse answers a verb with an error, until the function that it returns is called.
func refuse(api *fake.Clientset, verb string, err error) (mend func()) {
	var mu sync.Mutex
	api.PrependReactor(verb, "leases", func(k8stesting.Action) (bool, runtime.Object, error) {
		mu.Lock()
		defer mu.Unlock()
		return err != nil, nil, err
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		err = nil
	}
}

func TestOneLeadsAtATimeAndLeavesTheLeaseFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset()
		first, second := start(t, api), start(t, api)
		time.Sleep(time.Minute)
		require.True(t, isClosed(first.leading))
		require.False(t, isClosed(second.leading))

		second.stop()
		first.stop()
		assert.True(t, isClosed(start(t, api).leading), "with no time gone by")
	})
}

func TestALeaderThatCannotRenewStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset()
		refuse(api, "update", errors.New("an outage"))
		p := start(t, api)
		require.True(t, isClosed(p.leading))
		time.Sleep(duration)
		assert.True(t, isClosed(p.ended))
	})
}

func TestOnlyAHolderThatIsKnownToHaveDiedIsNotWaitedFor(t *testing.T) {
	canTell := goruntime.GOOS == "linux" // No other system names its table of processes.
	ended := exec.CommandContext(t.Context(), "true")
	require.NoError(t, ended.Run())
	for holder, isFree := range map[string]bool{
		fmt.Sprintf("my_host_%d_%s_x", ended.Process.Pid, processTable()): canTell,
		fmt.Sprintf("host_%d_%s_x", os.Getpid(), processTable()):          false,
		fmt.Sprintf("host_%d_elsewhere_x", ended.Process.Pid):             false,
		fmt.Sprintf("host_%d__x", ended.Process.Pid):                      false,
		"pod_5f0c7a1e": false,
	} {
		synctest.Test(t, func(t *testing.T) {
			lease := heldBy(holder)
			assert.Equal(t, isFree, Holder(lease) == "", holder)
			p := start(t, fake.NewClientset(lease))
			assert.Equal(t, isFree, isClosed(p.leading), holder)

			time.Sleep(2 * duration)
			assert.Empty(t, Holder(lease))
			assert.True(t, isClosed(p.leading), holder)
		})
	}
}

func TestAProcessWithNoRightToTheLeaseLeadsAndAsksOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset()
		refuse(api, "*", apierrors.NewForbidden(coordinationv1.Resource("leases"), "turn", errors.New("no right")))
		p := start(t, api)
		time.Sleep(time.Minute)
		assert.True(t, isClosed(p.leading))
		assert.False(t, isClosed(p.ended))
		assert.Len(t, api.Actions(), 1)
	})
}

func TestALeaderTakesTheLeaseOnceItsNamespaceExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewClientset()
		createNamespace := refuse(api, "create", apierrors.NewNotFound(coordinationv1.Resource("namespaces"), "ns"))
		first := start(t, api)
		require.True(t, isClosed(first.leading))

		createNamespace()
		time.Sleep(time.Minute)
		assert.False(t, isClosed(first.ended))
		assert.False(t, isClosed(start(t, api).leading))
	})
}
