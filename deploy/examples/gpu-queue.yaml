# Jobs with different images that each need a node's GPU to themselves.
# Berth runs one at a time on each GPU node, however many GPUs the node advertises. The rest wait, oldest first.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
spec:
  completions: 2
  parallelism: 2
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: render
          image: nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [sh, -c, 'nvidia-smi && sleep 2']
          resources:
            limits: { nvidia.com/gpu: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: train
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 2']
          resources:
            limits: { nvidia.com/gpu: 1 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcode
spec:
  template:
    metadata:
      # For a job that reaches the GPU without a device plugin, and so requests none.
      labels: { berth.scheduler/gpu-job: 'true' }
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: transcode
          image: busybox:1.37
          command: [sh, -c, 'echo transcoding && sleep 2']
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain
spec:
  schedule: '0 * * * *'
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          schedulerName: berth
          restartPolicy: Never
          containers:
            - name: retrain
              image: tensorflow/tensorflow:2.18.0-gpu
              command: [sh, -c, 'nvidia-smi && sleep 2']
              resources:
                limits: { nvidia.com/gpu: 1 }
