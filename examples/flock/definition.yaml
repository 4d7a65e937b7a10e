apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flocks.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Flock, plural: flocks}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Desired, type: integer, jsonPath: .spec.size}
        - {name: Actual, type: integer, jsonPath: .status.size}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [size]
              properties:
                size: {type: integer, minimum: 0, maximum: 50}
            status:
              type: object
              properties:
                size: {type: integer}
