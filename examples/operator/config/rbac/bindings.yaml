apiVersion: v1
kind: ServiceAccount
metadata: {name: paddock-operator, namespace: paddock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-operator}
subjects:
  - {kind: ServiceAccount, name: paddock-operator, namespace: paddock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock-operator, namespace: paddock-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock-operator}
subjects:
  - {kind: ServiceAccount, name: paddock-operator, namespace: paddock-system}
