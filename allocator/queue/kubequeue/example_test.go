package kubequeue_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/kubequeue"
	"github.com/paddock/paddock/kube"
)

// This lists what the clusters of every manager hold and wait for.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	backend, err := kubequeue.New(client)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = client.Start(ctx) }() // Tickets returns its error too

	tickets, err := backend.Tickets(ctx, queue.Query{})
	if err != nil {
		log.Print(err)
	}
	for _, t := range tickets {
		fmt.Println(t.Owner, "in", t.Terms.Queue, "holds", t.Size, "and wants", t.Request.Count)
	}
}
