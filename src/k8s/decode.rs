//! JSON into narrow types, with the API's meaning: null is absent, `2.0` is 2, and a repeated
//! key's last value wins.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A field whose value does not have the type that the API gives it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct DecodeError {
    /// Such as `spec.containers[0].image`, or `.` for the whole object.
    pub field: String,
    pub problem: String,
}

impl DecodeError {
    /// The keys and indexes that lead to the field. A key with a dot in it is split like two keys,
    /// which the object does not have.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.field.split(['.', '[', ']']).filter(|step| !step.is_empty())
    }
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, DecodeError> {
    // Most objects need no normalising, and reading them directly is several times faster.
    if let Ok(object) = serde_json::from_slice(json) {
        return Ok(object);
    }
    let normal = normalise(json)?;
    serde_json::from_slice(normal.as_bytes()).map_err(|error| locate(&normal, &error))
}

/// The object as the server would store it, with each value on a line of its own.
fn normalise(json: &[u8]) -> Result<String, DecodeError> {
    let mut value: Value = serde_json::from_slice(json)
        .map_err(|error| DecodeError { field: ".".into(), problem: error.to_string() })?;
    as_served(&mut value);
    Ok(format!("{value:#}"))
}

/// Turns an error's line in the text of [`normalise`] into the field on that line.
fn locate(normal: &str, error: &serde_json::Error) -> DecodeError {
    let object: Value = serde_json::from_str(normal).unwrap_or_default();
    let mut fields = Vec::new();
    field_of_each_line(&object, "", &mut fields);
    // serde_json may have read the line feed after a number, and then names the next line's start.
    let line = if error.column() == 0 { error.line().saturating_sub(1) } else { error.line() };
    let field = match fields.get(line.saturating_sub(1)) {
        Some(field) if !field.is_empty() => field.clone(),
        _ => ".".into(),
    };
    // The line in the message is not one of the user's file, so it would mislead.
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    DecodeError { field, problem: problem.into() }
}

/// Adds the field that each line of the pretty-printed value belongs to. The lines that open and
/// close an object or a list belong to that object or list.
fn field_of_each_line(value: &Value, field: &str, fields: &mut Vec<String>) {
    fields.push(field.into());
    match value {
        Value::Object(members) if !members.is_empty() => {
            let dot = if field.is_empty() { "" } else { "." };
            for (key, member) in members {
                field_of_each_line(member, &format!("{field}{dot}{key}"), fields);
            }
            fields.push(field.into());
        }
        Value::Array(elements) if !elements.is_empty() => {
            for (index, element) in elements.iter().enumerate() {
                field_of_each_line(element, &format!("{field}[{index}]"), fields);
            }
            fields.push(field.into());
        }
        _ => {}
    }
}

/// Gives an object the values that the server would store.
pub fn as_served(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                as_served(field);
            }
        }
        Value::Array(elements) => {
            // A null element is its type's zero value. Only the other elements tell the type.
            let zero = elements.iter().find_map(zero_like).unwrap_or_default();
            for element in elements.iter_mut() {
                if element.is_null() {
                    *element = zero.clone();
                }
                as_served(element);
            }
            elements.retain(|element| !element.is_null());
        }
        Value::Number(number) if number.is_f64() => {
            // Rust prints a whole float without a fraction, so only a whole one parses.
            if let Some(whole) =
                number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok())
            {
                *number = whole.into();
            }
        }
        _ => {}
    }
}

fn zero_like(value: &Value) -> Option<Value> {
    match value {
        Value::String(_) => Some(json!("")),
        Value::Number(_) => Some(json!(0)),
        Value::Object(_) => Some(json!({})),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_what_the_server_would_store() {
        assert_eq!(decode::<Vec<u32>>(b"[2.0, 1e3, null]").unwrap(), [2, 1000, 0]);
        assert_eq!(decode::<Vec<String>>(br#"[null, "ALL"]"#).unwrap(), ["", "ALL"]);
        assert!(decode::<Vec<String>>(b"[null]").unwrap().is_empty());
        assert_eq!(decode::<Vec<u32>>(b"[1, 2.5]").unwrap_err().field, "[1]");
    }

    #[test]
    fn an_error_names_its_field() {
        use crate::k8s::{Container, Selector, Workload};
        type Deployment = Workload<std::collections::BTreeMap<String, Vec<Container>>>;
        let template =
            |container: Value| json!({"template": {"spec": {"containers": [{}, container]}}});
        for (spec, field) in [
            (json!(7), "spec"),
            (json!({"replicas": "two", "paused": true}), "spec.replicas"),
            (json!({"paused": true, "replicas": -1}), "spec.replicas"),
            (json!({"replicas": {"a": 1}}), "spec.replicas"),
            (json!({"replicas": [], "paused": true}), "spec.replicas"),
            (template(json!({"args": ["a", 1]})), "spec.template.spec.containers[1].args[1]"),
            (template(json!({"name": true})), "spec.template.spec.containers[1].name"),
        ] {
            let object = json!({"metadata": {"labels": {}}, "spec": spec}).to_string();
            assert_eq!(decode::<Deployment>(object.as_bytes()).unwrap_err().field, field, "{spec}");
        }
        for (selector, field) in [
            (r#"{"matchExpressions": [{"key": "a"}]}"#, "matchExpressions[0]"),
            (
                r#"{"matchExpressions": [{"key": "a", "operator": "in"}]}"#,
                "matchExpressions[0].operator",
            ),
            (r#"{"matchLabels": {"a": 1}}"#, "matchLabels.a"),
            ("1", "."),
        ] {
            assert_eq!(decode::<Selector>(selector.as_bytes()).unwrap_err().field, field);
        }
    }
}
