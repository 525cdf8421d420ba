//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

var queuedClusters = flag.Int("queued", 200, "How many clusters or jobs go through the queue, in the rows queue and jobs.")

const (
	// queuedNodes is both the size of the pool and the quota.
	queuedNodes = 20
	queuedPool  = "lab/queued"
)

// queue times a line of clusters on their way through a small pool, with each backend.
func (b *bench) queue() {
	b.makeQueuedPool()
	labtest.Namespace(b.t, "queued")
	labtest.ApplyQueue(b.t, "bench", fmt.Sprintf("{max: %d}", queuedNodes))
	builtin := b.lines("builtin")

	var kueue samples
	b.withKueue(labtest.OperatorNamespace, "bench", "pods", queuedNodes, func() {
		labtest.GrantOperator(b.t, "kueue")
		kueue = b.lines("kueue")
	})
	b.compare(fmt.Sprintf("%d clusters through %d nodes, built-in queue", *queuedClusters, queuedNodes), builtin, "Kueue", kueue, "0.5")
}

// next times the way from a release to the next start, behind a short line and a long one.
func (b *bench) next() {
	const queues, shortFactor, turnsPerRound = 4, 10, 5
	b.makeQueuedPool()
	labtest.Namespace(b.t, "next")
	for i := range queues {
		labtest.ApplyQueue(b.t, fmt.Sprint("next-", i), fmt.Sprintf("{max: %d}", queuedNodes))
	}
	// All want the same node, so one runs at a time.
	var names []string
	turns := func(waiting int) (got samples) {
		added := make([]string, waiting+1-len(names))
		for i := range added {
			added[i] = b.name()
		}
		b.each(len(added), func(i int) error {
			const spec = "{queue: next-%d, namespace: next, duration: 1h, nodes: {count: 1, selector: {matchLabels: {kubernetes.io/hostname: sim-00002}}}}"
			return labtest.TryApply(b.t, manifest(added[i], fmt.Sprintf(spec, i%queues)))
		})
		names = append(names, added...)
		b.await(names, func(c *cluster) bool { return c != nil && c.Status.Phase != "" })
		for range turnsPerRound * *rounds {
			holder := b.awaitAnyReady(names)[0]
			names = slices.DeleteFunc(names, func(name string) bool { return name == holder })
			got = append(got, b.measure(func() {
				b.down(holder)
				b.awaitAnyReady(names)
			}))
		}
		return got
	}
	b.withOperator(func() {
		few := max(*size/shortFactor, turnsPerRound**rounds)
		short, long := turns(few), turns(max(*size, few))
		b.compare(fmt.Sprintf("from a release to the next start, %d waiting", *size), long, fmt.Sprintf("%d waiting", few), short, "1.5")
		requests := slices.DeleteFunc(long.median().requests, func(r labtest.Request) bool { return r.Verb == "watch" })
		b.report("the operator's requests for that", fmt.Sprint(len(requests)), "", "", "30")
		b.down(names...)
	}, "--pool="+queuedPool)
}

func (b *bench) makeQueuedPool() {
	require.Positive(b.t, *queuedClusters, "-queued")
	for _, node := range b.simulate(queuedNodes) {
		labtest.PatchNode(b.t, node, fmt.Sprintf(`{"metadata": {"labels": {%q: ""}}}`, queuedPool))
	}
}

// withKueue runs fn beside Kueue, which has a queue with a quota of one resource. It runs at no other time, so that its watches slow nothing else.
func (b *bench) withKueue(namespace, queue, resource string, quota int, fn func()) {
	labtest.StartKueue(b.t)
	defer labtest.StopKueue(b.t)
	labtest.Apply(b.t, fmt.Sprintf(`
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: %[2]s}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [%[3]s], flavors: [{name: any, resources: [{name: %[3]s, nominalQuota: %[4]d}]}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: %[1]s, name: %[2]s}
spec: {clusterQueue: %[2]s}`, namespace, queue, resource, quota))
	fn()
}

// lines measures each round with a new operator. One cluster goes first, which shows that the backend is ready.
func (b *bench) lines(backend string) (got samples) {
	for range *rounds {
		b.withOperator(func() {
			b.line(1)
			got = append(got, b.measure(func() { b.line(*queuedClusters) }))
		}, "--queue="+backend, "--pool="+queuedPool)
	}
	return got
}

// line creates clusters of one to four nodes at once, deletes each as soon as it is Ready, and waits until all are gone.
func (b *bench) line(count int) {
	names := make([]string, count)
	for i := range names {
		names[i] = b.name()
	}
	b.each(count, func(i int) error {
		const spec = "{queue: bench, namespace: queued, duration: 1h, preemptible: {}, nodes: {count: %d}}"
		return labtest.TryApply(b.t, manifest(names[i], fmt.Sprintf(spec, 1+i%4)))
	})
	for waiting := slices.Clone(names); len(waiting) > 0; {
		ready := b.awaitAnyReady(waiting)
		b.each(len(ready), func(i int) error { return labtest.Client(b.t).Delete(b.t.Context(), labtest.Cluster(ready[i])) })
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return slices.Contains(ready, name) })
	}
	b.await(names, func(c *cluster) bool { return c == nil })
}

// awaitAnyReady returns those of the clusters that are Ready, once there is one.
func (b *bench) awaitAnyReady(names []string) []string {
	deadline := time.After(labtest.Patience)
	for {
		ready := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !b.get(name).ready() })
		if len(ready) > 0 {
			return ready
		}
		select {
		case <-b.changed:
		case <-deadline:
			labtest.Dump(b.t)
			b.t.Fatalf("the line stands still, with %d clusters in it", len(names))
		}
	}
}
