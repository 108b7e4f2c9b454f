//! Writes the objects that let a workload's service account use an SCC.

use serde_json::{Value, json};

use super::chart_scc::ChartScc;
use crate::authz::{self, OwnAccount, Subject};
use crate::k8s::{Kind, Meta, Str};
use crate::report::{Change, Fix};
use crate::scc::admission::Admission;
use crate::scc::snapshot::{Scc, Workload, cluster_role_name, use_permission};

/// The SCC that a fix makes usable to a workload.
pub(crate) enum Grant {
    /// One of OpenShift's default SCCs, by name.
    Default(Str),
    /// A new SCC, as it is printed and as admission reads it.
    Custom { object: Value, scc: Box<Scc> },
    /// One of the chart's own SCCs, which may need corrections.
    Chart(Box<ChartScc>),
}

impl Grant {
    pub(crate) fn scc_name(&self) -> &Str {
        match self {
            Self::Default(name) => name,
            Self::Custom { scc, .. } => &scc.name,
            Self::Chart(chart) => &chart.scc.name,
        }
    }

    /// The SCC on one version of OpenShift. `None` if that version lacks the default SCC.
    pub(crate) fn scc<'s>(&'s self, admission: &Admission<'s>) -> Option<&'s Scc> {
        match self {
            Self::Default(name) => admission.platform.scc(name),
            Self::Custom { scc, .. } => Some(scc),
            Self::Chart(chart) => Some(&chart.scc),
        }
    }

    /// False only for a chart's SCC that the account may already use.
    pub(crate) fn needs_binding(&self) -> bool {
        match self {
            Self::Chart(chart) => chart.needs_binding,
            Self::Default(_) | Self::Custom { .. } => true,
        }
    }

    /// The fixes that make the grant: to `new_account` if there is one, and otherwise to the
    /// workload's present account.
    pub(crate) fn to_fixes(
        &self,
        workload: &Workload,
        new_account: Option<&OwnAccount>,
        admissions: &[Admission<'_>],
    ) -> Vec<Fix> {
        let mut fixes = Vec::new();
        if let Self::Chart(chart) = self
            && !chart.edits.is_empty()
        {
            let metadata = Meta { name: chart.scc.name.clone(), ..Meta::default() };
            let mut change = Change::new(&Kind::SCC, &metadata);
            change.edits = chart.edits.clone();
            fixes.push(Fix::Change(change));
        }

        let mut objects = new_account.map(|account| account.objects.clone()).unwrap_or_default();
        if let Self::Custom { object, .. } = self {
            objects.push(object.clone());
        }
        if self.needs_binding() {
            let account = new_account.map_or(workload.pod.service_account(), |new| &new.name);
            objects.extend(rbac_objects(workload, account, self.scc_name(), admissions));
        }
        for mut object in objects {
            if workload.lacks_namespace() {
                remove_namespaces(&mut object);
            }
            if let Some(hook) = workload.hook_without_release() {
                hook.make_earlier_hook(&mut object);
            }
            fixes.push(Fix::Create(object));
        }
        fixes
    }
}

/// A RoleBinding that lets one account use an SCC in the workload's namespace. It refers to the
/// SCC's ClusterRole if every version has one, and otherwise comes with a Role.
fn rbac_objects(
    workload: &Workload,
    account: &str,
    scc: &str,
    admissions: &[Admission<'_>],
) -> Vec<Value> {
    let namespace = &workload.metadata.namespace;
    let subject = Subject::service_account(namespace, account);
    let mut name_stem = format!("scc-{}", scc.trim_start_matches("safeops-"));
    // A hook's grant has the hook's events and weight, so no other workload can share it.
    if workload.hook_without_release().is_some() {
        name_stem = format!("{}-{name_stem}", workload.metadata.name);
    }
    let grant = authz::Grant::new(&subject, [&use_permission(scc, namespace)], &name_stem);
    let mut objects: Vec<Value> = grant.unwrap_or_default().objects().cloned().collect();

    if admissions.iter().all(|admission| admission.platform.has_cluster_role(scc)) {
        objects.retain(|object| object["kind"] == "RoleBinding");
        for binding in &mut objects {
            binding["roleRef"]["kind"] = json!("ClusterRole");
            binding["roleRef"]["name"] = json!(cluster_role_name(scc));
        }
    }
    objects
}

/// Makes an object go wherever it is applied, like a workload that names no namespace.
fn remove_namespaces(object: &mut Value) {
    for pointer in ["/metadata", "/subjects/0"] {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.shift_remove("namespace");
        }
    }
}
