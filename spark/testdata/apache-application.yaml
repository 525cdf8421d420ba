apiVersion: spark.apache.org/v1
kind: SparkApplication
metadata: {name: load}
spec:
  mainClass: com.example.Load
  jars: local:///opt/load.jar
  runtimeVersions: {sparkVersion: 4.1.2}
  sparkConf:
    spark.kubernetes.container.image: registry.example.com/spark:{{SPARK_VERSION}}
    spark.jars.packages: com.example:app:1.0
  executorSpec:
    podTemplateSpec:
      metadata:
        labels: {team: data}
      spec:
        tolerations: [{key: gpu, operator: Exists}]
