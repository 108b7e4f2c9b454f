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

impl SecretKeys {
    /// The keys that a Secret's JSON shows. A manifest has them in its data. A server sends only
    /// the metadata, whose `managedFields` name the keys that have an owner.
    ///
    /// A manifest with no data proves nothing: a controller may fill it, or a dump may omit it.
    pub fn shown_by(secret: &Value) -> Self {
        let in_data = keys_in_data(secret);
        if in_data.is_empty() { Self::AtLeast(owned_keys(secret)) } else { Self::Exactly(in_data) }
    }

    /// The keys of a Secret that a server has sent with its data.
    pub fn of_stored(secret: &Value) -> Self {
        Self::Exactly(keys_in_data(secret))
    }

    /// The keys after this Secret is applied to a server, whose own Secret may keep further keys.
    pub fn once_applied(self) -> Self {
        let (Self::Exactly(keys) | Self::AtLeast(keys)) = self;
        Self::AtLeast(keys)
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

fn keys_in_data(secret: &Value) -> BTreeSet<Str> {
    let entries = entries_of(&secret["data"]).chain(entries_of(&secret["stringData"]));
    entries.filter(|(_, value)| !value.is_null()).map(|(key, _)| Str::from(key.as_str())).collect()
}

/// The keys that a Secret's `managedFields` own under `data`. A name under `stringData` proves
/// nothing, since it stays there after the key is removed.
fn owned_keys(secret: &Value) -> BTreeSet<Str> {
    let managers = secret["metadata"]["managedFields"].as_array().into_iter().flatten();
    let members = managers.flat_map(|manager| entries_of(&manager["fieldsV1"]["f:data"]));
    members.filter_map(|(member, _)| member.strip_prefix("f:")).map(Str::from).collect()
}

fn entries_of(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const YES: Option<bool> = Some(true);
    const NO: Option<bool> = Some(false);

    fn managed(fields: &[&Value]) -> Value {
        let entries: Vec<Value> = fields.iter().map(|fields| json!({"fieldsV1": fields})).collect();
        json!({"metadata": {"managedFields": entries}})
    }

    fn has_user_and_password(keys: &SecretKeys) -> [Option<bool>; 2] {
        [keys.has("user"), keys.has("password")]
    }

    #[test]
    fn only_a_manifest_with_data_shows_every_key() {
        let owned = json!({"f:data": {".": {}, "f:user": {}}, "f:stringData": {"f:password": {}}});
        let cases = [
            (json!({"data": {"user": ""}}), [YES, NO]),
            (json!({"data": {"user": "", "password": null}}), [YES, NO]),
            (json!({"data": {"user": ""}, "stringData": {"password": 7}}), [YES, YES]),
            (json!({"data": {}}), [None, None]),
            (json!({"stringData": "no map", "metadata": {"managedFields": 1}}), [None, None]),
            (managed(&[&owned]), [YES, None]),
        ];
        for (secret, expected) in cases {
            assert_eq!(has_user_and_password(&SecretKeys::shown_by(&secret)), expected, "{secret}");
        }
    }

    #[test]
    fn a_stored_secret_has_the_keys_of_its_data_and_no_other() {
        let stale = managed(&[&json!({"f:stringData": {"f:user": {}, "f:password": {}}})]);
        let cases = [
            (json!({"data": {"user": "", "password": ""}}), [YES, YES]),
            (json!({"data": {"user": "", "old": ""}, "metadata": stale["metadata"]}), [YES, NO]),
            (stale, [NO, NO]),
        ];
        for (secret, expected) in cases {
            assert_eq!(
                has_user_and_password(&SecretKeys::of_stored(&secret)),
                expected,
                "{secret}"
            );
        }
    }
}
