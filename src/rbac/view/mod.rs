//! The report's first line, its tables and its JSON keys.

pub(crate) mod matrix;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::authz::{Permission, Target};
use crate::rbac::log::Denial;
use crate::rbac::snapshot::AccessResult;
use crate::rbac::snapshot::components::Component;
use crate::report::{Block, Cell, Detail, Finding, Report, Severity, Table, Tone};
use crate::words;
use matrix::capitalised;

/// What the report shows besides its findings.
#[derive(Debug)]
pub(crate) struct View {
    pub results: Vec<AccessResult>,
    pub components: Vec<Arc<Component>>,
    pub is_discovery: bool,
    pub denials: Vec<Denial>,
    pub excess: Option<Vec<Value>>,
}

impl View {
    pub(crate) fn report(self, findings: Vec<Finding>) -> Report {
        let line = if self.is_discovery {
            self.discovery_headline(&findings)
        } else {
            headline(&self.results)
        };
        let subjects = self.results.iter().map(|result| result.subject.object()).collect();
        Report { findings, subjects, ..Report::new("can-i-profile", &line, &line) }
            .with_detail(self)
    }

    fn discovery_headline(&self, findings: &[Finding]) -> String {
        let having = |severity| findings.iter().filter(move |finding| finding.severity == severity);
        let fails = |component: &&Arc<Component>| {
            having(Severity::Error).any(|finding| finding.related.contains(&component.workload))
        };
        let all = words::count(self.components.len(), "component");
        match (self.components.iter().filter(fails).count(), having(Severity::Unknown).next()) {
            _ if self.components.is_empty() => "No known component was found.".into(),
            (0, None) => format!("Found {all}, with no permission missing."),
            (0, Some(_)) => format!("Found {all}. Not everything could be checked."),
            (1, _) => format!("1 of {all} lacks permissions."),
            (failing, _) => format!("{failing} of {all} lack permissions."),
        }
    }

    fn component_table(&self) -> Block {
        let mut table = Table::new(["COMPONENT", "VERSION", "WORKLOAD", "HOLDS"]);
        for component in &self.components {
            let version = component.version.map_or("?".into(), |version| version.to_string());
            let cells = [component.profile.clone(), version, component.workload.key()];
            table.rows.push(
                cells
                    .into_iter()
                    .map(|text| Tone::Plain.cell(text))
                    .chain([self.held_needs_cell(component)])
                    .collect(),
            );
        }
        Block::Table(table)
    }

    /// How many of the component's needs are met.
    fn held_needs_cell(&self, component: &Arc<Component>) -> Cell {
        let mut verdicts = BTreeMap::new();
        for result in &self.results {
            if result.subject.user != component.account.user {
                continue;
            }
            for need in &result.needs {
                if need.component().is_some_and(|needer| Arc::ptr_eq(needer, component))
                    && let Some(verdict) = result.verdicts.get(&need.permission)
                {
                    verdicts.insert(&need.permission, verdict);
                }
            }
        }
        let held = verdicts.values().filter(|verdict| verdict.is_allowed()).count();
        match verdicts.len() {
            0 => Tone::Caution.cell("not checked"),
            all if all == held => Tone::Good.cell(format!("{held} of {all}")),
            all if verdicts.values().any(|verdict| verdict.is_denied()) => {
                Tone::Bad.cell(format!("{held} of {all}"))
            }
            all => Tone::Caution.cell(format!("{held} or more of {all}")),
        }
    }
}

impl Detail for View {
    /// Of many components, only those with something amiss get a matrix.
    fn body(&self) -> Cow<'_, [Block]> {
        let mut blocks = Vec::new();
        if !self.components.is_empty() {
            blocks.push(self.component_table());
        }
        for result in &self.results {
            if !self.is_discovery || result.verdicts.values().any(|verdict| !verdict.is_allowed()) {
                blocks.extend(matrix::blocks(result));
            }
        }
        Cow::Owned(blocks)
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let permissions = self.results.iter().flat_map(|result| {
            result.verdicts.iter().map(|(permission, verdict)| {
                let mut entry = permission_json(&result.subject.user, permission);
                entry["allowed"] = json!(verdict.known());
                entry
            })
        });
        let denials =
            self.denials.iter().map(|denial| denial_json(&denial.user, &denial.permission));
        let mut keys = Map::new();
        keys.insert("permissions".into(), permissions.collect());
        keys.insert("denials".into(), denials.collect());
        keys.insert(
            "components".into(),
            self.components.iter().map(|component| component_json(component)).collect(),
        );
        keys.extend(self.excess.clone().map(|excess| ("excess".into(), excess.into())));
        Cow::Owned(keys)
    }
}

/// The report's first line, for subjects that were named or found in a log.
fn headline(all: &[AccessResult]) -> String {
    let verdicts = || all.iter().flat_map(|result| result.verdicts.values());
    let having = |known| verdicts().filter(|verdict| verdict.known() == known).count();
    let total = verdicts().count();
    let denied = having(Some(false));
    let unknown = having(None);
    let (who, ending) = match all {
        [one] => (capitalised(&one.subject.to_string()), "s"),
        _ => (words::count(all.len(), "subject"), ""),
    };
    let checked = words::count(total, "permission");
    match (denied, unknown) {
        _ if total == 0 => "No permission was checked.".to_owned(),
        (0, 0) if total == 1 => format!("{who} holds the permission."),
        (0, 0) => format!("{who} hold{ending} all {checked}."),
        (0, _) => format!("{who} may lack permissions: {unknown} of {total} could not be checked."),
        _ => format!("{who} lack{ending} {denied} of {checked}."),
    }
}

fn component_json(component: &Component) -> Value {
    json!({
        "profile": component.profile,
        "kind": component.workload.kind,
        "namespace": component.workload.namespace,
        "name": component.workload.name,
        "serviceAccount": component.account.object().name,
        "version": component.version.map(|version| format!("{}.{}.{}", version.major, version.minor, version.patch)),
    })
}

/// A permission with only the keys that its kind of target has.
fn denial_json(user: &str, permission: &Permission) -> Value {
    let user = Some(user).filter(|user| !user.is_empty());
    match &permission.target {
        Target::Path(path) => json!({"user": user, "verb": permission.verb, "path": path}),
        Target::Resource(target) => json!({
            "user": user,
            "verb": permission.verb,
            "group": target.group,
            "resource": target.resource,
            "namespace": target.namespace,
            "name": target.name,
        }),
    }
}

/// A permission with every key, null where it does not apply.
pub(crate) fn permission_json(user: &str, permission: &Permission) -> Value {
    let stated = denial_json(user, permission);
    let keys = ["user", "verb", "group", "resource", "namespace", "name", "path"];
    let mut entry: Value = keys.into_iter().map(|key| (key, stated[key].clone())).collect();
    entry["user"] = user.into();
    entry
}
