apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock-kueue}
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock-kueue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-kueue}
subjects:
  - {kind: ServiceAccount, name: paddock-operator, namespace: paddock-system}
