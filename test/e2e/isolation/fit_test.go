//go:build e2e

package isolation_test

// This file compares package fit with the real scheduler, on pods that are drawn at random.

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/test/labtest"
)

var fitSeed = flag.Uint64("fit.seed", 1, "draws the pods that are tried on the scheduler")

const (
	draws = 200
	// mostBound is how many of the pods stay, to bear on the next.
	mostBound = 10
	zone      = corev1.LabelTopologyZone
)

// addSizedNode adds a ready Node with no kubelet, which has a host name and so many CPUs.
func addSizedNode(t *testing.T, name string, cpus, pods int64, labels map[string]string, taints ...corev1.Taint) {
	t.Helper()
	room := corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI), corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
	}
	labels = maps.Clone(labels)
	labels[corev1.LabelHostname] = name
	labtest.Create(t, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		}},
	})
}

func awaitUntainted(t *testing.T, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		labtest.Eventually(t, node+" is ready", func() error {
			if taints := labtest.Node(t, node).Spec.Taints; slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
				return fmt.Errorf("its taints are %v", taints)
			}
			return nil
		})
	}
}

// addDeviceClass adds a class of all devices of the driver NAME.example.com.
func addDeviceClass(t *testing.T, name string) {
	t.Helper()
	labtest.Create(t, &resourcev1.DeviceClass{ObjectMeta: named("", name), Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(`device.driver == "%s.example.com"`, name)}}},
	}})
}

// publishDevices gives a node one device of the class for each model.
func publishDevices(t *testing.T, class, node string, models ...string) {
	t.Helper()
	slice := &resourcev1.ResourceSlice{ObjectMeta: named("", node), Spec: resourcev1.ResourceSliceSpec{
		Driver: class + ".example.com", NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
	}}
	for i, model := range models {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name: fmt.Sprint("gpu-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"model": {StringValue: &model}},
		})
	}
	labtest.Create(t, slice)
}

// devicesOf asks for devices of a class, and of any model if that is empty.
func devicesOf(class, model string, count int) resourcev1.ResourceClaimSpec {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: int64(count)}
	if model != "" {
		request.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{
			Expression: fmt.Sprintf(`device.attributes["%s.example.com"].model == %q`, class, model),
		}}}
	}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpus", Exactly: request}}}}
}

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func addVolumeClaim(t *testing.T, namespace, name, class string) {
	t.Helper()
	create(t, &corev1.PersistentVolumeClaim{ObjectMeta: named(namespace, name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}})
}

func mount(pod *corev1.Pod, claim string) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}}
}

func where(key string, operator corev1.NodeSelectorOperator, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}},
	}}}
}

// lottery has nodes of its own. Its name is also that of their pool, and of its classes of volume, device and runtime.
type lottery struct {
	*testing.T
	random     *rand.Rand
	name       string
	namespaces []string
	nodes      []string
}

func pick[T any](l *lottery, among ...T) T { return among[l.random.IntN(len(among))] }

func (l *lottery) chance(percent int) bool { return l.random.IntN(100) < percent }

func newLottery(t *testing.T) *lottery {
	l := &lottery{T: t, random: rand.New(rand.NewPCG(*fitSeed, 0)), name: unique("fit")}
	l.namespaces = []string{newNamespace(t, "fit"), newNamespace(t, "fit")}
	addDeviceClass(t, l.name)
	for i, n := range []struct {
		cpus, pods int64
		zone       string
		taints     []corev1.Taint
		gpus       []string
	}{
		{cpus: 4, pods: 110, zone: "a", gpus: []string{"old", "old"}},
		{cpus: 8, pods: 2, zone: "a"},
		{cpus: 8, pods: 110, zone: "b", gpus: []string{"old", "new", "new"}},
		{cpus: 4, pods: 110, zone: "b", taints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}},
		{cpus: 2, pods: 110, zone: "c", taints: []corev1.Taint{{Key: "slow", Effect: corev1.TaintEffectPreferNoSchedule}}},
		{cpus: 4, pods: 110},
	} {
		name, labels := fmt.Sprint(l.name, "-", i), map[string]string{"pool": l.name}
		if n.zone != "" {
			labels[zone] = n.zone
		}
		addSizedNode(t, name, n.cpus, n.pods, labels, n.taints...)
		if n.gpus != nil {
			publishDevices(t, l.name, name, n.gpus...)
		}
		l.nodes = append(l.nodes, name)
	}
	labtest.Create(t, &storagev1.StorageClass{
		ObjectMeta: named("", l.name), Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	labtest.Apply(t, fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: vm, overhead: {podFixed: {cpu: 1}}}", l.name))
	for i, in := range []string{"a", "b", "c"} {
		labtest.Create(t, &corev1.PersistentVolume{ObjectMeta: named("", l.nodes[i]), Spec: corev1.PersistentVolumeSpec{
			StorageClassName: l.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}},
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: where(zone, corev1.NodeSelectorOpIn, in)},
		}})
	}
	for i := range 4 {
		addVolumeClaim(t, l.namespaces[0], fmt.Sprint("late-", i), l.name)
	}
	addVolumeClaim(t, l.namespaces[0], "never", "")
	awaitUntainted(t, l.nodes...)
	return l
}

func (l *lottery) draw(name string) *corev1.Pod {
	pod := newPod(pick(l, l.namespaces[0], l.namespaces[0], l.namespaces[1]), name, "")
	pod.Labels = map[string]string{"app": pick(l, "x", "y")}
	spec := &pod.Spec
	spec.NodeSelector, spec.Affinity = map[string]string{"pool": l.name}, &corev1.Affinity{}
	// The scheduler shows only one node that will do, so most pods are left few to choose from.
	switch l.random.IntN(4) {
	case 0, 1:
		spec.NodeSelector[corev1.LabelHostname] = pick(l, l.nodes...)
	case 2:
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: where(zone, pick(l, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), pick(l, "a", "b", "c")),
		}
	}
	if l.chance(50) {
		spec.Tolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	}
	if l.chance(2) {
		spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
	}
	l.drawContainers(spec)
	l.drawNeighbours(spec)
	l.drawClaims(pod)
	return pod
}

func (l *lottery) drawContainers(spec *corev1.PodSpec) {
	main := &spec.Containers[0]
	main.Resources.Requests = cpus(pick(l, "0", "500m", "1", "2"))
	if l.chance(25) {
		first := *main.DeepCopy()
		first.Name, first.Resources.Requests = "first", cpus(pick(l, "1", "3"))
		if l.chance(50) {
			first.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = []corev1.Container{first}
	}
	if l.chance(10) {
		spec.RuntimeClassName = &l.name
	}
	if l.chance(35) {
		main.Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: 80, Protocol: pick(l, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP), HostIP: pick(l, "", "127.0.0.1", "127.0.0.2"),
		}}
	}
}

func (l *lottery) drawNeighbours(spec *corev1.PodSpec) {
	someApp := func() *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": pick(l, "x", "y")}}
	}
	someTerms := func() (terms []corev1.PodAffinityTerm) {
		for range pick(l, 1, 1, 1, 2) {
			term := corev1.PodAffinityTerm{LabelSelector: someApp(), TopologyKey: pick(l, corev1.LabelHostname, zone)}
			if l.chance(25) {
				term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: pick(l, l.namespaces...)}}
			}
			terms = append(terms, term)
		}
		return terms
	}
	if l.chance(15) {
		spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: someTerms()}
	}
	if l.chance(15) {
		spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: someTerms()}
	}
	if l.chance(30) {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: someApp(), TopologyKey: pick(l, corev1.LabelHostname, zone),
			MinDomains:       ptr.To(pick[int32](l, 1, 2, 4)),
			NodeTaintsPolicy: ptr.To(pick(l, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)),
		}}
	}
}

func (l *lottery) drawClaims(pod *corev1.Pod) {
	if pod.Namespace == l.namespaces[0] && l.chance(20) {
		mount(pod, pick(l, "late-0", "late-1", "late-2", "late-3", "never", "missing"))
	}
	if l.chance(20) {
		create(l.T, &resourcev1.ResourceClaim{ObjectMeta: named(pod.Namespace, pod.Name), Spec: devicesOf(l.name, pick(l, "", "old", "new"), pick(l, 1, 2))})
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimName: ptr.To(pod.Name)}}
	}
}

func pointersTo[T any](items []T) (pointers []*T) {
	for i := range items {
		pointers = append(pointers, &items[i])
	}
	return pointers
}

// forecast returns, for each node, why a pod would not fit it beside those that are bound.
func (l *lottery) forecast(pod *corev1.Pod, bound []*corev1.Pod, nodes []*corev1.Node) map[string]string {
	var (
		volumeClaims   corev1.PersistentVolumeClaimList
		volumes        corev1.PersistentVolumeList
		storageClasses storagev1.StorageClassList
		deviceClaims   resourcev1.ResourceClaimList
		deviceClasses  resourcev1.DeviceClassList
		deviceSlices   resourcev1.ResourceSliceList
	)
	var lists []client.ObjectList
	if len(fit.PodOf(pod).VolumeClaims) > 0 {
		lists = append(lists, &volumes, &storageClasses)
		require.NoError(l, labtest.Client(l).List(l.Context(), &volumeClaims, client.InNamespace(pod.Namespace)))
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		lists = append(lists, &deviceClaims, &deviceClasses, &deviceSlices)
	}
	for _, list := range lists {
		require.NoError(l, labtest.Client(l).List(l.Context(), list))
	}
	around := &isolation.Surroundings{
		NamespaceLabels: map[string]map[string]string{},
		VolumeClaims:    pointersTo(volumeClaims.Items), Volumes: pointersTo(volumes.Items), StorageClasses: pointersTo(storageClasses.Items),
		DeviceClaims: pointersTo(deviceClaims.Items), DeviceClasses: pointersTo(deviceClasses.Items), DeviceSlices: pointersTo(deviceSlices.Items),
	}
	for _, name := range l.namespaces {
		around.NamespaceLabels[name] = map[string]string{corev1.LabelMetadataName: name}
	}

	snapshot, byName := fit.New(around), map[string]*fit.Node{}
	for _, n := range nodes {
		byName[n.Name] = &fit.Node{Name: n.Name, Labels: n.Labels, Taints: n.Spec.Taints, Allocatable: n.Status.Allocatable}
		snapshot.Add(byName[n.Name])
	}
	for _, other := range bound {
		snapshot.Bind(fit.PodOf(other), byName[other.Spec.NodeName])
	}
	filter, causes := snapshot.Filter(fit.PodOf(pod)), map[string]string{}
	for name, n := range byName {
		causes[name] = filter.Why(n)
	}
	return causes
}

// await waits until the scheduler has bound a pod or, if that is not expected, has refused it.
func (l *lottery) await(pod *corev1.Pod, expected bool, story string) {
	labtest.Eventually(l, "the scheduler has decided on "+story, func() error {
		refused := slices.ContainsFunc(read(l.T, pod).Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
		})
		// It may refuse a pod at first, as while the devices of one that has gone are still allocated.
		if pod.Spec.NodeName != "" || refused && !expected {
			return nil
		}
		return fmt.Errorf("its conditions are %v", pod.Status.Conditions)
	})
}

func TestFitAgreesWithTheScheduler(t *testing.T) {
	l := newLottery(t)
	var nodes []*corev1.Node
	for _, name := range l.nodes {
		nodes = append(nodes, labtest.Node(t, name))
	}
	var bound []*corev1.Pod
	t.Cleanup(func() {
		for _, namespace := range l.namespaces {
			assert.NoError(t, labtest.Client(t).DeleteAllOf(context.Background(), &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
		}
	})
	fitted, refusals := 0, map[string]bool{}
	for i := range draws {
		// The forecast goes first, since the scheduler changes claims. A dry run fills in what admission adds.
		pod := l.draw(fmt.Sprint("pod-", i))
		admitted := pod.DeepCopy()
		require.NoError(t, labtest.Client(t).Create(t.Context(), admitted, client.DryRunAll))
		causes := l.forecast(admitted, bound, nodes)
		fits := slices.Contains(slices.Collect(maps.Values(causes)), "")
		manifest, err := yaml.Marshal(pod)
		require.NoError(t, err)
		story := fmt.Sprintf("seed %d, the forecast %q, and the pod\n%s", *fitSeed, causes, manifest)

		l.await(create(t, pod), fits, story)
		if pod.Spec.NodeName == "" {
			for _, why := range causes {
				refusals[why] = true
			}
			remove(t, pod)
			continue
		}
		require.Empty(t, causes[pod.Spec.NodeName], "it is bound to %s, with %s", pod.Spec.NodeName, story)
		fitted++
		if bound = append(bound, pod); len(bound) > mostBound {
			remove(t, bound[0])
			bound = bound[1:]
		}
	}

	met := strings.Join(slices.Sorted(maps.Keys(refusals)), "\n")
	t.Logf("%d of %d pods fitted. The others met:\n%s", fitted, draws, met)
	assert.Greater(t, fitted, draws/5)
	// Which pods meet depends on the scheduler's choice among equal nodes, so only the common causes are certain.
	for _, cause := range []string{"node affinity", "taint", "of cpu", "host port", "pod affinity", "anti-affinity", "spread", "PersistentVolumeClaim", "devices"} {
		assert.Contains(t, met, cause)
	}
}
