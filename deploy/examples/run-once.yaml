# A migration that runs once for each revision, in the replicas' own image. They stay Pending until it has succeeded.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 3
  selector:
    matchLabels: { app: api }
  strategy:
    # Keeps every old replica serving while the next revision's migration runs.
    rollingUpdate: { maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: api }
      annotations:
        berth.scheduler/run-once: |
          command: [sh, -c, 'echo migrating && sleep 2']
    spec:
      schedulerName: berth
      containers:
        - name: api
          image: nginx:1.28-alpine
