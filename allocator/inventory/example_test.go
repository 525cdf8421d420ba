package inventory_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/inventory"
	"github.com/paddock/paddock/kube"
)

// This lists the machines of the pool, also those that have no Node yet.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	store, err := inventory.New(client, inventory.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = client.Start(ctx) }() // List returns its error too

	nodes, err := store.List(ctx, allocator.Query{})
	if err != nil {
		log.Print(err)
	}
	for _, node := range nodes {
		fmt.Println(node.ID, node.Name, node.Record.State, node.Unusable())
	}
}
