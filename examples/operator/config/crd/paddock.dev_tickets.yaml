---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tickets.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: Ticket
    listKind: TicketList
    plural: tickets
    singular: ticket
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner.name
      name: Cluster
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.owner.manager
      name: Manager
      priority: 1
      type: string
    - jsonPath: .spec.terms.queue
      name: Queue
      type: string
    - jsonPath: .spec.terms.priority
      name: Priority
      type: integer
    - jsonPath: .spec.size
      name: Holds
      type: integer
    - jsonPath: .spec.request.count
      name: Wants
      type: integer
    - jsonPath: .spec.grant.state
      name: Grant
      type: string
    - jsonPath: .spec.grant.nodes
      name: Granted Nodes
      priority: 1
      type: string
    - jsonPath: .spec.started
      name: Started
      type: date
    - jsonPath: .spec.terms.duration
      name: Duration
      type: string
    - jsonPath: .spec.notice.until
      name: Notice
      priority: 1
      type: string
    - jsonPath: .spec.ended
      name: Ended
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Ticket is what the scheduler knows of one cluster. Only Paddock
          writes it.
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
            description: Spec says what the cluster waits for, what it has agreed
              to and been granted, and when it started and ended.
            properties:
              arrived:
                description: Arrived is its place in line.
                format: date-time
                type: string
              askedDuration:
                description: AskedDuration is the spec's, when the terms were last
                  agreed.
                type: string
              available:
                description: Available says that it has met its deadline for preparing.
                type: boolean
              earmarked:
                description: |-
                  Earmarked are the nodes that are being freed for it while it is behind another head, which must not count on
                  them. They are sorted, and mean nothing unless Promised is set.
                items:
                  type: string
                type: array
              ended:
                description: Ended is set once it has ended, and EndedGeneration is
                  the generation of its spec then.
                type: string
              endedGeneration:
                format: int64
                type: integer
              extension:
                description: |-
                  Extension asks for a longer duration, or with zero for no end. To grant it, the
                  scheduler moves it to AskedDuration, and sets the duration of the Terms.
                type: string
              generation:
                description: Generation is that of the spec that last changed it.
                format: int64
                type: integer
              grant:
                description: Grant is the answer to its request or, once that is [Claimed],
                  to its last one.
                properties:
                  at:
                    format: date-time
                    type: string
                  duration:
                    description: Duration is the queue's longest, for a cluster that
                      has not started and gives none. It takes that into its terms.
                    type: string
                  limit:
                    description: |-
                      Limit, if set, is how many nodes the queue could hold with these. It tells a quota
                      that two schedulers have passed from one that an administrator has lowered since.
                    type: integer
                  nodes:
                    description: Nodes are sorted. They are all that the request needs,
                      and as many of its extras as there were.
                    items:
                      type: string
                    type: array
                  passing:
                    description: Passing says that the nodes are needed by a waiter
                      that is ahead, which may take them back.
                    type: boolean
                  state:
                    description: GrantState is how far a grant has come.
                    type: string
                  typeLimits:
                    additionalProperties:
                      type: integer
                    description: TypeLimits is the same for each type of these nodes
                      that has a limit.
                    type: object
                  types:
                    additionalProperties:
                      type: integer
                    description: Types counts by type all the nodes that the cluster
                      is to have with these. So it is known what it has lost once
                      a node is gone.
                    type: object
                type: object
              hopeless:
                items:
                  type: string
                type: array
              misfits:
                description: |-
                  Misfits names some waiting pods that a machine which the pool can buy would not fit, and Hopeless some that have
                  stayed off a node that seemed to. So every replica of a manager asks for the same. The scheduler reads neither.
                items:
                  type: string
                type: array
              namespace:
                description: Namespace is the tenant's.
                type: string
              notice:
                description: Notice is set from when it is given until its nodes have
                  gone.
                properties:
                  for:
                    description: For is the cluster that they are freed for, if any.
                    type: string
                  nodes:
                    description: Nodes are sorted. With none, the cluster gives up
                      all.
                    items:
                      type: string
                    type: array
                  until:
                    description: Until is when the pods that are left on them are
                      deleted.
                    format: date-time
                    type: string
                type: object
              owner:
                description: |-
                  Owner identifies a virtual cluster. Two owners are the same only if their
                  UIDs are: a cluster re-created under its name inherits nothing.
                properties:
                  created:
                    description: Created starts the clock for the spec's TTL.
                    format: date-time
                    type: string
                  manager:
                    description: Manager names the embedding program. Programs that
                      share a pool differ in it.
                    type: string
                  name:
                    type: string
                  namespace:
                    description: Namespace, if set, confines the cluster's workloads
                      to that namespace.
                    type: string
                  uid:
                    description: |-
                      UID is a type that holds unique ID values, including UUIDs.  Because we
                      don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                      intent and helps make sure that UIDs and names do not get conflated.
                    type: string
                required:
                - manager
                - name
                - uid
                type: object
              pool:
                description: Pool tells apart the tickets of pools that share a backend.
                  Package kubeengine sets it, and shows an engine only those of its
                  own.
                type: string
              promised:
                description: |-
                  Promised is since when it has headed a line. It then keeps its place, and the nodes that are freed
                  for it. The cluster clears it when its request ends, or asks for other nodes or on other terms.
                format: date-time
                type: string
              request:
                description: Request is zero while the cluster waits for nothing.
                  It stands until its grant is [Claimed].
                properties:
                  clears:
                    description: Clears is what a cluster's manager can clear away.
                      A node that holds anything else is of no use to it.
                    properties:
                      caches:
                        description: Caches says that it can purge what is in [allocator.Record.Kept].
                        type: boolean
                      pods:
                        description: 'Pods says that foreign pods do not hold it up:
                          it evicts or ignores them.'
                        type: boolean
                      steps:
                        description: Steps are the custom steps that it can undo.
                        items:
                          type: string
                        type: array
                    type: object
                  count:
                    description: Count nodes are needed, all or none. With them it
                      would take up to Extra more.
                    type: integer
                  domain:
                    type: string
                  extra:
                    type: integer
                  fits:
                    additionalProperties:
                      anyOf:
                      - enum:
                        - "2"
                        - 500m
                        - 512Mi
                        - 4Gi
                        - 4G
                      - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: Fits is the least that a node must have allocatable.
                      One that does not say what it has will do.
                    type: object
                  names:
                    description: Names, if there are any, are the only nodes that
                      will do.
                    items:
                      type: string
                    type: array
                  prefers:
                    description: Prefers is what makes one node better for a cluster
                      than another. It never delays a request.
                    properties:
                      caches:
                        description: Caches are the [allocator.Kept.Inputs] of its
                          warm-ups.
                        items:
                          type: string
                        type: array
                      images:
                        description: Images are those that the nodes will have to
                          pull.
                        items:
                          type: string
                        type: array
                      not:
                        description: Not names the nodes that it gave up as stuck,
                          the latest last.
                        items:
                          type: string
                        type: array
                      recipe:
                        description: Recipe is a hash of its steps. A standby node
                          of its namespace with the same [allocator.Record.Recipe]
                          needs no work.
                        type: string
                    type: object
                  replacement:
                    description: Replacement says that they make up for nodes that
                      were lost, and take the cluster no further than its Size.
                    type: boolean
                  segment:
                    description: Segment is nil if the nodes need not come in groups.
                    properties:
                      key:
                        type: string
                      lacking:
                        additionalProperties:
                          type: integer
                        description: Lacking has, by that value, how many nodes make
                          whole the groups that the cluster has already.
                        type: object
                      size:
                        type: integer
                    type: object
                  selector:
                    description: |-
                      A label selector is a label query over a set of resources. The result of matchLabels and
                      matchExpressions are ANDed. An empty label selector matches all objects. A null
                      label selector matches no objects.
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
                  standby:
                    description: Standby says that they are only to be kept prepared.
                      It takes any number of those that nobody else wants.
                    type: boolean
                  tested:
                    description: |-
                      Tested names checks of the owner's manager. A node can be granted only once its
                      record has a pass of each that is no older than the ticket's arrival.
                    items:
                      type: string
                    type: array
                  tolerations:
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                  topologyKey:
                    description: TopologyKey is a label on whose value the nodes must
                      agree, and Domain that value if it is already fixed.
                    type: string
                type: object
              rollCall:
                description: RollCall is the last one during its request.
                properties:
                  answered:
                    type: boolean
                  at:
                    format: date-time
                    type: string
                type: object
              size:
                description: |-
                  Size is how many nodes it may keep, besides those of a grant that is [Accepted]. It gives back any
                  others that are empty. A lost node does not lower it, so its replacement needs no more quota.
                type: integer
              started:
                description: Started is the time of the first grant that it accepted.
                format: date-time
                type: string
              terms:
                description: Terms follow the spec until the cluster starts. From
                  then on they are agreed, and an edit does not change them.
                properties:
                  after:
                    type: string
                  duration:
                    description: Duration counts from the start. Zero is no end.
                    type: string
                  minNodes:
                    description: MinNodes is the size that it can be shrunk to and
                      go on, or zero if it cannot be shrunk.
                    type: integer
                  notice:
                    type: string
                  preemptible:
                    description: 'Preemptible is its consent to lose nodes: no sooner
                      than After its start, and with Notice.'
                    type: boolean
                  priority:
                    format: int32
                    type: integer
                  queue:
                    description: Queue is empty for [Default].
                    type: string
                  restricted:
                    description: Restricted says that it needs a queue that names
                      its owner's namespace.
                    type: boolean
                type: object
              tolerations:
                description: |-
                  Tolerations come with its quota, as those of a Kueue flavor do. The backend sets them,
                  and the engine adds them to the cluster's own. None passes a taint of Paddock's.
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
