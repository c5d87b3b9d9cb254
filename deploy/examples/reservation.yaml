# A gang needs both of two GPU nodes, and one of them is busy. Short jobs use the other one until the gang has waited
# for gpu.reserveAfter. From then on that slot is kept for the gang. Apply the Jobs one after another.
apiVersion: batch/v1
kind: Job
metadata:
  name: long
spec:
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 6']
          resources:
            limits: { nvidia.com/gpu: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gang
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
          command: [sh, -c, 'nvidia-smi && sleep 1']
          resources:
            limits: { nvidia.com/gpu: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: short
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 2']
          resources:
            limits: { nvidia.com/gpu: 1 }
