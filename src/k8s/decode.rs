//! JSON into narrow types, with the API's meaning: null is absent, `2.0` is 2, and a repeated
//! key's last value wins.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct DecodeError {
    pub field: String,
    pub problem: String,
}

impl DecodeError {
    /// The keys and indices of the field. A key with a dot in it comes apart, and leads nowhere.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.field.split(['.', '[', ']']).filter(|step| !step.is_empty())
    }
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, DecodeError> {
    // Most objects need no normalising, and reading them directly is several times faster.
    serde_json::from_slice(json).or_else(|_| {
        let normal = normalise(json)?;
        serde_json::from_slice(&normal).map_err(|_| {
            let located = serde_path_to_error::deserialize::<_, T>(
                &mut serde_json::Deserializer::from_slice(&normal),
            );
            explain(located.err())
        })
    })
}

fn explain(error: Option<serde_path_to_error::Error<serde_json::Error>>) -> DecodeError {
    let (field, text) = error
        .map(|error| (error.path().to_string(), error.inner().to_string()))
        .unwrap_or_default();
    // The position is one in our own copy of the object, so it would mislead.
    let problem =
        text.rsplit_once(" at line ").map_or(text.as_str(), |(problem, _)| problem).into();
    DecodeError { field, problem }
}

fn normalise(json: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut value: Value = serde_json::from_slice(json)
        .map_err(|error| DecodeError { field: ".".into(), problem: error.to_string() })?;
    as_served(&mut value);
    Ok(value.to_string().into_bytes())
}

/// Gives an object the values that the server would store.
pub fn as_served(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(as_served);
        }
        Value::Array(elements) => {
            // A null element is its type's zero value. Only the other elements tell the type.
            let zero = elements.iter().find_map(zero_like).unwrap_or_default();
            elements.iter_mut().filter(|it| it.is_null()).for_each(|it| *it = zero.clone());
            elements.retain(|element| !element.is_null());
            elements.iter_mut().for_each(as_served);
        }
        Value::Number(number) if number.is_f64() => {
            // A whole number prints without a fraction.
            let whole = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok());
            *number = whole.map_or(number.clone(), Into::into);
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
}
