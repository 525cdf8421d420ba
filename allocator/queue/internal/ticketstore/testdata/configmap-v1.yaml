apiVersion: v1
kind: ConfigMap
metadata:
  namespace: paddock-system
  name: paddock-ticket-69c49d0707b815ca
  labels: {paddock.dev/ticket: "69c49d0707b815ca"}
  resourceVersion: "42"
data:
  ticket.json: >-
    {"owner": {"manager": "paddockctl", "name": "train", "uid": "uid-train"},
    "generation": 1, "namespace": "train", "terms": {"duration": "6h0m0s"}, "askedDuration": "6h0m0s", "extension": "8h0m0s",
    "request": {"count": 1, "tested": ["fabric"], "clears": {"pods": true}, "prefers": {"images": ["spark:4"]}},
    "arrived": "2030-01-02T03:04:05.001Z", "promised": "2030-01-02T03:04:05.002Z",
    "grant": {"state": "Accepted", "at": "2030-01-02T03:04:05.003Z", "nodes": ["gpu-1"]},
    "started": "2030-01-02T03:04:05.003Z", "size": 3}
