// Quickstart has two teams share three nodes of an in-memory Kubernetes, and
// prints what Paddock does. It needs no cluster:
//
//	go run ./examples/quickstart
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

var (
	etl = lifecycle.Spec{
		Nodes:    lifecycle.Nodes{Count: ptr.To[int32](2)},
		Duration: &metav1.Duration{Duration: time.Hour},
		PrePull:  prepull.Spec{Images: []string{"example.com/spark:4"}},
	}
	train = lifecycle.Spec{
		Nodes: lifecycle.Nodes{Count: ptr.To[int32](2)},
		Warmups: []warmup.Spec{{
			Name: "model", Image: "example.com/tools:1", Command: []string{"fetch", "/model"}, MountPath: "/model",
			Keep: &metav1.Duration{Duration: 24 * time.Hour},
		}},
	}
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	k := fake.New(fake.Options{})
	for i := 1; i <= 3; i++ {
		k.AddNode(fmt.Sprintf("node-%d", i), nil)
	}
	k.SetQueue(queue.Limits{Name: queue.Default})

	// On real Kubernetes, kubeengine.New takes the place of this call.
	engine, err := lifecycle.New(
		lifecycle.Backends{
			Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Workspace: k.Workspace(),
			Images: k.Images(), Caches: k.Caches(), Volumes: k.Volumes(), Queue: k.Queue(),
		},
		lifecycle.Options{Manager: "quickstart", Now: k.Now, NewID: k.NewID},
	)
	if err != nil {
		return err
	}
	c := &controller{engine: engine, k: k, out: out, clusters: map[string]*lifecycle.Cluster{}}

	for _, chapter := range []struct {
		title string
		do    func() error
	}{
		{"etl asks for two of the three nodes, for an hour, with its image pulled.", func() error {
			c.create("etl", etl)
			return nil
		}},
		{"etl runs a job. train asks for two nodes, and waits in the queue.", func() error {
			c.create("train", train)
			status := c.clusters["etl"].Status
			_, err := k.AddPod(fake.Pod{Namespace: status.Namespace, Name: "job", Placement: status.Placement})
			return err
		}},
		{"etl is deleted. Its job runs on, and its empty node lets train start.", func() error {
			c.delete("etl")
			return nil
		}},
		{"The job ends, and train is deleted. Its model stays on the nodes for a day.", func() error {
			k.FinishPod("etl", "job")
			c.delete("train")
			return nil
		}},
		{"train comes back. It gets the nodes that hold its model, and runs no warm-up.", func() error {
			c.create("train", train)
			return nil
		}},
	} {
		c.printf("== %s\n", chapter.title)
		if err := chapter.do(); err != nil {
			return err
		}
		if err := c.settle(ctx); err != nil {
			return err
		}
		c.report()
	}
	return nil
}
