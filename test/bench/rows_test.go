//go:build e2e

package bench

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/test/labtest"
)

const (
	realNodes    = 3
	smallCluster = 5
	largeFactor  = 5
	podsPerNode  = 4
	// linkRate is what a real node can receive in the row warm.
	linkRate = "80mbit"

	onSimulated = `{matchLabels: {lab/simulated: "true"}}`
	onReal      = `{matchExpressions: [{key: lab/simulated, operator: DoesNotExist}]}`
)

func fenceOnly(count int) string {
	return fmt.Sprintf("{nodes: {count: %d, selector: %s}}", count, onSimulated)
}

func withSteps(count int, selector, image string) string {
	return fmt.Sprintf(`{nodes: {count: %d, selector: %s}, prePull: {images: [%q]},
  warmups: [{name: cache, image: %[3]q, command: ["true"], mountPath: /cache, runAsUser: 1000}]}`, count, selector, image)
}

// lives measures, in each round, a cluster's way to Ready and then its release.
func (b *bench) lives(spec func() string, eachRound func()) (ready, released samples) {
	for range *rounds {
		eachRound()
		b.withOperator(func() {
			name, spec := b.name(), spec()
			ready = append(ready, b.measure(func() { b.up(name, spec) }))
			released = append(released, b.measure(func() { b.down(name) }))
		})
	}
	return ready, released
}

func (b *bench) real() {
	image := func() string { return labtest.Push(b.t, labtest.Image{Name: b.name() + ":1", Shell: true}) }
	var floor samples
	b.floor([]string{"node-1", "node-2", "node-3"}, labtest.Busybox()) // pulls the sandbox and helper images
	got, _ := b.lives(func() string { return withSteps(realNodes, onReal, image()) }, func() {
		floor = append(floor, b.floor([]string{"node-1", "node-2", "node-3"}, image()))
	})
	b.compare("3 real nodes, pull and warm-up", got, "floor", floor, "1.25")
}

func (b *bench) warm() {
	content := make([]byte, *imageMB<<20)
	_, _ = rand.Read(content)
	image := labtest.Push(b.t, labtest.Image{Name: "large:1", Shell: true, Files: map[string]string{"/data": string(content)}})
	for i := range realNodes {
		labtest.ThrottleLink(b.t, fmt.Sprintf("node-%d", i+1), linkRate)
	}
	b.withOperator(func() {
		const last = "node-3" // which nothing but its image recommends
		name := b.name()
		cold := b.measure(func() { b.up(name, fmt.Sprintf("{nodes: {names: [%s]}, prePull: {images: [%q]}}", last, image)) })
		b.down(name)
		labtest.Eventually(b.t, "the kubelet lists the image", func() error {
			if !slices.ContainsFunc(labtest.Node(b.t, last).Status.Images, func(i corev1.ContainerImage) bool { return slices.Contains(i.Names, image) }) {
				return fmt.Errorf("%s does not", last)
			}
			return nil
		})
		var got samples
		for range *rounds {
			name := b.name()
			got = append(got, b.measure(func() {
				b.up(name, fmt.Sprintf("{nodes: {count: 1, selector: %s}, prePull: {images: [%q]}}", onReal, image))
			}))
			b.down(name)
		}
		b.compare(fmt.Sprintf("a second cluster, %d MB image at %s", *imageMB, linkRate), got, "cold", samples{cold}, "0.2")
	})
}

func (b *bench) fence() {
	nodes := b.simulate(*size)
	var floor samples
	got, _ := b.lives(func() string { return fenceOnly(*size) }, func() { floor = append(floor, b.floor(nodes, "")) })
	b.compare(fmt.Sprintf("%d nodes, fence only", *size), got, "floor", floor, "1.25")
}

func (b *bench) steps() {
	nodes, image := b.simulate(*size), labtest.Busybox()
	var floor samples
	got, released := b.lives(func() string { return withSteps(*size, onSimulated, image) }, func() { floor = append(floor, b.floor(nodes, image)) })
	b.compare(fmt.Sprintf("%d nodes, pull and warm-up", *size), got, "floor", floor, "1.7")
	b.compare("their release, with the wipe", released, "Ready", got, "")
}

func (b *bench) grow() {
	b.simulate(*size + *rounds + 1)
	b.withOperator(func() {
		var got, single samples
		large := b.name()
		b.up(large, fenceOnly(*size))
		for round := range *rounds {
			name := b.name()
			single = append(single, b.measure(func() { b.up(name, fenceOnly(1)) }))
			b.down(name)
			got = append(got, b.measure(func() { b.up(large, fenceOnly(*size+round+1)) }))
		}
		b.down(large)
		b.compare(fmt.Sprintf("one more node for %d", *size), got, "1-node cluster", single, "2")
	})
}

func (b *bench) beside() {
	b.simulate(*size + *rounds*smallCluster)
	b.withOperator(func() {
		var got, alone samples
		for range *rounds {
			name := b.name()
			alone = append(alone, b.measure(func() { b.up(name, fenceOnly(smallCluster)) }))
			b.down(name)
		}
		names := []string{b.name()}
		labtest.Apply(b.t, manifest(names[0], withSteps(*size, onSimulated, labtest.Busybox())))
		b.await(names, func(c *cluster) bool { return c != nil && len(c.Status.AssignedNodes) > 0 })
		for len(got) < *rounds && (len(got) == 0 || !b.get(names[0]).ready()) {
			name := b.name()
			got, names = append(got, b.time(func() { b.up(name, fenceOnly(smallCluster)) })), append(names, name)
		}
		b.await(names, (*cluster).ready)
		b.down(names...)
		b.compare(fmt.Sprintf("%d nodes while %d are prepared", smallCluster, *size), got, "alone", alone, "")
	})
}

func (b *bench) rest() {
	b.simulate(*size)
	b.withOperator(func() {
		name := b.name()
		b.up(name, withSteps(*size, onSimulated, labtest.Busybox()))
		got := b.measure(func() { time.Sleep(*restFor) })
		b.down(name)
		b.report(fmt.Sprintf("%d nodes, %s at rest", *size, *restFor), tally(got.requests)+", CPU "+seconds(got.cpu["operator"]), "", "", "no request")
	})
}

func (b *bench) many() {
	nodes := b.simulate(*size)
	var got, floor samples
	for range *rounds {
		floor = append(floor, b.floor(nodes, ""))
		b.withOperator(func() {
			names := make([]string, *size/smallCluster)
			for i := range names {
				names[i] = b.name()
			}
			got = append(got, b.measure(func() {
				b.each(len(names), func(i int) error { return labtest.TryApply(b.t, manifest(names[i], fenceOnly(smallCluster))) })
				b.await(names, (*cluster).ready)
			}))
			b.down(names...)
		})
	}
	b.compare(fmt.Sprintf("%d clusters of %d nodes at once", *size/smallCluster, smallCluster), got, "floor", floor, "2.5")
}

func (b *bench) large() {
	measure := func(count int) (ready, released, floor samples) {
		nodes := b.simulate(count)
		ready, released = b.lives(func() string { return fenceOnly(count) }, func() { floor = append(floor, b.floor(nodes, "")) })
		return ready, released, floor
	}
	count := largeFactor * *size
	baseReady, baseReleased, baseFloor := measure(*size)
	ready, released, floor := measure(count)
	base := fmt.Sprintf("%d nodes", *size)
	target := fmt.Sprintf("%.2f", 1.1*float64(floor.median().took)/float64(baseFloor.median().took)) // The floor's own ratio, and a tenth.
	b.compare(fmt.Sprintf("%d nodes, fence only", count), ready, base, baseReady, target)
	b.compare("their release", released, base, baseReleased, target)
}

func (b *bench) memory() {
	nodes := b.simulate(largeFactor * *size)
	b.furnish(nodes)
	b.withOperator(func() {
		listed := b.operatorPeak()
		name := b.name()
		b.up(name, fenceOnly(len(nodes)))
		require.Len(b.t, b.get(name).Status.AssignedNodes, len(nodes))
		status := labtest.Kubectl(b.t, "get", "virtualcluster", name, "-o", "jsonpath={.status}")
		b.down(name)
		b.report(fmt.Sprintf("peak memory, %d full Nodes, %d pods", len(nodes), podsPerNode*len(nodes)),
			fmt.Sprintf("%d MiB", b.operatorPeak()), fmt.Sprintf("%d MiB at start-up", listed), "", "150 MiB")
		b.report("the size of that cluster's status", fmt.Sprintf("%d KiB", len(status)>>10), "", "", "far below 1.5 MiB")
	})
}
