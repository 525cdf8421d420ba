# Whoever has the role edit or admin in a namespace may make TenantClusters and ClusterTemplates there, and whoever has view may read them.
# Nobody but the operator writes a cluster's status, by which the webhook places pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddock-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [paddock.dev], resources: [tenantclusters, clustertemplates], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
  - {apiGroups: [paddock.dev], resources: [tenantclusters/scale], verbs: [get, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddock-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [paddock.dev], resources: [tenantclusters, clustertemplates], verbs: [get, list, watch]}
  - {apiGroups: [paddock.dev], resources: [tenantclusters/scale, tenantclusters/status], verbs: [get]}
  - {apiGroups: [paddock.dev], resources: [tenantqueues], verbs: [get, list, watch]}
