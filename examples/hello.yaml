# Three small web servers. Every node has this image from the start, so nothing is downloaded.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: skiff.local/hello:1
          ports:
            - containerPort: 8080
