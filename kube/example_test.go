package kube_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/kubenodes"
	"github.com/paddock/paddock/kube"
)

// Adapters are built first, and then the client is started.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	store, err := kubenodes.New(client, kubenodes.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = client.Start(ctx) }() // List returns its error too

	nodes, err := store.List(ctx, allocator.Query{Cluster: "etl"})
	if err != nil {
		log.Print(err)
	}
	for _, node := range nodes {
		fmt.Println(node.Name)
	}
}
