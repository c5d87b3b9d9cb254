# Pods with the same colocate label run on one node, with no affinity to write.
# colocate-size has the first placement wait for both, so that it picks a node with room for the two.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels:
        app: web
        berth.scheduler/colocate: shop
      annotations: { berth.scheduler/colocate-size: '2' }
    spec:
      schedulerName: berth
      containers:
        - name: web
          image: nginx:1.28-alpine
          resources:
            requests: { cpu: 500m }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels:
        app: cache
        berth.scheduler/colocate: shop
      annotations: { berth.scheduler/colocate-size: '2' }
    spec:
      schedulerName: berth
      containers:
        - name: cache
          image: memcached:1.6-alpine
          resources:
            requests: { cpu: 250m }
