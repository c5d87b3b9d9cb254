# A Linux client with a Windows server of its own, as one ordinary Job.
# Berth makes a server for each client pod, starts the client when it is Ready, and ends the two together.
apiVersion: v1
kind: PodTemplate
metadata:
  name: solver
template:
  spec:
    os: { name: windows }
    tolerations:
      - { key: node.kubernetes.io/os, operator: Exists }
    containers:
      - name: server
        # The tag has to match the Windows version of the nodes.
        image: python:3.13-windowsservercore-ltsc2022
        command: [python, -m, http.server, '7000']
        readinessProbe:
          tcpSocket: { port: 7000 }
          initialDelaySeconds: 1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations: { berth.scheduler/server-template: solver }
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: client
          image: busybox:1.37
          command: [sh, -c, 'wget -O- "http://$SERVER_IP:7000/" && sleep 2']
          env:
            - name: SERVER_IP
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['berth.scheduler/peer-ip']" }
