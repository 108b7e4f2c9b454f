//! The one way to build a corrected object.
//!
//! An object is edited whole, then compared with what it was. The comparison follows the rules by
//! which `kubectl apply` merges, so that what is printed changes the edited fields and no others.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::{Map, Value, json};

use crate::k8s::{DecodeError, Kind, Meta, Segment, WellFormed, decode, drop_nulls};
use crate::report::{Edit, edit};

/// An object as it stands before a fix.
#[derive(Clone, Debug)]
pub struct Original {
    /// The text is decoded only when it is needed, since a decoded object takes ten times the memory.
    json: Box<[u8]>,
    object: OnceCell<Value>,
    pub read_from: ReadFrom,
}

/// Where an [`Original`] was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFrom {
    File,
    Server,
}

/// Which unchanged fields are printed beside the change.
#[derive(Clone, Copy)]
enum Keep<'a> {
    Nothing,
    /// Those that this part of the last-applied configuration names.
    Named(&'a Value),
    Everything,
}

/// What makes two elements of a list the same one.
#[derive(Clone, Copy)]
enum MergeKey {
    Field(&'static str),
    Itself,
}

/// The fields of `metadata` that the server sets.
const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// A copy of just the fields that the paths lead through. A list or a selector is copied whole, as
/// it may have to be printed so.
fn copy_along_paths(value: &Value, paths: &[&[Segment]]) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    if paths.iter().any(|path| path.is_empty()) {
        return value.clone();
    }
    let mut copy = Map::new();
    for (key, field) in fields {
        let mut paths_below: Vec<&[Segment]> = Vec::new();
        for path in paths {
            if let [Segment::Key(first), rest @ ..] = path
                && first == key
            {
                paths_below.push(if key == "selector" { &[] } else { rest });
            }
        }
        if !paths_below.is_empty() {
            copy.insert(key.clone(), copy_along_paths(field, &paths_below));
        }
    }
    Value::Object(copy)
}

/// The object as a user would write it: without status and what the server adds to its metadata.
pub(crate) fn as_written(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_remove("status");
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|key, _| !SERVER_SET.contains(&key.as_str()));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.shift_remove(Meta::LAST_APPLIED);
            annotations.shift_remove("deployment.kubernetes.io/revision");
            if annotations.is_empty() {
                metadata.shift_remove("annotations");
            }
        }
    }
    object
}

impl Original {
    pub fn new(object: Value, read_from: ReadFrom) -> Self {
        Self { json: Box::default(), object: object.into(), read_from }
    }

    pub fn from_json(json: &[u8], read_from: ReadFrom) -> Result<Self, DecodeError> {
        decode::<WellFormed>(json)?;
        Ok(Self { json: json.into(), object: OnceCell::new(), read_from })
    }

    pub fn object(&self) -> &Value {
        self.object.get_or_init(|| self.decoded())
    }

    /// Like [`Self::object`], but an object that had to be decoded is not cached.
    pub(super) fn to_object(&self) -> Cow<'_, Value> {
        self.object.get().map_or_else(|| Cow::Owned(self.decoded()), Cow::Borrowed)
    }

    fn decoded(&self) -> Value {
        decode(&self.json).unwrap_or_default()
    }

    /// What `kubectl apply` needs in order to make the edits and nothing else.
    pub fn corrected(&self, kind: &Kind, edits: &[Edit]) -> Value {
        let object = self.to_object();
        let annotation = object["metadata"]["annotations"][Meta::LAST_APPLIED].as_str();
        let applied = annotation.and_then(|json| serde_json::from_str(json).ok());
        let keep = match (self.read_from, &applied) {
            (ReadFrom::File, _) => Keep::Everything,
            (ReadFrom::Server, Some(applied)) => Keep::Named(applied),
            (ReadFrom::Server, None) => Keep::Nothing,
        };
        printed_form(object, kind, edits, keep)
    }

    /// The object's identity and the edited fields alone.
    pub fn change(&self, kind: &Kind, edits: &[Edit]) -> Value {
        printed_form(Cow::Borrowed(self.object()), kind, edits, Keep::Nothing)
    }

    /// Like [`Self::change`], in the form that kustomize needs.
    pub fn patch(&self, kind: &Kind, edits: &[Edit]) -> Value {
        let mut patch = self.change(kind, edits);
        keep_order(kind, "", self.object(), &mut patch);
        patch
    }
}

/// The object's identity, its edited fields, and those of the other fields that `keep` asks for.
fn printed_form(object: Cow<'_, Value>, kind: &Kind, edits: &[Edit], keep: Keep<'_>) -> Value {
    // Unless last-applied fields must be looked up, only the edited parts are copied and compared.
    let before = as_written(match keep {
        Keep::Nothing | Keep::Everything => identity_and_edited_parts(&object, edits),
        Keep::Named(_) => Value::clone(&object),
    });
    let mut after = before.clone();
    edit(&mut after, edits);

    let mut fields = compare(kind, "", &before, &after, keep);
    if let (Keep::Everything, Some(edited_parts)) = (keep, &mut fields) {
        let mut whole = as_written(object.into_owned());
        overlay(&mut whole, edited_parts.take());
        *edited_parts = whole;
    }
    let mut printed = identity(&before, kind);
    if let Some(Value::Object(fields)) = fields {
        for (key, value) in fields {
            match (&mut printed[&key], value) {
                (Value::Object(identity), Value::Object(more)) => identity.extend(more),
                (field, value) => *field = value,
            }
        }
    }
    printed
}

fn identity_and_edited_parts(object: &Value, edits: &[Edit]) -> Value {
    let identity = ["apiVersion", "metadata"].map(|key| [Segment::Key(key.into())]);
    let mut paths: Vec<&[Segment]> = edits.iter().map(|edit| edit.path.0.as_slice()).collect();
    paths.extend(identity.iter().map(|path| path.as_slice()));
    copy_along_paths(object, &paths)
}

/// Just the object's apiVersion, kind, name and namespace.
fn identity(object: &Value, kind: &Kind) -> Value {
    let name_key = if object["metadata"]["name"].is_null() { "generateName" } else { "name" };
    let mut metadata = Map::new();
    for key in [name_key, "namespace"] {
        if let Some(text) = object["metadata"][key].as_str() {
            metadata.insert(key.into(), text.into());
        }
    }
    let api_version = object["apiVersion"].as_str().map_or(kind.api_version(), String::from);
    json!({"apiVersion": api_version, "kind": kind.name, "metadata": metadata})
}

/// kustomize moves the elements that a patch names to the front of their list, init containers
/// too. So the patch also names those that stand before them.
fn keep_order(kind: &Kind, field: &str, before: &Value, patch: &mut Value) {
    match (before, patch) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields {
                keep_order(kind, key, &before[key], value);
            }
        }
        (Value::Array(old), Value::Array(changed))
            if let Some(key) = MergeKey::of_list(kind, field) =>
        {
            let mut ordered = Vec::new();
            for element in old {
                let position = changed.iter().position(|part| key.matches(part, element));
                let mut part = match (position, key) {
                    (Some(position), _) => changed.remove(position),
                    (None, MergeKey::Field(_)) if !changed.is_empty() => {
                        key.added_to(element, json!({}))
                    }
                    (None, _) => continue,
                };
                keep_order(kind, "", element, &mut part);
                ordered.push(part);
            }
            changed.splice(..0, ordered);
        }
        _ => {}
    }
}

/// Writes `parts` over `whole`. Unlike a JSON merge patch, it keeps a null.
fn overlay(whole: &mut Value, parts: Value) {
    match (whole, parts) {
        (Value::Object(fields), Value::Object(parts)) => {
            for (key, part) in parts {
                overlay(fields.entry(key).or_insert(Value::Null), part);
            }
        }
        (whole, part) => *whole = part,
    }
}

/// What to print for one field, if anything. Null stands for an absent value.
fn compare(
    kind: &Kind,
    field: &str,
    before: &Value,
    after: &Value,
    keep: Keep<'_>,
) -> Option<Value> {
    match keep {
        Keep::Nothing if before == after => return None,
        Keep::Named(_) if before.is_null() && after.is_null() => return None,
        Keep::Everything if before == after => return Some(after.clone()),
        _ => {}
    }
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            // The API replaces a PDB's selector as one value.
            let is_atomic = *kind == Kind::PDB && field == "selector";
            let keep = if is_atomic { Keep::Everything } else { keep };
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            let fields = new.keys().chain(removed).filter_map(|key| {
                let value = compare(kind, key, &before[key], &after[key], keep.field(key))?;
                Some((key.clone(), value))
            });
            Some(Value::Object(fields.collect()))
        }
        (Value::Array(old), Value::Array(new))
            if let Some(key) = MergeKey::of_list(kind, field) =>
        {
            Some(compare_elements(kind, key, old, new, keep).into())
        }
        _ => {
            let mut whole = after.clone();
            drop_nulls(&mut whole);
            Some(whole)
        }
    }
}

/// What to print for a list that is merged by key. Its elements stay in their order, since
/// `kubectl apply` would impose any other, on init containers too.
fn compare_elements(
    kind: &Kind,
    key: MergeKey,
    old: &[Value],
    new: &[Value],
    keep: Keep<'_>,
) -> Vec<Value> {
    // The n-th element with a key pairs with the n-th: a port can be listed for TCP and for UDP.
    let rank = |list: &[Value], index: usize, element: &Value| {
        list.iter().take(index).filter(|other| key.matches(other, element)).count()
    };
    let mut printed = Vec::new();
    for (index, after) in new.iter().enumerate() {
        let rank = rank(new, index, after);
        let before = key.find(old, after, rank).unwrap_or(&Value::Null);
        let element = compare(kind, "", before, after, keep.element(key, after, rank));
        printed.extend(element.map(|element| key.added_to(after, element)));
    }
    for (index, before) in old.iter().enumerate() {
        let rank = rank(old, index, before);
        // An element that was applied is pruned by being left out.
        if key.find(new, before, rank).is_none()
            && matches!(keep.element(key, before, rank), Keep::Nothing)
            && matches!(key, MergeKey::Field(_))
        {
            printed.push(key.added_to(before, json!({"$patch": "delete"})));
        }
    }
    printed
}

impl Keep<'_> {
    /// What to keep of the field under `key`.
    fn field(self, key: &str) -> Self {
        match self {
            Self::Named(applied) if applied[key].is_null() => Self::Nothing,
            Self::Named(applied) => Self::Named(&applied[key]),
            other => other,
        }
    }

    /// What to keep of the element that is the `rank`-th with its key.
    fn element(self, key: MergeKey, element: &Value, rank: usize) -> Self {
        match self {
            Self::Named(Value::Array(applied)) => {
                key.find(applied, element, rank).map_or(Self::Nothing, Self::Named)
            }
            Self::Named(_) => Self::Nothing,
            other => other,
        }
    }
}

impl MergeKey {
    /// The `patchMergeKey` of a list. Any other list, and every list in a custom resource, is
    /// replaced whole.
    fn of_list(kind: &Kind, field: &str) -> Option<Self> {
        let has_merge_keys = ["", "apps", "batch", "policy", "apps.openshift.io"]
            .contains(&kind.group.as_str())
            || (kind.group.ends_with(".k8s.io")
                && Kind::built_in(&kind.group, &kind.name).is_some());
        if !has_merge_keys {
            return None;
        }
        Some(Self::Field(match (kind.name.as_str(), field) {
            (_, "finalizers") => return Some(Self::Itself),
            ("ServiceAccount", "imagePullSecrets") | ("EndpointSlice", "ports") => return None,
            ("Service", "ports") => "port",
            (_, "ports") => "containerPort",
            (_, "volumeMounts") => "mountPath",
            (_, "volumeDevices") => "devicePath",
            (_, "hostAliases") => "ip",
            (_, "topologySpreadConstraints") => "topologyKey",
            (_, "ownerReferences") => "uid",
            (_, "containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes")
            | (_, "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "secrets")
            | (_, "webhooks" | "matchConditions") => "name",
            _ => return None,
        }))
    }

    /// Whether two elements have the same key.
    fn matches(self, one: &Value, other: &Value) -> bool {
        match self {
            Self::Field(field) => one[field] == other[field],
            Self::Itself => one == other,
        }
    }

    /// The `rank`-th element of `list` that has the same key as `like`.
    fn find<'a>(self, list: &'a [Value], like: &Value, rank: usize) -> Option<&'a Value> {
        list.iter().filter(|element| self.matches(element, like)).nth(rank)
    }

    /// A part of the element `whole`, with the key that says which element it is.
    fn added_to(self, whole: &Value, mut part: Value) -> Value {
        if let (Self::Field(field), Value::Object(fields)) = (self, &mut part)
            && !fields.contains_key(field)
        {
            fields.shift_insert(0, field.into(), whole[field].clone());
        }
        part
    }
}
