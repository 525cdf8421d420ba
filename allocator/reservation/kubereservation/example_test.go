package kubereservation_test

import (
	"github.com/paddock/paddock/allocator/reservation/kubereservation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// Package kubeengine adds this backend by itself, unless an engine has a queue of its own. Such a one adds it like this.
func Example() {
	_ = kubeengine.Options{
		Backends: func(c *kube.Client, b *lifecycle.Backends) (err error) {
			b.Reservations, err = kubereservation.New(c)
			return err
		},
	}
}
