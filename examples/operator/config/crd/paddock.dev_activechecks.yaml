---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: activechecks.paddock.dev
spec:
  group: paddock.dev
  names:
    categories:
    - paddock
    kind: ActiveCheck
    listKind: ActiveCheckList
    plural: activechecks
    singular: activecheck
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.required
      name: Required
      type: boolean
    - jsonPath: .status.failedNodes
      name: Failed
      type: integer
    - jsonPath: .status.lastRunTime
      name: Last run
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ActiveCheck is a test of a node's health. It can run with privileges on any
          node of the pool, so only administrators may write one.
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
            description: Spec says what the check runs, when, and what follows from
              a fail.
            properties:
              condition:
                description: |-
                  Condition runs nothing, and takes its verdict from a condition that another tool sets on the Node. It excludes
                  Every, ValidFor, Group and AfterRelease.
                properties:
                  for:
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
                      For is how long it must have lasted. The default is no time. It counts from the condition's lastTransitionTime, or
                      from when Paddock first saw that status if that is earlier. A condition that goes and comes back while no manager
                      runs counts as having lasted.
                    maxLength: 68
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  status:
                    description: Status is the one that means a fault. The default
                      is True.
                    enum:
                    - "True"
                    - "False"
                    - Unknown
                    type: string
                  type:
                    description: Type is the condition's, such as KernelDeadlock.
                      For Ready, use a cluster's nodes.replaceAfter instead.
                    maxLength: 316
                    type: string
                required:
                - type
                type: object
              custom:
                description: Custom runs the check on a backend of the platform's
                  own.
                properties:
                  backend:
                    description: Backend is the name under which the engine was given
                      the checker.
                    type: string
                  parameters:
                    additionalProperties:
                      type: string
                    description: Parameters are the checker's to interpret.
                    type: object
                required:
                - backend
                type: object
              every:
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
                  Every repeats it on open and idle nodes, spread over the interval. At least 1s. At most 100 run at once on nodes
                  that no cluster holds. Runs go on while a node is cordoned, but not while it is not ready.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              group:
                description: Group runs the check on several nodes together, to test
                  what lies between them.
                properties:
                  ifAlone:
                    description: IfAlone says what becomes of a node for which there
                      is no partner. The default is Wait.
                    enum:
                    - Wait
                    - Open
                    type: string
                  size:
                    description: Size is how many nodes one run takes.
                    format: int32
                    maximum: 64
                    minimum: 2
                    type: integer
                  topologyKey:
                    description: TopologyKey is a label. Nodes are first tested within
                      its domains, and then across them.
                    type: string
                required:
                - size
                type: object
              onlyWhenEmpty:
                description: OnlyWhenEmpty holds back a repeat while a workload is
                  on the node.
                type: boolean
              pod:
                description: Pod runs the check as a pod on the node.
                properties:
                  command:
                    description: Command replaces the image's entry point. It is passed
                      on verbatim.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: Env is as in a container. NODE_NAME is always set.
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
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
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
                                  description: Specify whether the Secret or its key
                                    must be defined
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
                  hostMounts:
                    description: |-
                      HostMounts show the container paths of the node. The runtime may create a missing path as a directory, so mount a
                      device's parent.
                    items:
                      description: HostMount is a path of the node inside a check's
                        container.
                      properties:
                        hostPath:
                          description: HostPath is absolute.
                          type: string
                        mountPath:
                          description: MountPath is absolute.
                          type: string
                        writable:
                          description: Writable lifts the default, which is read-only.
                          type: boolean
                      required:
                      - hostPath
                      - mountPath
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  hostNetwork:
                    description: HostNetwork gives the pod the node's own network.
                    type: boolean
                  image:
                    description: Image is the container's.
                    type: string
                  privileged:
                    description: Privileged gives the container the node's devices
                      and all capabilities.
                    type: boolean
                  pullSecrets:
                    description: PullSecrets name Secrets in Paddock's namespace.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  resourceClaimTemplates:
                    description: |-
                      ResourceClaimTemplates name ResourceClaimTemplates in Paddock's namespace. The container gets
                      a claim from each, and so the devices that come through dynamic resource allocation.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  resources:
                    description: |-
                      Resources, such as GPUs, replace the defaults: requests of 10m CPU and 16Mi, and limits of 1 CPU and 512Mi. With
                      them, or in a group, /dev/shm is an emptyDir that can grow to the memory limit, as NCCL needs, so kubectl drain
                      needs --delete-emptydir-data during a run.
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
                required:
                - image
                type: object
              reactions:
                description: Reactions follow from a fail, within the pool's budget.
                properties:
                  quarantine:
                    description: Quarantine closes, drains and wipes the node, and
                      sets it aside.
                    type: boolean
                  setCondition:
                    description: |-
                      SetCondition gives the Node the condition paddock.dev/NAME with the status False, until the next pass or the end of
                      its quarantine.
                    type: boolean
                type: object
              recoverAfter:
                description: |-
                  RecoverAfter is how many passes in a row end a quarantine. The default is 3. An inconclusive run starts the count
                  again. In quarantine a check with no interval runs after 10s, growing to 5m.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
              repair:
                description: |-
                  Repair is tried rung by rung on a node that the check has quarantined, once it is empty. It needs
                  Reactions.Quarantine.
                items:
                  description: Rung is one way to repair a node. Each is tried once
                    for one fault, and the check runs after it.
                  properties:
                    pod:
                      description: Pod is run on the node, as a check's is. It also
                        gets CHECK_NAME and CHECK_MESSAGE.
                      properties:
                        command:
                          description: Command replaces the image's entry point. It
                            is passed on verbatim.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        env:
                          description: Env is as in a container. NODE_NAME is always
                            set.
                          items:
                            description: EnvVar represents an environment variable
                              present in a Container.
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
                                description: Source for the environment variable's
                                  value. Cannot be used if value is not empty.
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
                                        description: Specify whether the ConfigMap
                                          or its key must be defined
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
                                        description: Path of the field to select in
                                          the specified API version.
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
                                        description: The name of the volume mount
                                          containing the env file.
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
                                        description: 'Container name: required for
                                          volumes, optional for env vars'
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
                                        description: Specifies the output format of
                                          the exposed resources, defaults to "1"
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        description: 'Required: resource to select'
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                    x-kubernetes-map-type: atomic
                                  secretKeyRef:
                                    description: Selects a key of a secret in the
                                      pod's namespace
                                    properties:
                                      key:
                                        description: The key of the secret to select
                                          from.  Must be a valid secret key.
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
                                        description: Specify whether the Secret or
                                          its key must be defined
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
                        hostMounts:
                          description: |-
                            HostMounts show the container paths of the node. The runtime may create a missing path as a directory, so mount a
                            device's parent.
                          items:
                            description: HostMount is a path of the node inside a
                              check's container.
                            properties:
                              hostPath:
                                description: HostPath is absolute.
                                type: string
                              mountPath:
                                description: MountPath is absolute.
                                type: string
                              writable:
                                description: Writable lifts the default, which is
                                  read-only.
                                type: boolean
                            required:
                            - hostPath
                            - mountPath
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        hostNetwork:
                          description: HostNetwork gives the pod the node's own network.
                          type: boolean
                        image:
                          description: Image is the container's.
                          type: string
                        privileged:
                          description: Privileged gives the container the node's devices
                            and all capabilities.
                          type: boolean
                        pullSecrets:
                          description: PullSecrets name Secrets in Paddock's namespace.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        resourceClaimTemplates:
                          description: |-
                            ResourceClaimTemplates name ResourceClaimTemplates in Paddock's namespace. The container gets
                            a claim from each, and so the devices that come through dynamic resource allocation.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        resources:
                          description: |-
                            Resources, such as GPUs, replace the defaults: requests of 10m CPU and 16Mi, and limits of 1 CPU and 512Mi. With
                            them, or in a group, /dev/shm is an emptyDir that can grow to the memory limit, as NCCL needs, so kubectl drain
                            needs --delete-emptydir-data during a run.
                          properties:
                            claims:
                              description: |-
                                Claims lists the names of resources, defined in spec.resourceClaims,
                                that are used by this container.

                                This field depends on the
                                DynamicResourceAllocation feature gate.

                                This field is immutable. It can only be set for containers.
                              items:
                                description: ResourceClaim references one entry in
                                  PodSpec.ResourceClaims.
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
                      required:
                      - image
                      type: object
                    reboots:
                      description: Reboots says that the pod reboots the node. The
                        rung is over when the node is back, however the pod ends.
                      type: boolean
                    replace:
                      description: |-
                        Replace gives the machine back to the provisioner that made it. It is the last rung. It is skipped on a machine that
                        Paddock did not buy.
                      type: boolean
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
                      description: Timeout ends the wait for the pod, or for the reboot.
                        The default is 10m.
                      maxLength: 68
                      type: string
                      x-kubernetes-validations:
                      - message: give a duration such as 90s, 15m, 12h, 7d, 1w or
                          1d12h
                        rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of pod and replace
                    rule: has(self.pod) != (has(self.replace) && self.replace)
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              required:
                description: Required applies the check to the clusters of every manager
                  and, with Every or Condition, to idle nodes.
                type: boolean
              slurm:
                description: Slurm runs the check as a Slurm job on the node.
                properties:
                  array:
                    description: |-
                      Array, such as "0-3", "1,4", "0-8:2" or "0-7%2", runs the script as an array job on the one node. All tasks must
                      pass. It excludes a group.
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    description: Env is the job's environment, beside a default PATH
                      and NODE_NAME, which is the Kubernetes name.
                    type: object
                  exclusive:
                    description: Exclusive asks for the whole node, so the job waits
                      until no other runs there.
                    type: boolean
                  gres:
                    description: GRES asks each node for generic resources, as in
                      "gpu:8". Where Slurm confines devices, a job sees no others.
                    type: string
                  partition:
                    description: Partition is Slurm's default if empty.
                    type: string
                  script:
                    description: |-
                      Script starts with "#!". Its #SBATCH lines have no effect. It starts in /tmp, and is never requeued. In a group it
                      has at most 120 KiB, and its interpreter reads it from /dev/fd/3.
                    type: string
                required:
                - script
                type: object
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
                description: Timeout makes a run inconclusive, counting its wait to
                  start. The default is 10m.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              validFor:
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
                  ValidFor lets a pass on the node's current boot stand for BeforeOpen, for this long. By default each claim needs its
                  own. On standby a pass stands anyway, and with this the check runs again before it lapses, unless it is a group
                  check.
                maxLength: 68
                type: string
                x-kubernetes-validations:
                - message: give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ms|s|m|h)|[0-9]{1,4}([.][0-9]{1,9})?d|[0-9]{1,3}([.][0-9]{1,9})?w){1,4}$')
              when:
                description: |-
                  When lists the moments at which it runs. The default is BeforeOpen, unless Every is set. BeforeOpen runs before the
                  pull, once for each claim and boot, and keeps the node closed until it passes. It is repeated after 2s, doubling up
                  to 5m. AfterRelease runs after the wipe, and any verdict lets the release go on, an inconclusive one after a second
                  try.
                items:
                  description: When is a moment in a node's life.
                  enum:
                  - BeforeOpen
                  - AfterRelease
                  type: string
                type: array
                x-kubernetes-list-type: set
            type: object
            x-kubernetes-validations:
            - message: set exactly one of pod, slurm, custom and condition
              rule: '[has(self.pod), has(self.slurm), has(self.custom), has(self.condition)].exists_one(x,
                x)'
          status:
            description: Status is how the check stands.
            properties:
              conditions:
                description: Conditions are Accepted and BudgetExhausted.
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
              failedNodes:
                description: FailedNodes counts the nodes that have not passed since
                  they last failed.
                format: int32
                type: integer
              failures:
                description: Failures are the latest runs that did not pass and the
                  broken links, at most 10.
                items:
                  description: Failure is a node that did not pass.
                  properties:
                    message:
                      description: Message is the end of the run's output, or the
                        reason that there is none.
                      type: string
                    node:
                      description: Node is its name.
                      type: string
                    verdict:
                      description: Verdict is Fail or Inconclusive.
                      type: string
                  required:
                  - node
                  - verdict
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              lastRunID:
                description: LastRunID is that run's pod or job.
                type: string
              lastRunTime:
                description: LastRunTime is when the latest run on any node ended.
                format: date-time
                type: string
              phase:
                description: |-
                  Phase is InProgress while a run is under way and no node has failed, and Complete once none is. It is Degraded if
                  some nodes have failed or gave no verdict, and Failed if all have or the definition is refused.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
