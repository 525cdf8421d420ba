// Command service is the smallest program that embeds Paddock. It takes two nodes with
// the image that its argument names, prints how to place a pod there, and gives them back.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/prepull"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: service IMAGE")
	}
	if err := train(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func train(ctx context.Context, image string) error {
	config, err := clientcmd.BuildConfigFromKubeconfigGetter("", clientcmd.NewDefaultClientConfigLoadingRules().Load)
	if err != nil {
		return err
	}
	svc, err := service.Open(ctx, config, service.Options{Manager: "trainer"})
	if err != nil {
		return err
	}
	defer svc.Close()

	count := int32(2)
	status, err := svc.Acquire(ctx, service.Request{Name: "train", Spec: lifecycle.Spec{
		Nodes:   lifecycle.Nodes{Count: &count},
		PrePull: prepull.Spec{Images: []string{image}},
	}}, func(pass lifecycle.Result) {
		fmt.Println(pass.Status.Phase, "with", pass.Status.ReadyNodes, "nodes ready")
		for _, problem := range pass.Status.Problems {
			fmt.Println(" ", problem)
		}
	})
	if err != nil {
		return err
	}
	var pod corev1.PodSpec
	status.Placement.Apply(&pod)
	fmt.Println("pods go in", status.Namespace, "with", pod.NodeSelector)

	return svc.Release(ctx, "train", nil)
}
