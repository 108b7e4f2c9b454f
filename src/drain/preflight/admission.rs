//! Asks admission whether each controller could create a replacement, by a dry run of that pod. Where
//! no dry run can be made, the pod is judged by its namespace's Pod Security level.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::is_rbac_denial;
use crate::authz::{Permission, Reviewer, Subject, impersonating};
use crate::cluster::{self, ApiError, Client, Gap, Known, Request, Source};
use crate::concurrent::try_join_all;
use crate::drain::checks::pod_security_refusal;
use crate::drain::plan::replacement::{TemplateClaim, ordinal, template_claims};
use crate::drain::snapshot::gather::MOST_TEMPLATES;
use crate::drain::snapshot::{
    Admission, Amounts, Controller, DryRuns, Pod, Quota, QuotaSpec, QuotaStatus, Snapshot, WirePod,
    Workload,
};
use crate::k8s::{Kind, Meta, Str, StringMap, decode};
use crate::psa::standards::{Level, LevelVersion, Version};

/// The dry runs are limited, since each goes through every webhook of the cluster.
const MOST_DRY_RUNS: usize = MOST_TEMPLATES;

/// The namespace of the controller manager's service accounts.
const CONTROLLERS_NAMESPACE: &str = "kube-system";

/// A workload from a file has no UID yet, and an owner reference needs one.
const PLACEHOLDER_UID: &str = "00000000-0000-0000-0000-000000000000";

/// Who sends the dry run of a replacement.
struct Creator<'a> {
    server: &'a Client,
    /// The controller's service account, if the caller may impersonate it. Otherwise it is the caller.
    impersonated: Option<Subject>,
}

/// Asks about one replacement from each of these controllers, each of which comes with a leaving pod.
/// The dry runs go to `server`, and with `None`, none is sent.
pub(crate) async fn gather(
    source: &Source,
    server: Option<&Client>,
    cluster: &Snapshot,
    owners: &[(&Workload, &Pod)],
) -> Result<DryRuns, cluster::Error> {
    let mut dry_runs = DryRuns::default();
    let mut asked = owners;
    let mut may_impersonate = BTreeSet::new();
    if let Some(server) = server {
        may_impersonate = accounts_to_impersonate(server, owners).await?;
        asked = &owners[..owners.len().min(MOST_DRY_RUNS)];
        for (owner, _) in &owners[asked.len()..] {
            let reason = format!("only the first {MOST_DRY_RUNS} workloads get a dry run");
            dry_runs.set_admission(owner, Admission::Unknown(reason));
        }
    }
    let creator_for = |owner: &Workload| {
        let account = may_impersonate.get(controller_account(owner.controller));
        let impersonated =
            account.map(|name| Subject::service_account(CONTROLLERS_NAMESPACE, name));
        Some(Creator { server: server?, impersonated })
    };
    // The batches keep the requests of a large cluster from all waiting in memory at once.
    for batch in asked.chunks(MOST_DRY_RUNS) {
        let answers =
            batch.iter().map(|(owner, old)| admit(source, cluster, owner, old, creator_for(owner)));
        for ((owner, _), admission) in batch.iter().zip(try_join_all(answers).await?) {
            dry_runs.set_admission(owner, admission);
        }
    }
    Ok(dry_runs)
}

/// The service account as which the controller manager creates this controller's pods.
fn controller_account(controller: Controller) -> &'static str {
    match controller {
        Controller::Deployment | Controller::ReplicaSet => "replicaset-controller",
        Controller::ReplicationController => "replication-controller",
        Controller::StatefulSet => "statefulset-controller",
        Controller::DaemonSet => "daemon-set-controller",
        Controller::Job => "job-controller",
    }
}

/// Those of the controllers' accounts that the caller may impersonate. That matters because a policy
/// may treat people and controllers differently, in either direction.
async fn accounts_to_impersonate(
    server: &Client,
    owners: &[(&Workload, &Pod)],
) -> Result<BTreeSet<&'static str>, ApiError> {
    // A request can impersonate only once, so `--as` rules it out.
    if server.is_impersonating() {
        return Ok(BTreeSet::new());
    }
    let mut accounts: BTreeSet<&str> =
        owners.iter().map(|(owner, _)| controller_account(owner.controller)).collect();
    let to_impersonate = |account: &str| {
        Permission::new("impersonate", "", "serviceaccounts")
            .within(CONTROLLERS_NAMESPACE)
            .named(account)
    };
    let permissions: Vec<Permission> =
        accounts.iter().map(|account| to_impersonate(account)).collect();
    let answers = Reviewer::for_caller(server).ask(&permissions).await?;
    accounts.retain(|account| {
        answers.get(&to_impersonate(account)).is_some_and(|decision| decision.is_allowed())
    });
    Ok(accounts)
}

/// What admission says to the pod that `owner` would create in place of `old`.
async fn admit(
    source: &Source,
    cluster: &Snapshot,
    owner: &Workload,
    old: &Pod,
    creator: Option<Creator<'_>>,
) -> Result<Admission, cluster::Error> {
    let enforcing_labels = pod_security_labels(cluster, &owner.namespace);
    let needs = if source.server.is_some() { "the right to create pods" } else { "a cluster" };
    let not_asked = Admission::Unknown(format!(
        "a dry run needs {needs}, so only Pod Security, LimitRanges and quotas were judged"
    ));
    if creator.is_none() && enforcing_labels.is_none() {
        return Ok(not_asked);
    }
    let pod = match whole_template(source, cluster, owner).await? {
        Ok(Some(template)) => replacement_json(&template, owner, old),
        // The controller has been deleted since it was read, and creates no pod to refuse.
        Ok(None) => return Ok(Admission::Admitted(None)),
        Err(gap) => return Ok(Admission::Unreadable(gap)),
    };
    let admission = match creator {
        Some(creator) => creator.create(&owner.namespace, &pod).await?,
        None => not_asked,
    };
    if matches!(admission, Admission::Unknown(_) | Admission::Unreadable(_))
        && let Some(cause) = enforcing_labels.and_then(|labels| pod_security_refusal(labels, &pod))
    {
        return Ok(Admission::Refused(cause));
    }
    Ok(admission)
}

/// The namespace's labels, if they enforce a Pod Security level that can refuse a pod.
fn pod_security_labels<'a>(cluster: &'a Snapshot, namespace: &str) -> Option<&'a StringMap> {
    let labels = &cluster.namespace(namespace).ok().flatten()?.labels;
    (LevelVersion::enforced(labels, Version::TESTED).level > Level::Privileged).then_some(labels)
}

/// The controller's pod template with every field. It is read again if the snapshot did not keep it.
async fn whole_template(
    source: &Source,
    cluster: &Snapshot,
    owner: &Workload,
) -> Result<Known<Option<Value>>, cluster::Error> {
    if let Some(template) = cluster.workloads.whole_template(owner) {
        return Ok(Ok(Some(template.clone())));
    }
    let known = source.get::<Value>(owner.controller.kind(), &owner.namespace, &owner.name).await?;
    Ok(known.map(|found| found.map(|object| object["spec"]["template"].clone())))
}

impl Creator<'_> {
    /// Sends the dry run, and tries again in another way where the first answer tells too little.
    async fn create(&self, namespace: &Str, pod: &Value) -> Result<Admission, ApiError> {
        let mut subject = self.impersonated.as_ref();
        let mut admission = dry_run(self.server, subject, namespace, pod).await?;
        // A cluster's controllers need not have their usual accounts, so the caller tries too.
        if matches!(admission, Admission::Unreadable(_)) && subject.is_some() {
            subject = None;
            admission = dry_run(self.server, subject, namespace, pod).await?;
        }
        let is_name_taken =
            matches!(admission, Admission::Admitted(None)) && pod["metadata"]["name"].is_string();
        if !is_name_taken {
            return Ok(admission);
        }
        // The old pod holds the name, so the server did not show what admission made of the pod. Under
        // a generated name it does, but a refusal of that name says nothing about the real one.
        let mut renamed = pod.clone();
        renamed["metadata"]["name"] = Value::Null;
        Ok(match dry_run(self.server, subject, namespace, &renamed).await? {
            shown @ Admission::Admitted(_) => shown,
            _ => admission,
        })
    }
}

/// The replacement of `old` as its controller would send it.
fn replacement_json(template: &Value, owner: &Workload, old: &Pod) -> Value {
    let kind = owner.controller.kind();
    // This leaves out `blockOwnerDeletion`, since setting that can need a right of its own.
    let owner_reference = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name,
        "name": owner.name,
        "uid": if owner.uid.is_empty() { PLACEHOLDER_UID } else { &owner.uid },
        "controller": true,
    });
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": owner.namespace,
            "generateName": format!("{}-", owner.name),
            "labels": *owner.template_labels,
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner_reference],
        },
        "spec": template["spec"].as_object().cloned().unwrap_or_default(),
    });
    if owner.controller == Controller::StatefulSet {
        give_stateful_identity(&mut pod, owner, old);
    }
    pod
}

/// Gives the pod the name, the labels and the claims of the StatefulSet's pod `old`.
fn give_stateful_identity(pod: &mut Value, set: &Workload, old: &Pod) {
    let index = ordinal(old).unwrap_or(0).to_string();
    pod["metadata"]["name"] = json!(old.name);
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = json!(old.name);
    pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"] = json!(index);
    pod["spec"]["hostname"] = json!(old.name);
    let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    for TemplateClaim { volume, claim } in template_claims(set, old) {
        volumes.retain(|other| other["name"] != volume.as_str());
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
    }
    pod["spec"]["volumes"] = volumes.into();
}

/// Sends one dry run of the pod's creation, as `impersonated` or else as the caller.
async fn dry_run(
    server: &Client,
    impersonated: Option<&Subject>,
    namespace: &Str,
    pod: &Value,
) -> Result<Admission, ApiError> {
    let request = Request::post(&Kind::POD.collection_path(Some(namespace)), pod).dry_run();
    match server.read(&impersonating(request, impersonated)).await {
        Ok(json) => {
            let spec = decode::<WirePod>(&json).ok().map(|pod| Arc::new(pod.spec.0));
            Ok(Admission::Admitted(spec))
        }
        Err(error) if is_rbac_denial(&error) => Ok(Admission::Unreadable(Gap::Forbidden {
            verb: "dry-run the creation of",
            resource: "pods".into(),
            namespace: Some(namespace.clone()),
        })),
        Err(ApiError::Refused(status)) if status.code != 401 => {
            // A namespace that is being deleted needs no replacement.
            if status.causes.iter().any(|(reason, _)| reason == "NamespaceTerminating") {
                return Ok(Admission::Admitted(None));
            }
            Ok(interpret_refusal(status.code, &status.message, namespace))
        }
        Err(error @ ApiError::TimedOut(_)) => Ok(Admission::Unknown(error.to_string())),
        Err(error) => Err(error),
    }
}

/// What the server's refusal of a dry run says about the real replacement.
fn interpret_refusal(code: u16, message: &str, namespace: &Str) -> Admission {
    // The message opens with the pod's name, which is a random one that no pod will have.
    let cause = message.split_once("\" is forbidden: ").map_or(message, |(_, cause)| cause);
    if let Some(quota) = exceeded_quota(cause, namespace) {
        return Admission::OverQuota(Box::new(quota));
    }
    if cause.contains("does not support dry run") || cause.starts_with("status unknown for quota") {
        return Admission::Unknown(cause.into());
    }
    if cause.contains("admission webhook") || cause.contains("failed calling webhook") {
        return Admission::Refused(cause.into());
    }
    match code {
        // A StatefulSet's old pod still holds the name, which the server checks after admission.
        409 => Admission::Admitted(None),
        400 | 403 | 422 => Admission::Refused(cause.into()),
        _ => Admission::Unknown(cause.into()),
    }
}

/// The quota that a refusal such as this describes:
/// `exceeded quota: NAME, requested: pods=1, used: pods=3, limited: pods=3`.
fn exceeded_quota(refusal: &str, namespace: &Str) -> Option<Quota> {
    let (name, rest) = refusal.strip_prefix("exceeded quota: ")?.split_once(", requested: ")?;
    let (_, rest) = rest.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    Some(Quota {
        metadata: Meta { name: name.into(), namespace: namespace.clone(), ..Meta::default() },
        spec: QuotaSpec { hard: parse_amounts(limited)?, ..QuotaSpec::default() },
        status: QuotaStatus { used: Some(parse_amounts(used)?) },
    })
}

/// Reads a list such as `pods=3,requests.cpu=500m`.
fn parse_amounts(list: &str) -> Option<Amounts> {
    let parse_pair = |pair: &str| {
        let (resource, amount) = pair.split_once('=')?;
        Some((resource.into(), amount.parse().ok()?))
    };
    list.split(',').map(parse_pair).collect()
}
