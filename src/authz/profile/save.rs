//! Needs, written as a profile file.

use std::collections::BTreeMap;

use serde_json::json;

use super::format::FormatError;
use super::need_format::check_rule;
use super::needs::{Need, Profile};
use crate::authz::permission::Permission;
use crate::authz::rule::PolicyRule;
use crate::manifest::print;

impl Profile {
    /// A file of version 1 that has these needs, each in its own namespace. A need that could match
    /// no request is left out, as no profile may hold one.
    pub fn file_of(name: &str, needs: &[Need]) -> Result<String, FormatError> {
        let mut groups: BTreeMap<_, Vec<&Permission>> = BTreeMap::new();
        for Need { permission, purpose } in needs {
            let rules = PolicyRule::merge([permission]);
            if rules.iter().all(|rule| check_rule(rule).is_ok()) {
                let key = (&purpose.step, &purpose.consequence, permission.namespace());
                groups.entry(key).or_default().push(permission);
            }
        }
        let mut items = Vec::new();
        for ((step, consequence, namespace), permissions) in groups {
            for rule in PolicyRule::merge(permissions) {
                let mut item = json!(rule);
                match namespace {
                    Some(namespace) => item["namespace"] = json!(namespace),
                    None => item["scope"] = json!("cluster"),
                }
                item["consequence"] = json!(consequence);
                if !step.is_empty() {
                    item["step"] = json!(step);
                }
                items.push(item);
            }
        }
        let text = print::yaml(&json!({"schemaVersion": 1, "name": name, "needs": items}));
        Self::parse(&text)?;
        Ok(text)
    }
}
