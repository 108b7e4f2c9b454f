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

pub fn built_in_scope(group: &str, resource: &str) -> Option<Scope> {
    let (_, namespaced, cluster) = BUILT_IN.iter().find(|(own, ..)| *own == group)?;
    let holds = |list: &str| list.split_ascii_whitespace().any(|own| own == resource);
    (holds(namespaced) || holds(cluster)).then(|| Scope::of(holds(namespaced)))
}

/// Whether it is certain that the API group has no such resource. A custom group has a dot in it.
pub fn group_lacks(group: &str, resource: &str) -> bool {
    let is_built_in = BUILT_IN.iter().any(|(own, ..)| *own == group);
    let is_no_custom_group = is_built_in || !group.contains('.') || group.contains('/');
    is_no_custom_group && group != "*" && built_in_scope(group, resource).is_none()
}

/// The first group that has a built-in resource of this name.
pub fn built_in_group(resource: &str) -> Option<&'static str> {
    BUILT_IN
        .iter()
        .map(|(group, ..)| *group)
        .find(|group| built_in_scope(group, resource).is_some())
}
