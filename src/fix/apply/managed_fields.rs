//! Gives the fields that a patch took back to whoever applies them server-side. Otherwise that
//! manager's next change to them would end in a conflict.

use serde_json::{Value, json};

pub(super) const FIELD_MANAGER: &str = "kubectl-safeops";

/// The keys that lead to one field in a `fieldsV1`.
type Field<'a> = Vec<&'a str>;

/// A manager that applies server-side, and the fields that it owns before and after our patch.
struct Applier<'a> {
    entry: &'a Value,
    owned_before: Vec<Field<'a>>,
    owned_now: Vec<Field<'a>>,
}

/// The `managedFields` that `after` should have, if the patch from `before` took any field from an
/// applier. Fields that the patch added go to that applier too: its next apply then leaves no
/// `maxUnavailable` of ours beside its own `minAvailable`.
pub(super) fn with_fields_returned(before: &Value, after: &Value) -> Option<Value> {
    let before = entries(before);
    let after = entries(after);
    let is_ours =
        |entry: &&Value| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update";
    let ours = after.iter().find(is_ours)?;
    let mut appliers = appliers_that_lost_fields(before, after, &ours["apiVersion"]);
    if appliers.is_empty() {
        return None;
    }

    let ours_before = fields_of(ours, before);
    let mut ours_kept = Vec::new();
    for field in fields_of(ours, after) {
        match appliers.iter().position(|applier| applier.owned_before.contains(&field)) {
            Some(owner) => appliers[owner].owned_now.push(field),
            None if ours_before.contains(&field) => ours_kept.push(field),
            None => appliers[0].owned_now.push(field),
        }
    }

    let mut result = Vec::new();
    for entry in after {
        let is_applier = appliers.iter().any(|applier| is_same_manager(entry, applier.entry));
        if !is_applier && !is_same_manager(entry, ours) {
            result.push(entry.clone());
        }
    }
    for applier in appliers.iter().filter(|applier| !applier.owned_now.is_empty()) {
        result.push(with_fields(applier.entry, &applier.owned_now));
    }
    if !ours_kept.is_empty() {
        result.push(with_fields(ours, &ours_kept));
    }
    Some(result.into())
}

fn appliers_that_lost_fields<'a>(
    before: &'a [Value],
    after: &'a [Value],
    api_version: &Value,
) -> Vec<Applier<'a>> {
    let mut appliers = Vec::new();
    for entry in before {
        if entry["operation"] != "Apply" || entry["apiVersion"] != *api_version {
            continue;
        }
        let owned_before = fields_of(entry, before);
        let owned_now = fields_of(entry, after);
        if owned_before.iter().any(|field| !owned_now.contains(field)) {
            appliers.push(Applier { entry, owned_before, owned_now });
        }
    }
    appliers
}

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn is_same_manager(one: &Value, other: &Value) -> bool {
    ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| one[key] == other[key])
}

/// What the manager of `entry` owns according to `entries`.
fn fields_of<'a>(entry: &Value, entries: &'a [Value]) -> Vec<Field<'a>> {
    match entries.iter().find(|other| is_same_manager(entry, other)) {
        Some(found) => leaves(&found["fieldsV1"]),
        None => Vec::new(),
    }
}

/// The path to each key of a `fieldsV1` tree that has no key below it.
fn leaves(tree: &Value) -> Vec<Field<'_>> {
    let mut paths = Vec::new();
    for (key, subtree) in tree.as_object().into_iter().flatten() {
        let paths_below = leaves(subtree);
        if paths_below.is_empty() {
            paths.push(vec![key.as_str()]);
        }
        for mut path in paths_below {
            path.insert(0, key);
            paths.push(path);
        }
    }
    paths
}

/// A copy of an entry of `managedFields` that owns just these fields.
fn with_fields(entry: &Value, fields: &[Field<'_>]) -> Value {
    let mut entry = entry.clone();
    entry["fieldsV1"] = json!({});
    for field in fields {
        let branch = field.iter().rev().fold(json!({}), |below, key| json!({*key: below}));
        json_patch::merge(&mut entry["fieldsV1"], &branch);
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry is a manager and the fields of `spec` that it owns. `helm` and we only update.
    fn object(entries: &[(&str, &str)]) -> Value {
        let entries = entries.iter().map(|(manager, fields)| {
            let operation =
                if [FIELD_MANAGER, "helm"].contains(manager) { "Update" } else { "Apply" };
            let fields: Value =
                fields.split(' ').map(|name| (format!("f:{name}"), json!({}))).collect();
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}})
        });
        json!({"metadata": {"managedFields": entries.collect::<Value>()}})
    }

    #[test]
    fn each_applier_gets_back_what_it_lost_and_no_one_else_is_touched() {
        const US: &str = FIELD_MANAGER;
        type Entries<'a> = &'a [(&'a str, &'a str)];
        let rows: [(Entries, Entries, Option<Entries>); 5] = [
            (&[("flux", "a b")], &[("flux", "b"), (US, "a")], Some(&[("flux", "a b")])),
            (&[("flux", "min")], &[(US, "max")], Some(&[("flux", "max")])),
            (
                &[("helm", "h"), ("flux", "a"), ("argo", "b c"), (US, "old")],
                &[("helm", "h"), ("argo", "c"), (US, "a b old")],
                Some(&[("helm", "h"), ("flux", "a"), ("argo", "b c"), (US, "old")]),
            ),
            (&[("flux", "a")], &[("flux", "a"), (US, "new")], None),
            (&[("helm", "a")], &[(US, "a")], None),
        ];
        for (before, after, expected) in rows {
            let expected =
                expected.map(|entries| object(entries)["metadata"]["managedFields"].take());
            assert_eq!(
                with_fields_returned(&object(before), &object(after)),
                expected,
                "{before:?}"
            );
        }
    }
}
