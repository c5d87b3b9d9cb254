# One configuration call for each replica, made from the replica's own node once its containers are ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 2
  selector:
    matchLabels: { app: search }
  template:
    metadata:
      labels: { app: search }
      annotations:
        berth.scheduler/run-after-ready: |
          command: [sh, -c, 'wget -O- "http://$BERTH_PEER_IP/" && sleep 1']
    spec:
      schedulerName: berth
      # Optional: the replica gets no traffic until the call has succeeded.
      readinessGates:
        - conditionType: berth.scheduler/configured
      containers:
        - name: search
          image: nginx:1.28-alpine
          readinessProbe:
            httpGet: { path: /, port: 80 }
