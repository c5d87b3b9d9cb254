apiVersion: v1
kind: Service
metadata:
  namespace: berth-system
  name: berth-webhook
  labels: { app.kubernetes.io/name: berth, app.kubernetes.io/instance: berth }
spec:
  selector: { app.kubernetes.io/name: berth, app.kubernetes.io/instance: berth }
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
