# Adds the webhook that the labels paddock.dev/queue and paddock.dev/place need. See docs/jobs.md and docs/placing.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - service.yaml
  - webhook.yaml
patches:
  - target: {kind: Deployment, name: paddock-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-bind-address=:9443"}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: paddock-operator, namespace: paddock-system}
      spec:
        template:
          spec:
            containers:
              - name: operator
                ports:
                  - {name: webhook, containerPort: 9443}
                volumeMounts:
                  - {name: tmp, mountPath: /tmp}
                # API servers go on calling a pod for a moment after its deletion.
                lifecycle:
                  preStop: {sleep: {seconds: 3}}
            volumes:
              - {name: tmp, emptyDir: {}}
