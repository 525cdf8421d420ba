---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: nodeinventories.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: NodeInventory
    listKind: NodeInventoryList
    plural: nodeinventories
    shortNames:
    - inventory
    singular: nodeinventory
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.owner
      name: Owner
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeInventory is one machine, named by an ID that outlives its Kubernetes
          Node. Its labels count as the node's, over those of the Node.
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
            description: NodeInventorySpec is the administrator's part.
            properties:
              nodeName:
                description: |-
                  NodeName is the Kubernetes Node's, once it is known. An edit takes effect
                  when the machine is next idle.
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                type: string
            type: object
          status:
            default:
              phase: Idle
            description: NodeInventoryStatus is Paddock's part.
            properties:
              nodeName:
                description: NodeName is the Node that the record speaks of, while
                  the machine is not idle.
                type: string
              owner:
                description: Owner is the cluster that holds the machine, for people.
                type: string
              phase:
                description: Phase is the record's state, for people.
                type: string
              record:
                description: Record is all that Paddock remembers about the machine.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
