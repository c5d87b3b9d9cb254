# Adds the admission webhook to deploy/manifests. docs/webhook.md shows how to give it a certificate and register it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
patches:
  - target: { kind: Deployment, name: berth }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: '--admission-listen=0.0.0.0:9443' }
      - { op: add, path: /spec/template/spec/containers/0/ports/-, value: { name: webhook, containerPort: 9443 } }
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: { name: berth-webhook, mountPath: /etc/berth-webhook, readOnly: true }
      - op: add
        path: /spec/template/spec/volumes/-
        value: { name: berth-webhook, secret: { secretName: berth-webhook } }
