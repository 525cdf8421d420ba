metadata:
  labels:
    paddock.dev/guard-policy: "true"
  name: paddock-guard-anchor-v1
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - anchor.paddock.dev
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - nothing
      scope: Namespaced
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  validations:
  - expression: "true"
status: {}
---
metadata:
  labels:
    paddock.dev/guard-policy: "true"
  name: paddock-guard-anchor-v1.paddock-system
spec:
  paramRef:
    namespace: paddock-system
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
      - key: paddock.dev/guard
        operator: Exists
  policyName: paddock-guard-anchor-v1
  validationActions:
  - Deny
---
metadata:
  labels:
    paddock.dev/guard-policy: "true"
  name: paddock-guard-v1
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: paddock.dev/exempt
        operator: NotIn
        values:
        - "true"
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods
      - pods/binding
      - bindings
      scope: Namespaced
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  validations:
  - expression: |-
      variables.node == '' || !has(params.data) || !(variables.node in params.data) ||
        request.namespace == params.metadata.namespace || request.namespace.startsWith('kube-') ||
        ('_namespace' in params.data && request.namespace == params.data['_namespace'])
    messageExpression: |-
      'node "' + variables.node + '" is claimed by a cluster of another namespace; choose another node, ' +
        'or have an administrator label namespace "' + request.namespace + '" with paddock.dev/exempt=true'
    reason: Forbidden
  variables:
  - expression: |-
      request.kind.kind == 'Binding' ? object.target.name :
        has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations ? '' :
        has(object.spec.nodeName) ? object.spec.nodeName : ''
    name: node
status: {}
---
metadata:
  labels:
    paddock.dev/guard-policy: "true"
  name: paddock-guard-v1.paddock-system
spec:
  paramRef:
    namespace: paddock-system
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
      - key: paddock.dev/guard
        operator: Exists
  policyName: paddock-guard-v1
  validationActions:
  - Deny
