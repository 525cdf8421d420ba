apiVersion: v1
kind: Namespace
metadata:
  name: paddock-system
  labels:
    # The pods that create and wipe cache directories, and checks, mount paths of the node.
    pod-security.kubernetes.io/enforce: privileged
