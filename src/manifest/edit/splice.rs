//! Changes the text of one document where its value differs from a wanted one, and nowhere else.

use serde_json::{Map, Value, json};
use similar::{Algorithm, capture_diff_slices};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::Refusal;
use crate::manifest::print;

/// `before` is what `text` means, with its nulls. A null in `after` is absent.
pub(super) fn splice(text: &str, before: &Value, after: &Value) -> Result<String, Refusal> {
    let file: YamlFile = text.parse().map_err(|_| Refusal::Syntax)?;
    let root = file.document().and_then(|it| it.as_mapping()).ok_or(Refusal::Syntax)?;
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return Err(Refusal::Syntax);
    };
    mapping(&root, before, after)?;
    Ok(file.to_string())
}

/// The key and the value as we print them, which is how kubectl reads them back. Between brackets
/// that is JSON, so a JSON file stays one.
fn entry(key: &str, value: &Value, is_flow: bool) -> Result<(YamlNode, YamlNode), Refusal> {
    let pair = json!({key: value});
    let text = if is_flow { pair.to_string() } else { print::yaml(&pair) };
    let document: yaml_edit::Document = text.parse().map_err(|_| Refusal::Syntax)?;
    document.as_mapping().and_then(|pair| pair.iter().next()).ok_or(Refusal::Syntax)
}

fn mapping(
    node: &Mapping,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
) -> Result<(), Refusal> {
    let has = |map: &Map<String, Value>, key: &str| map.get(key).is_some_and(|it| !it.is_null());
    let mut removed =
        Vec::from_iter(before.keys().filter(|key| has(before, key) && !has(after, key)));
    let set = Vec::from_iter(
        after.iter().filter(|(key, value)| !value.is_null() && before.get(*key) != Some(value)),
    );
    // As `maxUnavailable` for `minAvailable`: it takes that line, and the comment on it.
    let is_scalar = |value: &Value| !(value.is_object() || value.is_array());
    if let ([old], [(new, value)]) = (&removed[..], &set[..])
        && !before.contains_key(*new)
        && is_scalar(value)
        && is_scalar(&before[*old])
        && node.rename_key(old.as_str(), entry(new, value, node.is_flow_style())?.0)
    {
        removed.clear();
    }
    for (key, value) in set {
        let old = before.get(key).unwrap_or(&Value::Null);
        match node.get(key.as_str()) {
            // It comes from a merge.
            None if !old.is_null() => return Err(Refusal::SharedAnchor),
            Some(child) if descend(&child, old, value)? => {}
            _ => {
                let (key, value) = entry(key, &without_nulls(value), node.is_flow_style())?;
                node.set(key, value);
            }
        }
    }
    for key in removed {
        node.remove(key.as_str()).ok_or(Refusal::SharedAnchor)?;
    }
    Ok(())
}

fn sequence(node: &Sequence, before: &[Value], after: &[Value]) -> Result<(), Refusal> {
    let texts = |list: &[Value]| Vec::from_iter(list.iter().map(Value::to_string));
    let element = |value| entry("_", &without_nulls(value), node.is_flow_style()).map(|it| it.1);
    let same_object = |(old, new): (&Value, &Value)| {
        old["metadata"].is_object() && old["metadata"]["name"] == new["metadata"]["name"]
    };
    // The items of a List keep their places. A search for them would take quadratic time.
    if before.len() == after.len() && before.iter().zip(after).all(same_object) {
        for ((child, old), new) in Vec::from_iter(node.values()).into_iter().zip(before).zip(after)
        {
            if old != new && !descend(&child, old, new)? {
                return Err(Refusal::Syntax);
            }
        }
        return Ok(());
    }
    // From the end, so that each position still means what it meant.
    for change in capture_diff_slices(Algorithm::Myers, &texts(before), &texts(after)).iter().rev()
    {
        let (old, new) = (change.old_range(), &after[change.new_range()]);
        for position in old.clone().skip(new.len()).rev() {
            node.remove(position);
        }
        for (position, value) in (old.start..).zip(new) {
            match node.get(position).filter(|_| old.contains(&position)) {
                Some(_) if before[position] == *value => {}
                Some(child) if descend(&child, &before[position], value)? => {}
                Some(_) => drop(node.set(position, element(value)?)),
                None => node.insert(position, element(value)?),
            }
        }
    }
    Ok(())
}

/// Whether the change could be made inside the node. If not, the node is to be replaced.
fn descend(node: &YamlNode, before: &Value, after: &Value) -> Result<bool, Refusal> {
    match (node, before, after) {
        (YamlNode::Alias(_), ..) => return Err(Refusal::SharedAnchor),
        (YamlNode::Mapping(node), Value::Object(old), Value::Object(new)) => {
            mapping(node, old, new)?
        }
        (YamlNode::Sequence(node), Value::Array(old), Value::Array(new)) => {
            sequence(node, old, new)?
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    crate::k8s::drop_nulls(&mut value);
    value
}
