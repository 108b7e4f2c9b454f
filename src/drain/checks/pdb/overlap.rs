//! Pods under several budgets, and the selectors that leave each under one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::cure::{Covered, loss};
use super::{Verdict, relax};
use crate::drain::ids;
use crate::drain::pdb::Pdbs;
use crate::drain::snapshot::{Pdb, Pod};
use crate::k8s::{FieldPath, Operator, Requirement, Selector, Str};
use crate::report::{Command, Finding, Fix, RiskyFix, Severity};
use crate::words;

/// `pdbs` are those that all select these pods.
pub fn verdict<'a>(
    index: &Pdbs<'a>,
    pdbs: &[&'a Pdb],
    pods: Vec<&'a Pod>,
    covered: &[Covered],
) -> Option<Verdict<'a>> {
    let most_specific = index.most_specific(pods.first()?)?;
    let message = format!(
        "The drain would fail. The PodDisruptionBudgets {} {} select {}, and the server evicts no pod that has more than one.",
        words::list(pdbs.iter().map(|pdb| &pdb.metadata.name)),
        if pdbs.len() == 2 { "both" } else { "all" },
        words::list(pods.iter().map(|pod| &pod.name)),
    );
    let others: Vec<&Pdb> =
        pdbs.iter().copied().filter(|pdb| !std::ptr::eq(*pdb, most_specific)).collect();
    let mut hint = format!(
        "Leave these pods to {}, which still protects them with {}.",
        most_specific.metadata.name,
        relax::setting(most_specific),
    );
    let (mut fixes, mut deletable) = (Vec::new(), Vec::new());
    for other in &others {
        let name = &other.metadata.name;
        let selector = narrowed(index, other);
        match &selector {
            Some(Value::Null) => deletable.push(name),
            Some(_) => hint.push_str(&format!("\n{name} keeps its other pods.")),
            None => hint.push_str(&format!(
                "\nNo label tells them from the other pods of {name}: add one, and exclude it."
            )),
        }
        let set = |selector| relax::change(other).set(FieldPath::of("spec.selector"), selector);
        fixes.extend(selector.map(set).map(Fix::Change));
    }
    let mut finding =
        Finding::new(ids::pdb::OVERLAP, Severity::Error, message).on(others.first()?.object());
    finding = finding.related(pdbs.iter().map(|pdb| pdb.object()));
    let loss_under = |pdb: &'a Pdb| {
        let status = index.status(pdb);
        loss(status.terms.as_ref().ok()?.desired_healthy, status.attainable, covered)
    };
    if let Some(loss) = loss_under(most_specific)
        && let Some(stricter) = others.iter().find(|other| loss_under(other).is_none())
    {
        let kept = &most_specific.metadata.name;
        let effect = format!("leaves these pods to {kept}, which {loss}");
        let hint =
            format!("Delete {kept}, or make it as strict as {} first.", stricter.metadata.name);
        let risky_fix = RiskyFix { id: ids::pdb::WEAKENED, effect, fixes };
        return Some((finding.hint(hint).risky_fix(risky_fix), pods));
    }
    if !deletable.is_empty() {
        hint +=
            &format!("\nThen no pod is left to {}, which you can delete:", words::list(&deletable));
        let delete = Command::kubectl(["delete", "poddisruptionbudget"]);
        finding =
            finding.command(delete.namespace(&most_specific.metadata.namespace).args(deletable));
    }
    Some((finding.hint(hint).fix(fixes), pods))
}

/// The budget's selector without every pod that another budget keeps; null if none is left.
fn narrowed<'a>(index: &Pdbs<'a>, pdb: &'a Pdb) -> Option<Value> {
    let mut own = Vec::new();
    let mut ceded = Vec::new();
    for pod in &index.status(pdb).pods {
        match index.most_specific(pod) {
            Some(most_specific) if !std::ptr::eq(most_specific, pdb) => {
                ceded.push((*pod, most_specific))
            }
            _ => own.push(*pod),
        }
    }
    if own.is_empty() {
        return Some(Value::Null);
    }
    let mut excluded: BTreeMap<&Str, BTreeSet<&str>> = BTreeMap::new();
    for (pod, most_specific) in ceded {
        // Only a label that the other PDB selects by is sure to be on the pod's replacements too.
        let keys =
            most_specific.spec.selector.iter().flat_map(|selector| &selector.0).map(|r| &r.key);
        let mut labels = keys.filter_map(|key| Some((key, pod.labels.get(key)?)));
        let (key, value) =
            labels.find(|(key, value)| own.iter().all(|p| p.labels.get(key) != Some(value)))?;
        excluded.entry(key).or_default().insert(value);
    }
    let mut selector = pdb.spec.selector.clone()?;
    selector.0.extend(excluded.into_iter().map(|(key, values)| Requirement {
        key: key.clone(),
        operator: Operator::NotIn,
        values: values.into_iter().map(Str::from).collect(),
    }));
    Some(written(&selector))
}

fn written(selector: &Selector) -> Value {
    let mut labels = Map::new();
    let mut expressions = Vec::new();
    for Requirement { key, operator, values } in &selector.0 {
        let mut expression = json!({"key": key, "operator": format!("{operator:?}")});
        match values.as_slice() {
            [value] if *operator == Operator::In && !labels.contains_key(key.as_str()) => {
                labels.insert(key.to_string(), json!(value));
                continue;
            }
            [] => {}
            _ => expression["values"] = json!(values),
        }
        expressions.push(expression);
    }
    match labels.is_empty() {
        true => json!({"matchExpressions": expressions}),
        false => json!({"matchLabels": labels, "matchExpressions": expressions}),
    }
}
