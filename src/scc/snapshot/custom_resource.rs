//! Finds what makes pods in a custom resource: templates, and settings that stand outside any.

use serde_json::Value;

use crate::k8s::FieldPath;
use crate::psa::path::Root;

/// Their objects hold patterns for pods, and make none.
const POLICY_GROUPS: [&str; 5] =
    ["kyverno.io", "gatekeeper.sh", "kubewarden.io", "admissionregistration.k8s.io", "policy"];

/// Keys that tell an operator how to run its pods.
const SECURITY_SETTINGS: [&str; 3] =
    ["securityContext", "podSecurityContext", "containerSecurityContext"];
/// Keys that only show that there are pods.
const OTHER_SETTINGS: [&str; 3] = ["image", "imageName", "serviceAccountName"];
/// Keys that only a pod spec has.
const POD_FIELDS: [&str; 5] = ["securityContext", "hostNetwork", "hostPID", "hostIPC", "hostUsers"];

#[derive(Default)]
pub struct Found {
    pub templates: Vec<Root>,
    /// The first field that says something about pods, and that no template accounts for.
    pub setting: Option<FieldPath>,
}

/// A cheap test, which every object passes in which [`find`] finds anything.
pub fn may_make_pods(api_group: &str, json: &[u8]) -> bool {
    let has = |text: &&str| memchr::memmem::find(json, text.as_bytes()).is_some();
    !POLICY_GROUPS.iter().any(|group| api_group.ends_with(group))
        && ["ontainers\"", "ecurityContext\"", "\"image", "\"serviceAccountName\"", "\"host"]
            .iter()
            .any(has)
}

pub fn find(object: &Value) -> Found {
    let mut search = Search::default();
    for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| *key != "status")
    {
        search.in_spec = key == "spec";
        search.visit(key, value, &FieldPath::default().key(key));
    }
    let other = search.other_setting.filter(|_| search.templates.is_empty());
    Found { setting: search.security_setting.or(other), templates: search.templates }
}

#[derive(Default)]
struct Search {
    in_spec: bool,
    templates: Vec<Root>,
    security_setting: Option<FieldPath>,
    other_setting: Option<FieldPath>,
}

impl Search {
    /// `key` is the last one on the way to `value`.
    fn visit(&mut self, key: &str, value: &Value, path: &FieldPath) {
        let lower = key.to_lowercase();
        let is_named = |names: &[&str]| names.iter().any(|name| lower.ends_with(name));
        match value {
            Value::Null => {}
            _ if has_containers(&value["spec"])
                || (is_named(&["template", "templatespec"]) && sets_pod_fields(&value["spec"])) =>
            {
                self.templates.push(Root::Template(path.clone()))
            }
            _ if has_containers(value) || (is_named(&["podspec"]) && sets_pod_fields(value)) => {
                self.templates.push(Root::Spec(path.clone()));
                // An operator may put other pods beside these fields, whose settings are judged.
                let in_spec = std::mem::replace(&mut self.in_spec, false);
                for (key, field) in value.as_object().into_iter().flatten() {
                    self.visit(key, field, &path.key(key));
                }
                self.in_spec = in_spec;
            }
            _ if self.in_spec && (SECURITY_SETTINGS.contains(&key) || uses_host(key, value)) => {
                self.security_setting.get_or_insert_with(|| path.clone());
            }
            _ if self.in_spec && OTHER_SETTINGS.contains(&key) => {
                self.other_setting.get_or_insert_with(|| path.clone());
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(key, it)| self.visit(key, it, &path.key(key)))
            }
            Value::Array(elements) => elements
                .iter()
                .enumerate()
                .for_each(|(index, it)| self.visit(key, it, &path.index(index))),
            _ => {}
        }
    }
}

/// Whether the field asks for something of the node, which `restricted-v2` refuses.
fn uses_host(key: &str, value: &Value) -> bool {
    match key {
        "hostNetwork" | "hostPID" | "hostIPC" => value.as_bool() == Some(true),
        "hostPath" => value.is_object(),
        "hostPort" => value.as_u64().is_some_and(|port| port > 0),
        _ => false,
    }
}

/// Other things than pods have volumes, but only a pod's may be a `hostPath`.
fn sets_pod_fields(spec: &Value) -> bool {
    let mut volumes = spec["volumes"].as_array().into_iter().flatten();
    POD_FIELDS.iter().any(|key| !spec[key].is_null())
        || volumes.any(|it| it["hostPath"].is_object())
}

/// An operator may supply the image, and let the user's template give only the rest.
fn has_containers(spec: &Value) -> bool {
    let has_more = |it: &Value| {
        sets_pod_fields(spec) || !spec["volumes"].is_null() || !it["securityContext"].is_null()
    };
    let lists = ["containers", "initContainers"].into_iter().filter_map(|key| spec[key].as_array());
    lists.flatten().any(|it| it["image"].is_string() || (it["name"].is_string() && has_more(it)))
}
