# Three pods of one CPU each.
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 3
  strategy: {type: Recreate}
  selector: {matchLabels: {app: small}}
  template:
    metadata: {labels: {app: small}}
    spec:
      containers:
        - {name: main, image: "skiff.local/hello:1", resources: {requests: {cpu: 1}}}
