# Has Kueue decide who goes next, in place of the built-in queue. See docs/kueue.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  # The last value of a flag wins.
  - target: {kind: Deployment, name: paddock-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--queue=kueue"}
