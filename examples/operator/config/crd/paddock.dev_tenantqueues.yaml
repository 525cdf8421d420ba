---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tenantqueues.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: TenantQueue
    listKind: TenantQueueList
    plural: tenantqueues
    shortNames:
    - tq
    singular: tenantqueue
  scope: Namespaced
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
    - jsonPath: .status.limits.guaranteed
      name: Guaranteed
      type: integer
    - jsonPath: .status.limits.max
      name: Max
      type: integer
    - jsonPath: .status.own.nodes
      name: Own Nodes
      type: integer
    - jsonPath: .status.own.nodeHours
      name: Own Node-Hours
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TenantQueue shows a team the Queue of the same name, which lists its namespace. It names no other
          namespace, nor any of their clusters. The operator makes and removes it, and reads nothing from it.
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
          status:
            description: TenantQueueStatus is the Queue's status, with its limits
              and what concerns one namespace.
            properties:
              limits:
                description: Limits are the Queue's spec, without its namespaces.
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
                    description: Namespaces are those whose jobs and TenantClusters
                      may use the queue. A VirtualCluster may use any queue.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  types:
                    additionalProperties:
                      description: TypeLimits are a queue's limits for the nodes of
                        one type.
                      properties:
                        guaranteed:
                          description: Guaranteed is how many of them the queue may
                            hold without borrowing. The default is max.
                          format: int32
                          minimum: 0
                          type: integer
                        max:
                          description: Max is how many of them the queue may hold.
                            The default is no limit but the queue's.
                          format: int32
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .guaranteed
                        message: guaranteed is above max; lower guaranteed, or raise
                          max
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
                  rule: '!has(self.guaranteed) || !has(self.max) || self.guaranteed
                    <= self.max'
              line:
                description: Line has the first 20 of the queue's waiters, and the
                  first 20 of this namespace's.
                items:
                  description: Waiter is a cluster that waits for nodes.
                  properties:
                    cluster:
                      description: Cluster is its name, if it is in this namespace.
                      type: string
                    estimatedStart:
                      description: EstimatedStart is to the minute, and missing if
                        it is not known.
                      format: date-time
                      type: string
                    nodes:
                      description: Nodes is how many it waits for.
                      format: int32
                      type: integer
                    position:
                      description: Position is its place among the waiters of all
                        queues. One that cannot start as things are has none.
                      format: int32
                      type: integer
                  required:
                  - nodes
                  type: object
                type: array
              nodes:
                description: Nodes is how many the queue's clusters hold.
                format: int32
                type: integer
              own:
                description: Own is this namespace's part.
                properties:
                  nodeHours:
                    description: NodeHours is its use today and on the 30 days before,
                      up to when any cluster's nodes last changed or a day ended.
                    type: string
                  nodeHoursByType:
                    additionalProperties:
                      type: string
                    description: NodeHoursByType is the same for each type of node.
                    type: object
                  nodes:
                    description: Nodes is how many it holds.
                    format: int32
                    type: integer
                required:
                - nodeHours
                - nodes
                type: object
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
            - limits
            - nodes
            - own
            - waiting
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
