# Three pods that each claim one GPU through dynamic resource allocation, which needs Kubernetes 1.34 and NVIDIA's DRA
# driver. They are GPU jobs like any other, so they take turns on a node, however many devices it has.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: { deviceClassName: gpu.nvidia.com }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      resourceClaims:
        - { name: gpu, resourceClaimTemplateName: one-gpu }
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 1']
          resources:
            claims: [{ name: gpu }]
