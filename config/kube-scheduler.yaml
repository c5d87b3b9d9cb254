apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 200
  burst: 400
leaderElection:
  leaderElect: true
  resourceNamespace: kube-system
  resourceName: berth-scheduler
  retryPeriod: 1s
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 10
profiles:
  - schedulerName: berth
extenders:
  - urlPrefix: http://127.0.0.1:8888
    nodeCacheCapable: true
    ignorable: false
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    weight: 5
    httpTimeout: 10s
  - urlPrefix: http://127.0.0.1:8888
    nodeCacheCapable: true
    ignorable: false
    bindVerb: bind
    httpTimeout: 168h
