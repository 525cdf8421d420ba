---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tenantclusters.paddock.dev
spec:
  group: paddock.dev
  names:
    categories:
    - paddock
    kind: TenantCluster
    listKind: TenantClusterList
    plural: tenantclusters
    shortNames:
    - tc
    singular: tenantcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.readyNodes
      name: Ready
      type: integer
    - jsonPath: .status.problems[0].reason
      name: Problem
      type: string
    - jsonPath: .status.queue.position
      name: Position
      type: integer
    - jsonPath: .status.endsAt
      name: Ends
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.queue
      name: Queue
      priority: 1
      type: string
    - jsonPath: .status.queue.estimatedStart
      name: Starts
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          TenantCluster is a VirtualCluster that a team makes for itself. Its workloads run in its own namespace, and it gets
          nodes only through a queue that lists that namespace. It cannot be on standby, which no quota bounds.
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
            description: Spec says which nodes the team gets, and how they are prepared.
            properties:
              checks:
                description: Checks name the platform's checks to run, besides those
                  that it requires.
                items:
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              deleteNamespace:
                description: |-
                  DeleteNamespace deletes a namespace that the cluster has created, with all that is in it, as the last step of a
                  release. That includes the pods on a node that was quarantined as unreachable.
                type: boolean
              desiredState:
                default: Active
                description: |-
                  DesiredState is Active, Standby or Released, and can go back and forth. Standby keeps the nodes prepared and closed.
                  Released gives everything back, and keeps the object.
                enum:
                - Active
                - Standby
                - Released
                type: string
              drainAfter:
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
                description: DrainAfter turns BlockIfRunning into Drain on a node
                  that has waited this long. The default is never.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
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
                description: |-
                  Duration is a hard end, counted from the first grant of nodes. Pods that are left then are deleted. The default is
                  the queue's maxDuration.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              endsOwnPods:
                description: |-
                  EndsOwnPods says that the tenant ends its pods itself when it gets notice, as by suspending its job. None is
                  evicted then. Those that are left are deleted when the notice is over, but no sooner than 10s after their node closed.
                type: boolean
              failStrandedPods:
                description: |-
                  FailStrandedPods deletes the tenant's pods on a node that leaves and cannot be reached, and marks them as failed, so
                  that their job goes on elsewhere. The scale-in policy Force implies it. They get the condition DisruptionTarget. A
                  node that is only cut off may still run them, so it stays in quarantine until it has stopped them and is wiped. Its
                  volumes stay attached.
                type: boolean
              namespace:
                description: |-
                  Namespace is the tenant's, and is fixed while nodes are held. One that does
                  not exist is created and owned by the cluster. The default is the owner's
                  own namespace, or paddock-NAME for an owner that has none.
                maxLength: 63
                type: string
              nodes:
                description: Nodes says which nodes to claim, by names or by count.
                properties:
                  autoscale:
                    description: Autoscale, with Count, adds nodes for placed pods
                      that find no room, and gives up nodes that stay empty.
                    properties:
                      idleAfter:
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
                        description: IdleAfter is how long a node must have been empty
                          to leave. The default is 10m.
                        maxLength: 68
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration such as 90s, 15m, 12h, 7d, 1w or
                            1d12h
                          rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                      max:
                        description: Max is the most nodes that it grows to.
                        format: int32
                        maximum: 5000
                        minimum: 1
                        type: integer
                    required:
                    - max
                    type: object
                  count:
                    description: Count may be 0. With Autoscale it is the least.
                    format: int32
                    maximum: 5000
                    minimum: 0
                    type: integer
                  minReady:
                    description: |-
                      MinReady is how many ready nodes make the cluster Available, and how far pre-emption may shrink it. The default is
                      all.
                    format: int32
                    maximum: 5000
                    minimum: 0
                    type: integer
                  names:
                    description: Names are Kubernetes node names. Repeated and empty
                      ones are ignored.
                    items:
                      type: string
                    maxItems: 5000
                    type: array
                    x-kubernetes-list-type: atomic
                  replaceAfter:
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
                      ReplaceAfter, with Count, replaces a node that has been cordoned, not ready, or stuck on a step that its peers
                      passed, for this long. The default is never. The node is kept until a replacement is free, and the cluster chooses
                      it last from then on.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  sameTopologyKey:
                    description: |-
                      SameTopologyKey is a label on whose value all nodes agree, with Count. Adding it keeps the domain that has most of
                      them.
                    type: string
                  segment:
                    description: |-
                      Segment, with Count, asks for whole groups of nodes that each lie within one domain. The cluster shrinks by whole
                      groups, and pre-emption never shrinks it. A lost node is replaced only from its group's domain. It excludes
                      Autoscale.
                    properties:
                      key:
                        description: Key is the label on whose value the nodes of
                          a group agree.
                        maxLength: 317
                        type: string
                      size:
                        description: Size is how many nodes a group has. The count
                          must be a multiple of it.
                        format: int32
                        maximum: 5000
                        minimum: 1
                        type: integer
                    required:
                    - key
                    - size
                    type: object
                  selector:
                    description: |-
                      Selector narrows the pool, with Count. After an edit, nodes that do not match leave. A node whose own labels change
                      stays.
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
                  tolerations:
                    description: |-
                      Tolerations name the pool's taints that the tenant's pods may pass, and go into the placement. Each needs a key.
                      Once there are any, a node with another taint is not used. With none, a tainted node is used with a warning, unless
                      the taint marks it as unwell or for removal, or came after the claim.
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
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              paused:
                description: |-
                  Paused makes Paddock observe and report but change nothing, also on deletion. A duration and a pre-emption still
                  bind. A paused cluster is not in the line.
                type: boolean
              pinCaches:
                description: |-
                  PinCaches keeps the versions that the open nodes have when what a warm-up reads changes.
                  A node that joins can only be filled from the new contents, so all then move to those.
                type: boolean
              prePull:
                description: PrePull lists the images that each node holds before
                  it opens.
                properties:
                  images:
                    description: Images are given by tag or digest. They need no shell.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  parallelism:
                    description: Parallelism is how many nodes pull at once, not counting
                      those in back-off. The default is 100.
                    format: int32
                    maximum: 5000
                    minimum: 1
                    type: integer
                  pullPolicy:
                    description: PullPolicy is IfNotPresent by default.
                    enum:
                    - IfNotPresent
                    - Always
                    type: string
                  pullSecrets:
                    description: PullSecrets name Secrets in the tenant's namespace.
                      Warm-ups use them too.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  refresh:
                    description: |-
                      Refresh is any text. Each new value pulls the tags again on every node,
                      and while it is set the pull policy is Always.
                    type: string
                  timeout:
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
                    description: Timeout ends one attempt on one node. The default
                      is 30m.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                type: object
              preemptible:
                description: |-
                  Preemptible consents to losing nodes to other clusters, in return for borrowed quota and an earlier start. An empty
                  one takes the defaults.
                properties:
                  after:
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
                    description: After is how long it runs undisturbed, from its start.
                      The default is no time.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  notice:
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
                    description: Notice is how long its pods have between their eviction
                      and their deletion. The default is 30s.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                type: object
              prepareDeadline:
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
                  PrepareDeadline gives the nodes back, until the spec is edited, if the cluster
                  has not been Available this long after its start.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              priority:
                description: Priority orders the clusters that wait, the highest first.
                format: int32
                type: integer
              queue:
                description: Queue names the queue to wait in. The default is the
                  one named default, if there is one.
                maxLength: 253
                type: string
              scaleInPolicy:
                default: BlockIfRunning
                description: |-
                  ScaleInPolicy says what happens to the tenant's pods on a node that leaves. BlockIfRunning waits for them, with no
                  deadline. Drain evicts them, and honours disruption budgets. Force deletes them, each with its grace period.
                enum:
                - BlockIfRunning
                - Drain
                - Force
                type: string
              scratch:
                description: Scratch are writable directories on each node. They start
                  empty, outlive a pod, and are wiped on release.
                items:
                  description: Scratch is a directory on each node that the tenant's
                    pods may write to. It is wiped on release.
                  properties:
                    mountPath:
                      description: MountPath is where a placed pod finds it.
                      type: string
                    name:
                      description: Name is a DNS label, and differs from those of
                        the warm-ups.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - mountPath
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              serviceAccountName:
                description: |-
                  ServiceAccountName gives the tenant's account a name that manifests can rely on. One that does not exist is created,
                  and removed on release. By default each cluster has an account of its own.
                maxLength: 253
                type: string
              spark:
                description: Spark adds the images, packages and rights that a Spark
                  conf asks for.
                properties:
                  conf:
                    additionalProperties:
                      type: string
                    description: |-
                      Conf has Spark's properties. Every value is a string, so numbers and booleans need quotes. Paddock reads images and
                      packages from it before any job runs, so those cannot have a variable such as ${env:REGISTRY}.
                    type: object
                  ignoreChanges:
                    description: |-
                      IgnoreChanges names the ConfigMaps and Secrets that the warm-up reads only as credentials.
                      A change to the contents of any other resolves the packages again.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  ivyFiles:
                    description: IvyFiles are mounted for the warm-up, to supply spark.jars.ivySettings.
                    items:
                      description: Files mounts a ConfigMap or a Secret of the tenant's
                        namespace as a directory.
                      properties:
                        configMap:
                          description: ConfigMap excludes Secret.
                          type: string
                        mountPath:
                          description: MountPath is absolute.
                          type: string
                        secret:
                          description: Secret excludes ConfigMap.
                          type: string
                      required:
                      - mountPath
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  keep:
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
                    description: Keep leaves the packages on each node for this long
                      after its release, for the next cluster of the same namespace.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  refresh:
                    description: Refresh resolves the packages again whenever it changes,
                      as for a new snapshot.
                    type: string
                  runAsUser:
                    description: |-
                      RunAsUser is the image's user. The default is 185. Hadoop's login needs a name for it: from /etc/passwd, or else
                      through the image's nss_wrapper or /opt/entrypoint.sh.
                    format: int64
                    minimum: 1
                    type: integer
                  size:
                    anyOf:
                    - enum:
                      - 512Mi
                      - 140Gi
                      - 140G
                      - 2Ti
                    - minimum: 1000000
                      pattern: ^([0-9]*\.?[0-9]+([KMGTPE]i|[kMGTPE]|[eE]\+?[0-9]{1,2})|[0-9]{7,})$
                    description: Size is how much disk the packages need. A node with
                      less free does not download them.
                    x-kubernetes-int-or-string: true
                  skipPrePull:
                    description: SkipPrePull leaves the conf's images to be pulled
                      by the jobs.
                    type: boolean
                  skipWarmup:
                    description: SkipWarmup leaves the conf's packages to be downloaded
                      by the jobs.
                    type: boolean
                  standalone:
                    description: |-
                      Standalone runs a Spark master and workers on the cluster's nodes. The condition SparkReady says how they stand, and
                      has the master's address.
                    properties:
                      masterResources:
                        description: MasterResources bound the master.
                        properties:
                          claims:
                            description: |-
                              Claims lists the names of resources, defined in spec.resourceClaims,
                              that are used by this container.

                              This field depends on the
                              DynamicResourceAllocation feature gate.

                              This field is immutable. It can only be set for containers.
                            items:
                              description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                              properties:
                                name:
                                  description: |-
                                    Name must match the name of one entry in pod.spec.resourceClaims of
                                    the Pod where this field is used. It makes that resource available
                                    inside a container.
                                  type: string
                                request:
                                  description: |-
                                    Request is the name chosen for a request in the referenced claim.
                                    If empty, everything from the claim is made available, otherwise
                                    only the result of this request.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          limits:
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
                            description: |-
                              Limits describes the maximum amount of compute resources allowed.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                          requests:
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
                            description: |-
                              Requests describes the minimum amount of compute resources required.
                              If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                              otherwise to an implementation-defined value. Requests cannot exceed Limits.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                        type: object
                      masterTemplate:
                        description: MasterTemplate is a pod template for the master.
                          Its container named "master" runs Spark, and any other is
                          a sidecar.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      workerResources:
                        description: WorkerResources bound a worker and its executors.
                          Without limits a worker offers its whole node.
                        properties:
                          claims:
                            description: |-
                              Claims lists the names of resources, defined in spec.resourceClaims,
                              that are used by this container.

                              This field depends on the
                              DynamicResourceAllocation feature gate.

                              This field is immutable. It can only be set for containers.
                            items:
                              description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                              properties:
                                name:
                                  description: |-
                                    Name must match the name of one entry in pod.spec.resourceClaims of
                                    the Pod where this field is used. It makes that resource available
                                    inside a container.
                                  type: string
                                request:
                                  description: |-
                                    Request is the name chosen for a request in the referenced claim.
                                    If empty, everything from the claim is made available, otherwise
                                    only the result of this request.
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          limits:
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
                            description: |-
                              Limits describes the maximum amount of compute resources allowed.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                          requests:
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
                            description: |-
                              Requests describes the minimum amount of compute resources required.
                              If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                              otherwise to an implementation-defined value. Requests cannot exceed Limits.
                              More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                            type: object
                        type: object
                      workerTemplate:
                        description: |-
                          WorkerTemplate is a pod template for the workers. Its container named "worker" runs Spark, and any other is a
                          sidecar. A volume named "work" replaces the one that holds the applications' logs.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      workers:
                        default: 1
                        description: Workers is how many workers run. They spread
                          over the nodes.
                        format: int32
                        maximum: 5000
                        minimum: 0
                        type: integer
                    type: object
                  version:
                    description: Version replaces {{SPARK_VERSION}} in image names.
                    type: string
                  warmupTimeout:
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
                    description: WarmupTimeout ends one attempt to resolve the packages
                      on one node. The default is 10m.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                type: object
              steps:
                description: Steps name the platform's own steps to run, besides those
                  that it requires, with their inputs.
                items:
                  description: Use asks for one of the platform's steps.
                  properties:
                    inputs:
                      additionalProperties:
                        type: string
                      description: Inputs are the step's to interpret, at most 4 KiB
                        in all. They are stored on each node, so they hold no secret.
                      type: object
                    name:
                      description: Name is the step's.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              ttl:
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
                description: TTL releases the cluster this long after its creation,
                  under its scale-in policy. A longer one brings it back.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              warmups:
                description: Warmups fill caches. They run on each node in this order,
                  after the pull, as pods that pass Pod Security restricted.
                items:
                  description: |-
                    Spec is a command that fills a cache. Each attempt starts in an empty directory, and workloads see
                    only what a successful one has left. An edit, or a change to what it reads, makes a new version.
                  properties:
                    command:
                      description: |-
                        Command replaces the image's entry point. It is passed on verbatim: there is
                        no shell, and no expansion of variables.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    env:
                      description: |-
                        Env is as in a container, with references to Secrets and ConfigMaps.
                        Values are passed on verbatim.
                      items:
                        description: EnvVar represents an environment variable present
                          in a Container.
                        properties:
                          name:
                            description: |-
                              Name of the environment variable.
                              May consist of any printable ASCII characters except '='.
                            type: string
                          value:
                            description: |-
                              Variable references $(VAR_NAME) are expanded
                              using the previously defined environment variables in the container and
                              any service environment variables. If a variable cannot be resolved,
                              the reference in the input string will be unchanged. Double $$ are reduced
                              to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                              "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                              Escaped references will never be expanded, regardless of whether the variable
                              exists or not.
                              Defaults to "".
                            type: string
                          valueFrom:
                            description: Source for the environment variable's value.
                              Cannot be used if value is not empty.
                            properties:
                              configMapKeyRef:
                                description: Selects a key of a ConfigMap.
                                properties:
                                  key:
                                    description: The key to select.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the ConfigMap or
                                      its key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                              fieldRef:
                                description: |-
                                  Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                  spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                properties:
                                  apiVersion:
                                    description: Version of the schema the FieldPath
                                      is written in terms of, defaults to "v1".
                                    type: string
                                  fieldPath:
                                    description: Path of the field to select in the
                                      specified API version.
                                    type: string
                                required:
                                - fieldPath
                                type: object
                                x-kubernetes-map-type: atomic
                              fileKeyRef:
                                description: |-
                                  FileKeyRef selects a key of the env file.
                                  Requires the EnvFiles feature gate to be enabled.
                                properties:
                                  key:
                                    description: |-
                                      The key within the env file. An invalid key will prevent the pod from starting.
                                      The keys defined within a source may consist of any printable ASCII characters except '='.
                                      During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                    type: string
                                  optional:
                                    default: false
                                    description: |-
                                      Specify whether the file or its key must be defined. If the file or key
                                      does not exist, then the env var is not published.
                                      If optional is set to true and the specified key does not exist,
                                      the environment variable will not be set in the Pod's containers.

                                      If optional is set to false and the specified key does not exist,
                                      an error will be returned during Pod creation.
                                    type: boolean
                                  path:
                                    description: |-
                                      The path within the volume from which to select the file.
                                      Must be relative and may not contain the '..' path or start with '..'.
                                    type: string
                                  volumeName:
                                    description: The name of the volume mount containing
                                      the env file.
                                    type: string
                                required:
                                - key
                                - path
                                - volumeName
                                type: object
                                x-kubernetes-map-type: atomic
                              resourceFieldRef:
                                description: |-
                                  Selects a resource of the container: only resources limits and requests
                                  (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                properties:
                                  containerName:
                                    description: 'Container name: required for volumes,
                                      optional for env vars'
                                    type: string
                                  divisor:
                                    anyOf:
                                    - enum:
                                      - "2"
                                      - 500m
                                      - 512Mi
                                      - 4Gi
                                      - 4G
                                    - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                                    description: Specifies the output format of the
                                      exposed resources, defaults to "1"
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    description: 'Required: resource to select'
                                    type: string
                                required:
                                - resource
                                type: object
                                x-kubernetes-map-type: atomic
                              secretKeyRef:
                                description: Selects a key of a secret in the pod's
                                  namespace
                                properties:
                                  key:
                                    description: The key of the secret to select from.  Must
                                      be a valid secret key.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the Secret or its
                                      key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    files:
                      description: Files are mounted read-only.
                      items:
                        description: Files mounts a ConfigMap or a Secret of the tenant's
                          namespace as a directory.
                        properties:
                          configMap:
                            description: ConfigMap excludes Secret.
                            type: string
                          mountPath:
                            description: MountPath is absolute.
                            type: string
                          secret:
                            description: Secret excludes ConfigMap.
                            type: string
                        required:
                        - mountPath
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    fill:
                      description: |-
                        Fill is EachNode, the default, or Once: one node runs the command, and the others copy what it has left. Auto is
                        Once on a platform that can copy, and otherwise EachNode. A platform with no agent image refuses Once. A copy keeps
                        owners, modes, times and links, and leaves out sockets, pipes, extended attributes, and setuid and setgid bits.
                      enum:
                      - EachNode
                      - Once
                      - Auto
                      type: string
                    ignoreChanges:
                      description: |-
                        IgnoreChanges names ConfigMaps and Secrets of Env and Files that are only credentials.
                        A change to the contents of any other makes a new version.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    image:
                      description: Image is the container's.
                      type: string
                    keep:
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
                        Keep leaves the cache on each node for this long after its release, for the next cluster of the same namespace. The
                        platform caps it, at 7d by default.
                      maxLength: 68
                      type: string
                      x-kubernetes-validations:
                      - message: give a duration such as 90s, 15m, 12h, 7d, 1w or
                          1d12h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                    mountPath:
                      description: |-
                        MountPath is where the command, and later the workload, finds the cache. It is absolute, and differs for each
                        warm-up.
                      type: string
                    name:
                      description: Name is a DNS label.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    parallelism:
                      description: Parallelism is how many nodes run the command at
                        once. The default is all.
                      format: int32
                      maximum: 5000
                      minimum: 1
                      type: integer
                    refresh:
                      description: Refresh makes a new version whenever it changes,
                        as for content behind a tag or a URL.
                      type: string
                    resources:
                      description: 'Resources replace the defaults: requests of 10m
                        CPU and 16Mi, and limits of 1 CPU and 512Mi.'
                      properties:
                        claims:
                          description: |-
                            Claims lists the names of resources, defined in spec.resourceClaims,
                            that are used by this container.

                            This field depends on the
                            DynamicResourceAllocation feature gate.

                            This field is immutable. It can only be set for containers.
                          items:
                            description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                            properties:
                              name:
                                description: |-
                                  Name must match the name of one entry in pod.spec.resourceClaims of
                                  the Pod where this field is used. It makes that resource available
                                  inside a container.
                                type: string
                              request:
                                description: |-
                                  Request is the name chosen for a request in the referenced claim.
                                  If empty, everything from the claim is made available, otherwise
                                  only the result of this request.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        limits:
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
                          description: |-
                            Limits describes the maximum amount of compute resources allowed.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                        requests:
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
                          description: |-
                            Requests describes the minimum amount of compute resources required.
                            If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                            otherwise to an implementation-defined value. Requests cannot exceed Limits.
                            More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                          type: object
                      type: object
                    runAsUser:
                      description: |-
                        RunAsUser runs the command and owns the directory. It cannot be 0. The default is 65532, or another user if
                        admission demands one, who may then only write through group 0: set it for a command that must own the directory, as
                        tar may.
                      format: int64
                      minimum: 1
                      type: integer
                    serviceAccountName:
                      description: ServiceAccountName gives the command that account's
                        token. By default it has none.
                      type: string
                    size:
                      anyOf:
                      - enum:
                        - 512Mi
                        - 140Gi
                        - 140G
                        - 2Ti
                      - minimum: 1000000
                        pattern: ^([0-9]*\.?[0-9]+([KMGTPE]i|[kMGTPE]|[eE]\+?[0-9]{1,2})|[0-9]{7,})$
                      description: |-
                        Size is how much disk the cache needs. A node with less free does not start the warm-up. Kept caches are first
                        deleted to make room, the least recently used first, if that would be enough. Add the kubelet's eviction threshold
                        to a size that comes near the disk's. It is no limit on what the command writes.
                      x-kubernetes-int-or-string: true
                    timeout:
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
                      description: Timeout ends one attempt on one node, and also
                        one copy from another node. The default is 10m.
                      maxLength: 68
                      type: string
                      x-kubernetes-validations:
                      - message: give a duration such as 90s, 15m, 12h, 7d, 1w or
                          1d12h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  required:
                  - image
                  - mountPath
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
            required:
            - nodes
            type: object
          status:
            description: Status is how the cluster stands.
            properties:
              assignedNodes:
                description: AssignedNodes are the nodes that the cluster holds, including
                  those that are leaving.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  Conditions are Ready and Available, and Reconciling or Stalled while true, as kstatus expects. A change of Ready,
                  Available or Stalled is written at once, unless the cluster has just been deleted, and mere progress at most once a second.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endsAt:
                description: EndsAt is when the duration is over or, once notice has
                  been given for all nodes, when that is.
                format: date-time
                type: string
              namespace:
                description: Namespace is where the tenant's workloads run.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status is about.
                format: int64
                type: integer
              phase:
                description: |-
                  Phase sums up the cluster. Pending: it holds no nodes, and waits for them. Creating: it prepares its first nodes.
                  Ready: it has exactly the nodes asked for, each ready and with every step done. Scaling: it follows an edit or has a
                  node that is not ready, and its other nodes can be used. Standby: all of its nodes are prepared and closed.
                  Releasing and Released: it gives, or has given, everything back. Failed: the spec is refused, the prepareDeadline
                  was missed, or a step fails and is being retried while open nodes stay open.
                type: string
              placement:
                description: Placement is what a workload needs to land on the cluster's
                  nodes.
                properties:
                  accountSecrets:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: |-
                      AccountSecrets has the other pull secrets of the namespace's ServiceAccounts, by
                      account. Kubernetes gives those only to a pod that lists none, so they go with PullSecrets.
                    type: object
                  caches:
                    description: Caches has one entry for each warm-up.
                    items:
                      description: Cache is a warm-up's directory, or a scratch one.
                        Each pod that mounts the claim sees its own node's.
                      properties:
                        claimName:
                          description: ClaimName is a PersistentVolumeClaim in the
                            tenant's namespace.
                          type: string
                        mountPath:
                          description: MountPath is where a placed pod finds the directory.
                          type: string
                        name:
                          description: Name is the one in the spec.
                          type: string
                      required:
                      - claimName
                      - mountPath
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector keeps the workload on the cluster's
                      nodes.
                    type: object
                  pullSecrets:
                    description: |-
                      PullSecrets are those with which the images were pulled. From Kubernetes 1.35
                      on, a pod that lacks them may not use a private image that its node has.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  scratch:
                    description: Scratch has the directories that pods may write to.
                    items:
                      description: Cache is a warm-up's directory, or a scratch one.
                        Each pod that mounts the claim sees its own node's.
                      properties:
                        claimName:
                          description: ClaimName is a PersistentVolumeClaim in the
                            tenant's namespace.
                          type: string
                        mountPath:
                          description: MountPath is where a placed pod finds the directory.
                          type: string
                        name:
                          description: Name is the one in the spec.
                          type: string
                      required:
                      - claimName
                      - mountPath
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  serviceAccountName:
                    description: ServiceAccountName has the rights that the platform
                      gives the tenant.
                    type: string
                  tolerations:
                    description: Tolerations let it pass the fence of those that are
                      open.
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
                    x-kubernetes-list-type: atomic
                type: object
              problems:
                description: Problems say what holds the cluster up, at most 20.
                items:
                  description: Problem is a cause of delay.
                  properties:
                    message:
                      description: Message is the underlying one.
                      type: string
                    node:
                      description: Node is empty if the problem is the whole cluster's.
                      type: string
                    reason:
                      description: |-
                        Reason is one CamelCase word: one of package reason, or a backend's.
                        Later versions add reasons, and rename none.
                      type: string
                    step:
                      description: |-
                        Step is one of those that package step names, such as Claim or Warmup/NAME.
                        It is empty if a pass could not even observe.
                      type: string
                  required:
                  - reason
                  - step
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              queue:
                description: Queue says why and for how long the cluster waits for
                  nodes. It is absent while it does not.
                properties:
                  estimatedStart:
                    description: |-
                      EstimatedStart is absent unless the ends of those ahead are known. Behind the first three in line, it and the
                      position are saved only when they have changed by a tenth.
                    format: date-time
                    type: string
                  position:
                    description: Position starts at 1. It is absent for a cluster
                      that cannot start as things are.
                    format: int32
                    type: integer
                  reason:
                    description: |-
                      Reason says when it will start. WaitingForNodes: when it is its turn and enough nodes are free. OverQuota: when its
                      queue holds fewer nodes. Unsatisfiable: only after a change to its spec, its queue or the pool.
                    type: string
                required:
                - reason
                type: object
              readyNodes:
                description: ReadyNodes counts those that are open, healthy and clear
                  of foreign pods.
                format: int32
                type: integer
              selector:
                description: |-
                  Selector matches the pods whose label paddock.dev/place names the cluster. The scale
                  subresource gives it to a HorizontalPodAutoscaler, which reads those pods' metrics.
                type: string
              spans:
                description: 'Spans says how closely the assigned nodes are packed:
                  by type, and then by each level of the topology that they have a
                  label for.'
                items:
                  description: Span is how many types, or domains of one level, a
                    cluster's nodes are in.
                  properties:
                    count:
                      description: Count is at least 1. Nodes that lack the label
                        count as one more.
                      format: int32
                      type: integer
                    label:
                      description: Label is the one that tells them apart.
                      type: string
                    value:
                      description: Value is the label's, if all the nodes have the
                        same.
                      type: string
                  required:
                  - count
                  - label
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              startedAt:
                description: StartedAt is when it was first granted nodes.
                format: date-time
                type: string
              steps:
                description: Steps counts the nodes that are at each step, while any
                  has one left.
                items:
                  description: StepCount is how many nodes are at a step.
                  properties:
                    copy:
                      description: Copy is how far the slowest of them has come, while
                        they copy a cache from another node.
                      properties:
                        bytes:
                          description: Bytes is how many of TotalBytes it has.
                          format: int64
                          type: integer
                        bytesPerSecond:
                          description: BytesPerSecond is absent until it is known.
                          format: int64
                          type: integer
                        secondsLeft:
                          description: SecondsLeft is how long the rest takes at that
                            rate.
                          format: int64
                          type: integer
                        totalBytes:
                          description: TotalBytes is the cache's size, with the list
                            of its files.
                          format: int64
                          type: integer
                      required:
                      - bytes
                      - totalBytes
                      type: object
                    nodes:
                      description: Nodes is at least 1.
                      format: int32
                      type: integer
                    step:
                      description: Step is as in a Problem.
                      type: string
                  required:
                  - nodes
                  - step
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.nodes.count
        statusReplicasPath: .status.readyNodes
      status: {}
