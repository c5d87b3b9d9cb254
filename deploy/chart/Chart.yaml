apiVersion: v2
name: berth
description: A kube-scheduler extender for GPU queues, client/server pairs, co-location and rollout tasks
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits the versions that managed clusters report, such as v1.32.3-eks-abc.
kubeVersion: '>=1.30.0-0'
