package kubeengine_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// This prints what a new cluster would do first, and changes nothing. For an
// engine under a controller-runtime manager, see examples/operator.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	engine, err := kubeengine.New(config, kubeengine.Options{Lifecycle: lifecycle.Options{Manager: "my-platform"}, ReadOnly: true})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = engine.Start(ctx) }() // Plan returns its error too

	result, err := engine.Plan(ctx, lifecycle.Cluster{
		Owner: paddock.Owner{Name: "etl", UID: "5f0c7a1e"},
		Spec:  lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{"node-1", "node-2"}}},
	})
	fmt.Println(result.Actions, err)
}
