// Package kubeisolation keeps tenants apart with Kubernetes' own means.
//
//   - [Isolator] fences a node with a label and taints.
//   - [Drainer] finds, evicts and deletes pods.
//   - [Workspace] keeps a tenant's namespace, ServiceAccount, Role and binding.
//   - [Guard] refuses, with an admission policy, the pods that pass a taint.
//
// Each takes the kube.Client that the adapters share, and is a paddock.Notifier.
package kubeisolation
