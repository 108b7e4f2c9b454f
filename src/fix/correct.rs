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
    /// Decoded only when it is needed, as a decoded object takes ten times the memory.
    json: Box<[u8]>,
    object: OnceCell<Value>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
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
fn along(value: &Value, paths: &[&[Segment]]) -> Value {
    let Some(fields) = value.as_object().filter(|_| !paths.iter().any(|path| path.is_empty()))
    else {
        return value.clone();
    };
    let copy = |(key, field): (&String, &Value)| {
        let below = paths.iter().filter_map(|path| match path {
            [Segment::Key(first), rest @ ..] if first == key => {
                Some(if key == "selector" { &[] } else { rest })
            }
            _ => None,
        });
        let below: Vec<&[Segment]> = below.collect();
        (!below.is_empty()).then(|| (key.clone(), along(field, &below)))
    };
    fields.iter().filter_map(copy).collect()
}

/// The object as a user would write it: without status and what the server adds to its metadata.
pub fn as_written(mut object: Value) -> Value {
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
    pub fn new(object: Value, origin: Origin) -> Self {
        Self { json: Box::default(), object: object.into(), origin }
    }

    pub fn from_json(json: &[u8], origin: Origin) -> Result<Self, DecodeError> {
        decode::<WellFormed>(json)?;
        Ok(Self { json: json.into(), object: OnceCell::new(), origin })
    }

    pub fn object(&self) -> &Value {
        self.object.get_or_init(|| self.decoded())
    }

    /// [`Self::object`], which is not kept if it had to be decoded.
    pub(super) fn to_object(&self) -> Cow<'_, Value> {
        self.object.get().map_or_else(|| Cow::Owned(self.decoded()), Cow::Borrowed)
    }

    fn decoded(&self) -> Value {
        decode(&self.json).unwrap_or_default()
    }

    /// What `kubectl apply` needs in order to make the edits and nothing else.
    pub fn corrected(&self, kind: &Kind, edits: &[Edit]) -> Value {
        let object = self.to_object();
        let applied = (object["metadata"]["annotations"][Meta::LAST_APPLIED].as_str())
            .and_then(|json| serde_json::from_str(json).ok());
        let keep = match (self.origin, &applied) {
            (Origin::File, _) => Keep::Everything,
            (Origin::Server, Some(applied)) => Keep::Named(applied),
            (Origin::Server, None) => Keep::Nothing,
        };
        Self::edited(object, kind, edits, keep)
    }

    /// The object's identity and the edited fields alone.
    pub fn change(&self, kind: &Kind, edits: &[Edit]) -> Value {
        Self::edited(Cow::Borrowed(self.object()), kind, edits, Keep::Nothing)
    }

    /// [`Self::change`], for kustomize.
    pub fn patch(&self, kind: &Kind, edits: &[Edit]) -> Value {
        let mut patch = self.change(kind, edits);
        keep_order(kind, "", self.object(), &mut patch);
        patch
    }

    fn edited(object: Cow<'_, Value>, kind: &Kind, edits: &[Edit], keep: Keep<'_>) -> Value {
        let before = match keep {
            Keep::Nothing | Keep::Everything => {
                let identity = ["apiVersion", "metadata"].map(|key| [Segment::Key(key.into())]);
                let paths = edits.iter().map(|edit| &edit.path.0[..]);
                along(&object, &Vec::from_iter(paths.chain(identity.iter().map(|it| &it[..]))))
            }
            Keep::Named(_) => Value::clone(&object),
        };
        let before = as_written(before);
        let mut after = before.clone();
        edit(&mut after, edits);

        let identity = ["name", "generateName", "namespace"].into_iter();
        let metadata = &before["metadata"];
        let metadata: Map<_, _> = identity
            .filter(|&key| key != "generateName" || metadata["name"].is_null())
            .filter_map(|key| Some((key.into(), metadata[key].as_str()?.into())))
            .collect();
        let api_version = before["apiVersion"].as_str().map_or(kind.api_version(), String::from);
        let mut printed =
            json!({"apiVersion": api_version, "kind": kind.name, "metadata": metadata});
        let mut fields = compare(kind, "", &before, &after, keep);
        // Only the edited parts were compared, as the rest of a large object is printed as it is.
        if let (Keep::Everything, Some(parts)) = (keep, &mut fields) {
            let mut whole = as_written(object.into_owned());
            overlay(&mut whole, parts.take());
            *parts = whole;
        }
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
}

/// kustomize moves the elements that a patch names to the front of their list, init containers
/// too. So the patch also names those that stand before them.
fn keep_order(kind: &Kind, field: &str, before: &Value, patch: &mut Value) {
    match (before, patch) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter_mut().for_each(|(key, value)| keep_order(kind, key, &before[key], value));
        }
        (Value::Array(old), Value::Array(changed)) if let Some(key) = MergeKey::of(kind, field) => {
            let mut ordered = Vec::new();
            for element in old {
                let position = changed.iter().position(|it| key.read(it) == key.read(element));
                let mut part = match (position, key) {
                    (Some(position), _) => changed.remove(position),
                    (None, MergeKey::Field(_)) if !changed.is_empty() => {
                        key.label(element, json!({}))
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
            // The API replaces a budget's selector as one value.
            let whole = *kind == Kind::PDB && field == "selector";
            let keep = if whole { Keep::Everything } else { keep };
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            let fields = new.keys().chain(removed).filter_map(|key| {
                let value = compare(kind, key, &before[key], &after[key], keep.field(key))?;
                Some((key.clone(), value))
            });
            Some(Value::Object(fields.collect()))
        }
        (Value::Array(old), Value::Array(new)) if let Some(key) = MergeKey::of(kind, field) => {
            Some(compare_elements(kind, key, old, new, keep).into())
        }
        _ => {
            let mut whole = after.clone();
            drop_nulls(&mut whole);
            Some(whole)
        }
    }
}

/// Elements stay in their order: `kubectl apply` would impose any other, on init containers too.
fn compare_elements(
    kind: &Kind,
    key: MergeKey,
    old: &[Value],
    new: &[Value],
    keep: Keep<'_>,
) -> Vec<Value> {
    // The n-th element with a key pairs with the n-th: a port can be listed for TCP and for UDP.
    let rank = |list: &[Value], index: usize, element: &Value| {
        list.iter().take(index).filter(|other| key.read(other) == key.read(element)).count()
    };
    let mut printed = Vec::new();
    for (index, after) in new.iter().enumerate() {
        let rank = rank(new, index, after);
        let before = key.find(old, after, rank).unwrap_or(&Value::Null);
        let element = compare(kind, "", before, after, keep.element(key, after, rank));
        printed.extend(element.map(|element| key.label(after, element)));
    }
    for (index, before) in old.iter().enumerate() {
        let rank = rank(old, index, before);
        // An element that was applied is pruned by being left out.
        if key.find(new, before, rank).is_none()
            && matches!(keep.element(key, before, rank), Keep::Nothing)
            && matches!(key, MergeKey::Field(_))
        {
            printed.push(key.label(before, json!({"$patch": "delete"})));
        }
    }
    printed
}

impl Keep<'_> {
    fn field(self, key: &str) -> Self {
        match self {
            Self::Named(applied) if applied[key].is_null() => Self::Nothing,
            Self::Named(applied) => Self::Named(&applied[key]),
            other => other,
        }
    }

    fn element(self, key: MergeKey, element: &Value, rank: usize) -> Self {
        match self {
            Self::Named(applied) => (applied.as_array())
                .and_then(|applied| key.find(applied, element, rank))
                .map_or(Self::Nothing, Self::Named),
            other => other,
        }
    }
}

impl MergeKey {
    /// The `patchMergeKey` of a list. Any other list, and every list in a custom resource, is
    /// replaced whole.
    fn of(kind: &Kind, field: &str) -> Option<Self> {
        let compiled_in = ["", "apps", "batch", "policy", "apps.openshift.io"]
            .contains(&kind.group.as_str())
            || (kind.group.ends_with(".k8s.io")
                && Kind::built_in(&kind.group, &kind.name).is_some());
        if !compiled_in {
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

    fn read(self, element: &Value) -> &Value {
        match self {
            Self::Field(field) => &element[field],
            Self::Itself => element,
        }
    }

    fn find<'a>(self, list: &'a [Value], like: &Value, rank: usize) -> Option<&'a Value> {
        list.iter().filter(|element| self.read(element) == self.read(like)).nth(rank)
    }

    /// Makes sure that a part of `whole` says which element it is.
    fn label(self, whole: &Value, mut part: Value) -> Value {
        if let (Self::Field(field), Value::Object(fields)) = (self, &mut part)
            && !fields.contains_key(field)
        {
            fields.shift_insert(0, field.into(), whole[field].clone());
        }
        part
    }
}
