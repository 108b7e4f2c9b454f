//! Keeps what may be a credential out of reports and diffs.

use serde_json::{Map, Value, json};

use crate::k8s::{Kind, Meta};

/// Hides every Secret's data, and each `env` value that `other` has too. `other` is the object on
/// the other side of a fix, so what stays in view is what the fix changes.
pub(super) fn conceal(object: &mut Value, other: &Value) {
    let mut unchanged = Vec::new();
    visit(&mut other.clone(), &mut |name, value| unchanged.push((name, value.take())));
    visit(object, &mut |name, value| {
        let is_same = |(other_name, other): &(_, Value)| *other_name == name && other == value;
        if name.is_none() || unchanged.iter().any(is_same) {
            // A server refuses this in place of a string, so applying it by mistake loses no value.
            *value = json!({"hidden": true});
        }
    });
}

/// Whether the object holds anything that [`conceal`] may hide.
pub(super) fn is_sensitive(object: &mut Value) -> bool {
    let mut is_found = false;
    visit(object, &mut |_, _| is_found = true);
    is_found
}

/// Takes a sensitive value, with its name if it is an environment variable's.
type Visitor<'a> = &'a mut dyn FnMut(Option<String>, &mut Value);

/// Calls `visitor` with each sensitive value, at any depth.
fn visit(value: &mut Value, visitor: Visitor<'_>) {
    match value {
        Value::Array(elements) => {
            for element in elements {
                visit(element, visitor);
            }
        }
        Value::Object(fields) => visit_fields(fields, visitor),
        _ => {}
    }
}

fn visit_fields(fields: &mut Map<String, Value>, visitor: Visitor<'_>) {
    let is_secret = fields.get("kind").is_some_and(|kind| *kind == *Kind::SECRET.name);
    for (key, field) in fields {
        let is_secret_data = is_secret && (key == "data" || key == "stringData");
        if is_secret_data || key == Meta::LAST_APPLIED {
            visitor(None, field);
        } else if holds_variables(key) {
            visit_variables(field, visitor);
        } else {
            visit(field, visitor);
        }
    }
}

/// Whether a field holds environment variables. Custom resources use keys such as `extraEnv`.
fn holds_variables(key: &str) -> bool {
    let endings = ["env", "Env", "envs", "Envs", "envVars", "EnvVars", "environment"];
    endings.iter().any(|ending| key.ends_with(ending))
}

/// Visits a list of names and values, or a map from names to values.
fn visit_variables(variables: &mut Value, visitor: Visitor<'_>) {
    match variables {
        Value::Array(list) => {
            for variable in list {
                let name = variable["name"].to_string();
                if let Some(value) = variable.get_mut("value").filter(|value| !value.is_null()) {
                    visitor(Some(name), value);
                }
            }
        }
        Value::Object(map) => {
            for (name, value) in map {
                match value {
                    Value::String(_) | Value::Number(_) => visitor(Some(name.clone()), value),
                    _ => visit(value, visitor),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_value_that_the_fix_changes_stays_in_view() {
        let object = |mode: &str| {
            json!({"objects": [
                {"kind": "Secret", "data": {"key": "hunter2"}, "stringData": {"key": "hunter2"}},
                {"metadata": {"annotations": {Meta::LAST_APPLIED: "hunter2"}},
                 "env": [{"name": "PASSWORD", "value": "hunter2"}, {"name": "MODE", "value": mode}],
                 "extraEnv": {"TOKEN": "hunter2"}},
                {"kind": "ConfigMap", "data": {"colour": "blue"}},
            ]})
        };
        let mut fixed = object("new");
        conceal(&mut fixed, &object("old"));
        assert!(!fixed.to_string().contains("hunter2"), "{fixed}");
        assert_eq!(fixed["objects"][1]["env"][1]["value"], "new");
        assert_eq!(fixed["objects"][2]["data"]["colour"], "blue");
    }
}
