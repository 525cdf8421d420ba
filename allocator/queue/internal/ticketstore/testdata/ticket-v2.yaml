apiVersion: paddock.dev/v1alpha1
kind: Ticket
metadata:
  name: "69c49d0707b815ca"
  resourceVersion: "42"
spec:
  owner: {manager: operator, name: train, uid: uid-train, created: "2030-01-02T03:00:00Z"}
  generation: 5
  namespace: train
  terms: {queue: default, duration: 6h0m0s, preemptible: true, notice: 30s}
  askedDuration: 6h0m0s
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  request:
    count: 1
    extra: 3
    batch: 2
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
    fits: {cpu: 1500m, memory: 64Gi, nvidia.com/gpu: "8"}
  arrived: "2030-01-02T03:04:05.001Z"
  passedOver: "2030-01-02T03:04:05.002Z"
  started: "2030-01-02T03:04:05.003Z"
  size: 2
  ended: NotPreparedInTime
  endedGeneration: 5
