//! Changes the text of one document where its value differs from a wanted one, and nowhere else.

use serde_json::{Map, Value, json};
use similar::{Algorithm, capture_diff_slices};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::Refusal;
use crate::manifest::print;

type Fields = Map<String, Value>;

/// A key and its value, as nodes that can be put into a document.
struct EntryNodes {
    key: YamlNode,
    value: YamlNode,
}

/// Returns `text` changed to mean `after`, in which a null is absent. `before` is what `text` means
/// now, with its nulls.
pub(super) fn splice(text: &str, before: &Value, after: &Value) -> Result<String, Refusal> {
    let file: YamlFile = text.parse().map_err(|_| Refusal::Syntax)?;
    let root = file.document().and_then(|document| document.as_mapping());
    let (Some(root), Value::Object(before), Value::Object(after)) = (root, before, after) else {
        return Err(Refusal::Syntax);
    };
    edit_mapping(&root, before, after)?;
    Ok(file.to_string())
}

/// A key and its value as this program prints them, which kubectl reads back the same. Between
/// brackets they are printed as JSON, so that a JSON file stays JSON.
fn entry_nodes(key: &str, value: &Value, is_flow: bool) -> Result<EntryNodes, Refusal> {
    let mut value = value.clone();
    crate::k8s::drop_nulls(&mut value);
    let entry = json!({key: value});
    let text = if is_flow { entry.to_string() } else { print::yaml(&entry) };
    let document: yaml_edit::Document = text.parse().map_err(|_| Refusal::Syntax)?;
    let first_entry = document.as_mapping().and_then(|mapping| mapping.iter().next());
    let (key, value) = first_entry.ok_or(Refusal::Syntax)?;
    Ok(EntryNodes { key, value })
}

fn edit_mapping(node: &Mapping, before: &Fields, after: &Fields) -> Result<(), Refusal> {
    let is_removed = |key: &&String| has_value(before, key) && !has_value(after, key);
    let mut removed: Vec<&String> = before.keys().filter(is_removed).collect();
    let mut changed = Vec::new();
    for (key, value) in after {
        if !value.is_null() && before.get(key) != Some(value) {
            changed.push((key, value));
        }
    }
    // A field that replaces another, as `maxUnavailable` does `minAvailable`, takes that field's
    // line and the comment on it.
    if let ([old_key], [(new_key, value)]) = (&removed[..], &changed[..])
        && !before.contains_key(*new_key)
        && is_scalar(value)
        && is_scalar(&before[*old_key])
        && node.rename_key(old_key.as_str(), entry_nodes(new_key, value, node.is_flow_style())?.key)
    {
        removed.clear();
    }
    for (key, value) in changed {
        let old_value = before.get(key).unwrap_or(&Value::Null);
        match node.get(key.as_str()) {
            // A field that has a value but is not written here comes from a merge key.
            None if !old_value.is_null() => return Err(Refusal::SharedAnchor),
            Some(child) if edit_inside(&child, old_value, value)? => {}
            _ => {
                let entry = entry_nodes(key, value, node.is_flow_style())?;
                node.set(entry.key, entry.value);
            }
        }
    }
    for key in removed {
        node.remove(key.as_str()).ok_or(Refusal::SharedAnchor)?;
    }
    Ok(())
}

fn has_value(fields: &Fields, key: &str) -> bool {
    fields.get(key).is_some_and(|value| !value.is_null())
}

fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}

fn edit_sequence(node: &Sequence, before: &[Value], after: &[Value]) -> Result<(), Refusal> {
    if are_same_objects(before, after) {
        return edit_list_items(node, before, after);
    }
    let element_node =
        |value: &Value| entry_nodes("_", value, node.is_flow_style()).map(|entry| entry.value);
    let old_texts: Vec<String> = before.iter().map(Value::to_string).collect();
    let new_texts: Vec<String> = after.iter().map(Value::to_string).collect();
    // The changes are made from the end, so that none moves the positions of those still to come.
    for change in capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts).iter().rev() {
        let old_positions = change.old_range();
        let new_values = &after[change.new_range()];
        for position in old_positions.clone().skip(new_values.len()).rev() {
            node.remove(position);
        }
        for (position, value) in (old_positions.start..).zip(new_values) {
            let child = if old_positions.contains(&position) { node.get(position) } else { None };
            match child {
                Some(_) if before[position] == *value => {}
                Some(child) if edit_inside(&child, &before[position], value)? => {}
                Some(_) => {
                    node.set(position, element_node(value)?);
                }
                None => node.insert(position, element_node(value)?),
            }
        }
    }
    Ok(())
}

/// Whether both lists hold Kubernetes objects of the same names in the same order.
fn are_same_objects(before: &[Value], after: &[Value]) -> bool {
    let is_same_object = |(old, new): (&Value, &Value)| {
        old["metadata"].is_object() && old["metadata"]["name"] == new["metadata"]["name"]
    };
    before.len() == after.len() && before.iter().zip(after).all(is_same_object)
}

/// Edits each item of a `List` in its place. A diff of a long list would take quadratic time.
fn edit_list_items(node: &Sequence, before: &[Value], after: &[Value]) -> Result<(), Refusal> {
    let children: Vec<YamlNode> = node.values().collect();
    for ((child, old), new) in children.iter().zip(before).zip(after) {
        if old != new && !edit_inside(child, old, new)? {
            return Err(Refusal::Syntax);
        }
    }
    Ok(())
}

/// Makes the change inside a collection. Returns `false` if the node must be replaced instead.
fn edit_inside(node: &YamlNode, before: &Value, after: &Value) -> Result<bool, Refusal> {
    match (node, before, after) {
        (YamlNode::Alias(_), ..) => return Err(Refusal::SharedAnchor),
        (YamlNode::Mapping(node), Value::Object(old), Value::Object(new)) => {
            edit_mapping(node, old, new)?;
        }
        (YamlNode::Sequence(node), Value::Array(old), Value::Array(new)) => {
            edit_sequence(node, old, new)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}
