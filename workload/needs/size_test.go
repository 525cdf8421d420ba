package needs_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func needsOf(t testing.TB, text string) needs.Needs {
	t.Helper()
	w, known := workload.Kinds{}.Open(&unstructured.Unstructured{Object: parse[map[string]any](t, text)}, nil)
	require.True(t, known)
	n, err := needs.Of(w)
	require.NoError(t, err)
	return n
}

// pods returns the spec of a Job.
func pods(count int, limits string, more ...string) string {
	return fmt.Sprintf("{parallelism: %d, template: {spec: {containers: [resources: {limits: {%s}}], %s}}}", count, limits, strings.Join(more, ", "))
}

func job(spec string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: " + spec + "}"
}

func jobSet(specs ...string) string {
	var jobs []string
	for i, spec := range specs {
		jobs = append(jobs, fmt.Sprintf("{name: j%d, template: {spec: %s}}", i, spec))
	}
	return "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [" + strings.Join(jobs, ", ") + "]}}"
}

// add gives the pool nodes of a type, named after it, and returns those.
func add(t testing.TB, pool *needs.Pool, count int, kind, allocatable string, taints ...corev1.Taint) []allocator.Node {
	t.Helper()
	for range count {
		name := fmt.Sprint(kind, len(pool.Nodes))
		n := allocator.Node{
			NodeRef: paddock.NodeRef{Name: name}, InPool: true, Labels: map[string]string{corev1.LabelHostname: name}, Taints: taints,
			Allocatable: parse[corev1.ResourceList](t, "{pods: 110, "+allocatable+"}"),
		}
		if kind != "" {
			n.Labels[corev1.LabelInstanceTypeStable] = kind
		}
		pool.Nodes = append(pool.Nodes, n)
	}
	return pool.Nodes[len(pool.Nodes)-count:]
}

var gpuTaint = corev1.Taint{Key: "gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule}

const tolerant = "tolerations: [{key: gpu, operator: Exists}]"

func mixedPool(t *testing.T) (pool needs.Pool) {
	t.Helper()
	add(t, &pool, 3, "small", "cpu: 8, memory: 32Gi")[0].Labels["disk"] = "ssd"
	add(t, &pool, 2, "large", "cpu: 32, memory: 128Gi")
	add(t, &pool, 2, "gpu", "cpu: 96, memory: 1Ti, nvidia.com/gpu: 8", gpuTaint)
	return pool
}

// describe says how many of which nodes a valid spec asks for.
func describe(t *testing.T, pool needs.Pool, nodes lifecycle.Nodes) string {
	t.Helper()
	require.Empty(t, lifecycle.Spec{Nodes: nodes}.Validate(nil))
	selector := labels.Everything()
	if nodes.Selector != nil {
		var err error
		selector, err = metav1.LabelSelectorAsSelector(nodes.Selector)
		require.NoError(t, err)
	}
	var names []string
	for _, n := range pool.Nodes {
		if selector.Matches(labels.Set(n.Labels)) {
			names = append(names, n.Name)
		}
	}
	return fmt.Sprint(*nodes.Count, " of ", names)
}

func size(t *testing.T, pool needs.Pool, manifest, within string) string {
	t.Helper()
	nodes, err := needsOf(t, manifest).Size(pool, parse[lifecycle.Nodes](t, within))
	if err != nil {
		return err.Error()
	}
	return describe(t, pool, nodes)
}

func TestAJobGetsTheFewestNodesOfOneType(t *testing.T) {
	const small, large, gpu = " of [small0 small1 small2]", " of [large3 large4]", " of [gpu5 gpu6]"
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {job-name: j}}}]}}"
	const either = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[matchExpressions: [{key: disk, operator: Exists}], matchExpressions: [{key: tape, operator: Exists}]]}}}"
	for name, c := range map[string]struct{ manifest, within, want string }{
		"the smallest of equals":      {job(pods(2, "cpu: 4")), "{}", "1" + small},
		"no device for nothing":       {job(pods(1, "cpu: 16", tolerant)), "{}", "1" + large},
		"fewer before smaller":        {job(pods(3, "cpu: 4")), "{}", "1" + large},
		"by memory":                   {job(pods(2, "memory: 100Gi")), "{}", "2" + large},
		"by the limit on pods":        {job(pods(111, "")), "{}", "2" + small},
		"devices":                     {job(pods(3, "nvidia.com/gpu: 4", tolerant)), "{}", "2" + gpu},
		"a toleration of every taint": {job(pods(1, "nvidia.com/gpu: 1", "tolerations: [operator: Exists]")), "{}", "1" + gpu},
		"one pod's toleration":        {jobSet(pods(1, "cpu: 1"), pods(1, "nvidia.com/gpu: 8", tolerant)), "{}", "1" + gpu},
		"the template's toleration":   {job(pods(1, "nvidia.com/gpu: 1")), "{" + tolerant + "}", "1" + gpu},
		"a selector":                  {job(pods(1, "cpu: 1", "nodeSelector: {disk: ssd}")), "{}", "1 of [small0]"},
		"alternatives":                {job(pods(1, "cpu: 1", either)), "{}", "1 of [small0]"},
		"the template's selector":     {job(pods(3, "cpu: 4")), "{selector: {matchLabels: {node.kubernetes.io/instance-type: small}}}", "2" + small},
		"one pod to a node":           {job(pods(3, "cpu: 1", apart)), "{}", "3" + small},
		"a host port":                 {job("{parallelism: 2, template: {spec: {hostNetwork: true, containers: [ports: [containerPort: 1]]}}}"), "{}", "2" + small},
		"more than the pool has":      {job(pods(5, "cpu: 32")), "{}", "5" + large},
		"a count":                     {job(pods(3, "cpu: 4")), "{count: 2}", "2" + small},
		"a count that is too low":     {job(pods(9, "cpu: 8")), "{count: 1}", "1" + large},
		"a count that one type has":   {job(pods(9, "cpu: 8")), "{count: 3}", "3" + small},
		"a count of nodes to buy":     {job(pods(1, "", "nodeSelector: {new: kind}")), "{count: 2}", "2 of []"},
		"sizes that go in pairs":      {jobSet(pods(2, "cpu: 14"), pods(4, "cpu: 9")), "{}", "2" + large},
		"whole segments":              {job(pods(3, "cpu: 32")), "{segment: {key: rack, size: 2}}", "4" + large},
		"the smallest for a segment":  {job(pods(3, "cpu: 4")), "{segment: {key: rack, size: 2}}", "2" + small},
		"a segment for mixed sizes":   {jobSet(pods(2, "cpu: 14"), pods(4, "cpu: 9")), "{segment: {key: rack, size: 2}}", "2" + large},
		"stages": {
			strings.Replace(jobSet(pods(1, "cpu: 4"), pods(2, "cpu: 32")), "name: j1", "name: j1, dependsOn: [{name: j0, status: Complete}]", 1), "{}", "2" + large,
		},
		"Spark, with its overhead": {
			"{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: {executor: {instances: 2, memory: 60g}}}", "{}", "2" + large,
		},
	} {
		assert.Equal(t, c.want, size(t, mixedPool(t), c.manifest, c.within), name)
	}
}

func TestAJobThatNoNodeCouldHoldIsToldWhy(t *testing.T) {
	for _, c := range []struct{ manifest, within, want string }{
		{job(pods(1, "cpu: 128", tolerant)), "{}", "no node of the pool could hold the pod of spec.template.spec: it asks for 128 of cpu"},
		{job(pods(1, "cpu: 128", tolerant)), "{count: 4}", "it asks for 128 of cpu"},
		{job(pods(1, "memory: 1Ei")), "{}", "it asks for 1Ei of memory"},
		{job(pods(1, "nvidia.com/gpu: 1")), "{}", "on 2 of 7, it does not tolerate the taint gpu=true:NoSchedule"},
		{job(pods(1, "", "nodeSelector: {disk: tape}")), "{}", "its node selector or node affinity does not match"},
		{job(pods(1, "")), "{selector: {matchLabels: {a: b}}}", "no node of the pool matches the selector a=b"},
		{jobSet(pods(1, "", "nodeSelector: {disk: ssd}"), pods(1, "cpu: 16")), "{}", "all of one type, and none that suits its other pods could hold the pod of spec.replicatedJobs[1]"},
		{job(pods(2000000000, "cpu: 32")), "{}", "need 2000000000 nodes at once, and a cluster has at most 5000"},
		{job(pods(0, "")), "{}", "say how many nodes it needs"},
		{job(pods(1, "", "resourceClaims: [name: gpu]")), "{}", "has resourceClaims"},
		{job(pods(1, "")), "{names: [small0]}", "given by name"},
	} {
		assert.Contains(t, size(t, mixedPool(t), c.manifest, c.within), c.want)
	}
	assert.Contains(t, size(t, needs.Pool{}, job(pods(1, "")), "{}"), "the pool has no node")
}

func TestATypeOfWhichTheQueueAllowsTooFewComesLast(t *testing.T) {
	pool := mixedPool(t)
	pool.MostOfType = map[string]int{"large": 0, "small": 2}
	assert.Equal(t, "2 of [small0 small1 small2]", size(t, pool, job(pods(3, "cpu: 4")), "{}"))
}

func TestALimitRangeSizesThePodsThatAskForNothing(t *testing.T) {
	pool := mixedPool(t)
	pool.LimitRanges = parse[[]corev1.LimitRange](t, "[spec: {limits: [{type: Container, defaultRequest: {cpu: 16}}]}]")
	assert.Equal(t, "2 of [large3 large4]", size(t, pool, job(pods(4, "")), "{}"))
	assert.Equal(t, "1 of [small0 small1 small2]", size(t, pool, job(pods(4, "cpu: 1")), "{}"))
}

func TestDaemonSetsTakeTheirShareOfTheNodesThatTheyLandOn(t *testing.T) {
	pool := mixedPool(t)
	pool.DaemonSets = parse[[]appsv1.DaemonSet](t, "[spec: {template: {spec: {containers: [resources: {requests: {cpu: 500m}}]}}}]")
	assert.Equal(t, "2 of [large3 large4]", size(t, pool, job(pods(2, "cpu: 16")), "{}"))
	assert.Equal(t, "1 of [gpu5 gpu6]", size(t, pool, job(pods(1, "cpu: 96", tolerant)), "{}"))
	assert.Contains(t, size(t, pool, job(pods(1, "cpu: 32")), "{}"), "more than DaemonSets and other pods leave")
}

func TestNodesOfOneTypeThatDifferCountAsTheLeastThatWouldDo(t *testing.T) {
	var pool needs.Pool
	add(t, &pool, 1, "", "cpu: 2")
	add(t, &pool, 1, "", "cpu: 8", corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	add(t, &pool, 1, "", "cpu: 16")
	add(t, &pool, 1, "", "cpu: 16", gpuTaint)
	add(t, &pool, 1, "outside", "cpu: 64")[0].InPool = false
	assert.Equal(t, "2 of [1 2]", size(t, pool, job(pods(4, "cpu: 4")), "{}"))
}

func TestAClusterTakesNoTolerationThatWouldGiveItAnUnwellOrAClosedNode(t *testing.T) {
	const given = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists}, {key: " + paddock.ClosedTaint + ", operator: Exists}, " +
		"{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 5}, {operator: Exists}]"
	nodes, err := needsOf(t, job(pods(1, "", given))).Size(mixedPool(t), lifecycle.Nodes{})
	require.NoError(t, err)
	assert.Equal(t, parse[[]corev1.Toleration](t, "[{key: spot, operator: Exists, effect: NoExecute}, {key: gpu, operator: Exists}]"), nodes.Tolerations)
}

func TestAClusterMayGrowOnlyIfItsJobScalesOrTheSchedulerCouldStrandAPod(t *testing.T) {
	const spark = "{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: {dynamicAllocation: {enabled: true, %s}}}"
	for manifest, want := range map[string]*lifecycle.Autoscale{
		jobSet(pods(2, "cpu: 16"), pods(1, "cpu: 32")): {Max: 3},
		fmt.Sprintf(spark, "maxExecutors: 7"):          nil,
		fmt.Sprintf(spark, "maxExecutors: 23"):         {Max: 3},
		fmt.Sprintf(spark, ""):                         {Max: 5000},
		jobSet(pods(2, "cpu: 16"), pods(2, "cpu: 16")): nil,
		jobSet(pods(1, "cpu: 16"), pods(1, "cpu: 8")):  nil,
	} {
		nodes, err := needsOf(t, manifest).Size(mixedPool(t), lifecycle.Nodes{})
		require.NoError(t, err)
		assert.Equal(t, want, nodes.Autoscale)
	}
}

// canHold tries every way to put pods of these sizes on nodes with this much room.
func canHold(room, sizes []int) bool {
	if len(sizes) == 0 {
		return true
	}
	tried := map[int]bool{}
	for i, free := range room {
		if free < sizes[0] || tried[free] {
			continue
		}
		tried[free] = true
		room[i] -= sizes[0]
		holds := canHold(room, sizes[1:])
		room[i] = free
		if holds {
			return true
		}
	}
	return false
}

func TestTheNodesAlwaysHoldThePodsAndAreAtMostOneTooMany(t *testing.T) {
	const cpus = 16
	var pool needs.Pool
	add(t, &pool, 1, "a", fmt.Sprint("cpu: ", cpus))
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var specs []string
		var sizes []int
		for range 1 + random.IntN(3) {
			count, cpu := 1+random.IntN(4), 1+random.IntN(cpus)
			specs = append(specs, pods(count, fmt.Sprint("cpu: ", cpu)))
			sizes = append(sizes, slices.Repeat([]int{cpu}, count)...)
		}
		nodes, err := needsOf(t, jobSet(specs...)).Size(pool, lifecycle.Nodes{})
		require.NoError(t, err)
		count, tooFew := int(*nodes.Count), int(*nodes.Count)-min(len(specs), 2)
		require.True(t, canHold(slices.Repeat([]int{cpus}, count), sizes), "%v on %d", sizes, count)
		require.False(t, canHold(slices.Repeat([]int{cpus}, max(tooFew, 0)), sizes), "%v on %d", sizes, tooFew)
	}
}

func TestAClusterOfAGivenSizeIsSteeredToWhatAllItsPodsSelect(t *testing.T) {
	const all, ssd = " of [small0 small1 small2 large3 large4 gpu5 gpu6]", "nodeSelector: {disk: ssd}"
	pool := mixedPool(t)
	steer := func(manifest string, count int32) string {
		return describe(t, pool, needsOf(t, manifest).Steer(pool, lifecycle.Nodes{Count: ptr.To(count)}))
	}
	assert.Equal(t, "1 of [small0]", steer(jobSet(pods(1, "", ssd), pods(1, "", "nodeSelector: {disk: ssd, a: b}")), 1))
	assert.Equal(t, "1"+all, steer(jobSet(pods(1, "", ssd), pods(1, "")), 1))
	assert.Equal(t, "2"+all, steer(job(pods(1, "", ssd)), 2), "the pool has too few")
	assert.Len(t, needsOf(t, job(pods(1, "", tolerant))).Steer(pool, lifecycle.Nodes{Count: ptr.To[int32](7)}).Tolerations, 1)
}

func BenchmarkSize(b *testing.B) {
	var pool needs.Pool
	for kind := range 5 {
		add(b, &pool, 1000, fmt.Sprint("type", kind), fmt.Sprint("cpu: ", 32<<kind))
	}
	n := needsOf(b, jobSet(pods(1, "cpu: 4"), pods(4000, "cpu: 14"), pods(20000, "cpu: 500m")))
	for b.Loop() {
		_, err := n.Size(pool, lifecycle.Nodes{})
		require.NoError(b, err)
	}
}
