# Workers that share 48 MiB of data. Each asks DNS how many they are, and holds its part in memory.
apiVersion: apps/v1
kind: Deployment
metadata: {name: workers}
spec:
  selector: {matchLabels: {app: workers}}
  template:
    metadata: {labels: {app: workers}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: worker
          image: skiff.local/hello:1
          command: [sh, -c]
          args:
            - |
              while true; do
                workers=$(nslookup -type=a workers.default.svc.cluster.local | grep -c ^Name)
                part=$((48 * 1024 * 1024 / (workers > 0 ? workers : 1)))
                truncate -s $part /dev/shm/data && fallocate -l $part /dev/shm/data
                sleep 1
              done
---
apiVersion: v1
kind: Service
metadata: {name: workers}
spec:
  clusterIP: None
  selector: {app: workers}
---
# Four workers meet this target. All that would damp the autoscaler is turned off.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: workers}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: workers}
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: memory, target: {type: AverageValue, averageValue: 14Mi}}
  behavior:
    scaleUp: {stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 8, periodSeconds: 1}]}
    scaleDown: {stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 8, periodSeconds: 1}]}
