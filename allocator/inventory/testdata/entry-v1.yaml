# A claimed machine as format 1 stores it. Every later version must read it: never edit this file.
apiVersion: paddock.dev/v1alpha1
kind: NodeInventory
metadata:
  name: rack7-slot3
  uid: entry-uid
  resourceVersion: "7"
  finalizers: [paddock.dev/claim]
spec:
  nodeName: gpu-8
status:
  phase: Preparing
  owner: etl
  nodeName: gpu-7
  record: '{"version":1,"state":"Preparing","owner":{"manager":"test","name":"etl","uid":"uid-etl"},"claim":"c1","epoch":3}'
