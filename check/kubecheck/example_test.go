package kubecheck_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/kubecheck"
	"github.com/paddock/paddock/kube"
)

// This starts a check on a node, without the engine, and lists the runs.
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
	checker, err := kubecheck.New(client, kubecheck.Options{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Print(client.Start(ctx)) }()

	owner := paddock.Owner{Manager: "example", Name: "etl", UID: "4f9c"}
	key := paddock.TaskKey{Owner: owner.UID, Node: "node-1", Step: check.StepPrefix + "gpu"}
	err = checker.Start(ctx, check.Request{
		TaskRequest: paddock.TaskRequest{Key: key, Owner: owner},
		Check:       check.Definition{Name: "gpu", Spec: check.Spec{Pod: &check.Pod{Image: "registry.example.com/diag:1"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	runs, err := checker.Observe(ctx, owner)
	if err != nil {
		log.Fatal(err)
	}
	for _, run := range runs {
		fmt.Println(run.Key.Node, run.State, run.Message)
	}
}
