apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd/paddock.dev_activechecks.yaml
  - crd/paddock.dev_clustertemplates.yaml
  - crd/paddock.dev_nodeinventories.yaml
  - crd/paddock.dev_queues.yaml
  - crd/paddock.dev_reservations.yaml
  - crd/paddock.dev_tenantclusters.yaml
  - crd/paddock.dev_tenantqueues.yaml
  - crd/paddock.dev_tickets.yaml
  - crd/paddock.dev_virtualclusters.yaml
  - rbac/role.yaml
  - rbac/bindings.yaml
  - rbac/teams.yaml
  - quota.yaml
  - deployment.yaml
