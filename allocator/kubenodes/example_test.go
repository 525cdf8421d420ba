package kubenodes_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/kubenodes"
	"github.com/paddock/paddock/kube"
)

// This lists who holds the nodes of a pool with a label of its own.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	store, err := kubenodes.New(client, kubenodes.Options{Pool: labels.SelectorFromSet(labels.Set{"example.com/pool": "gpu"})})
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
		fmt.Println(node.Name, node.Record.State, node.Record.Owner)
	}
}
