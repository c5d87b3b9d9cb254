# For three nodes of 4 CPUs with the label pool=small, and defragment.enabled in Berth's config.
# Once web runs on all three, scale database to 1. It fits no node, until Berth moves two pods of web.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      schedulerName: berth
      nodeSelector: { pool: small }
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: { cpu: 1 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: database
spec:
  replicas: 0
  selector:
    matchLabels: { app: database }
  template:
    metadata:
      labels: { app: database }
    spec:
      schedulerName: berth
      nodeSelector: { pool: small }
      containers:
        - name: database
          image: redis:7.4
          resources:
            requests: { cpu: 4 }
