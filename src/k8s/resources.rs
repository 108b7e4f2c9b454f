//! The resources that every cluster serves.

use super::Scope;

/// An API group, its namespaced resources, and its cluster-scoped ones.
const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "",
        "bindings configmaps endpoints events limitranges persistentvolumeclaims pods podtemplates \
         replicationcontrollers resourcequotas secrets serviceaccounts services",
        "componentstatuses namespaces nodes persistentvolumes",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "mutatingwebhookconfigurations validatingadmissionpolicies \
         validatingadmissionpolicybindings validatingwebhookconfigurations",
    ),
    ("apiextensions.k8s.io", "", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "", "apiservices"),
    ("apps", "controllerrevisions daemonsets deployments replicasets statefulsets", ""),
    ("authentication.k8s.io", "", "selfsubjectreviews tokenreviews"),
    (
        "authorization.k8s.io",
        "localsubjectaccessreviews",
        "selfsubjectaccessreviews selfsubjectrulesreviews subjectaccessreviews",
    ),
    ("autoscaling", "horizontalpodautoscalers", ""),
    ("batch", "cronjobs jobs", ""),
    ("certificates.k8s.io", "", "certificatesigningrequests"),
    ("coordination.k8s.io", "leases", ""),
    ("discovery.k8s.io", "endpointslices", ""),
    ("events.k8s.io", "events", ""),
    ("flowcontrol.apiserver.k8s.io", "", "flowschemas prioritylevelconfigurations"),
    ("networking.k8s.io", "ingresses networkpolicies", "ingressclasses"),
    ("node.k8s.io", "", "runtimeclasses"),
    ("policy", "poddisruptionbudgets", ""),
    ("rbac.authorization.k8s.io", "rolebindings roles", "clusterrolebindings clusterroles"),
    ("scheduling.k8s.io", "", "priorityclasses"),
    (
        "storage.k8s.io",
        "csistoragecapacities",
        "csidrivers csinodes storageclasses volumeattachments",
    ),
];

/// Whether a built-in resource lives in namespaces. `None` for any other resource.
pub fn built_in_scope(group: &str, resource: &str) -> Option<Scope> {
    let (_, namespaced, cluster_scoped) = BUILT_IN.iter().find(|(name, ..)| *name == group)?;
    if namespaced.split_ascii_whitespace().any(|name| name == resource) {
        Some(Scope::Namespaced)
    } else if cluster_scoped.split_ascii_whitespace().any(|name| name == resource) {
        Some(Scope::Cluster)
    } else {
        None
    }
}

/// Whether it is certain that the API group has no such resource.
pub fn group_lacks(group: &str, resource: &str) -> bool {
    let is_built_in = BUILT_IN.iter().any(|(name, ..)| *name == group);
    // The name of a custom resource's group has a dot, and no slash.
    let may_be_custom = !is_built_in && group.contains('.') && !group.contains('/');
    !may_be_custom && group != "*" && built_in_scope(group, resource).is_none()
}

/// The first group that has a built-in resource of this name.
pub fn built_in_group(resource: &str) -> Option<&'static str> {
    BUILT_IN
        .iter()
        .map(|(group, ..)| *group)
        .find(|group| built_in_scope(group, resource).is_some())
}
