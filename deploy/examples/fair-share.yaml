# A sweep that could take every GPU slot. With `gpu: { order: fair }` in Berth's config, apply it in two namespaces, and
# they take turns. The label berth.scheduler/gpu-max-slots on a namespace caps it.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completions: 5
  parallelism: 5
  template:
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: trial
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [sh, -c, 'nvidia-smi && sleep 1']
          resources:
            limits: { nvidia.com/gpu: 1 }
