//! Service accounts, the workloads that run as them, and a new account for one that shares its own.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::evaluator::Evaluator;
use super::grant::{binding_to, generated_name, metadata};
use super::subject::{Subject, service_account_user};
use crate::cluster::{self, Gap, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{
    FieldPath, Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, PodTemplate, Str, Workload,
    WorkloadKind, decode,
};
use crate::report::{Change, Fix};

/// Up to this many namespaces are listed one by one.
const FEW_NAMESPACES: usize = 3;

/// The prefixes of annotations that only say how an account was installed. Any other may tie it to
/// an identity outside the cluster, such as a cloud's role.
const INSTALLER_ANNOTATIONS: [&str; 6] = [
    "kubectl.kubernetes.io/",
    "kubectl-safeops/",
    "meta.helm.sh/",
    "helm.sh/",
    "argocd.argoproj.io/",
    "openshift.io/internal-registry-pull-secret-ref",
];

/// The service accounts of some namespaces, by user name, and who runs as each.
#[derive(Debug, Default)]
pub struct Accounts {
    objects: FxHashMap<String, ServiceAccount>,
    /// The namespaces whose accounts the server would not list.
    unread_accounts: BTreeSet<Str>,
    users: FxHashMap<String, Vec<AccountUser>>,
    /// The namespaces in which the server would not list some kind of workload.
    unread_workloads: BTreeSet<Str>,
}

/// The objects that were listed, and the namespaces in which the server refused the list.
struct Listed<T> {
    items: Vec<T>,
    refused: BTreeSet<Str>,
}

/// A workload that runs as a service account.
#[derive(Debug)]
pub struct AccountUser {
    pub object: ObjectRef,
    /// An empty change of the workload, and the path of its pod spec. None where no edit would
    /// last.
    pod_spec: Option<(Change, FieldPath)>,
}

/// A new service account that has all that a workload has from its present one.
pub struct OwnAccount {
    pub name: String,
    pub subject: Subject,
    /// The account, then its bindings.
    pub objects: Vec<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceAccount {
    metadata: Meta,
    image_pull_secrets: Vec<Value>,
    automount_service_account_token: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    service_account_name: Str,
    service_account: Str,
}

impl Accounts {
    /// Reads the service accounts, and not the workloads that run as them.
    pub async fn gather(
        source: &Source,
        namespaces: &BTreeSet<&str>,
    ) -> Result<Self, cluster::Error> {
        let accounts = list::<ServiceAccount>(source, &Kind::SERVICE_ACCOUNT, namespaces).await?;
        let mut objects = FxHashMap::default();
        for account in accounts.items {
            let user = service_account_user(&account.metadata.namespace, &account.metadata.name);
            objects.insert(user, account);
        }
        Ok(Self { objects, unread_accounts: accounts.refused, ..Self::default() })
    }

    /// Reads the accounts and their workloads, as far as those may be listed.
    pub async fn gather_with_users(
        source: &Source,
        namespaces: &BTreeSet<&str>,
    ) -> Result<Self, cluster::Error> {
        let lists = WorkloadKind::ALL.iter().map(|kind| users_of_kind(source, kind, namespaces));
        let (mut accounts, listings) =
            futures::try_join!(Self::gather(source, namespaces), try_join_all(lists))?;
        let mut users = Vec::new();
        for (kind, listed) in WorkloadKind::ALL.iter().zip(listings) {
            users.extend(listed.items);
            // The server refuses a list before it looks whether it has the kind, and most servers
            // lack DeploymentConfigs.
            if kind.kind != Kind::DEPLOYMENT_CONFIG {
                accounts.unread_workloads.extend(listed.refused);
            }
        }
        users.extend(custom_users(source)?);
        for (account, user) in users {
            let known = accounts.users.entry(account).or_default();
            if !known.iter().any(|other| other.object == user.object) {
                known.push(user);
            }
        }
        Ok(accounts)
    }

    /// The workloads that were seen to run as the account. See [`Self::may_have_unseen_users`].
    pub fn users(&self, account: &Subject) -> &[AccountUser] {
        self.users.get(&account.user).map_or(&[], Vec::as_slice)
    }

    /// Whether workloads that could not be listed may run as the account too.
    pub fn may_have_unseen_users(&self, account: &Subject) -> bool {
        let Some((namespace, _)) = account.as_service_account() else { return false };
        self.unread_workloads.contains(namespace)
    }

    /// Whether it is certain that no workload runs as the account.
    pub fn is_unused(&self, account: &Subject) -> bool {
        self.users(account).is_empty() && !self.may_have_unseen_users(account)
    }

    pub fn exists(&self, account: &Subject) -> bool {
        self.objects.contains_key(&account.user)
    }

    /// Whether it is certain that neither the account nor a workload of it is there.
    pub fn is_absent(&self, account: &Subject) -> bool {
        let is_read = account
            .as_service_account()
            .is_some_and(|(namespace, _)| !self.unread_accounts.contains(namespace));
        is_read && !self.exists(account) && self.is_unused(account)
    }

    /// A new account for `workload`, with the settings and bindings of the `shared` one. None where
    /// the workload might lose something by the move.
    pub fn own_account(
        &self,
        shared: &Subject,
        workload: &ObjectRef,
        evaluator: &Evaluator,
    ) -> Option<OwnAccount> {
        let (namespace, _) = shared.as_service_account()?;
        if self.unread_accounts.contains(namespace) || evaluator.gaps().next().is_some() {
            return None;
        }
        let name = generated_name(&workload.name, &json!([workload.kind, workload.name]));
        let mut account = json!({
            "apiVersion": "v1",
            "kind": Kind::SERVICE_ACCOUNT.name,
            "metadata": metadata(Some(namespace), &name),
        });
        if let Some(present) = self.objects.get(&shared.user) {
            if present.may_have_outside_identity() {
                return None;
            }
            present.copy_settings_to(&mut account);
        }
        let subject = Subject::service_account(namespace, &name);
        let mut objects = vec![account];
        let bindings = evaluator.bindings_naming(shared);
        let bound_roles: BTreeSet<_> =
            bindings.map(|binding| (&binding.role, &binding.namespace)).collect();
        for (role, namespace) in bound_roles {
            objects.push(binding_to(role, &subject, namespace.as_deref()).ok()?);
        }
        Some(OwnAccount { name, subject, objects })
    }
}

impl ServiceAccount {
    fn may_have_outside_identity(&self) -> bool {
        let mut keys = self.metadata.annotations.iter().map(|(key, _)| key);
        keys.any(|key| !INSTALLER_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)))
    }

    /// Copies the pull secrets and `automountServiceAccountToken` to the manifest of a new account.
    fn copy_settings_to(&self, account: &mut Value) {
        // OpenShift generates a pull secret for each account, so the new account gets its own.
        let generated = format!("{}-dockercfg-", self.metadata.name);
        let is_user_supplied = |secret: &&Value| {
            !secret["name"].as_str().is_some_and(|name| name.starts_with(&generated))
        };
        let pull_secrets: Vec<_> =
            self.image_pull_secrets.iter().filter(is_user_supplied).collect();
        if !pull_secrets.is_empty() {
            account["imagePullSecrets"] = json!(pull_secrets);
        }
        if let Some(mounts) = self.automount_service_account_token {
            account["automountServiceAccountToken"] = mounts.into();
        }
    }
}

impl PodSpec {
    /// The user name of the account that the pod runs as.
    fn account_user(&self, namespace: &str) -> String {
        let names = [self.service_account_name.as_str(), self.service_account.as_str()];
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or("default");
        service_account_user(namespace, name)
    }
}

impl AccountUser {
    /// The edit that makes the workload run as another account of its namespace.
    pub fn run_as(&self, account: &str) -> Option<Fix> {
        let (change, pod_spec) = self.pod_spec.as_ref()?;
        Some(Fix::Change(change.clone().set(pod_spec.key("serviceAccountName"), account)))
    }
}

/// Each workload of one kind that no other workload made, with the user name of its account.
async fn users_of_kind(
    source: &Source,
    kind: &WorkloadKind,
    namespaces: &BTreeSet<&str>,
) -> Result<Listed<(String, AccountUser)>, cluster::Error> {
    let mut items = Vec::new();
    if kind.kind == Kind::POD {
        let pods = list::<PodTemplate<PodSpec>>(source, &kind.kind, namespaces).await?;
        for pod in pods.items {
            items.extend(account_and_user(kind, &pod.metadata, &pod.spec));
        }
        return Ok(Listed { items, refused: pods.refused });
    }
    let workloads = list::<Workload<PodSpec>>(source, &kind.kind, namespaces).await?;
    for workload in workloads.items {
        let template = workload.spec.into_template();
        items.extend(account_and_user(kind, &workload.metadata, &template.spec));
    }
    Ok(Listed { items, refused: workloads.refused })
}

/// The custom resources in the files that have a pod template where a Deployment has it, such as an
/// Argo Rollout. In a cluster, their ReplicaSets or pods stand for them.
fn custom_users(source: &Source) -> Result<Vec<(String, AccountUser)>, cluster::Error> {
    let mut users = Vec::new();
    let Some(files) = &source.files else { return Ok(users) };
    for kind in files.custom_kinds() {
        files.each(&kind, &ListOptions::all(), &mut |json| {
            let resource: Value = decode(json)?;
            let pod = &resource["spec"]["template"]["spec"];
            // Another project's schema may use these names for anything.
            if pod["containers"].is_array()
                && let Ok(spec) = PodSpec::deserialize(pod)
                && let Ok(PartialObjectMeta { metadata }) = decode(json)
            {
                let object = ObjectRef::of(&kind, &metadata.namespace, &metadata.name);
                let account = spec.account_user(&metadata.namespace);
                users.push((account, AccountUser { object, pod_spec: None }));
            }
            Ok(())
        })?;
    }
    Ok(users)
}

/// The user name of a workload's account, and the workload. None for an object that another
/// workload stands for.
fn account_and_user(
    kind: &WorkloadKind,
    metadata: &Meta,
    spec: &PodSpec,
) -> Option<(String, AccountUser)> {
    let is_disposable = [Kind::POD, Kind::JOB, Kind::REPLICA_SET].contains(&kind.kind);
    let mut user = AccountUser {
        object: ObjectRef::of(&kind.kind, &metadata.namespace, &metadata.name),
        pod_spec: None,
    };
    match metadata.controller() {
        // A static pod has no account, and a workload's own template stands for what it has made.
        Some(owner) if owner.kind == Kind::NODE.name => return None,
        Some(owner) if WorkloadKind::is_owner(owner) => return None,
        Some(owner) if is_disposable => {
            user.object = ObjectRef::new(&owner.kind, &metadata.namespace, &owner.name);
        }
        // An operator would undo the edit.
        Some(_) => {}
        None if is_disposable && !metadata.uid.is_empty() => {}
        None => {
            user.pod_spec =
                Some((Change::new(&kind.kind, metadata), kind.template_path().key("spec")));
        }
    }
    Some((spec.account_user(&metadata.namespace), user))
}

/// Lists a kind in these namespaces. The result may hold the objects of other namespaces too.
async fn list<T: DeserializeOwned>(
    source: &Source,
    kind: &Kind,
    namespaces: &BTreeSet<&str>,
) -> Result<Listed<T>, cluster::Error> {
    let mut objects = Vec::new();
    let mut refused = BTreeSet::new();
    if namespaces.len() > FEW_NAMESPACES {
        match source.list(kind, &ListOptions::all()).await? {
            Err(Gap::Forbidden { .. }) => {}
            listed => return Ok(Listed { items: listed.unwrap_or_default(), refused }),
        }
    }
    for namespace in namespaces {
        match source.list(kind, &ListOptions::namespace(namespace)).await? {
            Err(Gap::Forbidden { .. }) => refused.extend([Str::from(*namespace)]),
            listed => objects.extend(listed.unwrap_or_default()),
        }
    }
    Ok(Listed { items: objects, refused })
}
