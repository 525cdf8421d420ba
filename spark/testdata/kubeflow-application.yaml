apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: load}
spec:
  type: Java
  mode: cluster
  sparkVersion: 4.1.2
  image: registry.example.com/spark:4.1.2
  mainClass: com.example.Load
  mainApplicationFile: local:///opt/load.jar
  deps:
    packages: [com.example:app:1.0]
    files: [local:///opt/load.conf]
  driver: {cores: 1}
  executor:
    instances: 2
    template:
      spec:
        tolerations: [{key: gpu, operator: Exists}]
        containers:
          - name: spark-kubernetes-executor
            resources:
              limits: {cpu: 2}
