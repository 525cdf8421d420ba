apiVersion: v1
kind: ConfigMap
metadata:
  namespace: paddock-system
  name: paddock-usage-sample-20300107
  resourceVersion: "7"
  labels: {paddock.dev/usage-of: sample, paddock.dev/usage-day: "20300107"}
data:
  format: "1"
binaryData:
  usage.json.gz: H4sIAAAAAAAAA6tWSkksSVWyUjIyMDbQNTDUNTAPMTCwAqMoJR2lkvySxJxiJavoaqXC0tRSkMqi1OLUxKLkDKBsXmJuanFBYjJIuCyzODM/D6SlsgDEzzA0MAApyU9JDU5Nzs9LAZpibmRgoGdaG1vLBQBCd/LLeAAAAA==
