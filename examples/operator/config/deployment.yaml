apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock-operator
  namespace: paddock-system
  labels:
    app.kubernetes.io/name: paddock-operator
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: paddock-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock-operator}
    spec:
      serviceAccountName: paddock-operator
      tolerations:
        # Only the operator opens the idle nodes of an exclusive pool, so it must be able to start on one.
        - {key: paddock.dev/closed, value: idle, effect: NoSchedule}
      affinity:
        # Keep off the pool where possible: a drain or reboot there should not take the operator with it.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: paddock.dev/pool, operator: DoesNotExist}
      topologySpreadConstraints:
        - maxSkew: 3
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: paddock-operator}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: paddock-operator
          args:
            - --namespace=$(POD_NAMESPACE)
            - --queue=builtin
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
