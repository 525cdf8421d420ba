apiVersion: spark.apache.org/v1
kind: SparkCluster
metadata: {name: shared}
spec:
  runtimeVersions: {sparkVersion: 4.1.2}
  clusterTolerations:
    instanceConfig: {initWorkers: 2, minWorkers: 2, maxWorkers: 2}
  sparkConf:
    spark.kubernetes.container.image: registry.example.com/spark:{{SPARK_VERSION}}
  workerSpec:
    statefulSetSpec:
      template:
        spec:
          tolerations: [{key: gpu, operator: Exists}]
          containers: [{name: logs, image: registry.example.com/logs:1}]
