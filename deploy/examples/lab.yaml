# Apply the first Job in one namespace, and the second in another that has the label berth.scheduler/gpu-guarantee=8.
# The first borrows the idle GPUs. It gives eight back to the second, and does not fail for that.
apiVersion: batch/v1
kind: Job
metadata:
  name: borrow
spec:
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: train
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 600']
          resources:
            limits: { nvidia.com/gpu: 8 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
spec:
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: evaluate
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 0.5']
          resources:
            limits: { nvidia.com/gpu: 8 }
