apiVersion: example.com/v1
kind: Flock
metadata:
  name: dolly
spec:
  size: 2
