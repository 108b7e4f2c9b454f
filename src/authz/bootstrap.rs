//! The roles and bindings that every cluster has, which a chart refers to but does not contain.

use serde_json::{Value, json};

use super::objects::{Binding, BindingSubject, Role, RoleId};
use super::rule::PolicyRule;
use crate::k8s::{Requirement, Selector, StringMap};

/// The default policy of one Kubernetes release. A test compares the table with a real server.
const TABLE: &str = include_str!("bootstrap.txt");

/// The default roles and bindings. In the table, a role's rules and bindings are indented below it.
pub(crate) fn policy() -> (Vec<Role>, Vec<Binding>) {
    let mut roles: Vec<Role> = Vec::new();
    let mut bindings = Vec::new();
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match (line.strip_prefix("  "), roles.last_mut()) {
            (Some(row), Some(role)) => match row.split_once(" = ") {
                Some((name, subjects)) => bindings.push(parse_binding(&role.id, name, subjects)),
                None => role.rules.push(parse_rule(row)),
            },
            _ => roles.push(parse_role(line)),
        }
    }
    (roles, bindings)
}

/// The ClusterRole by which OpenShift offers an SCC, if `name` is one.
pub fn scc_role(name: &str) -> Option<Value> {
    let scc = name.strip_prefix("system:openshift:scc:")?;
    let rule = PolicyRule {
        resource_names: vec![scc.into()],
        ..parse_rule("use | security.openshift.io | securitycontextconstraints")
    };
    Some(json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]}))
}

/// Reads `[NAMESPACE/]NAME`, then its marks: `into:PARENT` for a member of an aggregated role, and
/// any other word for an aggregated role itself.
fn parse_role(line: &str) -> Role {
    let label = |parent: &str| format!("rbac.authorization.k8s.io/aggregate-to-{parent}");
    let (key, marks) = line.split_once(' ').unwrap_or((line, ""));
    let id = match key.split_once('/') {
        Some((namespace, name)) => RoleId { namespace: Some(namespace.into()), name: name.into() },
        None => RoleId { namespace: None, name: key.into() },
    };
    let mut labels = StringMap::default();
    let mut aggregates = Vec::new();
    for mark in marks.split_whitespace() {
        match mark.strip_prefix("into:") {
            Some(parent) => labels.insert(label(parent), "true"),
            None => aggregates.push(Selector(vec![Requirement::equals(&label(&id.name), "true")])),
        }
    }
    Role { id, labels, rules: Vec::new(), aggregates }
}

/// Reads `VERBS | GROUP | RESOURCES [| NAMES]`. With `/` as the group, the resources are paths.
fn parse_rule(row: &str) -> PolicyRule {
    let mut columns = row.split('|');
    let mut next_column = || -> Vec<String> {
        columns.next().unwrap_or_default().split_whitespace().map(String::from).collect()
    };
    let verbs = next_column();
    let group = next_column().concat();
    let resources = next_column();
    let resource_names = next_column();
    if group == "/" {
        return PolicyRule { verbs, paths: resources, ..PolicyRule::default() };
    }
    PolicyRule { verbs, api_groups: vec![group], resources, resource_names, paths: Vec::new() }
}

/// Reads the subjects of a binding, each of which is `User:NAME` or `Group:NAME`.
fn parse_binding(role: &RoleId, name: &str, subjects: &str) -> Binding {
    let subject = |word: &str| match word.split_once(':')? {
        ("Group", name) => Some(BindingSubject::Group(name.into())),
        (_, name) => Some(BindingSubject::User(name.into())),
    };
    let subjects = subjects.split_whitespace().filter_map(subject).collect();
    Binding { namespace: role.namespace.clone(), name: name.into(), role: role.clone(), subjects }
}
