//! A complete autoscaler for one cluster, to run in the management cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::authz::{PolicyRule, Version};
use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::compatibility::{
    Compatibility, WITHOUT_REQUIRED_API, release_for, required_api, tag,
};
use crate::capi::autoscaler::node_groups::Release;
use crate::capi::autoscaler::permissions::Usage;
use crate::capi::error::Error;
use crate::capi::fixes::workload_edits::{VOLUME, kubeconfig_in, secret_of};
use crate::capi::options::Options;
use crate::capi::snapshot;
use crate::capi::snapshot::discovery::{Discovery, is_dns_name};
use crate::capi::snapshot::installation::Flag;
use crate::capi::snapshot::inventory::{DEFAULT_API_GROUP, Inventory, Presence};
use crate::capi::snapshot::scalable::{ClusterId, GroupKind};
use crate::cluster::Source;

const IMAGE: &str = "registry.k8s.io/autoscaling/cluster-autoscaler";
const RBAC: &str = "rbac.authorization.k8s.io";
const SUFFIX: &str = "-autoscaler";

pub struct Generated {
    /// The service account, Role, RoleBinding and Deployment.
    pub objects: Vec<Value>,
    /// What the user should know before applying them.
    pub warnings: Vec<String>,
}

/// `cluster` is `NAMESPACE/NAME`, or a name in the namespace of the options.
pub async fn generate(
    source: &Source,
    options: &Options,
    cluster: &str,
) -> Result<Generated, Error> {
    let default = options.namespace.as_deref().unwrap_or(source.default_namespace());
    let (namespace, name) = cluster.split_once('/').unwrap_or((default, cluster));
    let (api_group, version) = (options.api_group(), options.version);
    if let Some(invalid) = [namespace, name, api_group].into_iter().find(|own| !is_dns_name(own)) {
        return Err(Error::InvalidName(invalid.into()));
    }
    let snapshot = &snapshot::gather(source, namespace, api_group).await?;
    let inventory = (snapshot.inventories.get(api_group))
        .filter(|inventory| inventory.presence != Presence::NotServed)
        .ok_or_else(|| Error::NoClusterApi(api_group.into()))?;
    let cluster = ClusterId { namespace: namespace.into(), name: name.into() };
    if inventory.is_complete() && !inventory.has_cluster(&cluster) {
        return Err(Error::NoSuchCluster(cluster.to_string()));
    }
    let discovery = Discovery::default().confined_to(&cluster);
    let groups = inventory.matching(&discovery);
    let mut warnings = Vec::new();

    let key = (inventory.credentials(&cluster).lasting_key())
        .ok_or_else(|| Error::TokenExpires(cluster.clone()))?;
    let version = choose_release(inventory, &cluster, version, &mut warnings)?;
    let release = Release { version: Some(version), reads_v1beta1: false };
    let usage = Usage { release, inventory, management: None, workload: None };

    // It is granted what any group of the cluster would need, whether annotated yet or not.
    let kinds: Vec<GroupKind> = match groups.is_empty() {
        true => GroupKind::ALL.into(),
        false => groups.iter().map(|group| group.kind).collect(),
    };
    let resized: BTreeSet<_> = kinds.into_iter().map(|kind| (kind, namespace)).collect();
    let mut needs = [usage.cache_needs(&discovery), usage.resize_needs(&resized)].concat();
    if groups.is_empty()
        || groups.iter().any(|group| group.is_planned && group.infrastructure.is_none())
    {
        needs.extend(usage.any_template_needs(&discovery));
        warnings.push(format!(
            "the machine templates of {cluster} are not known, so the Role may list every infrastructure kind in its namespace"
        ));
    } else {
        needs.extend(usage.template_needs(&discovery, &groups));
    }
    let rules = json!(PolicyRule::merge(needs.iter().map(|need| &need.permission)));

    let name = autoscaler_name(name);
    let options = Options::default();
    for assessment in Assessments::new(snapshot, &options)?.all {
        if assessment.managed().any(|group| group.cluster == cluster)
            && assessment.key() != format!("{namespace}/{name}")
        {
            let other = assessment.autoscaler.object();
            warnings.push(format!(
                "{other} already discovers node groups of {cluster}; rescope or remove it first"
            ));
        }
    }

    let labels =
        json!({"app.kubernetes.io/name": "cluster-autoscaler", "app.kubernetes.io/instance": name});
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    let pod = pod_spec(&name, &cluster, key, version, api_group);
    let objects = vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }),
    ];
    Ok(Generated { objects, warnings })
}

/// The one that was given, or else that of the control plane's minor version. Where only the workers
/// tell theirs, that serves: an older release starts on a newer cluster.
fn choose_release(
    inventory: &Inventory,
    cluster: &ClusterId,
    given: Option<Version>,
    warnings: &mut Vec<String>,
) -> Result<Version, Error> {
    let control_plane = inventory.control_plane_version(cluster);
    let Some(given) = given else {
        let Some(kubernetes) = control_plane.or(inventory.workers_version(cluster)) else {
            warnings.push(format!(
"the Kubernetes version of {cluster} is not known, so the image is {WITHOUT_REQUIRED_API}, which starts on older clusters too; match it with --autoscaler-version"
));
            return Ok(WITHOUT_REQUIRED_API);
        };
        return release_for(kubernetes).ok_or(Error::NoKnownRelease(kubernetes));
    };
    if let Some(Compatibility::TooNew(_, Some(kubernetes))) =
        required_api(given).map(|api| api.on(control_plane, None))
    {
        warnings.push(format!(
            "release {given} never starts on {cluster}, whose control plane is at {kubernetes}"
        ));
    }
    Ok(given)
}

/// Short enough for a label value, and still distinct where clusters differ only at the end.
fn autoscaler_name(cluster: &str) -> String {
    let tail = &cluster[cluster.len().saturating_sub(63 - SUFFIX.len())..];
    format!("{}{SUFFIX}", tail.trim_start_matches(['-', '.']))
}

fn pod_spec(
    account: &str,
    cluster: &ClusterId,
    key: &str,
    version: Version,
    api_group: &str,
) -> Value {
    let flags = [
        Flag::CloudProvider.set("clusterapi"),
        Flag::Kubeconfig.set(&kubeconfig_in(VOLUME, key)),
        Flag::Authoritative.on(),
        (Flag::Discovery, Discovery::default().confined_to(cluster).flags()),
    ];
    let mut container = json!({
        "name": "cluster-autoscaler",
        "image": format!("{IMAGE}:{}", tag(version)),
        "command": ["/cluster-autoscaler"],
        "args": flags.into_iter().flat_map(|(_, words)| words).collect::<Vec<_>>(),
        "resources": {"requests": {"cpu": "100m", "memory": "300Mi"}},
        "livenessProbe": {"httpGet": {"path": "/health-check", "port": 8085}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "volumeMounts": [{"name": VOLUME, "mountPath": format!("/mnt/{VOLUME}"), "readOnly": true}],
    });
    if api_group != DEFAULT_API_GROUP {
        container["env"] = json!([{"name": "CAPI_GROUP", "value": api_group}]);
    }
    json!({
        "serviceAccountName": account,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": VOLUME, "secret": {"secretName": secret_of(cluster)}}],
    })
}
