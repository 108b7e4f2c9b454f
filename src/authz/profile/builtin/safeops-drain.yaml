schemaVersion: 1
name: safeops-drain
description: kubectl safeops drain and roll
needs:
  - step: read
    resources: [nodes]
    verbs: [get, list]
    scope: cluster
    consequence: cannot find the nodes
  - step: read
    resources: [pods]
    verbs: [list]
    scope: cluster
    consequence: cannot find a node's pods
  - step: cordon
    resources: [nodes]
    verbs: [patch]
    scope: cluster
    consequence: cannot cordon the node
  - step: evict
    resources: [pods/eviction]
    verbs: [create]
    scope: target
    consequence: cannot evict pods
  - step: evict
    resources: [pods]
    verbs: [get]
    scope: target
    consequence: cannot see an evicted pod go
  - step: daemonsets
    apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
    scope: target
    consequence: cannot tell a DaemonSet's pod from an orphan

  # Needed with a flag.
  - step: delete
    optional: true
    resources: [pods]
    verbs: [get, delete]
    scope: target
    consequence: cannot drain with --disable-eviction
  - step: reason
    optional: true
    resources: [events]
    verbs: [create]
    scope: cluster
    consequence: leaves no Event that says who cordoned a node, and why

  # Without these the drain evicts as kubectl does, and a note has the grant.
  - step: surge
    optional: true
    resources: [pods]
    verbs: [patch]
    scope: target
    consequence: cannot start a replacement first
  - step: surge-openshift
    optional: true
    resources: [pods]
    verbs: [delete]
    scope: target
    consequence: cannot start a replacement first on OpenShift, which guards owner references
  - step: surge-check
    optional: true
    apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get, list]
    scope: target
    consequence: cannot tell whether it is safe to start a replacement first
  - step: surge-check
    optional: true
    resources: [services, resourcequotas]
    verbs: [list]
    scope: target
    consequence: cannot tell whether it is safe to start a replacement first
  - step: surge-check
    optional: true
    apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
    scope: target
    consequence: cannot tell whether it is safe to start a replacement first
  - step: surge-check
    optional: true
    apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
    scope: target
    consequence: cannot tell whether it is safe to start a replacement first
  - step: settle
    optional: true
    resources: [pods/status]
    verbs: [patch]
    scope: target
    consequence: evicts pods that still get requests, and some are lost
  - step: settle
    optional: true
    resources: [services]
    verbs: [list]
    scope: target
    consequence: evicts pods that still get requests, and some are lost
  - step: settle
    optional: true
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
    scope: target
    consequence: evicts pods that still get requests, and some are lost
  - step: reserve
    optional: true
    apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
    scope: target
    consequence: cannot keep a pod's place in its PodDisruptionBudget while the pod leaves its Services
  - step: reserve
    optional: true
    apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
    scope: target
    consequence: cannot keep a pod's place in its PodDisruptionBudget while the pod leaves its Services

  - step: roll
    optional: true
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
    namespace: kube-node-lease
    consequence: waits 80s after a roll's command to see whether the node goes down
  - step: roll
    optional: true
    resources: [services]
    verbs: [list, watch]
    scope: cluster
    consequence: leaves a rolled node in its load balancers, and cannot take a primary's node last

  # Without these the drain goes on, and reports the check as unknown.
  - step: watch
    optional: true
    resources: [pods, nodes]
    verbs: [watch]
    scope: cluster
    consequence: polls for changes, which is slower
  - step: watch
    optional: true
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [watch]
    scope: target
    consequence: polls for changes, which is slower
  - step: watch
    optional: true
    apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [watch]
    scope: target
    consequence: polls for changes, which is slower
  - step: watch
    optional: true
    resources: [replicationcontrollers]
    verbs: [watch]
    scope: target
    consequence: polls for changes, which is slower
  - step: events
    optional: true
    resources: [events]
    verbs: [list, watch]
    scope: target
    consequence: cannot quote the warnings on a pod that does not start
  - step: budgets
    optional: true
    apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot tell beforehand that a PodDisruptionBudget blocks the drain
  - step: budgets
    optional: true
    apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
    scope: target
    consequence: cannot tell that an autoscaler holds a workload at the minimum of its PodDisruptionBudget
  - step: workloads
    optional: true
    apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list]
    scope: cluster
    consequence: cannot tell whether a workload loses its last replica
  - step: workloads
    optional: true
    resources: [replicationcontrollers]
    verbs: [get, list]
    scope: cluster
    consequence: cannot tell whether a workload loses its last replica
  - step: workloads
    optional: true
    apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
    scope: cluster
    consequence: cannot tell what replaces a Job's pod
  - step: fit
    optional: true
    resources: [namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [list]
    scope: cluster
    consequence: cannot tell whether replacements fit elsewhere
  - step: fit
    optional: true
    apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses]
    verbs: [list]
    scope: cluster
    consequence: cannot tell whether replacements fit elsewhere
  - step: fit
    optional: true
    apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list]
    scope: cluster
    consequence: cannot tell which extended resources are devices
  - step: virtual-machines
    optional: true
    apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [list]
    scope: target
    consequence: cannot tell whether a virtual machine can migrate
  - step: longhorn
    optional: true
    apiGroups: [longhorn.io]
    resources: [replicas, settings]
    verbs: [list]
    scope: target
    consequence: cannot tell whether Longhorn keeps a node for a volume's last replica
  - step: references
    optional: true
    resources: [configmaps, secrets, serviceaccounts]
    verbs: [list]
    scope: target
    consequence: cannot tell whether what a replacement mounts still exists
  - step: admission
    optional: true
    resources: [pods]
    verbs: [create]
    scope: target
    consequence: cannot dry-run a replacement against admission
  - step: webhooks
    optional: true
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
    scope: cluster
    consequence: cannot tell which pods serve admission webhooks
  - step: volumes
    optional: true
    apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot wait for volumes to detach
  - step: classes
    optional: true
    apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
    scope: cluster
    consequence: cannot tell whether a replacement's priority class still exists
  - step: classes
    optional: true
    apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
    scope: cluster
    consequence: cannot tell whether a replacement's runtime class still exists
  - step: quota
    optional: true
    resources: [resourcequotas, limitranges]
    verbs: [list]
    scope: target
    consequence: cannot tell whether a quota or a LimitRange refuses a replacement
  - step: traffic
    optional: true
    resources: [services]
    verbs: [list]
    scope: cluster
    consequence: cannot tell which pods serve a webhook or lose traffic in a surge
  - step: traffic
    optional: true
    apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
    scope: target
    consequence: cannot tell whether a surge changes which policies select a pod
  - step: autoscaler
    optional: true
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
    namespace: kube-system
    consequence: cannot tell whether an autoscaler will add nodes
  - step: kube-proxy
    optional: true
    resources: [pods]
    verbs: [get]
    namespace: kube-system
    consequence: cannot tell that a slow kube-proxy needs a longer settle time
  - step: kube-proxy
    optional: true
    resources: [configmaps]
    resourceNames: [kube-proxy, kube-proxy-config]
    verbs: [get]
    namespace: kube-system
    consequence: cannot tell that a slow kube-proxy needs a longer settle time
