# One valid object of each kind, in an order in which they can be stored. None has any effect beyond itself.
# A new object is made from one by changing "sample" to "second" throughout.
parts:
  labels: &labels {app: sample}
  meta: &meta {name: sample, labels: *labels, annotations: {note: a}}
  selector: &selector {matchLabels: *labels}
  container: &container
    name: main
    image: web:1
    args: [serve]
    env:
    - {name: A, value: b}
    - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: C, valueFrom: {secretKeyRef: {name: sample, key: a}}}
    envFrom: [{configMapRef: {name: sample}}]
    ports: [{name: web, containerPort: 80}]
    resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}
    volumeMounts: [{name: data, mountPath: /data}]
    readinessProbe: {httpGet: {path: /, port: web}}
    livenessProbe: {exec: {command: ["true"]}}
    lifecycle: {preStop: {sleep: {seconds: 1}}}
    securityContext: {runAsUser: 1000, capabilities: {drop: [ALL]}}
  nodeSelector: &nodeSelector {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}
  podSpec: &podSpec
    containers: [*container]
    initContainers: [{name: first, image: web}]
    volumes:
    - {name: data, emptyDir: {}}
    - {name: config, configMap: {name: sample, items: [{key: a, path: a}]}}
    - {name: mixed, projected: {sources: [{secret: {name: sample}}, {serviceAccountToken: {path: token}}]}}
    tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
    affinity:
      nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: *nodeSelector}
      podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: *selector}]}
    topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: *selector}]
    securityContext: {fsGroup: 1}
  small: &small {containers: [{name: main, image: "web:1"}]}
  template: &template {metadata: {labels: *labels}, spec: *small}
  job: &job {suspend: true, completions: 2, template: {spec: {restartPolicy: Never, containers: [{name: main, image: "web:1"}]}}}
  claim: &claim {accessModes: [ReadWriteOnce], storageClassName: none, resources: {requests: {storage: 1Gi}}}
  rule: &rule {apiGroups: [nothing.example], apiVersions: [v1], resources: [things], operations: [CREATE]}
  webhook: &webhook
    name: a.b.example
    clientConfig: {service: {namespace: differ, name: sample}}
    rules: [*rule]
    sideEffects: None
    admissionReviewVersions: [v1]
    matchConditions: [{name: always, expression: "true"}]
  role: &role [{apiGroups: [""], resources: [pods], verbs: [get]}]
  subjects: &subjects [{kind: User, name: nobody}, {kind: ServiceAccount, namespace: differ, name: sample}]
  devices: &devices {devices: {requests: [{name: gpu, exactly: {deviceClassName: sample}}]}}
  asked: &asked {namespace: differ, verb: get, resource: pods}

# What the samples need to be there.
setting:
- {apiVersion: v1, kind: Namespace, metadata: {name: differ}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}

samples:
- {apiVersion: v1, kind: Namespace, metadata: *meta}
- {apiVersion: v1, kind: ServiceAccount, metadata: *meta, imagePullSecrets: [{name: sample}]}
- {apiVersion: v1, kind: ConfigMap, metadata: *meta, data: {a: b}, binaryData: {c: YQ==}}
- {apiVersion: v1, kind: Secret, metadata: *meta, data: {a: YQ==}}
- {apiVersion: v1, kind: Pod, metadata: {name: sample, labels: {pod: sample}}, spec: *podSpec}
- {apiVersion: v1, kind: Pod, metadata: {name: sample-2}, spec: *podSpec}
- {apiVersion: v1, kind: Binding, metadata: {name: sample}, target: {kind: Node, name: sample}}
- {apiVersion: v1, kind: PodTemplate, metadata: *meta, template: {spec: *podSpec}}
- {apiVersion: v1, kind: ReplicationController, metadata: *meta, spec: {replicas: 0, selector: *labels, template: *template}}
- apiVersion: v1
  kind: Service
  metadata: *meta
  spec: {selector: *labels, ports: [{name: web, port: 80, targetPort: web}, {name: dns, port: 53, protocol: UDP}]}
- {apiVersion: v1, kind: Service, metadata: {name: sample-2}, spec: {type: NodePort, selector: *labels, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: sample-3}, subsets: [{addresses: [{ip: 10.1.2.3}], ports: [{port: 80}]}]}
- {apiVersion: v1, kind: Event, metadata: *meta, involvedObject: {kind: Pod, namespace: differ, name: sample}, reason: Seen, message: a, type: Normal}
- {apiVersion: v1, kind: Node, metadata: *meta, spec: {podCIDR: 10.9.0.0/24}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: *meta, spec: *claim}
- apiVersion: v1
  kind: PersistentVolume
  metadata: *meta
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /data}, nodeAffinity: {required: *nodeSelector}}
- apiVersion: v1
  kind: LimitRange
  metadata: *meta
  spec:
    limits:
    - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
    - {type: Container}
    - {type: a.example/b, min: {cpu: 500m}, defaultRequest: {cpu: "1"}, default: {cpu: "2"}, max: {cpu: "3"}, maxLimitRequestRatio: {cpu: "2"}}
- {apiVersion: v1, kind: ResourceQuota, metadata: *meta, spec: {hard: {pods: "9"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [none]}]}}}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: sample}, revision: 1, data: {a: b}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: *meta, spec: {selector: *selector, template: {metadata: {labels: *labels}, spec: {nodeSelector: {a: b}, containers: [{name: main, image: "web:1"}]}}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: *meta, spec: {replicas: 0, paused: true, selector: *selector, strategy: {rollingUpdate: {maxSurge: 1}}, template: {metadata: {labels: *labels}, spec: *podSpec}}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: sample}, spec: {replicas: 0, selector: *selector, template: *template}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *meta
  spec: {replicas: 0, serviceName: sample, selector: *selector, template: *template, volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]}
- {apiVersion: batch/v1, kind: Job, metadata: *meta, spec: *job}
- {apiVersion: batch/v1, kind: Job, metadata: {name: sample-2}, spec: {suspend: true, completionMode: Indexed, completions: 2, template: {metadata: {labels: {job: sample}}, spec: {restartPolicy: Never, containers: [{name: main, image: "web:1"}]}}}}
- {apiVersion: batch/v1, kind: CronJob, metadata: *meta, spec: {suspend: true, schedule: "0 0 * * *", jobTemplate: {spec: *job}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: sample-1}, spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: *meta
  spec:
    maxReplicas: 3
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
    behavior: {scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: *meta, spec: {minAvailable: 1, selector: *selector}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: *meta, spec: {holderIdentity: a, leaseDurationSeconds: 10}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: *meta, addressType: IPv4, endpoints: [{addresses: [10.1.2.3]}], ports: [{name: web, port: 80}]}
- apiVersion: events.k8s.io/v1
  kind: Event
  metadata: {name: sample-2}
  eventTime: "2020-01-02T03:04:05.000000Z"
  regarding: {kind: Pod, namespace: differ, name: sample}
  reportingController: a.example/b
  reportingInstance: a
  action: See
  reason: Seen
  type: Normal
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: *meta
  spec:
    ingressClassName: none
    tls: [{hosts: [a.example], secretName: sample}]
    rules: [{host: a.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: sample, port: {number: 80}}}}]}}]
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: *meta, spec: {controller: a.example/b}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: *meta
  spec: {podSelector: *selector, ingress: [{from: [{podSelector: *selector}, {ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 80}]}]}
- {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.1}, spec: {parentRef: {group: a.example, resource: things, name: sample}}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: sample, finalizers: [networking.k8s.io/service-cidr-finalizer]}, spec: {cidrs: [198.51.100.0/24]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: *meta, handler: runc, overhead: {podFixed: {cpu: 1m}}, scheduling: {nodeSelector: {a: b}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: *meta, value: 1}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: *meta, rules: *role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: *meta, rules: *role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: *meta, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sample}, subjects: *subjects}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: *meta, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sample}, subjects: *subjects}
- {apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: a}}
- {apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview}
- {apiVersion: authorization.k8s.io/v1, kind: SelfSubjectRulesReview, spec: {namespace: differ}}
- {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: stranger, resourceAttributes: *asked}}
- {apiVersion: authorization.k8s.io/v1, kind: LocalSubjectAccessReview, spec: {user: stranger, resourceAttributes: *asked}}
- {apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, spec: {resourceAttributes: *asked}}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: *meta
  spec:
    signerName: a.example/b
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIaE1JR0lBZ0VBTUNZeEREQUtCZ05WQkFNTUEySnZZakVLTUFnR0ExVUVDZ3dCWVRFS01BZ0dBMVVFQ2d3QgpZakJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCQ2xnRVM4OW9yeE9GTTRVSCtZQ25Ob1Fob0xOCmJkcTl4V3RrMWZsY1NzeTFqQzVMMEVsQzQxUDJKTzJkZFh4am5lVEhFMnlZSmRkV0hlK3N0N1BRREdXZ0FEQUsKQmdncWhrak9QUVFEQWdOSUFEQkZBaUVBbWllQjFxQzF3QU5PYzJLbmo0a0gwcFV5RUZheE9jenpLZ1AyYUtXWgpuQ0lDSUR2VktCdk5GYUp4cTBLbFZySFRmaExPdHNndTVVNVZMdEFDZWg5d2lUNlUKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  metadata: *meta
  spec:
    priorityLevelConfiguration: {name: sample}
    rules: [{subjects: [{kind: User, user: {name: nobody}}], resourceRules: [{verbs: [get], apiGroups: [""], resources: [pods], namespaces: [differ]}]}]
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: *meta, spec: {type: Limited, limited: {nominalConcurrencyShares: 1, limitResponse: {type: Queue, queuing: {queues: 16}}}}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: *meta, provisioner: a.example/b, parameters: {a: b}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: *meta, spec: {tokenRequests: [{audience: a}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: *meta, spec: {drivers: [{name: a.example, nodeID: a}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: *meta, storageClassName: sample, capacity: 1Gi, nodeTopology: *selector}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: *meta, spec: {attacher: a.example, nodeName: none, source: {persistentVolumeName: none}}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: *meta, driverName: a.example, parameters: {a: b}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: *meta, spec: {selectors: [{cel: {expression: "true"}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: *meta, spec: *devices}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: *meta, spec: {spec: *devices}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: *meta, spec: {driver: a.example, nodeName: none, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu}]}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: *meta, webhooks: [*webhook]}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: *meta, webhooks: [*webhook]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: *meta
  spec:
    paramKind: {apiVersion: v1, kind: ConfigMap}
    matchConstraints: {resourceRules: [*rule]}
    variables: [{name: a, expression: "1"}]
    validations: [{expression: "true", message: a}]
    auditAnnotations: [{key: a, valueExpression: "'a'"}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: *meta
  spec: {policyName: sample, validationActions: [Warn], paramRef: {name: sample, parameterNotFoundAction: Allow}, matchResources: {resourceRules: [*rule]}}
- {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.sample.example}, spec: {group: sample.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: samples.differ.example}
  spec:
    group: differ.example
    scope: Namespaced
    names: {kind: Pool, plural: samples}
    versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [tier]
              x-kubernetes-validations: [{rule: self.size <= 100}]
              properties:
                tier: {type: string, enum: [a, web]}
                size: {type: integer, default: 1, minimum: 0}
                zone: {type: string, maxLength: 9, pattern: "^[a-z]*$", x-kubernetes-validations: [{rule: self == oldSelf}]}
                address: {type: string, format: ipv4, nullable: true}
                limit: {x-kubernetes-int-or-string: true}
                tags: {type: object, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, number: {type: integer}}}
            status: {type: object, properties: {size: {type: integer}}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: sample-2s.differ.example}
  spec:
    group: differ.example
    scope: Cluster
    names: {kind: Unused, plural: sample-2s, shortNames: [sample2], categories: [samples]}
    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: differ, name: sample}}}}
    versions:
    - name: v1
      served: true
      storage: true
      selectableFields: [{jsonPath: .tier}]
      schema: {openAPIV3Schema: {type: object, properties: {tier: {type: string}}}}
    - {name: v2, served: false, storage: false, deprecated: true, schema: {openAPIV3Schema: {type: object}}}
- apiVersion: differ.example/v1
  kind: Pool
  metadata: *meta
  spec: {tier: a, size: 2, zone: east, address: 10.0.0.1, limit: 1, tags: {a: b}, free: {a: [1]}, ports: [{name: web, number: 80}]}
