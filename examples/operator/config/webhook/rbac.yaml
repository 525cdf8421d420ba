apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock-webhook}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list, watch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [paddock-webhook], verbs: [update]}
  # These have the pod templates of the workloads that name them.
  - {apiGroups: [argoproj.io], resources: [workflowtemplates, clusterworkflowtemplates], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-webhook}
subjects:
  - {kind: ServiceAccount, name: paddock-operator, namespace: paddock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: paddock-webhook, namespace: paddock-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [paddock-webhook], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock-webhook, namespace: paddock-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock-webhook}
subjects:
  - {kind: ServiceAccount, name: paddock-operator, namespace: paddock-system}
