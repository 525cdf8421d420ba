# Sets every value of the chart.
image: registry.example.com/paddock-operator:1
pool: gpu in (a100, h100),!spot
tolerations: ["nvidia.com/gpu:NoSchedule", "team=ml"]
foreignPods: Evict
exemptNamespaces: [monitoring, openshift-*]
guard: true
podSecurity: restricted
store: inventory
cacheRoot: /mnt/$(HOME)/a "b"
helperImage: registry.example.com/busybox:1
agentImage: registry.example.com/paddock-agent:1
helperPodPatch:
  metadata: {labels: {team: platform}}
queue: kueue
maxAfter: 2h
maxNotice: 1m30s
maxGrace: 5s
maxKeep: 24h
nodeType: example.com/gpu
topology: [row, rack]
fairShareHalfLife: 0
exclusive: true
releaseOrphans: true
stuckTimeout: 1m
reactionBudget: 3
pprofBindAddress: 127.0.0.1:6060
karpenter:
  nodeClaim:
    apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {labels: {gpu: h100}}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64], minValues: 1}]
  max: 5000
  idle: 1m
  timeout: 5m
slurm: {url: "http://127.0.0.1:6820", tokenSecret: slurm}
webhook: {enabled: true}
kinds:
  - {group: example.com, kind: Simulation, resource: simulations, suspend: spec.suspend, pods: [{template: spec.template}]}
log: {level: 2, encoder: console, stacktraceLevel: panic, timeEncoding: iso8601, devel: true}
monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
pod:
  replicas: 1
  resources: {limits: {memory: 2Gi}}
  nodeSelector: {role: system}
  tolerations: [{key: role, operator: Exists}]
  affinity: {podAntiAffinity: {}}
  priorityClassName: system-cluster-critical
  imagePullSecrets: [{name: registry}]
  annotations: {example.com/owner: platform}
installCRDs: false
