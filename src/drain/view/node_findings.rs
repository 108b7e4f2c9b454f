//! Joins the findings on the drains of many nodes into one for each cause and object.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::{Node, Pod, WorkloadRef};
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};

/// The findings on many nodes. Of several that are the same, the first keeps its words and gains the
/// related objects of the others.
#[derive(Default)]
pub(crate) struct NodeFindings {
    indexes: FxHashMap<SameFinding, usize>,
    findings: Vec<Finding>,
}

/// What two findings have in common if they are the same.
#[derive(PartialEq, Eq, Hash)]
struct SameFinding {
    id: &'static str,
    severity: Severity,
    object: Option<ObjectRef>,
    /// Only for a finding with no object, where nothing else tells two causes apart.
    message: Option<String>,
}

impl NodeFindings {
    /// Adds the findings on the plan for one node, except for its notes.
    pub(crate) fn add_faults<'a>(
        &mut self,
        planner: &Planner<'a>,
        plan: &Plan<'a>,
        findings: Vec<Finding>,
    ) {
        for finding in findings.into_iter().filter(|finding| finding.severity != Severity::Info) {
            for finding in split_by_workload(planner, plan, finding) {
                self.add_of_nodes(&plan.nodes, finding);
            }
        }
    }

    /// Adds a finding on a drain of these nodes, which become related objects.
    pub(crate) fn add_of_nodes(&mut self, nodes: &[&Node], mut finding: Finding) {
        for node in nodes.iter().map(|node| node.object()) {
            if finding.object.as_ref() != Some(&node) {
                finding.related.push(node);
            }
        }
        let index = self.index_of(&finding);
        match self.findings.get_mut(index) {
            Some(first) => first.related.extend(finding.related),
            None => self.findings.push(finding),
        }
    }

    /// Adds a finding that needs no node. It is never joined to an earlier one, but a finding on a
    /// node may be joined to it.
    pub(crate) fn add_declared(&mut self, finding: Finding) {
        self.index_of(&finding);
        self.findings.push(finding);
    }

    /// The index of the first finding that is the same. For a new one, that is the next index.
    fn index_of(&mut self, finding: &Finding) -> usize {
        let same = SameFinding {
            id: finding.id.name,
            severity: finding.severity,
            object: finding.object.clone(),
            message: if finding.object.is_none() { Some(finding.message.clone()) } else { None },
        };
        *self.indexes.entry(same).or_insert(self.findings.len())
    }

    /// The findings, each of which names a related object only once.
    pub(crate) fn finish(mut self) -> Vec<Finding> {
        for finding in &mut self.findings {
            let mut seen = FxHashSet::default();
            finding.related.retain(|object| seen.insert(object.clone()));
        }
        self.findings
    }
}

/// Turns a finding that lists pods into one for each pod, on that pod's workload. Any other finding
/// stays whole, and so does one that `--allow` names by its object.
pub(crate) fn split_by_workload<'a>(
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    mut finding: Finding,
) -> Vec<Finding> {
    let Some(cause) = finding.cause.take() else { return vec![finding] };
    let policy = &planner.options.policy;
    if policy.accepts(&finding) && !policy.allows(finding.id, None) {
        return vec![finding];
    }
    let pods: FxHashMap<ObjectRef, &Pod> =
        plan.pods.iter().map(|(pod, _)| (pod.object(), *pod)).collect();
    finding.message = format!("{cause}.");
    let mut findings = Vec::new();
    for object in std::mem::take(&mut finding.related) {
        findings.push(match pods.get(&object) {
            Some(pod) if pod.controller.is_some() => {
                let workload = WorkloadRef::of(pod, &planner.cluster.workloads);
                finding.clone().on(workload.object()).related([object])
            }
            _ => finding.clone().on(object),
        });
    }
    findings
}
