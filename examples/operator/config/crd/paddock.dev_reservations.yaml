---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: reservations.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .status.count
      name: Nodes
      type: integer
    - jsonPath: .spec.queues
      name: Queues
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Reservation keeps nodes for some queues, or with no queues for
          maintenance. It ends no job that has not agreed to that.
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
            description: ReservationSpec says which nodes are kept, when, and for
              whom.
            properties:
              duration:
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
                description: Duration counts from the start.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              nodes:
                description: Nodes are those of the pool that meet all that is given
                  here.
                properties:
                  count:
                    description: Count takes only so many of them, and replaces those
                      that fail. It needs queues.
                    format: int32
                    maximum: 5000
                    minimum: 1
                    type: integer
                  names:
                    description: Names are those of Nodes.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 5000
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  selector:
                    description: Selector goes by the Nodes' labels. An empty one
                      has the whole pool.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
                x-kubernetes-validations:
                - message: give names, a selector or a count; the selector {} has
                    the whole pool
                  rule: has(self.names) || has(self.selector) || has(self.count)
                - fieldPath: .count
                  message: count is above the number of names
                  rule: '!has(self.names) || !has(self.count) || self.count <= size(self.names)'
              queues:
                description: |-
                  Queues are those whose clusters may have the nodes. With none it is maintenance: the nodes
                  are fenced for the time, and pass the required checks before they return.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              start:
                description: Start is a time such as 2030-01-08T06:00:00Z. The default
                  is when the Reservation was made.
                format: date-time
                type: string
            required:
            - duration
            - nodes
            type: object
            x-kubernetes-validations:
            - fieldPath: .nodes.count
              message: a count needs queues; for maintenance, give names or a selector
              rule: '!has(self.nodes.count) || has(self.queues) && size(self.queues)
                > 0'
            - fieldPath: .duration
              message: give a duration longer than zero
              rule: self.duration.matches('[1-9]')
          status:
            description: Status is how a reservation stands.
            properties:
              count:
                description: Count is how many nodes it has.
                format: int32
                type: integer
              end:
                description: End is when it is over.
                format: date-time
                type: string
              inTheWay:
                description: InTheWay names the clusters of other queues that hold
                  some of them, and are not known to have gone by its start.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              manager:
                description: Manager is the one whose scheduler says so.
                type: string
              message:
                description: Message has the first problem, or else who is in the
                  way.
                type: string
              nodes:
                description: Nodes are their names, sorted.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is that of the spec which this speaks
                  of.
                format: int64
                type: integer
              phase:
                description: |-
                  Phase is Upcoming, Active, Over or Invalid. One that is Over or Invalid reserves nothing, and stays until it is
                  deleted.
                type: string
              problems:
                description: |-
                  Problems say what is wrong with it, such as too few matching nodes, an overlap with another, or a queue that does
                  not exist.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
