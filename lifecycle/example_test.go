package lifecycle_test

import (
	"context"
	"fmt"
	"log"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
)

func Example() {
	k := fake.New(fake.Options{})
	k.AddNode("node-1", nil)
	engine, err := lifecycle.New(
		lifecycle.Backends{Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Images: k.Images()},
		lifecycle.Options{Manager: "example", Now: k.Now},
	)
	if err != nil {
		log.Fatal(err)
	}

	cluster := lifecycle.Cluster{
		Owner: paddock.Owner{Name: "etl", UID: "1"},
		Spec: lifecycle.Spec{
			Nodes:   lifecycle.Nodes{Names: []string{"node-1"}},
			PrePull: prepull.Spec{Images: []string{"example.com/etl:1"}},
		},
	}
	for cluster.Status.Phase != lifecycle.PhaseReady {
		result, err := engine.Reconcile(context.Background(), cluster)
		if err != nil {
			log.Fatal(err)
		}
		for _, action := range result.Actions {
			if action.Node != "" {
				fmt.Println(action)
			}
		}
		cluster.Status = result.Status
		k.Step() // The kubelets work.
	}
	// Output:
	// claim node-1
	// start node-1 PrePull
	// open node-1
}
