apiVersion: example.com/v1
kind: SubPool
metadata:
  name: builds
spec:
  size: 2
  access: Exclusive
