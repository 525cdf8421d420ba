{{- include "paddock.validate" . }}
{{- $files := include "paddock.files" . | trim }}
{{- $pod := .Values.pod }}
{{- with $files }}
apiVersion: v1
kind: ConfigMap
metadata: {name: paddock-operator, namespace: {{ quote $.Release.Namespace }}}
data: {{- nindent 2 . }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock-operator
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: paddock-operator}
spec:
  replicas: {{ $pod.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: paddock-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock-operator}
      {{- /* A change to the files restarts the pods. */}}
      annotations: {{ merge (dict "checksum/files" (sha256sum $files)) ($pod.annotations | default dict) | toJson }}
    spec:
      serviceAccountName: paddock-operator
      {{- /* Only the operator opens the idle nodes of an exclusive pool, so it must be able to start on one. */}}
      {{- $idle := dict "key" "paddock.dev/closed" "value" "idle" "effect" "NoSchedule" }}
      tolerations: {{ append ($pod.tolerations | default list) $idle | toJson }}
      {{- range $field := list "nodeSelector" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- with get $pod $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not $pod.affinity }}
      affinity:
        # A drain or reboot in the pool should not take the operator with it.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution: {{- include "paddock.outsideThePool" . | trim | nindent 12 }}
      {{- end }}
      topologySpreadConstraints:
        # With a skew of 1, spreading would weigh as much as keeping off the pool, and could win.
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
          image: {{ quote .Values.image }}
          args: {{- include "paddock.args" . | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $pod.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if .Values.webhook.enabled }}
          # API servers go on calling a pod for a moment after its deletion.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $files }}
            - {name: files, mountPath: /etc/paddock/files}
            {{- end }}
            {{- if .Values.slurm.url }}
            - {name: slurm, mountPath: /etc/paddock/slurm}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $files }}
        - {name: files, configMap: {name: paddock-operator}}
        {{- end }}
        {{- if .Values.slurm.url }}
        - {name: slurm, secret: {secretName: {{ quote .Values.slurm.tokenSecret }}, items: [{key: token, path: token}]}}
        {{- end }}
