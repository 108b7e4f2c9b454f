//! The checks on a plan, one file a subject. Each is a pure function that adds findings to a [`CheckContext`].

mod admission;
mod capacity;
mod control_plane;
mod controllers;
mod downtime;
pub mod node_loss;
mod own_pod;
mod pdb;
mod pods;
mod preemption;
mod quorum;
mod quota;
mod references;
mod repeats;
mod servers;
mod startup;
pub mod templates;
mod termination;
mod tied_to_node;
mod timeout;
mod traffic;
mod unreachable_nodes;
mod virtual_machines;
mod webhook_backends;
mod webhooks;
mod work;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::findings::{Unchecked, on_pods};
use super::plan::{Plan, Planner};
use super::snapshot::{DryRuns, Pod, Snapshot, Workload, WorkloadRef};
use crate::k8s::{ObjectRef, Str};
use crate::report::{Change, Finding, FindingId, Sequence, Severity};
pub use pdb::PdbEffect;

const CHECKS: &[fn(&mut CheckContext<'_, '_>)] = &[
    pdb::check,
    unreachable_nodes::check,
    control_plane::check,
    own_pod::check,
    pods::check,
    references::check,
    webhooks::check,
    admission::check,
    quota::check,
    capacity::check,
    tied_to_node::check,
    preemption::check,
    startup::check,
    webhook_backends::check,
    downtime::check,
    servers::check,
    virtual_machines::check,
    traffic::check,
    controllers::check,
    quorum::check,
    termination::check,
    timeout::check,
    work::check,
    repeats::fold,
];

struct CheckContext<'r, 'a> {
    cluster: &'a Snapshot,
    planner: &'r Planner<'a>,
    plan: &'r Plan<'a>,
    dry_runs: &'r DryRuns,
    findings: Vec<Finding>,
    unchecked: Unchecked,
    /// Workloads whose replacement is known not to be created, with the position of the finding
    /// that says so.
    explained: BTreeMap<ObjectRef, usize>,
    /// The workloads that a finding on another object concerns.
    dependents: BTreeMap<WorkloadRef, Vec<ObjectRef>>,
    pdb_effects: FxHashMap<Str, PdbEffect>,
    /// The workloads whose pods with no room are more than this PDB can spare.
    beyond_pdb: BTreeMap<WorkloadRef, &'a Str>,
    /// The findings on PDBs that follow from a workload's lack of room.
    after_no_room: BTreeMap<WorkloadRef, Vec<Finding>>,
}

/// What the checks make of a plan.
pub struct Checked {
    pub findings: Vec<Finding>,
    /// For each workload, the other objects whose findings concern it.
    pub depends_on: BTreeMap<WorkloadRef, Vec<ObjectRef>>,
    /// By the pod's UID.
    pub pdb_effects: FxHashMap<Str, PdbEffect>,
}

pub fn run<'a>(planner: &Planner<'a>, plan: &Plan<'a>, dry_runs: &DryRuns) -> Checked {
    let (mut checked, unchecked) = run_apart(planner, plan, dry_runs);
    checked.findings.extend(unchecked.findings());
    checked
}

/// [`run`], with what could not be checked kept apart from the findings.
pub(super) fn run_apart<'a>(
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    dry_runs: &DryRuns,
) -> (Checked, Unchecked) {
    let (findings, unchecked, explained, dependents, pdb_effects, beyond_pdb) = Default::default();
    let mut context = CheckContext {
        cluster: planner.cluster,
        planner,
        plan,
        dry_runs,
        findings,
        unchecked,
        explained,
        dependents,
        pdb_effects,
        beyond_pdb,
        after_no_room: BTreeMap::new(),
    };
    CHECKS.iter().for_each(|check| check(&mut context));
    let CheckContext { findings, unchecked, dependents, pdb_effects, .. } = context;
    (Checked { findings, depends_on: dependents, pdb_effects }, unchecked)
}

impl CheckContext<'_, '_> {
    /// Groups what one finding would name. Each object that `--allow` names gets a finding of its
    /// own, so that `--strict` spares it.
    fn groups<T>(
        &self,
        id: &FindingId,
        items: impl IntoIterator<Item = T>,
        object: impl Fn(&T) -> ObjectRef,
    ) -> Vec<Vec<T>> {
        let policy = &self.planner.options.policy;
        let is_named = |it: &T| !policy.allows(id, None) && policy.allows(id, Some(&object(it)));
        let (named, rest): (Vec<T>, Vec<T>) = items.into_iter().partition(is_named);
        named.into_iter().map(|it| vec![it]).chain([rest]).filter(|it| !it.is_empty()).collect()
    }

    fn warn_of_pods(
        &mut self,
        id: &'static FindingId,
        pods: &[&Pod],
        cause: &str,
        hint: Option<&str>,
    ) {
        for group in self.groups(id, pods.iter().copied(), |pod| pod.object()) {
            let finding = on_pods(id, Severity::Warning, &group, cause);
            self.findings.push(Finding { hint: hint.map(String::from), ..finding });
        }
    }

    /// Notes that the finding last added keeps the replacements of these workloads from being
    /// created. One that `--allow` names explains nothing, or it would hide the others.
    fn explain(&mut self, workloads: impl IntoIterator<Item = ObjectRef>) {
        if self.findings.last().is_some_and(|it| !self.planner.options.policy.accepts(it)) {
            let cause = self.findings.len() - 1;
            self.explained.extend(workloads.into_iter().map(|workload| (workload, cause)));
        }
    }

    /// Adds a finding on a workload's replacement, as a consequence where that is not even created.
    fn report_unless_explained(&mut self, finding: Finding) {
        match finding.object.as_ref().and_then(|workload| self.explained.get(workload)) {
            Some(&cause) => self.findings[cause].consequences.push(finding),
            None => self.findings.push(finding),
        }
    }

    /// Adds a finding whose object is not the workloads that it would harm.
    fn report_for<'g>(
        &mut self,
        workload_plans: impl IntoIterator<Item = &'g WorkloadRef>,
        finding: Finding,
    ) {
        for workload_ref in workload_plans {
            self.dependents.entry(workload_ref.clone()).or_default().extend(finding.object.clone());
        }
        self.findings.push(finding);
    }
}

fn change(workload: &Workload) -> Change {
    Change {
        kind: workload.controller.kind().clone(),
        namespace: workload.namespace.clone(),
        name: workload.name.clone(),
        generation: workload.generation,
        edits: Vec::new(),
        sequence: Sequence::Any,
    }
}
