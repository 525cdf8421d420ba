//go:build e2e

// Package upgrade_test hands what the released operator made to today's.
package upgrade_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// releases are the commits from which an upgrade must work.
var releases = []release{
	{commit: "fc0b1a0b064df37e53ac5ece9334ab7f0e3b3dc5"},
	{commit: "0cbcc0363bdcff75bfe661820d9c50f07dfd2732", keepsCaches: true, hasQueue: true},
}

type release struct {
	commit      string
	keepsCaches bool
	hasQueue    bool
}

const builtinQueue = "--queue=builtin"

// platform is a release as it was set up.
type platform struct {
	release
	queueOn bool
}

// platforms has each release with its queue off and, if it has one, on.
func platforms() (all []platform) {
	for _, r := range releases {
		all = append(all, platform{release: r})
		if r.hasQueue {
			all = append(all, platform{release: r, queueOn: true})
		}
	}
	return all
}

func (p platform) String() string {
	if p.queueOn {
		return p.name() + " with its queue on"
	}
	return p.name()
}

// run starts an operator with the platform's flags.
func (p platform) run(t *testing.T, binary string) *labtest.Process {
	t.Helper()
	if p.queueOn {
		return run(t, binary, builtinQueue)
	}
	return run(t, binary)
}

// runReleased puts the release's CRDs and rights in place, and starts its operator.
func (p platform) runReleased(t *testing.T) *labtest.Process {
	t.Helper()
	todays, err := filepath.Glob(labtest.Path("examples/operator/config/crd/*.yaml"))
	require.NoError(t, err)
	for _, definition := range todays {
		if _, err := os.Stat(filepath.Join(p.path("config"), "crd", filepath.Base(definition))); os.IsNotExist(err) {
			labtest.Kubectl(t, "delete", "--ignore-not-found", "-f", definition)
		}
	}
	install(t, p.path("config"))
	return p.run(t, p.path("operator"))
}

func installTodays(t *testing.T) {
	t.Helper()
	install(t, labtest.Path("examples/operator/config"))
}

func (r release) name() string { return r.commit[:7] }

// path returns that of its operator or its manifests.
func (r release) path(name string) string {
	return filepath.Join(labtest.Binary("released-"+r.name()), name)
}

func TestMain(m *testing.M) {
	opts := labtest.Options{Nodes: 2, Simulated: 3, Build: []string{labtest.OperatorPackage}}
	for _, r := range releases {
		opts.Before = append(opts.Before, []string{labtest.Path("test/e2e/upgrade/build"), r.commit, r.path("")})
	}
	labtest.Main(m, opts)
}

func install(t *testing.T, config string) {
	t.Helper()
	labtest.Kubectl(t, "apply", "--server-side", "--force-conflicts", "-f", config+"/namespace.yaml", "-f", config+"/crd", "-f", config+"/rbac")
	labtest.Kubectl(t, "wait", "--for", "condition=Established", "--timeout", labtest.Patience.String(), "-f", config+"/crd")
	labtest.Namespace(t, labtest.OperatorNamespace)
}

func run(t *testing.T, binary string, flags ...string) *labtest.Process {
	t.Helper()
	labtest.ForgetOperator(t)
	kubeconfig := labtest.Kubeconfig(t, labtest.ConfigFor(t, labtest.OperatorNamespace, labtest.OperatorAccount))
	return labtest.Start(t, binary, append([]string{"--kubeconfig", kubeconfig, "--helper-image", labtest.Busybox(), "--guard"}, flags...)...)
}

func records(t *testing.T) map[string]allocator.Record {
	t.Helper()
	all := map[string]allocator.Record{}
	for _, node := range labtest.Nodes(t) {
		all[node.Name] = labtest.Record(t, node.Name)
	}
	return all
}

// warmup notes each of its runs in its cache.
func warmup(name, says, more string) string {
	return fmt.Sprintf(`{name: %s, image: %q, mountPath: /%[1]s, runAsUser: 1000, %[4]s command: [sh, -c, "echo %[3]s >>/%[1]s/runs"]}`, name, labtest.Busybox(), says, more)
}

// prepared is the part of a spec with a step of each kind.
func prepared() string {
	return fmt.Sprintf(`checks: [sound], prePull: {images: [%q]}, warmups: [%s, %s]`, labtest.Busybox(), warmup("models", "ran", ""), warmup("data", "ran", ""))
}

// populate returns a job that runs on node-1, once node-2 is quarantined and the operator is at rest.
func populate(t *testing.T) *corev1.Pod {
	t.Helper()
	// Without an interval, a check that has failed would soon be due again.
	for name, exit := range map[string]int{"sound": 0, "faulty": 1} {
		labtest.Apply(t, fmt.Sprintf(`{apiVersion: paddock.dev/v1alpha1, kind: ActiveCheck, metadata: {name: %s},
			spec: {pod: {image: %q, command: [sh, -c, "exit %d"]},
			when: [BeforeOpen], every: 99999h, reactions: {setCondition: true, quarantine: true}}}`, name, labtest.Busybox(), exit))
	}
	labtest.ApplyCluster(t, "etl", "{nodes: {names: [node-1]}, "+prepared()+"}")
	labtest.ApplyCluster(t, "wide", `{nodes: {count: 2, selector: {matchLabels: {lab/simulated: "true"}}}, `+prepared()+"}")
	labtest.ApplyCluster(t, "sick", "{nodes: {names: [node-2]}, checks: [faulty]}")
	labtest.WaitState(t, "node-2", allocator.Quarantined)
	labtest.DeleteCluster(t, "sick")
	labtest.WaitPhase(t, "wide", lifecycle.PhaseReady)
	status := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)

	job := labtest.NewPod(status.Namespace, "job", "trap exit TERM; while cat /models/runs; do sleep 0.2; done")
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)
	waitForHelperPods(t)
	return job
}

func waitForHelperPods(t *testing.T) {
	t.Helper()
	labtest.Eventually(t, "the helper pods are gone, but for those that hold images", func() error {
		if pods := labtest.Kubectl(t, "get", "pods", "-A", "-l", "paddock.dev/task,paddock.dev/task!=pull", "-o", "name"); pods != "" {
			return fmt.Errorf("there are %s", pods)
		}
		return nil
	})
}

func TestTodaysOperatorTakesOverWithNoStepRunAgain(t *testing.T) {
	labtest.AddToPool(t)
	// One that fails leaves its clusters on the nodes that the next needs.
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}
	for _, p := range platforms() {
		step(fmt.Sprint("holders and quarantines from ", p), p.handsOverClusters)
		step(fmt.Sprint("the line from ", p), p.handsOverTheLine)
		if p.keepsCaches {
			step(fmt.Sprint("kept caches from ", p), p.handsOverKeptCaches)
		}
	}
	step("a standalone Spark's conf leaves the annotations and the revisions", hidesTheReleasedOperatorsSparkConf)
}

// seenBy returns the runs that a new pod of a cluster finds in a cache.
func seenBy(t *testing.T, status lifecycle.Status, cache string) string {
	t.Helper()
	pod := labtest.NewPod(status.Namespace, "look", "cat /"+cache+"/runs")
	status.Placement.Apply(&pod.Spec)
	labtest.Create(t, pod)
	labtest.WaitPod(t, pod, corev1.PodSucceeded)
	defer labtest.WaitGone(t, pod)
	defer func() { require.NoError(t, labtest.Client(t).Delete(t.Context(), pod)) }()
	return labtest.Logs(t, pod)
}

func (p platform) handsOverClusters(t *testing.T) {
	operator := p.runReleased(t)
	job := populate(t)
	addShutOutAgent(t)
	operator.Stop(t)
	before, placement := records(t), labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).Placement
	whole := labtest.StartAudit(t, labtest.OperatorUser)

	// An edit that asks for no work shows when the operator has been over a cluster.
	takeOver := func(edit string) {
		audit := labtest.StartAudit(t, labtest.OperatorUser)
		operator = p.run(t, labtest.Binary("operator"))
		for _, name := range []string{"wide", "etl"} {
			labtest.PatchCluster(t, name, edit)
			assert.Empty(t, labtest.WaitPhase(t, name, lifecycle.PhaseReady).Problems)
		}
		labtest.Consistently(t, 2*time.Second, "no pod is made or removed", func() error {
			if writes := audit.Writes(t); slices.ContainsFunc(writes, func(r labtest.Request) bool { return strings.HasPrefix(r.Resource, "pods") }) {
				return fmt.Errorf("the writes are %v", writes)
			}
			return nil
		})
		for node, now := range records(t) {
			was := before[node]
			assert.Equal(t, []any{was.State, was.Owner, was.Claim, was.Checks}, []any{now.State, now.Owner, now.Claim, now.Checks}, node)
		}
		assert.Equal(t, placement, labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).Placement)
	}

	if !p.queueOn {
		t.Log("under the released CRDs and rights")
		takeOver(`{"ttl": "100h"}`)
		labtest.PatchCluster(t, "wide", `{"nodes": {"count": 3}}`)
		assert.EqualValues(t, 3, labtest.WaitPhase(t, "wide", lifecycle.PhaseReady).ReadyNodes)
		labtest.PatchCluster(t, "wide", `{"nodes": {"count": 0}}`)
		labtest.WaitPhase(t, "wide", lifecycle.PhaseReady)
		waitForHelperPods(t)
		operator.Stop(t)
	}

	t.Log("under today's")
	before = records(t)
	installTodays(t)
	takeOver(`{"ttl": "200h"}`)
	assertFenced(t, "node-1", job.Namespace)

	for _, name := range []string{"models", "data"} {
		runs, err := os.ReadFile(labtest.VarLib("node-1", "paddock", string(before["node-1"].Owner.UID), name, "runs"))
		require.NoError(t, err)
		assert.Equal(t, "ran\n", string(runs), name)
	}

	t.Log("an edit makes a new version under the same claim, and the job keeps the old one")
	labtest.PatchCluster(t, "etl", fmt.Sprintf(`{"warmups": %s}`, asJSON(t, "["+warmup("models", "edited", "")+", "+warmup("data", "ran", "")+"]")))
	edited := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.Equal(t, placement, edited.Placement)
	assert.Equal(t, "edited\n", seenBy(t, edited, "models"))
	assert.Equal(t, "ran\n", seenBy(t, edited, "data"))
	assert.NotContains(t, labtest.Logs(t, job), "edited")
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(job), job))
	require.Equal(t, corev1.PodRunning, job.Status.Phase)
	require.Nil(t, job.DeletionTimestamp)

	t.Log("today's operator also undoes what the released one did")
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.Kubectl(t, "delete", "virtualclusters,activechecks", "--all")
	labtest.WaitState(t, "node-2", allocator.Idle)
	left, err := os.ReadDir(labtest.VarLib("node-1", "paddock"))
	require.NoError(t, err)
	assert.Empty(t, left)
	for _, r := range whole.Requests(t) {
		assert.False(t, r.Denied, "the operator lacks the right to %v", r)
	}
	operator.Stop(t)
}

func asJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}
