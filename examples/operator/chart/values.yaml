# The operator's image, with its tag or digest. It is required: docs/operating.md shows how to build it.
image: ""

# These are the operator's flags of the same names, which docs/reference/flags.md explains.
pool: paddock.dev/pool
tolerations: []        # the pool's taints, such as "nvidia.com/gpu:NoSchedule"; the operator's own are under pod
foreignPods: Wait      # Wait, Evict or Ignore
exemptNamespaces: []
guard: true
podSecurity: baseline  # baseline, restricted or privileged
store: nodes           # nodes or inventory
cacheRoot: /var/lib/paddock
helperImage: busybox:1.37.0
agentImage: ""         # by default the operator's own; pod.imagePullSecrets pull either
helperPodPatch: {}     # the patch itself, not a file's name
queue: builtin         # builtin or kueue
nodeType: node.kubernetes.io/instance-type
topology: [topology.kubernetes.io/zone]  # the widest level first
fairShareHalfLife: 7d  # 0 turns fair share off
maxAfter: 1h
maxNotice: 10m
maxGrace: 30s
maxKeep: 7d
exclusive: false
releaseOrphans: false
stuckTimeout: 5m
reactionBudget: 10%
pprofBindAddress: ""

# Growing the pool. See docs/size.md.
karpenter:
  nodeClaim: {}        # the NodeClaim to copy; with none, this is off
  max: 0               # --provision-max, which a nodeClaim needs
  idle: 10m            # --provision-idle
  timeout: 15m         # --provision-timeout

# Checks on Slurm. See docs/slurm.md.
slurm:
  url: ""
  tokenSecret: ""      # a Secret of yours in this namespace, with the JWT under the key "token"

# The labels paddock.dev/queue and paddock.dev/place need this. See docs/jobs.md and docs/placing.md.
webhook:
  enabled: true
kinds: []              # kinds of job beyond the built-in ones: the list itself, not a file's name

# The flags --zap-*. Those that are empty follow devel.
log:
  level: ""
  encoder: ""
  stacktraceLevel: ""
  timeEncoding: ""
  devel: false

monitoring:
  podMonitor: false    # this and alerts need the Prometheus operator's CRDs
  alerts: false
  dashboard: false     # a ConfigMap for Grafana's sidecar
  labels: {}           # for all three, such as the one by which your Prometheus selects them

# The operator's own pods.
pod:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}         # replaces the preference for nodes outside the pool
  priorityClassName: ""
  imagePullSecrets: []
  annotations: {}

# Turn this off if something else applies examples/operator/config/crd. Helm never deletes the CRDs.
installCRDs: true
