# A pod that needs a whole node.
apiVersion: v1
kind: Pod
metadata: {name: big}
spec:
  containers:
    - {name: main, image: "skiff.local/hello:1", resources: {requests: {cpu: 2}}}
