package kubepull_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/kubepull"
)

// This pulls an image onto a node that the cluster "etl" holds, without the engine.
func Example() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	warmer, err := kubepull.New(client, kubepull.Options{})
	if err != nil {
		log.Fatal(err)
	}
	changed := make(chan struct{}, 1)
	warmer.Notify(func(paddock.Event) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	go func() { log.Print(client.Start(ctx)) }()

	owner := paddock.Owner{Manager: "example", Name: "etl", UID: "4f9c"}
	key := paddock.TaskKey{Owner: owner.UID, Node: "node-1", Namespace: "etl", Step: prepull.Step}
	err = warmer.Start(ctx, prepull.Request{
		TaskRequest: paddock.TaskRequest{Key: key, Owner: owner},
		Images:      []string{"registry.example.com/spark:4"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for range changed {
		tasks, err := warmer.Observe(ctx, owner)
		if err != nil {
			log.Fatal(err)
		}
		if len(tasks) > 0 && tasks[0].State != paddock.TaskRunning {
			fmt.Println(tasks[0].State, tasks[0].Digests)
			return
		}
	}
}
