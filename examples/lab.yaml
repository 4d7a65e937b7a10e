# The cluster of the lab guide: `sudo skiff up -f examples/lab.yaml`.
nodes:
  - zone: east
    count: 2
  - zone: west
    size: {cpu: 1, memory: 1Gi}

# Kubernetes waits 50 and 300 seconds.
nodeLoss:
  noticeSeconds: 10
  evictSeconds: 5

ports:
  - {host: 8080, to: ingress, port: 80}

manifests:
  - hello.yaml
  - hello-ingress.yaml
