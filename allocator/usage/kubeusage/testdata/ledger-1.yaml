apiVersion: v1
kind: ConfigMap
metadata:
  namespace: paddock-system
  name: paddock-usage-sample
  resourceVersion: "7"
  labels: {paddock.dev/usage-of: sample}
data:
  format: "1"
binaryData:
  usage.json.gz: H4sIAAAAAAAAA6WPwQqDMBBE7/2MPatsUtSS32hPLR6WZCGCTayJBRH/vYk9tbdS2MvODvN2VqAICiQesURRYntBoRDTVLK+QgGWBwPqtsJj5pmTdeLANGmbbo7uHEbSWX72ofcuiXEZ824FYrZ4wwGU3LoCDC1hjzIU+QuKb2gmRh9pCH8yz6y9MymllalKvXX7A6xp4d/qfIaJU101TY47vAB5BIhyOgEAAA==
