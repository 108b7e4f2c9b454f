//! `--generate`: a complete autoscaler for one cluster, to run in the management cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::autoscaler::{
    AccountUsage, AutoscalerVersion, Compatibility, NEWEST_WITHOUT_REQUIRED_API, RequiredApi,
    assess_all, image_tag, latest_release_for,
};
use super::error::Error;
use super::fixes::{KUBECONFIG_VOLUME, kubeconfig_path, kubeconfig_volume_and_mount};
use super::options::Options;
use super::snapshot::{
    self, ClusterId, DEFAULT_API_GROUP, Discovery, Flag, GroupKind, Inventory, Presence,
    is_dns_name,
};
use crate::authz::{PolicyRule, Version};
use crate::cluster::Source;

const IMAGE: &str = "registry.k8s.io/autoscaling/cluster-autoscaler";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const NAME_SUFFIX: &str = "-autoscaler";
const MAX_LABEL_LENGTH: usize = 63;

/// The objects of a new autoscaler.
pub struct Generated {
    /// The service account, Role, RoleBinding and Deployment.
    pub objects: Vec<Value>,
    /// What the user should know before applying the objects.
    pub warnings: Vec<String>,
}

/// Makes an autoscaler for `cluster`: `NAMESPACE/NAME`, or a name in the namespace of the options.
pub async fn generate(
    source: &Source,
    options: &Options,
    cluster: &str,
) -> Result<Generated, Error> {
    let default_namespace = options.namespace.as_deref().unwrap_or(source.default_namespace());
    let (namespace, cluster_name) = cluster.split_once('/').unwrap_or((default_namespace, cluster));
    let api_group = options.api_group();
    for name in [namespace, cluster_name, api_group] {
        if !is_dns_name(name) {
            return Err(Error::InvalidName(name.into()));
        }
    }
    let snapshot = snapshot::gather(source, namespace, api_group).await?;
    let inventory = &snapshot.inventories[api_group];
    if inventory.presence == Presence::NotServed {
        return Err(Error::NoClusterApi(api_group.into()));
    }
    let cluster = ClusterId { namespace: namespace.into(), name: cluster_name.into() };
    if inventory.is_complete() && !inventory.has_cluster(&cluster) {
        return Err(Error::NoSuchCluster(cluster.to_string()));
    }
    let Some(kubeconfig_key) = inventory.credentials(&cluster).lasting_key() else {
        return Err(Error::TokenExpires(cluster));
    };

    let mut warnings = Vec::new();
    let version = choose_version(inventory, &cluster, options.version, &mut warnings)?;
    let rules = role_rules(inventory, &cluster, version, &mut warnings);
    let name = autoscaler_name(cluster_name);
    for other in assess_all(&snapshot, &Options::default())? {
        let would_be_replaced = other.name() == format!("{namespace}/{name}");
        if !would_be_replaced && other.managed_groups().any(|group| group.cluster == cluster) {
            warnings.push(format!(
                "{} already discovers node groups of {cluster}; rescope or remove it first",
                other.autoscaler.object()
            ));
        }
    }
    let pod = pod_spec(&name, &cluster, kubeconfig_key, version, api_group);
    Ok(Generated { objects: objects(namespace, &name, rules, pod), warnings })
}

/// The version that the user gave, or else the release for the control plane's minor version. The
/// workers' version serves where only that is known, since an older release starts on a newer
/// cluster.
fn choose_version(
    inventory: &Inventory,
    cluster: &ClusterId,
    given: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<Version, Error> {
    let control_plane = inventory.control_plane_version(cluster);
    if let Some(given) = given {
        if let Some(api) = RequiredApi::needed_by(given)
            && let Compatibility::TooNew(_, Some(kubernetes)) =
                api.compatibility(control_plane, None)
        {
            warnings.push(format!(
                "release {given} never starts on {cluster}, whose control plane is at {kubernetes}"
            ));
        }
        return Ok(given);
    }
    if let Some(kubernetes) = control_plane.or(inventory.workers_version(cluster)) {
        return latest_release_for(kubernetes).ok_or(Error::NoKnownRelease(kubernetes));
    }
    warnings.push(format!(
        "the Kubernetes version of {cluster} is not known, so the image is {NEWEST_WITHOUT_REQUIRED_API}, which starts on older clusters too; match it with --autoscaler-version"
    ));
    Ok(NEWEST_WITHOUT_REQUIRED_API)
}

/// The rules that cover every node group of the cluster, whether it has size annotations yet or not.
fn role_rules(
    inventory: &Inventory,
    cluster: &ClusterId,
    version: Version,
    warnings: &mut Vec<String>,
) -> Vec<PolicyRule> {
    let discovery = Discovery::default().confined_to(cluster);
    let groups = inventory.matching(&discovery);
    let version = AutoscalerVersion { number: Some(version), reads_v1beta1: false };
    let usage = AccountUsage::none(version, inventory);

    let mut resized = BTreeSet::new();
    for kind in GroupKind::ALL {
        if groups.is_empty() || groups.iter().any(|group| group.kind == kind) {
            resized.insert((kind, cluster.namespace.as_str()));
        }
    }
    let mut needs = usage.cache_needs(&discovery);
    needs.extend(usage.resize_needs(&resized));

    let has_unknown_template = groups.is_empty()
        || groups.iter().any(|group| group.is_planned && group.infrastructure.is_none());
    if has_unknown_template {
        needs.extend(usage.any_template_needs(&discovery));
        warnings.push(format!(
            "the machine templates of {cluster} are not known, so the Role may list every infrastructure kind in its namespace"
        ));
    } else {
        needs.extend(usage.template_needs(&discovery, &groups));
    }
    PolicyRule::merge(needs.iter().map(|need| &need.permission))
}

/// `CLUSTER-autoscaler`, short enough for a label's value. A long name loses its start, since the
/// names of clusters tend to differ at the end.
fn autoscaler_name(cluster: &str) -> String {
    let excess = (cluster.len() + NAME_SUFFIX.len()).saturating_sub(MAX_LABEL_LENGTH);
    format!("{}{NAME_SUFFIX}", cluster[excess..].trim_start_matches(['-', '.']))
}

/// The service account, Role, RoleBinding and Deployment, which all have one name.
fn objects(namespace: &str, name: &str, rules: Vec<PolicyRule>, pod_spec: Value) -> Vec<Value> {
    let labels =
        json!({"app.kubernetes.io/name": "cluster-autoscaler", "app.kubernetes.io/instance": name});
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    let rbac_version = format!("{RBAC_GROUP}/v1");
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": rbac_version, "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": rbac_version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod_spec},
            },
        }),
    ]
}

fn pod_spec(
    service_account: &str,
    cluster: &ClusterId,
    kubeconfig_key: &str,
    version: Version,
    api_group: &str,
) -> Value {
    let args = [
        Flag::CloudProvider.set("clusterapi").words,
        Flag::Kubeconfig.set(&kubeconfig_path(KUBECONFIG_VOLUME, kubeconfig_key)).words,
        Flag::Authoritative.turn_on().words,
        Discovery::default().confined_to(cluster).to_flags(),
    ];
    let (volume, mount) = kubeconfig_volume_and_mount(KUBECONFIG_VOLUME, cluster);
    let mut container = json!({
        "name": "cluster-autoscaler",
        "image": format!("{IMAGE}:{}", image_tag(version)),
        "command": ["/cluster-autoscaler"],
        "args": args.concat(),
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}},
        "livenessProbe": {"httpGet": {"path": "/health-check", "port": 8085}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "volumeMounts": [mount],
    });
    if api_group != DEFAULT_API_GROUP {
        container["env"] = json!([{"name": "CAPI_GROUP", "value": api_group}]);
    }
    json!({
        "serviceAccountName": service_account,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [volume],
    })
}
