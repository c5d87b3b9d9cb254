# Adds the admission webhook to deploy/manifests. docs/webhook.md shows how to register it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml, certificate.yaml]
patches:
  - target: { kind: Deployment, name: berth }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: '--admission-listen=:10250' }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: '--admission-secret=berth-webhook-tls' }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: '--admission-registration=berth' }
      - { op: add, path: /spec/template/spec/containers/0/ports/-, value: { name: webhook, containerPort: 10250 } }
