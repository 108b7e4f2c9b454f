//! The parts that the fixes of several checks are made of.

use serde_json::{Map, Value, json};

use crate::drain::snapshot::Workload;
use crate::k8s::{Kind, Operator, Requirement, Selector};
use crate::report::{Change, Fix, Sequence};

/// A change to the workload that has no edits yet.
pub(crate) fn change_to(workload: &Workload) -> Change {
    Change {
        kind: workload.controller.kind().clone(),
        namespace: workload.namespace.clone(),
        name: workload.name.clone(),
        generation: workload.generation,
        edits: Vec::new(),
        sequence: Sequence::Any,
    }
}

/// A PodDisruptionBudget that lets one ready pod go at a time, and never holds an unready one.
pub(crate) fn new_pdb(namespace: &str, name: &str, selector: &Selector) -> Fix {
    Fix::Create(json!({
        "apiVersion": Kind::PDB.api_version(),
        "kind": Kind::PDB.name,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": selector_json(selector),
        },
    }))
}

/// The selector as the API writes it, with `matchLabels` for each requirement that allows one value.
pub(crate) fn selector_json(selector: &Selector) -> Value {
    let mut labels = Map::new();
    let mut expressions = Vec::new();
    for Requirement { key, operator, values } in &selector.0 {
        if *operator == Operator::In
            && let [value] = values.as_slice()
            && !labels.contains_key(key.as_str())
        {
            labels.insert(key.to_string(), json!(value));
            continue;
        }
        let mut expression = json!({"key": key, "operator": format!("{operator:?}")});
        if !values.is_empty() {
            expression["values"] = json!(values);
        }
        expressions.push(expression);
    }
    let mut written = json!({});
    if !labels.is_empty() {
        written["matchLabels"] = labels.into();
    }
    if !expressions.is_empty() {
        written["matchExpressions"] = expressions.into();
    }
    written
}
