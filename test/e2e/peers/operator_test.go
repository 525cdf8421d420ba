//go:build e2e

package peers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

func every(*unstructured.Unstructured) bool { return true }

func TestTheOperatorGivesNodesAsKueueDecides(t *testing.T) {
	const team, etl = "research", "research/etl"
	labtest.StartKueue(t)
	labtest.GrantOperator(t, "kueue")
	labtest.AddToPool(t)
	labtest.Namespace(t, team)
	addKueueQueue(t, team, "shared", "pods", flavor{quota: 2})
	applyf(t, "{apiVersion: %s, kind: LocalQueue, metadata: {namespace: %s, name: platform}, spec: {clusterQueue: shared}}", kueueVersion, labtest.OperatorNamespace)
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.StartOperator(t, "--queue=kueue")

	t.Log("a team's cluster is admitted, and grows")
	labtest.ApplyCluster(t, etl, "{queue: shared, preemptible: {notice: 10m}, nodes: {count: 1}}")
	labtest.WaitPhase(t, etl, lifecycle.PhaseReady)
	awaitUsage(t, "shared", "1")
	labtest.Kubectl(t, "scale", "--namespace", team, "tc/etl", "--replicas=2")
	status := labtest.WaitPhase(t, etl, lifecycle.PhaseReady)
	assert.Len(t, status.AssignedNodes, 2)
	awaitUsage(t, "shared", "2")

	t.Log("others wait with Kueue's reason, although two nodes are idle")
	for name, c := range map[string]struct{ spec, reason, message string }{
		"second":          {"queue: platform", reason.OverQuota, "insufficient unused quota for pods"},
		team + "/foreign": {"queue: platform", reason.QueueRefused, "LocalQueue platform doesn't exist"},
		team + "/pushy":   {"queue: shared, priority: 100", reason.NotAdmitted, "priority above 0"},
	} {
		labtest.ApplyCluster(t, name, "{preemptible: {}, nodes: {count: 1}, "+c.spec+"}")
		labtest.WaitProblem(t, name, "why it waits", labtest.Mentions(c.reason, c.message))
		labtest.DeleteCluster(t, name)
	}

	t.Log("a victim's quota comes back only once its nodes are free")
	job := labtest.NewPod(team, "job", labtest.Forever)
	job.Labels, job.Spec.RestartPolicy = map[string]string{"job": "etl"}, corev1.RestartPolicyAlways
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)
	labtest.Kubectl(t, "create", "poddisruptionbudget", "job", "--namespace", team, "--selector=job=etl", "--min-available=1")
	labtest.ApplyCluster(t, "urgent", "{queue: platform, priority: 10, preemptible: {}, nodes: {count: 2}}")
	labtest.WaitProblem(t, etl, "its notice", labtest.Mentions(reason.Preempted))
	labtest.WaitProblem(t, etl, "the job", labtest.Mentions(job.Spec.NodeName, job.Name))
	labtest.Consistently(t, 2*time.Second, "the winner waits", func() error {
		if s := labtest.WaitCluster(t, "urgent", "has a status", func(lifecycle.Status) bool { return true }); len(s.AssignedNodes) > 0 {
			return fmt.Errorf("its status is %+v", s)
		}
		return nil
	})
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.WaitPhase(t, "urgent", lifecycle.PhaseReady)
	labtest.WaitCluster(t, etl, "waits again", func(s lifecycle.Status) bool {
		return s.Phase == lifecycle.PhasePending && s.Queue != nil && s.Queue.Reason == queue.OverQuota
	})

	labtest.DeleteCluster(t, "urgent")
	assert.Len(t, labtest.WaitPhase(t, etl, lifecycle.PhaseReady).AssignedNodes, 2)
	labtest.DeleteCluster(t, etl)
	assert.Empty(t, list(t, kueueVersion, "Workload", every))
	awaitUsage(t, "shared", "0")
	audit.RequireAllowed(t)
}

func TestAClusterFollowsItsPodsThroughKueue(t *testing.T) {
	const name = "elastic"
	labtest.StartKueue(t)
	labtest.GrantOperator(t, "kueue")
	labtest.AddToPool(t)
	addKueueQueue(t, labtest.OperatorNamespace, name, "pods", flavor{quota: 3})
	labtest.StartOperator(t, "--queue=kueue")
	labtest.ApplyCluster(t, name, "{queue: elastic, priority: 7, preemptible: {}, scaleInPolicy: Force, nodes: {count: 0, autoscale: {max: 4}}}")
	status := labtest.WaitPhase(t, name, lifecycle.PhaseReady)

	wholeNode := corev1.ResourceList{corev1.ResourceCPU: *labtest.Nodes(t)[0].Status.Allocatable.Cpu()}
	for i := range 4 {
		job := labtest.NewPod(status.Namespace, fmt.Sprint("job-", i), labtest.Forever)
		job.Spec.RestartPolicy, job.Spec.Containers[0].Resources = corev1.RestartPolicyAlways, corev1.ResourceRequirements{Requests: wholeNode}
		status.Placement.Apply(&job.Spec)
		labtest.Create(t, job)
	}
	labtest.WaitCluster(t, name, "has all of its quota, and waits for more", func(s lifecycle.Status) bool {
		return len(s.AssignedNodes) == 3 && s.Queue != nil && s.Queue.Reason == queue.OverQuota
	})
	awaitUsage(t, name, "3")
	eventually(t, func(c *assert.CollectT) {
		for _, w := range list(t, kueueVersion, "Workload", every) {
			assert.EqualValues(c, 7, w.Object["spec"].(map[string]any)["priority"])
		}
	})
	labtest.DeleteCluster(t, name)
}

// kueueRecipe returns the first manifests of the manual's page on Kueue.
func kueueRecipe(t *testing.T) string {
	manual, err := os.ReadFile(labtest.Path("docs/kueue.md"))
	require.NoError(t, err)
	found := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, found)
	return string(found[1])
}

func TestTheManualsRecipeWorksWithStockKueueAndGatesNoPodOfPaddocks(t *testing.T) {
	labtest.StartKueue(t)
	labtest.GrantOperator(t, "kueue")
	labtest.AddToPool(t)
	node := labtest.Nodes(t)[0].Name
	labtest.PatchNode(t, node, `{"metadata": {"labels": {"gpu": "h100"}}, "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}}`)
	defer labtest.PatchNode(t, node, `{"metadata": {"labels": {"gpu": null}}, "spec": {"taints": null}}`)
	labtest.Apply(t, kueueRecipe(t))
	labtest.StartOperator(t, "--queue=kueue")

	t.Log("the flavor's toleration opens its node to a cluster that lists only another, and reaches the pods")
	labtest.ApplyCluster(t, "gpus", fmt.Sprintf(`{preemptible: {}, nodes: {count: 1, tolerations: [{key: other, operator: Exists}]},
  prePull: {images: [%[1]q]}, warmups: [{name: data, image: %[1]q, command: ["true"], mountPath: /data}]}`, labtest.Busybox()))
	status := labtest.WaitPhase(t, "gpus", lifecycle.PhaseReady)
	assert.Equal(t, []string{node}, status.AssignedNodes)
	job := labtest.NewPod(status.Namespace, "job", "true")
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodSucceeded)
	workloads := list(t, kueueVersion, "Workload", every)
	require.Len(t, workloads, 1)
	assert.Regexp(t, "^gpus-.*-1$", workloads[0].GetName(), "it was not made again for the toleration")

	t.Log("Kueue would gate the operator if the LocalQueue had the name default")
	gatesIn := func(namespace string) []corev1.PodSchedulingGate {
		pod := labtest.NewPod(namespace, "operator", "true")
		require.NoError(t, labtest.Client(t).Create(t.Context(), pod, client.DryRunAll))
		return pod.Spec.SchedulingGates
	}
	applyf(t, "{apiVersion: %s, kind: LocalQueue, metadata: {namespace: %s, name: default}, spec: {clusterQueue: nodes}}", kueueVersion, status.Namespace)
	eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, gatesIn(status.Namespace)) })
	assert.Empty(t, gatesIn(labtest.OperatorNamespace))

	labtest.DeleteCluster(t, "gpus")
	labtest.WaitState(t, node, allocator.Idle)
	assert.Empty(t, list(t, kueueVersion, "Workload", every))
	labtest.Kubectl(t, "delete", "localqueue", "paddock", "--namespace", labtest.OperatorNamespace)
}

func TestPlacedPodsHaveThePullSecretsUnderAnAccountThatIsNotPaddocks(t *testing.T) {
	const tenant = "private"
	labtest.AddToPool(t)
	labtest.Namespace(t, tenant)
	labtest.Kubectl(t, "patch", "serviceaccount", "default", "--namespace", tenant, "-p", `{"imagePullSecrets": [{"name": "of-default"}]}`)
	applyf(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: theirs}}", tenant)
	labtest.StartOperator(t)
	labtest.ApplyCluster(t, tenant, "{namespace: private, serviceAccountName: theirs, nodes: {count: 1}, prePull: {pullSecrets: [of-spec]}}")
	secretsUnder := func(account string) (names []string) {
		pod := labtest.NewPod(tenant, "job", "true")
		pod.Spec.ServiceAccountName = account
		labtest.WaitPhase(t, tenant, lifecycle.PhaseReady).Placement.Apply(&pod.Spec)
		require.NoError(t, labtest.Client(t).Create(t.Context(), pod, client.DryRunAll))
		for _, secret := range pod.Spec.ImagePullSecrets {
			names = append(names, secret.Name)
		}
		return names
	}
	require.Equal(t, []string{"of-spec", "of-default"}, secretsUnder(""))

	applyf(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: loader}, imagePullSecrets: [{name: of-loader}]}", tenant)
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, []string{"of-loader", "of-spec", "of-default"}, secretsUnder("loader"))
	})
	labtest.DeleteCluster(t, tenant)
}

func TestAnEmptyPoolGrowsAndEmptiesWhileTheOperatorIsKilled(t *testing.T) {
	const pool = "example.com/pool"
	labtest.StartKarpenter(t)
	labtest.GrantOperator(t, "karpenter")
	template := filepath.Join(t.TempDir(), "nodeclaim.yaml")
	require.NoError(t, os.WriteFile(template, []byte(nodeClaim), 0o600))
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	operators := newKiller(t, "--queue=builtin", "--pool="+pool, "--tolerations=example.com/gpu",
		"--karpenter-nodeclaim="+template, "--provision-max=8", "--provision-idle=1s")
	machines := func() (nodes []string, claims int) {
		var joined corev1.NodeList
		require.NoError(t, labtest.Client(t).List(t.Context(), &joined, client.HasLabels{pool}))
		for _, node := range joined.Items {
			nodes = append(nodes, node.Name)
		}
		return nodes, len(list(t, "karpenter.sh/v1", "NodeClaim", every))
	}

	bought, returned := countNodeClaims(t)

	var held []string
	for _, count := range []int{2, 3} {
		labtest.ApplyCluster(t, "train", fmt.Sprintf("{nodes: {count: %d}}", count))
		operators.runUntil(fmt.Sprint("the cluster has ", count, " nodes"), func() error {
			got := labtest.Kubectl(t, "get", "vc/train", "-o", "jsonpath={.status.phase} {.status.readyNodes}")
			if got != fmt.Sprint("Ready ", count) {
				return errors.New("it is " + got)
			}
			return nil
		})
		nodes, claims := machines()
		assert.Equal(t, count, claims)
		assert.ElementsMatch(t, nodes, labtest.WaitPhase(t, "train", lifecycle.PhaseReady).AssignedNodes)
		assert.Subset(t, nodes, held, "no claimed machine is retired")
		held = nodes
	}

	require.NoError(t, labtest.Client(t).Delete(t.Context(), labtest.Cluster("train")))
	operators.runUntil("the pool is empty", func() error {
		nodes, claims := machines()
		clusters := list(t, "paddock.dev/v1alpha1", "VirtualCluster", every)
		if len(nodes)+claims+len(clusters) > 0 {
			return fmt.Errorf("there are the nodes %v, %d NodeClaims and %d clusters", nodes, claims, len(clusters))
		}
		return nil
	})
	labtest.Eventually(t, "the watch has seen the last machine go", func() error {
		if gone, all := returned.Load(), bought.Load(); gone < 3 || gone != all {
			return fmt.Errorf("it has seen %d of %d go", gone, all)
		}
		return nil
	})
	assert.EqualValues(t, 3, bought.Load())
	assert.Empty(t, list(t, "paddock.dev/v1alpha1", "Ticket", every))
	audit.RequireAllowed(t)
}

func TestAMachineIsOnItsWayUntilKarpenterHasInitializedIt(t *testing.T) {
	const pool, driver = "example.com/pool", "example.com/driver"
	labtest.StartKarpenter(t)
	labtest.GrantOperator(t, "karpenter")
	// Neither side lists a toleration, so the start-up taint alone would keep no cluster away.
	slow := strings.Replace(nodeClaim, `taints: [{key: example.com/gpu, value: "true",`, "startupTaints: [{key: "+driver+",", 1)
	template := filepath.Join(t.TempDir(), "nodeclaim.yaml")
	require.NoError(t, os.WriteFile(template, []byte(slow+"  resources: {requests: {example.com/gpu: 8}}"), 0o600))
	labtest.StartOperator(t, "--queue=builtin", "--pool="+pool, "--karpenter-nodeclaim="+template, "--provision-max=8", "--provision-idle=1s")
	bought, _ := countNodeClaims(t)

	labtest.ApplyCluster(t, "train", "{nodes: {count: 1}}")
	labtest.WaitProblem(t, "train", "the taint", labtest.Mentions(reason.Provisioning, "StartupTaintsExist"))
	node := labtest.Kubectl(t, "get", "nodes", "--selector="+pool, "-o", "jsonpath={.items[0].metadata.name}")
	setGPUs := func(count string) {
		labtest.Kubectl(t, "patch", "node", node, "--subresource=status", "-p",
			fmt.Sprintf(`{"status": {"capacity": {"example.com/gpu": %[1]q}, "allocatable": {"example.com/gpu": %[1]q}}}`, count))
	}
	leftAlone := func() error {
		if record := labtest.Record(t, node); record.State != allocator.Idle || !record.EmptySince.IsZero() || bought.Load() != 1 {
			return fmt.Errorf("%d were bought, and its record is %+v", bought.Load(), record)
		}
		return nil
	}
	labtest.Consistently(t, 2*time.Second, "a machine with a start-up taint is left alone", leftAlone)

	setGPUs("0")
	labtest.Kubectl(t, "taint", "node", node, driver+"-")
	labtest.WaitProblem(t, "train", "the GPUs", labtest.Mentions(reason.Provisioning, "ResourceNotRegistered"))
	labtest.Consistently(t, 2*time.Second, "a machine without its GPUs is left alone", leftAlone)

	setGPUs("8")
	assert.Equal(t, []string{node}, labtest.WaitPhase(t, "train", lifecycle.PhaseReady).AssignedNodes)
	assert.EqualValues(t, 1, bought.Load())
	labtest.DeleteCluster(t, "train")
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, list(t, "karpenter.sh/v1", "NodeClaim", every)) })
}

// countNodeClaims watches them come and go. The audit log would miss one whose request was cut off after it was stored.
func countNodeClaims(t *testing.T) (added, deleted *atomic.Int32) {
	added, deleted = new(atomic.Int32), new(atomic.Int32)
	claims := &unstructured.UnstructuredList{}
	claims.SetAPIVersion("karpenter.sh/v1")
	claims.SetKind("NodeClaimList")
	require.NoError(t, labtest.Client(t).List(t.Context(), claims))
	events, err := labtest.Client(t).Watch(t.Context(), claims, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: claims.GetResourceVersion()}})
	require.NoError(t, err)
	t.Cleanup(events.Stop)
	go func() {
		for event := range events.ResultChan() {
			switch event.Type {
			case watch.Added:
				added.Add(1)
			case watch.Deleted:
				deleted.Add(1)
			default:
			}
		}
	}()
	return added, deleted
}
