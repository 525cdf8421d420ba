package labtest

import (
	"context"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var startKueue, startKarpenter = runOnce("test/lab/kueue"), runOnce("test/lab/karpenter")

// runOnce runs a script in a process group of its own, in which what it starts goes on, and returns that group.
func runOnce(script string) func() (group int, err error) {
	return sync.OnceValues(func() (int, error) {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, Path(script))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if out, err := cmd.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return cmd.Process.Pid, nil
	})
}

// StartKueue starts Kueue with its stock CRDs, configuration and webhooks, unless it
// runs already. It ends with the lab, so each test makes queues and flavors of its own.
func StartKueue(t testing.TB) {
	t.Helper()
	_, err := startKueue()
	require.NoError(t, err)
}

// StopKueue ends what [StartKueue] has started, until that is called again.
func StopKueue(t testing.TB) {
	t.Helper()
	group, err := startKueue()
	require.NoError(t, err)
	// Without Kueue, its webhooks would refuse every pod.
	Kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "kueue")
	require.NoError(t, syscall.Kill(-group, syscall.SIGKILL))
	startKueue = runOnce("test/lab/kueue")
}

// StartKarpenter starts Karpenter with its CRDs, unless it runs already. It ends with the lab, which
// needs [Options.Simulated]. Its one node class is the KWOKNodeClass "default" of karpenter.kwok.sh.
// A NodeClaim's Node turns ready if it has the label lab/simulated=true.
func StartKarpenter(t testing.TB) {
	t.Helper()
	_, err := startKarpenter()
	require.NoError(t, err)
}
