apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subpools.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: SubPool, plural: subpools, shortNames: [sp]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
      additionalPrinterColumns:
        - {name: Access, type: string, jsonPath: .spec.access}
        - {name: Wanted, type: integer, jsonPath: .spec.size}
        - {name: Nodes, type: integer, jsonPath: .status.size}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Some of the cluster's nodes, set aside under a name.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # It becomes the value of a label.
                name: {type: string, maxLength: 40}
            spec:
              type: object
              required: [access]
              properties:
                size:
                  description: How many nodes the pool is to have.
                  type: integer
                  minimum: 0
                  default: 1
                access:
                  description: Whether any pod may run on the pool's nodes, or only one that tolerates the pool's taint.
                  type: string
                  enum: [Shared, Exclusive]
                  # Pods that had come while it was shared would stay.
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: access is immutable}
            status:
              type: object
              properties:
                size:
                  description: How many nodes it has.
                  type: integer
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
