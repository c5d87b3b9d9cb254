# second-app has to share a node with first-app. Kubernetes checks that once, when it places second-app.
# With the annotation it keeps holding: a new first-app pod returns to second-app's node, or else second-app follows it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: first-app
spec:
  selector:
    matchLabels: { app: first-app }
  strategy:
    # A surge pod would have to go to another node, and second-app would be moved after it.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels: { app: first-app }
    spec:
      schedulerName: berth
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: first-app }
      containers:
        - name: web
          image: nginx:1.28-alpine
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: second-app
spec:
  selector:
    matchLabels: { app: second-app }
  strategy:
    # A surge pod would have to join first-app and avoid its old self, which no node allows.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    metadata:
      labels: { app: second-app }
      annotations: { berth.scheduler/required-during-execution: 'true' }
    spec:
      schedulerName: berth
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: first-app }
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: second-app }
      containers:
        - name: cache
          image: memcached:1.6-alpine
