package service_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/prepull"
)

// This acquires two nodes with an image on them, places a pod, and gives them back.
func Example() {
	if err := train(); err != nil {
		log.Fatal(err)
	}
}

func train() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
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
		PrePull: prepull.Spec{Images: []string{"registry.example.com/trainer:1"}},
	}}, func(pass lifecycle.Result) {
		log.Printf("%s, %d nodes ready", pass.Status.Phase, pass.Status.ReadyNodes)
	})
	if err != nil {
		return err
	}
	var pod corev1.PodSpec
	status.Placement.Apply(&pod)
	fmt.Println(status.Namespace, pod.NodeSelector)

	return svc.Release(ctx, "train", nil)
}
