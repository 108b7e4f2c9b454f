schemaVersion: 1
name: safeops-protect
description: kubectl safeops protect
needs:
  - step: watch
    resources: [nodes, pods]
    verbs: [get, list, watch]
    scope: cluster
    consequence: cannot see a drain begin
  - step: watch
    apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
    scope: cluster
    consequence: cannot tell how many pods a workload needs
  - step: watch
    resources: [replicationcontrollers]
    verbs: [get, list, watch]
    scope: cluster
    consequence: cannot tell how many pods a workload needs

  - step: budgets
    apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
    scope: cluster
    consequence: cannot keep temporary PodDisruptionBudgets
  - step: budgets
    apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, create, patch, delete]
    scope: cluster
    consequence: cannot make a temporary PodDisruptionBudget expire

  - step: surge
    resources: [services, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot tell whether it is safe to start a replacement first
  - step: surge
    apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot tell whether it is safe to start a replacement first
  - step: surge
    resources: [pods]
    verbs: [patch]
    scope: cluster
    consequence: cannot start a replacement first
  - step: surge
    apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot see that a replacement serves
  - step: surge
    resources: [pods/status]
    verbs: [patch]
    scope: cluster
    consequence: cannot take a pod out of its Services
  - step: surge
    apiGroups: [policy]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
    scope: cluster
    consequence: cannot take a pod out of its Services
  - step: surge
    resources: [pods/eviction]
    verbs: [create]
    scope: cluster
    consequence: cannot evict a pod that has been replaced

  - step: surge-openshift
    optional: true
    resources: [pods]
    verbs: [delete]
    scope: cluster
    consequence: cannot start a replacement first on OpenShift, which guards owner references
  - step: karpenter
    optional: true
    apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot let Karpenter replace a drifted node that has a single replica
  - step: events
    optional: true
    resources: [events]
    verbs: [list, watch]
    scope: cluster
    consequence: cannot say why a replacement is not ready
