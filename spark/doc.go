// Package spark runs Apache Spark on a virtual cluster.
//
// # Settings in
//
// [Require] reads from a Spark [Conf] what each node must hold before it opens:
// the images, and the packages of spark.jars.packages. [Requirements.AddTo] puts
// that, and the driver's rights, in a [lifecycle.Cluster]. The conf may come
// from [ReadConf], or from an operator's object through [ConfOf].
//
// # Placement out
//
// Once the cluster is Ready, its [paddock.Placement] goes to whatever starts Spark:
//
//   - [Submit] for spark-submit, run in a pod or anywhere else.
//   - [Place] for an object of Apache's or Kubeflow's Spark operator.
//   - [PlacePod] and [Conf.WithCache] for a pod of your own, such as a notebook.
//
// Each keeps the user's settings, and gives pods that pass the restricted Pod
// Security level unless those settings say otherwise. The package does no I/O,
// so it is for the caller to look up a job's [References] and tell the user.
//
// # Where the packages come from
//
// A submitter on the cluster's nodes resolves from the cache. One elsewhere, as under Kubeflow's operator, would
// download the packages too, so the cluster's packages move from the conf to the args of the driver's container. They
// stay in the conf if that container has its own command or args, or if the submitter may need their code: in client
// mode, with spark.kubernetes.file.upload.path, or with spark.kubernetes.driver.pod.featureSteps.
//
// A job with other packages than the cluster's takes what it can from the cache only if its submitter is on the nodes
// and it has no Ivy settings. The rest comes from Maven Central, or DEFAULT_ARTIFACT_REPOSITORY, and from
// spark.jars.repositories. Spark's other default, spark-packages, is asked only if it is listed.
//
// # Credentials
//
// A [Submitter] takes [Conf.Credentials] out of the conf, which Spark copies to a ConfigMap. A variable reaches the job
// as the same variable. A spark.hadoop setting that spark-submit needs becomes ${env.NAME}, which Hadoop expands. Any
// other goes through the driver's SPARK_SUBMIT_OPTS, which replaces the image's. A driver gives its whole conf to
// whoever connects as an executor, so spark.authenticate is set unless the job sets it.
//
// # Local directories
//
// A job with no setting spills to each of the cluster's scratch directories. With spark.local.dir or SPARK_LOCAL_DIRS,
// the first of them is mounted at each path that is not on a volume. A job keeps a volume named spark-local-dir-*, a
// tmpfs, or a directory under /tmp. What a killed executor leaves in scratch space stays until the node is released.
package spark
