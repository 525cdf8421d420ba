package kubewarm_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/kubewarm"
)

// This makes a version on a faster disk, and the claim through which a warm-up fills it.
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
	opts := kubewarm.Options{CacheRoot: "/mnt/nvme/paddock"}
	warmer, err := kubewarm.New(client, opts)
	if err != nil {
		log.Fatal(err)
	}
	volumes, err := kubewarm.NewVolumes(client, opts)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Print(client.Start(ctx)) }()

	owner := paddock.Owner{Manager: "example", Name: "etl", UID: "4f9c"}
	version, link := "7a2e/models-1", warmup.FillingLink("7a2e", "models")
	key := paddock.TaskKey{Owner: owner.UID, Node: "node-1", Step: warmup.StepDirs}
	err = warmer.Start(ctx, warmup.Request{
		TaskRequest: paddock.TaskRequest{Key: key, Owner: owner},
		Dirs:        []warmup.Dir{{Path: version, Link: link, User: 1000}},
		Keep:        []string{version},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := volumes.Ensure(ctx, warmup.Volume{Owner: owner, Namespace: "etl", Name: "models", Path: link}); err != nil {
		log.Fatal(err)
	}
	made, err := volumes.List(ctx, owner)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(made[0].ClaimName, made[0].State)
}
