{{/* Refuses what the schema cannot, or could not explain. */}}
{{- define "paddock.validate" }}
{{- if or (eq .Release.Namespace "default") (hasPrefix "kube-" .Release.Namespace) }}
  {{- fail (printf "Paddock needs a namespace of its own, not %s, since whoever writes there can run as root on every node; add --namespace paddock-system" .Release.Namespace) }}
{{- end }}
{{- if not .Values.image }}
  {{- fail "set image to the operator's; docs/operating.md shows how to build it" }}
{{- end }}
{{- if ne (empty .Values.karpenter.nodeClaim) (empty .Values.karpenter.max) }}
  {{- fail "set both karpenter.nodeClaim and karpenter.max, or neither" }}
{{- end }}
{{- if ne (empty .Values.slurm.url) (empty .Values.slurm.tokenSecret) }}
  {{- fail "set both slurm.url and slurm.tokenSecret, or neither" }}
{{- end }}
{{- end }}

{{/* builtin or kueue. The value off, which YAML reads as false, means builtin. */}}
{{- define "paddock.queue" }}{{ eq (toString .Values.queue) "kueue" | ternary "kueue" "builtin" }}{{ end }}

{{/* The operator's arguments. A flag whose value is empty is left out, so a topology with no level is a lone comma. */}}
{{- define "paddock.args" }}
{{- $v := .Values }}
{{- $pullSecrets := list }}
{{- range $v.pod.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets .name }}{{ end }}
{{- $flags := dict
  "namespace" .Release.Namespace
  "leader-elect" true
  "metrics-bind-address" ":8080"
  "health-probe-bind-address" ":8081"
  "webhook-bind-address" (and $v.webhook.enabled ":9443")
  "kinds" (and $v.kinds "/etc/paddock/files/kinds.yaml")
  "pprof-bind-address" $v.pprofBindAddress
  "pool" $v.pool
  "tolerations" (join "," $v.tolerations)
  "foreign-pods" $v.foreignPods
  "exempt-namespaces" (join "," $v.exemptNamespaces)
  "guard" (toString $v.guard)
  "pod-security" $v.podSecurity
  "store" $v.store
  "cache-root" $v.cacheRoot
  "helper-image" $v.helperImage
  "agent-image" ($v.agentImage | default $v.image)
  "agent-pull-secrets" (join "," $pullSecrets)
  "helper-pod-patch" (and $v.helperPodPatch "/etc/paddock/files/helper-pod-patch.yaml")
  "queue" (include "paddock.queue" .)
  "node-type" $v.nodeType
  "topology" (and (hasKey $v "topology") (join "," $v.topology | default ","))
  "fair-share-half-life" (and (hasKey $v "fairShareHalfLife") (toString $v.fairShareHalfLife))
  "max-after" $v.maxAfter
  "max-notice" $v.maxNotice
  "max-grace" $v.maxGrace
  "max-keep" $v.maxKeep
  "exclusive" $v.exclusive
  "release-orphans" $v.releaseOrphans
  "stuck-timeout" $v.stuckTimeout
  "reaction-budget" $v.reactionBudget
  "karpenter-nodeclaim" (and $v.karpenter.nodeClaim "/etc/paddock/files/nodeclaim.yaml")
  "provision-max" $v.karpenter.max
  "provision-idle" (and $v.karpenter.nodeClaim $v.karpenter.idle)
  "provision-timeout" (and $v.karpenter.nodeClaim $v.karpenter.timeout)
  "slurm-url" $v.slurm.url
  "slurm-token-file" (and $v.slurm.url "/etc/paddock/slurm/token")
  "zap-log-level" $v.log.level
  "zap-encoder" $v.log.encoder
  "zap-stacktrace-level" $v.log.stacktraceLevel
  "zap-time-encoding" $v.log.timeEncoding
  "zap-devel" $v.log.devel
}}
{{- range $name, $value := $flags }}
{{- if $value }}
{{- /* The kubelet expands $(NAME) in an argument, and turns $$ into $. */}}
- {{ printf "--%s=%v" $name $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* The files that the operator reads when it starts. */}}
{{- define "paddock.files" }}
{{- with .Values.helperPodPatch }}
helper-pod-patch.yaml: {{ toYaml . | quote }}
{{- end }}
{{- with .Values.kinds }}
kinds.yaml: {{ toYaml . | quote }}
{{- end }}
{{- with .Values.karpenter.nodeClaim }}
nodeclaim.yaml: {{ toYaml . | quote }}
{{- end }}
{{- end }}

{{/*
A node is outside the pool if it fails any requirement of the selector, so each gives one
preference for its opposite. A comparison with < or > gives none.
*/}}
{{- define "paddock.outsideThePool" }}
{{- $opposites := dict "" "DoesNotExist" "!" "Exists" "=" "NotIn" "==" "NotIn" "in" "NotIn" "!=" "In" "notin" "In" }}
{{- $form := `^\s*(!?)\s*([\w./-]+)\s*(==|=|!=|in\b|notin\b|[<>]|)\s*\(?([^()]*)\)?\s*$` }}
{{- range regexFindAll `[^,(]+(\([^)]*\))?` .Values.pool -1 }}
{{- $operator := get $opposites (regexReplaceAll $form . "${1}${3}") }}
{{- if $operator }}
- weight: 100
  preference:
    matchExpressions:
      - key: {{ regexReplaceAll $form . "${2}" | quote }}
        operator: {{ $operator }}
        {{- if hasSuffix "In" $operator }}
        values: {{ regexReplaceAll $form . "${4}" | nospace | splitList "," | toJson }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
