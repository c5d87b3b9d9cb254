# Two Jobs that each need two GPU nodes at once. Placed pod by pod, each could get one node and wait for ever.
# With gang-size, each starts whole, and the other holds nothing meanwhile.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations: { berth.scheduler/gang-size: '2' }
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 2']
          resources:
            limits: { nvidia.com/gpu: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations: { berth.scheduler/gang-size: '2' }
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 2']
          resources:
            limits: { nvidia.com/gpu: 1 }
