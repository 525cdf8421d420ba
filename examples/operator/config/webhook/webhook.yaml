# The operator fills in each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: paddock-webhook
  annotations:
    # AKS would rewrite each namespaceSelector, and the next upgrade would then stop on a conflict.
    admissions.enforcer/disabled: "true"
webhooks:
  # Suspends a new job, and keeps it so until its cluster is Ready. What cannot be suspended is told so.
  - name: workloads.jobs.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /jobs}
    admissionReviewVersions: [v1]
    sideEffects: None
    # A job that was let through would start at once, outside its queue.
    failurePolicy: Fail
    rules:
      - {operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets]}
      - operations: [CREATE, UPDATE]
        apiGroups:
          - argoproj.io
          - batch
          - jobset.x-k8s.io
          - kubeflow.org
          - leaderworkerset.x-k8s.io
          - ray.io
          - spark.apache.org
          - sparkoperator.k8s.io
          - trainer.kubeflow.org
          # Add the groups of configured kinds.
        apiVersions: ["*"]
        resources: ["*"]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/queue, operator: Exists}
    matchConditions:
      - name: not-the-operator
        expression: request.userInfo.username != 'system:serviceaccount:paddock-system:paddock-operator'
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: new-or-edited
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?labels[?'paddock.dev/queue'] != oldObject.metadata.?labels[?'paddock.dev/queue'] ||
          ['paddock.dev/job-cluster', 'paddock.dev/state', 'paddock.dev/template', 'paddock.dev/duration', 'paddock.dev/nodes'].exists(key,
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])

  # Places each pod of such a job.
  - name: pods.jobs.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /jobs}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    # Containers that other webhooks add get the caches too.
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/job-cluster, operator: Exists}

  # Refuses a pod that has the label of a job and belongs to none, and so would run outside any queue.
  - name: strays.jobs.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /jobs}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [paddock-system]}
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/queue, operator: Exists}
        - {key: paddock.dev/job-cluster, operator: DoesNotExist}
        - {key: paddock.dev/task, operator: DoesNotExist}

  - name: pods.place.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /place}
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that was let through would run outside its cluster.
    failurePolicy: Fail
    # Containers that other webhooks add get the caches too.
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    # Paddock's own pods never wait for the webhook, even if a patch or a template gives them the label.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [paddock-system]}
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/place, operator: Exists}
        - {key: paddock.dev/task, operator: DoesNotExist}
        - {key: paddock.dev/spark-owner, operator: DoesNotExist}
    matchConditions:
      - name: not-a-placed-driver-or-executor
        expression: >-
          !('spark-role' in object.metadata.labels && has(object.spec.nodeSelector) &&
          'paddock.node-restriction.kubernetes.io/cluster' in object.spec.nodeSelector)

  - name: spark.place.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /place}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [sparkoperator.k8s.io]
        apiVersions: ["*"]
        resources: [sparkapplications, scheduledsparkapplications, sparkconnects]
      - operations: [CREATE, UPDATE]
        apiGroups: [spark.apache.org]
        apiVersions: ["*"]
        resources: [sparkapplications, sparkclusters]
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/place, operator: Exists}
    matchConditions:
      # The selector also matches an update that takes the label off.
      - name: labelled
        expression: has(object.metadata.labels) && 'paddock.dev/place' in object.metadata.labels
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: new-or-edited
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?labels[?'paddock.dev/place'] != oldObject.metadata.?labels[?'paddock.dev/place']

  # Pods inherit no label from their workload, so this one copies it to the pod templates.
  - name: workloads.place.paddock.dev
    clientConfig:
      service: {name: paddock-webhook, namespace: paddock-system, path: /place}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers]}
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
      # A Job's template cannot change.
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - operations: [CREATE, UPDATE]
        apiGroups:
          - argoproj.io
          - disaggregatedset.x-k8s.io
          - extensions.agents.x-k8s.io
          - jobset.x-k8s.io
          - kubeflow.org
          - leaderworkerset.x-k8s.io
          - ray.io
          - trainer.kubeflow.org
          # Add the groups of configured kinds.
        apiVersions: ["*"]
        resources: ["*"]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [paddock-system]}
    objectSelector:
      matchExpressions:
        - {key: paddock.dev/place, operator: Exists}
        - {key: paddock.dev/spark-owner, operator: DoesNotExist}
    matchConditions:
      - name: labelled-unlike-its-template
        expression: >-
          object.metadata.?labels[?'paddock.dev/place'].hasValue() &&
          object.metadata.?labels[?'paddock.dev/place'] != object.?spec.?template.?metadata.?labels[?'paddock.dev/place']
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
      - name: new-or-edited
        expression: >-
          oldObject == null || object.?spec != oldObject.?spec ||
          object.metadata.?labels[?'paddock.dev/place'] != oldObject.metadata.?labels[?'paddock.dev/place']
