//go:build e2e

package restore_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// The lab has a network of its own, so these ports are free.
const activeProbes, standbyProbes = "127.0.0.1:8081", "127.0.0.1:8082"

// probe returns nil if a probe answers with the status code.
func probe(t *testing.T, address, path string, want int) error {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		return fmt.Errorf("%s answers %s", path, resp.Status)
	}
	return nil
}

func waitProbe(t *testing.T, address, path string, want int) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint(path, " answers ", want), func() error { return probe(t, address, path, want) })
}

// advance writes until etcd's revision is at least the one given, and returns it.
func advance(t *testing.T, to int) (revision int) {
	t.Helper()
	for revision == 0 || revision < to {
		filler := &corev1.ConfigMap{}
		filler.Namespace, filler.GenerateName = "default", "filler-"
		err := labtest.Client(t).Create(t.Context(), filler)
		require.NoError(t, err)
		revision, err = strconv.Atoi(filler.ResourceVersion)
		require.NoError(t, err)
	}
	return revision
}

// The outage of the first restore also serves to test the probes.
func TestTheOperatorRecoversFromARestoreOfEtcdByItself(t *testing.T) {
	labtest.AddToPool(t)
	link := labtest.NewAPILink(t)
	kubeconfig := "--kubeconfig=" + labtest.Kubeconfig(t, link.Route(labtest.InstallOperator(t)))
	operator := labtest.StartOperator(t, kubeconfig, "--health-probe-bind-address", activeProbes)
	waitProbe(t, activeProbes, "/readyz", http.StatusOK)

	for _, bump := range []int{0, 1000} {
		t.Run(fmt.Sprint("bump ", bump), func(t *testing.T) {
			labtest.ApplyCluster(t, "etl", on(first))
			labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
			labtest.SnapshotEtcd(t)
			// What happens until the operator is back must fall among the revisions that it has seen.
			advance(t, advance(t, 0)+100)
			labtest.ApplyCluster(t, "lost", on(second))
			labtest.WaitPhase(t, "lost", lifecycle.PhaseReady)
			labtest.ApplyCluster(t, "etl", "{nodes: {names: ["+first+", "+third+"]}}")
			labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
			seen := advance(t, 0)

			link.Cut()
			labtest.RestoreEtcd(t, bump)
			job := runJob(t, first)
			labtest.ApplyCluster(t, "later", on(third))
			advance(t, seen+1)
			if bump == 0 {
				waitProbe(t, activeProbes, "/readyz/engine", http.StatusInternalServerError)
				waitProbe(t, activeProbes, "/readyz/resources", http.StatusInternalServerError)
				require.NoError(t, probe(t, activeProbes, "/healthz", http.StatusOK), "a restart would not help")
			}
			link.Restore()

			waitProbe(t, activeProbes, "/readyz", http.StatusOK)
			labtest.WaitPhase(t, "later", lifecycle.PhaseReady)
			labtest.Kubectl(t, "delete", "virtualcluster", "etl", "--wait=false")
			labtest.WaitProblem(t, "etl", "the job", func(p lifecycle.Problem) bool { return strings.Contains(p.Message, job.Name) })
			assert.Equal(t, allocator.Draining, labtest.Record(t, first).State)
			endJob(t, job)
			labtest.DeleteCluster(t, "etl")
			labtest.DeleteCluster(t, "later")
			for _, node := range []string{first, second, third} {
				labtest.WaitState(t, node, allocator.Idle)
			}
		})
	}
	assert.False(t, operator.Exited())

	labtest.Eventually(t, "the operator asks for nothing but its Lease in a second", func() error {
		audit := labtest.StartAudit(t, labtest.OperatorUser)
		time.Sleep(time.Second)
		renews := func(r labtest.Request) bool { return r.Verb == "update" && r.Resource == "leases" }
		if requests := slices.DeleteFunc(audit.Requests(t), renews); len(requests) > 0 {
			return fmt.Errorf("it asked for %v", requests)
		}
		return nil
	})
}

func TestAReplicaThatWaitsForTheLeaseIsReady(t *testing.T) {
	labtest.InstallOperator(t)
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: paddock-operator},
		spec: {holderIdentity: another, leaseDurationSeconds: 3600}}`, labtest.OperatorNamespace))
	defer labtest.Kubectl(t, "delete", "lease", "paddock-operator", "-n", labtest.OperatorNamespace)
	labtest.StartOperator(t, "--leader-elect", "--health-probe-bind-address", standbyProbes)
	waitProbe(t, standbyProbes, "/readyz", http.StatusOK)
	require.NoError(t, probe(t, standbyProbes, "/healthz", http.StatusOK))
}
