# The prober's permissions as they were during the outage: nothing gives patch on deployments.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dependency-watchdog-prober, namespace: garden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: dependency-watchdog-prober}
rules:
  - {apiGroups: [extensions.gardener.cloud], resources: [clusters], verbs: [list, watch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, deployments/scale], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: dependency-watchdog-prober}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dependency-watchdog-prober}
subjects: [{kind: ServiceAccount, name: dependency-watchdog-prober, namespace: garden}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dependency-watchdog-prober, namespace: garden}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dwd-prober-leader-election]
    verbs: [get, update]
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dependency-watchdog-prober, namespace: garden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dependency-watchdog-prober}
subjects: [{kind: ServiceAccount, name: dependency-watchdog-prober, namespace: garden}]
