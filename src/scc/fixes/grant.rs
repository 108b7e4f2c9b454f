//! An SCC for a workload's service account, and the objects that grant it.

use serde_json::{Value, json};

use crate::authz::{OwnAccount, Subject};
use crate::k8s::{Kind, Meta, Str};
use crate::report::{Change, Fix};
use crate::scc::admission::AdmissionContext;
use crate::scc::fixes::chart_scc::ChartScc;
use crate::scc::snapshot::constraint::Scc;
use crate::scc::snapshot::default_sccs as bootstrap;
use crate::scc::snapshot::platform;
use crate::scc::snapshot::workload::{Origin, Workload};

pub enum Grant {
    Default(Str),
    /// The SCC as it is printed, and as admission reads that.
    Custom(Value, Box<Scc>),
    Chart(Box<ChartScc>),
}

impl Grant {
    pub fn name(&self) -> &Str {
        match self {
            Self::Default(name) => name,
            Self::Custom(_, scc) => &scc.name,
            Self::Chart(chart) => &chart.scc.name,
        }
    }

    /// None on a release that lacks the default SCC.
    pub fn scc<'s>(&'s self, admission: &AdmissionContext<'s>) -> Option<&'s Scc> {
        match self {
            Self::Default(name) => admission.platform.scc(name),
            Self::Custom(_, scc) => Some(scc),
            Self::Chart(chart) => Some(&chart.scc),
        }
    }

    pub fn needs_binding(&self) -> bool {
        !matches!(self, Self::Chart(chart) if !chart.needs_binding)
    }

    /// It goes to the workload's own new account if there is one, and else to its present one.
    pub fn fixes(
        &self,
        workload: &Workload,
        own_account: Option<&OwnAccount>,
        admissions: &[AdmissionContext<'_>],
    ) -> Vec<Fix> {
        let mut objects = own_account.map(|account| account.objects.clone()).unwrap_or_default();
        let mut change = None;
        match self {
            Self::Custom(object, _) => objects.push(object.clone()),
            Self::Chart(chart) if !chart.edits.is_empty() => {
                let meta = Meta { name: chart.scc.name.clone(), ..Meta::default() };
                change =
                    Some(Change { edits: chart.edits.clone(), ..Change::new(&Kind::SCC, &meta) });
            }
            _ => {}
        }
        if self.needs_binding() {
            let has_role = admissions.iter().all(|it| it.platform.has_role(self.name()));
            let account =
                own_account.map_or(workload.pod.service_account(), |account| &account.name);
            objects.extend(binding(workload, account, self.name(), has_role));
        }
        if workload.origin == Origin::FileWithoutNamespace {
            objects.iter_mut().for_each(remove_namespaces);
        }
        if let Some(hook) = workload.hook().filter(|hook| hook.runs_without_release()) {
            objects.iter_mut().for_each(|object| hook.put_after(object));
        }
        change.map(Fix::Change).into_iter().chain(objects.into_iter().map(Fix::Create)).collect()
    }
}

/// Lets the workload's account alone use the SCC, in its own namespace alone.
fn binding(workload: &Workload, account: &str, scc: &str, has_role: bool) -> Vec<Value> {
    let namespace = &workload.metadata.namespace;
    let subject = Subject::service_account(namespace, account);
    let mut stem = format!("scc-{}", scc.trim_start_matches("safeops-"));
    // A hook's grant has its events and its weight, so it is shared with no other workload.
    if workload.hook().is_some_and(|hook| hook.runs_without_release()) {
        stem = format!("{}-{stem}", workload.metadata.name);
    }
    let grant = crate::authz::Grant::new(&subject, [&platform::permission(scc, namespace)], &stem)
        .unwrap_or_default();
    let mut objects: Vec<Value> =
        grant.objects().filter(|it| !has_role || it["kind"] == "RoleBinding").cloned().collect();
    for object in &mut objects {
        if has_role {
            object["roleRef"]["kind"] = json!("ClusterRole");
            object["roleRef"]["name"] = json!(bootstrap::role_name(scc));
        }
    }
    objects
}

/// Like a workload that names no namespace, the object then goes wherever it is applied.
fn remove_namespaces(object: &mut Value) {
    for pointer in ["/metadata", "/subjects/0"] {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.shift_remove("namespace");
        }
    }
}
