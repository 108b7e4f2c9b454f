//! Finds what makes pods in a custom resource: templates, and settings that stand outside any.

use serde_json::Value;

use crate::k8s::FieldPath;
use crate::psa::PodRoot;

/// The API groups of policy engines, whose objects hold patterns for pods, and make none.
const POLICY_GROUPS: [&str; 5] =
    ["kyverno.io", "gatekeeper.sh", "kubewarden.io", "admissionregistration.k8s.io", "policy"];

/// Parts of the keys that the search looks for. Two lack their first letter, so that they also
/// match `initContainers` and `podSecurityContext`.
const KEY_FRAGMENTS: [&str; 5] =
    ["ontainers\"", "ecurityContext\"", "\"image", "\"serviceAccountName\"", "\"host"];

/// Keys that tell an operator how to run its pods.
const SECURITY_SETTINGS: [&str; 3] =
    ["securityContext", "podSecurityContext", "containerSecurityContext"];
/// Keys that only show that there are pods.
const OTHER_SETTINGS: [&str; 3] = ["image", "imageName", "serviceAccountName"];
/// Keys that only a pod spec has.
const POD_FIELDS: [&str; 5] = ["securityContext", "hostNetwork", "hostPID", "hostIPC", "hostUsers"];

/// The places in a custom resource that say something about pods.
pub(crate) struct PodSources {
    pub templates: Vec<PodRoot>,
    /// The first field that says something about pods, and that no template accounts for.
    pub stray_setting: Option<FieldPath>,
}

/// A cheap test that rules out most objects in which [`find_pod_sources`] would find nothing.
pub(crate) fn may_make_pods(api_group: &str, json: &[u8]) -> bool {
    let is_policy = POLICY_GROUPS.iter().any(|group| api_group.ends_with(group));
    let is_in_json = |fragment: &&str| memchr::memmem::find(json, fragment.as_bytes()).is_some();
    !is_policy && KEY_FRAGMENTS.iter().any(is_in_json)
}

/// Searches all of an object but its status.
pub(crate) fn find_pod_sources(object: &Value) -> PodSources {
    let mut search = Search::default();
    for (key, value) in object.as_object().into_iter().flatten() {
        if key != "status" {
            search.notes_settings = key == "spec";
            search.visit(key, value, &FieldPath::default().key(key));
        }
    }
    // An image or an account beside a template is taken to be for that template's pods.
    let mut stray_setting = search.security_setting;
    if stray_setting.is_none() && search.templates.is_empty() {
        stray_setting = search.other_setting;
    }
    PodSources { templates: search.templates, stray_setting }
}

/// A depth-first walk through one object, and what it has found so far.
#[derive(Default)]
struct Search {
    /// Whether a setting counts here: below the object's `spec`, and outside any pod spec.
    notes_settings: bool,
    templates: Vec<PodRoot>,
    security_setting: Option<FieldPath>,
    other_setting: Option<FieldPath>,
}

impl Search {
    /// `key` is the last key on the path to `value`.
    fn visit(&mut self, key: &str, value: &Value, path: &FieldPath) {
        if value.is_null() {
            return;
        }
        if is_pod_template(key, value) {
            self.templates.push(PodRoot::Template(path.clone()));
        } else if is_pod_spec(key, value) {
            self.templates.push(PodRoot::Spec(path.clone()));
            // An operator may nest other pod specs in this one. Its own settings are judged with it.
            let noted_settings = std::mem::replace(&mut self.notes_settings, false);
            self.visit_children(key, value, path);
            self.notes_settings = noted_settings;
        } else if self.notes_settings && (SECURITY_SETTINGS.contains(&key) || uses_host(key, value))
        {
            self.security_setting.get_or_insert_with(|| path.clone());
        } else if self.notes_settings && OTHER_SETTINGS.contains(&key) {
            self.other_setting.get_or_insert_with(|| path.clone());
        } else {
            self.visit_children(key, value, path);
        }
    }

    fn visit_children(&mut self, key: &str, value: &Value, path: &FieldPath) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.visit(key, field, &path.key(key));
                }
            }
            Value::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    self.visit(key, element, &path.index(index));
                }
            }
            _ => {}
        }
    }
}

fn is_pod_template(key: &str, value: &Value) -> bool {
    let key = key.to_lowercase();
    let is_named_template = key.ends_with("template") || key.ends_with("templatespec");
    has_containers(&value["spec"]) || (is_named_template && sets_pod_fields(&value["spec"]))
}

fn is_pod_spec(key: &str, value: &Value) -> bool {
    has_containers(value) || (key.to_lowercase().ends_with("podspec") && sets_pod_fields(value))
}

/// Whether a field asks for something of the node, which `restricted-v2` refuses.
fn uses_host(key: &str, value: &Value) -> bool {
    match key {
        "hostNetwork" | "hostPID" | "hostIPC" => value.as_bool() == Some(true),
        "hostPath" => value.is_object(),
        "hostPort" => value.as_u64().is_some_and(|port| port > 0),
        _ => false,
    }
}

/// Whether a spec has a field that only a pod has. Other things than pods have volumes, but only a
/// pod's may be a `hostPath`.
fn sets_pod_fields(spec: &Value) -> bool {
    let mut volumes = spec["volumes"].as_array().into_iter().flatten();
    POD_FIELDS.iter().any(|key| !spec[key].is_null())
        || volumes.any(|volume| volume["hostPath"].is_object())
}

/// Whether a spec lists containers of a pod. An operator may supply the image, so a container with
/// only a name counts too, if something else shows that this is a pod.
fn has_containers(spec: &Value) -> bool {
    let is_container = |container: &Value| {
        let has_pod_settings = sets_pod_fields(spec)
            || !spec["volumes"].is_null()
            || !container["securityContext"].is_null();
        container["image"].is_string() || (container["name"].is_string() && has_pod_settings)
    };
    let lists = ["containers", "initContainers"].into_iter().filter_map(|key| spec[key].as_array());
    lists.flatten().any(is_container)
}
