# A pod as spark-submit makes it, with no probe and no scheduler. This policy in Berth's config gives it both:
#
#   admission:
#     policies:
#       - name: spark-driver
#         selector: { matchLabels: { spark-role: driver } }
#         livenessProbe: { httpGet: { path: /api/v1/applications, port: 4040 }, initialDelaySeconds: 60 }
#         adopt: true
apiVersion: v1
kind: Pod
metadata:
  name: report-driver
  labels: { app: report, spark-role: driver }
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-driver
      image: example.com/spark
      ports: [{ name: spark-ui, containerPort: 4040 }]
