package kubecheck

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/internal/rendezvous"
	"github.com/paddock/paddock/internal/nodetask"
)

// RunsGroups implements [check.GroupChecker].
func (*Checker) RunsGroups() {}

func (c *Checker) startGroup(ctx context.Context, r check.Request) error {
	peers := make([]paddock.NodeRef, len(r.Peers))
	for i, peer := range r.Peers {
		peers[i] = peer.Node
	}
	return c.runner.StartGroup(ctx, r.TaskRequest, peers, func(rank int, address string) nodetask.Template {
		return nodetask.Template{Pod: rankPod(r, rank, address), Least: nodetask.Least(r.Check.Pod.Resources)}
	})
}

// rankPod takes the address of rank 0, which learns its own from the kubelet.
func rankPod(r check.Request, rank int, address string) *corev1.Pod {
	node := r.Key.Node
	master := corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}
	if rank > 0 {
		node, master = r.Peers[rank-1].Node.Name, corev1.EnvVar{Value: address}
	}
	port := corev1.EnvVar{Value: rendezvous.PortFor(r.Key)}
	for _, own := range r.Check.Pod.Env {
		if own.Name == rendezvous.Port {
			port = own
		}
	}
	pod := checkPod(r.Check.Pod, node, slices.Concat(
		named(corev1.EnvVar{Value: strconv.Itoa(rank)}, rendezvous.Rank, rendezvous.TorchrunRank),
		named(corev1.EnvVar{Value: strconv.Itoa(len(r.Peers) + 1)}, rendezvous.Size, rendezvous.TorchrunSize),
		named(master, rendezvous.Address, rendezvous.TorchrunAddress),
		named(port, rendezvous.Port, rendezvous.TorchrunPort),
	)...)
	addSharedMemory(pod)
	return pod
}

// named returns a variable's value under each of the names.
func named(v corev1.EnvVar, names ...string) (env []corev1.EnvVar) {
	for _, name := range names {
		v.Name = name
		env = append(env, v)
	}
	return env
}
