---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: queues.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.recentShare
      name: Share
      type: string
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .spec.guaranteed
      name: Guaranteed
      type: integer
    - jsonPath: .spec.max
      name: Max
      type: integer
    - jsonPath: .spec.maxDuration
      name: Max Duration
      priority: 1
      type: string
    - jsonPath: .spec.maxPriority
      name: Max Priority
      priority: 1
      type: integer
    - jsonPath: .spec.namespaces
      name: Namespaces
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Queue is a share of the pool. Its limits only stop new claims,
          so editing or deleting it ends no job.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: QueueSpec has the limits of a queue. Nodes count from their
              claim to their release.
            properties:
              guaranteed:
                description: |-
                  Guaranteed is how many nodes the queue may hold without borrowing. Only preemptible clusters borrow. The default is
                  max. Keep the sum of the guarantees within the pool.
                format: int32
                minimum: 0
                type: integer
              max:
                description: Max is how many nodes the queue may hold. The default
                  is no limit.
                format: int32
                minimum: 0
                type: integer
              maxDuration:
                anyOf:
                - enum:
                  - 90s
                  - 15m
                  - 12h
                  - 7d
                  - 1w
                  - 1d12h
                - maximum: 0
                  minimum: 1
                description: |-
                  MaxDuration is the longest duration that a cluster may ask for, and that of one
                  that gives none. The default is no limit.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              maxPriority:
                description: |-
                  MaxPriority is the highest priority that a cluster may ask for. The default is no limit. Priorities are compared
                  across queues, so set it on each.
                format: int32
                type: integer
              namespaces:
                description: Namespaces are those whose jobs and TenantClusters may
                  use the queue. A VirtualCluster may use any queue.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                type: array
                x-kubernetes-list-type: set
              types:
                additionalProperties:
                  description: TypeLimits are a queue's limits for the nodes of one
                    type.
                  properties:
                    guaranteed:
                      description: Guaranteed is how many of them the queue may hold
                        without borrowing. The default is max.
                      format: int32
                      minimum: 0
                      type: integer
                    max:
                      description: Max is how many of them the queue may hold. The
                        default is no limit but the queue's.
                      format: int32
                      minimum: 0
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .guaranteed
                    message: guaranteed is above max; lower guaranteed, or raise max
                    rule: '!has(self.guaranteed) || !has(self.max) || self.guaranteed
                      <= self.max'
                description: |-
                  Types has further limits for the nodes of some types, by the value of the pool's
                  type label. A type that is not listed has only the queue's limits.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each type must be the value of a label, such as h100
                  rule: self.all(t, t.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              weight:
                description: Weight is the queue's share of the pool in fair share,
                  against other queues' weights. The default is 1.
                format: int32
                maximum: 1000000
                minimum: 1
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .guaranteed
              message: guaranteed is above max; lower guaranteed, or raise max
              rule: '!has(self.guaranteed) || !has(self.max) || self.guaranteed <=
                self.max'
          status:
            description: QueueStatus is how a queue stands. The operator writes it
              when it changes.
            properties:
              nodes:
                description: Nodes is how many the queue's clusters hold.
                format: int32
                type: integer
              recentShare:
                description: RecentShare is its part of the use that fair share goes
                  by, such as "25%".
                type: string
              types:
                additionalProperties:
                  description: TypeStatus is what a queue has of one type.
                  properties:
                    nodes:
                      description: Nodes is how many the queue's clusters hold.
                      format: int32
                      type: integer
                  required:
                  - nodes
                  type: object
                description: Types has those of which it holds nodes.
                type: object
              waiting:
                description: Waiting is how many clusters wait for nodes.
                format: int32
                type: integer
            required:
            - nodes
            - waiting
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
