package queue_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

const (
	benchNodes   = 5000
	benchWaiters = 1000
)

// crowdedPool has four kinds of GPU in racks of 40, ten queues, and nineteen nodes in twenty held.
// Half of all clusters are preemptible. So many waiters in a hundred want one rack.
func crowdedPool(inRacks int) *pool {
	random := rand.New(rand.NewPCG(1, 2))
	gpu := func(kind int) string { return fmt.Sprint("gpu-", kind) }
	terms := func() []option {
		options := []option{
			in(fmt.Sprint("team-", random.IntN(10))), priority(random.Int32N(5)),
			lasts(time.Hour + time.Duration(random.IntN(86400))*time.Second),
		}
		if random.IntN(2) == 0 {
			options = append(options, preemptible, after(time.Duration(random.IntN(3600))*time.Second))
		}
		return options
	}
	p := newPool()
	for team := range 10 {
		p.limit(fmt.Sprint("team-", team), 500, 1000)
	}
	for len(p.Nodes) < benchNodes {
		size := min(1<<random.IntN(5), benchNodes-len(p.Nodes))
		if random.IntN(20) == 0 {
			p.idle(size)
		} else {
			p.holds(fmt.Sprint("holder-", len(p.Tickets)), size, terms()...)
		}
	}
	for i, n := range p.Nodes {
		n.Labels = nodeLabels(n.Name)
		n.Labels["gpu"], n.Labels["rack"] = gpu(i*4/benchNodes), fmt.Sprint("rack-", i/40)
		n.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
	}
	for i := range benchWaiters {
		t := p.waits(fmt.Sprint("waiter-", i), 1<<random.IntN(6), append(terms(), on(gpu(random.IntN(4))))...)
		t.Request.Tolerations = []corev1.Toleration{{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists}}
		if random.IntN(100) < inRacks {
			inOneRack(t)
		}
	}
	return p
}

// sharedPool is a crowded one with fair share, packing by zone, block and rack, and a reservation every
// three hours: of one rack for maintenance, or of 20 nodes for a team.
func sharedPool() *pool {
	p := crowdedPool(25)
	p.Policy = queue.Policy{TypeLabel: "gpu", Topology: []string{"zone", "block", "rack"}, HalfLife: 7 * 24 * time.Hour}
	for i, n := range p.Nodes {
		n.Labels["zone"], n.Labels["block"] = fmt.Sprint("zone-", i/1000), fmt.Sprint("block-", i/200)
	}
	for team := range 10 {
		p.Recent = append(p.Recent, queue.Use{Queue: fmt.Sprint("team-", team), NodeSeconds: float64(team) * 1e7})
	}
	for i := range 50 {
		r := p.reserve(fmt.Sprint("reservation-", i), time.Duration(3*i)*time.Hour, 4*time.Hour)
		if i%2 == 0 {
			r.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"rack": fmt.Sprint("rack-", 2*i)}}
		} else {
			r.Count, r.Queues = 20, []string{fmt.Sprint("team-", i%10)}
		}
	}
	return p
}

// BenchmarkDecide can be compared with BenchmarkDeepCopyOfNodes, which is what a controller pays to list the Nodes once.
func BenchmarkDecide(b *testing.B) {
	for _, inRacks := range []int{0, 25, 100} {
		b.Run(fmt.Sprintf("%d%% want one rack", inRacks), func(b *testing.B) {
			crowdedPool(inRacks).measure(b)
		})
	}
	b.Run("fair share, three levels and 50 reservations", func(b *testing.B) { sharedPool().measure(b) })
	b.Run("and a quota for each type", func(b *testing.B) {
		p := sharedPool()
		for i := range p.queues {
			for kind := range 4 {
				p.limitType(p.queues[i].Name, fmt.Sprint("gpu-", kind), 125, 250)
			}
		}
		p.measure(b)
	})
	b.Run("all waiters start at once", func(b *testing.B) {
		p := sharedPool()
		p.Tickets = p.Tickets[len(p.Tickets)-benchWaiters:]
		for _, n := range p.Nodes {
			n.Record = allocator.Record{}
		}
		p.measure(b)
	})
	b.Run("nobody waits", func(b *testing.B) {
		p := crowdedPool(0)
		p.Tickets = p.Tickets[:len(p.Tickets)-benchWaiters]
		p.measure(b)
	})
}

func (p *pool) measure(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		queue.Decide(p.Pool, p.queues)
	}
}

func BenchmarkDeepCopyOfNodes(b *testing.B) {
	var list corev1.NodeList
	for i := range benchNodes {
		list.Items = append(list.Items, gpuNode(fmt.Sprint("n", i)))
	}
	b.ReportAllocs()
	for b.Loop() {
		list.DeepCopy()
	}
}

func nodeLabels(name string) map[string]string {
	labels := map[string]string{corev1.LabelHostname: name}
	for i := range 24 {
		labels[fmt.Sprint("example.com/feature-", i)] = "true"
	}
	return labels
}

// gpuNode has 25 labels, 5 annotations, 7 resources, 5 conditions, and 30 of the 50 images that a kubelet lists at most.
func gpuNode(name string) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels(name), Annotations: map[string]string{}}}
	n.Spec.PodCIDRs = []string{"10.0.0.0/24"}
	n.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
	n.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.1.0.1"}, {Type: corev1.NodeHostName, Address: name}}
	n.Status.Capacity = corev1.ResourceList{}
	for _, kind := range []corev1.ResourceName{"cpu", "memory", "pods", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi", "nvidia.com/gpu"} {
		n.Status.Capacity[kind] = resource.MustParse("8")
	}
	n.Status.Allocatable = n.Status.Capacity.DeepCopy()
	for i := range 5 {
		n.Annotations[fmt.Sprint("example.com/note-", i)] = "true"
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeConditionType(fmt.Sprint("Condition", i))})
	}
	for i := range 30 {
		image := fmt.Sprint("example.com/image-", i)
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{image + ":1", image + "@sha256:0"}})
	}
	return n
}
