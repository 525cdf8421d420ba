package kubeisolation_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
)

// startAdapter builds an adapter, and then starts the cache that it reads.
func startAdapter[A any](build func(*kube.Client) (A, error)) A {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	c, err := kube.New(config, kube.Options{})
	if err != nil {
		log.Fatal(err)
	}
	adapter, err := build(c)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(c.Start(context.Background())) }()
	return adapter
}

func ExampleDrainer() {
	ctx, drainer := context.Background(), startAdapter(kubeisolation.NewDrainer)
	pods, err := drainer.Pods(ctx, isolation.PodQuery{Nodes: []string{"node-1"}, Namespace: "etl", Fresh: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, pod := range pods {
		var refused *paddock.RefusedError
		if err := drainer.Evict(ctx, pod); errors.As(err, &refused) {
			fmt.Println("ask again later:", refused.Message)
		} else if err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleWorkspace() {
	workspace := startAdapter(kubeisolation.NewWorkspace)
	err := workspace.Ensure(context.Background(), isolation.Tenancy{
		Owner:     paddock.Owner{Manager: "my-platform", Name: "etl", UID: "6f1c0b52"},
		Namespace: "etl",
		Rules:     []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleGuard() {
	guard := startAdapter(kubeisolation.NewGuard)
	err := guard.Set(context.Background(), isolation.Guarded{
		Owner:     paddock.Owner{Manager: "my-platform", Name: "etl", UID: "6f1c0b52"},
		Namespace: "etl",
		Nodes:     []string{"node-1", "node-2"},
	})
	if err != nil {
		log.Fatal(err)
	}
}
