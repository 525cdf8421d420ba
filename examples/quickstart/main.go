// Quickstart takes two tenants through their whole life on an in-memory
// Kubernetes, and prints what Paddock does. It needs no cluster:
//
//	go run ./examples/quickstart
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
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
	// On real Kubernetes, kubeengine.New takes the place of this call.
	engine, err := lifecycle.New(
		lifecycle.Backends{
			Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Workspace: k.Workspace(),
			Images: k.Images(), Caches: k.Caches(), Volumes: k.Volumes(),
		},
		lifecycle.Options{Manager: "quickstart", Now: k.Now, NewID: k.NewID},
	)
	if err != nil {
		return err
	}

	etl := &lifecycle.Cluster{Owner: paddock.Owner{Name: "etl", UID: "etl-uid"}, Spec: lifecycle.Spec{
		Nodes:   lifecycle.Nodes{Count: ptr.To[int32](2)},
		PrePull: prepull.Spec{Images: []string{"example.com/spark:4"}},
		Warmups: []warmup.Spec{{Name: "jars", Image: "example.com/spark:4", Command: []string{"fetch"}, MountPath: "/jars"}},
	}}
	ml := &lifecycle.Cluster{Owner: paddock.Owner{Name: "ml", UID: "ml-uid"}, Spec: lifecycle.Spec{
		Nodes:   lifecycle.Nodes{Count: ptr.To[int32](2)},
		PrePull: prepull.Spec{Images: []string{"example.com/torch:2"}},
	}}
	c := &controller{engine: engine, k: k, out: out}

	for _, chapter := range []struct {
		title string
		do    func() error
	}{
		{"etl asks for two of the three nodes, with an image and a warm cache.", func() error {
			c.apply(etl)
			return nil
		}},
		{"etl starts a job on each node. ml asks for two nodes, and takes none until it can have both.", func() error {
			c.apply(ml)
			for _, name := range []string{"job-1", "job-2"} {
				if _, err := k.AddPod(fake.Pod{Namespace: etl.Status.Namespace, Name: name, Placement: etl.Status.Placement}); err != nil {
					return err
				}
			}
			return nil
		}},
		{"etl shrinks to one node. The other closes, and its job runs on.", func() error {
			etl.Spec.Nodes.Count = ptr.To[int32](1)
			c.apply(etl)
			return nil
		}},
		{"The jobs end. The node is wiped and released, and ml goes ahead by itself.", func() error {
			for _, pod := range k.Pods() {
				k.FinishPod(pod.Namespace, pod.Name)
			}
			return nil
		}},
		{"Both clusters are deleted.", func() error {
			etl.Deleting, ml.Deleting = true, true
			c.apply(etl)
			c.apply(ml)
			return nil
		}},
	} {
		c.printf("== %s\n\n", chapter.title)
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
