# A pair whose two pods you create yourself. Berth matches them by the pair label, and places neither without the other.
apiVersion: v1
kind: Pod
metadata:
  name: report-client
  labels:
    berth.scheduler/pair: report
    berth.scheduler/role: client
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
---
apiVersion: v1
kind: Pod
metadata:
  name: report-server
  labels:
    berth.scheduler/pair: report
    berth.scheduler/role: server
spec:
  schedulerName: berth
  restartPolicy: Never
  os: { name: windows }
  nodeSelector: { kubernetes.io/os: windows }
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
