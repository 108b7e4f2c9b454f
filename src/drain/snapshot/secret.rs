//! What is known of a Secret: the names of its keys, and never a value.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::k8s::Str;

/// The names of a Secret's keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretKeys {
    /// The Secret has these keys and no other.
    Exactly(BTreeSet<Str>),
    /// The Secret has these keys, and may have others.
    AtLeast(BTreeSet<Str>),
}

/// The fields of a Secret whose keys are the Secret's keys.
const DATA_FIELDS: [&str; 2] = ["data", "stringData"];

impl SecretKeys {
    /// The keys that a Secret's JSON shows. A manifest has them in its data. A server sends only
    /// the metadata, whose `managedFields` name the keys that have an owner.
    ///
    /// A manifest with no data proves nothing: a controller may fill it, or a dump may omit it.
    pub fn shown_by(secret: &Value) -> Self {
        let mut in_data = BTreeSet::new();
        for field in DATA_FIELDS {
            in_data.extend(keys_of(&secret[field]).map(Str::from));
        }
        if !in_data.is_empty() {
            return Self::Exactly(in_data);
        }
        let mut owned = BTreeSet::new();
        for entry in secret["metadata"]["managedFields"].as_array().into_iter().flatten() {
            for field in DATA_FIELDS {
                let members = keys_of(&entry["fieldsV1"][format!("f:{field}")]);
                owned.extend(members.filter_map(|member| member.strip_prefix("f:")).map(Str::from));
            }
        }
        Self::AtLeast(owned)
    }

    /// Takes in how many keys the Secret has. Where that many are known, it has no other.
    pub fn with_count(self, count: u64) -> Self {
        match self {
            Self::AtLeast(keys) if keys.len() as u64 == count => Self::Exactly(keys),
            unchanged => unchanged,
        }
    }

    /// Whether the Secret has this key, or `None` if that cannot be told.
    pub fn has(&self, key: &str) -> Option<bool> {
        match self {
            Self::Exactly(keys) => Some(keys.contains(key)),
            Self::AtLeast(keys) if keys.contains(key) => Some(true),
            Self::AtLeast(_) => None,
        }
    }
}

fn keys_of(value: &Value) -> impl Iterator<Item = &str> {
    value.as_object().into_iter().flat_map(|object| object.keys()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn managed(fields: &[Value]) -> Value {
        let entries: Vec<Value> = fields.iter().map(|fields| json!({"fieldsV1": fields})).collect();
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn a_key_is_absent_only_where_every_key_is_known() {
        let updated = json!({"f:data": {".": {}, "f:user": {}}, "f:type": {}});
        let applied = json!({"f:stringData": {"f:user": {}, "f:tls.crt": {}}});
        // The Secret, the server's count of its keys, and whether it has `user` and `password`.
        let cases = [
            (json!({"data": {"user": ""}}), None, Some(true), Some(false)),
            (
                json!({"data": {"user": ""}, "stringData": {"password": 7}}),
                None,
                Some(true),
                Some(true),
            ),
            (json!({"data": {}}), None, None, None),
            (json!({"stringData": "no map", "metadata": {"managedFields": 1}}), None, None, None),
            (managed(&[]), Some(0), Some(false), Some(false)),
            (managed(&[]), Some(2), None, None),
            (managed(std::slice::from_ref(&updated)), None, Some(true), None),
            (managed(std::slice::from_ref(&updated)), Some(1), Some(true), Some(false)),
            (managed(std::slice::from_ref(&updated)), Some(2), Some(true), None),
            (managed(&[updated, applied]), Some(2), Some(true), Some(false)),
        ];
        for (secret, count, has_user, has_password) in cases {
            let mut keys = SecretKeys::shown_by(&secret);
            if let Some(count) = count {
                keys = keys.with_count(count);
            }
            let found = (keys.has("user"), keys.has("password"));
            assert_eq!(found, (has_user, has_password), "{secret} with {count:?} keys");
        }
    }
}
