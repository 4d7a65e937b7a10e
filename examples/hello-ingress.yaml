# Leads every request that reaches the cluster's Ingress to the pods of hello.yaml.
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector:
    app: hello
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hello
spec:
  defaultBackend:
    service:
      name: hello
      port:
        number: 80
