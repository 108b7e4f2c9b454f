//! The drain of each node alone, and the loss of several at once.

use std::collections::BTreeMap;

use super::question::{Loss, Options, Outcome};
use crate::cluster::{self, Client, Source};
use crate::drain::checks::templates::Judged;
use crate::drain::checks::{self, Checked, node_loss};
use crate::drain::findings::Unchecked;
use crate::drain::plan::{Plan, Planner};
use crate::drain::preflight::{admission, server_dry_run};
use crate::drain::snapshot::{DryRuns, Node, Snapshot};
use crate::drain::view::node_findings::{NodeFindings, by_workload};
use crate::drain::{ids, options};
use crate::k8s::Str;
use crate::report::NodeVerdict;
use crate::report::{Arg, Command, Finding, FindingId, Severity};

/// What an eviction costs a workload that is as its owner wants it.
const COSTS: [&FindingId; 5] =
    [ids::SINGLE_REPLICA, ids::LOCAL_DATA, ids::NOT_SAFE_TO_EVICT, ids::WORK_LOST, ids::JOB_FAILS];

/// What a PDB allows at its present number of pods.
const AT_COUNT: [&FindingId; 3] = [ids::pdb::NEVER_ALLOWS, ids::pdb::SPENT, ids::pdb::RUNS_OUT];

pub struct Nodes<'r> {
    pub source: &'r Source,
    /// Where dry runs go, if any do.
    pub dry_runner: Option<&'r Client>,
    pub options: &'r Options,
    pub judged: &'r Judged,
}

impl Nodes<'_> {
    pub async fn check(
        &self,
        cluster: &Snapshot,
        outcome: &mut Outcome,
        unchecked: &mut Unchecked,
    ) -> Result<(), cluster::Error> {
        let Options { namespace, lose, policy } = self.options;
        let flags = options::Options {
            force: true,
            ignore_daemonsets: true,
            delete_emptydir_data: true,
            consent: options::FlagConsent::Assumed,
            policy: policy.clone(),
            ..options::Options::default()
        };
        let is_asked = |own: &Str| namespace.as_ref().is_none_or(|it| it == own);
        let mut names = Vec::from_iter(cluster.nodes.iter().map(|it| it.metadata.name.clone()));
        let planner = Planner::new(cluster, &flags, &names);
        names.retain(|name| {
            namespace.is_none() || cluster.pods.on(name).any(|it| is_asked(&it.namespace))
        });
        let mut owners = planner.owners(&names);
        owners.retain(|(owner, _)| is_asked(&owner.namespace));
        let dry_runs = admission::gather(self.source, self.dry_runner, cluster, &owners).await?;

        let (mut all, mut evictions) =
            (NodeFindings::default(), server_dry_run::EachNode::default());
        for name in names {
            let mut plan = planner.plan(std::slice::from_ref(&name), &dry_runs);
            let (mut checked, of_node) = checks::run_apart(&planner, &plan, &dry_runs);
            unchecked.append(of_node, namespace.as_ref());
            plan.workloads.retain(|it| is_asked(&it.workload_ref.namespace));
            if let Some(client) = self.dry_runner {
                let (refusals, of_node) = evictions.check_apart(client, &planner, &plan).await;
                checked.findings.extend(refusals);
                unchecked.append(of_node, None);
            }
            let findings = self.findings(&planner, &plan, checked);
            outcome.nodes.push(NodeVerdict::new(name, &findings, policy));
            findings.into_iter().for_each(|finding| all.add(&planner, &plan, finding));
        }
        outcome.findings = all.finish();
        lose.iter().for_each(|loss| self.lose(&planner, &dry_runs, loss, outcome));
        Ok(())
    }

    fn findings<'a>(
        &self,
        planner: &Planner<'a>,
        plan: &Plan<'a>,
        checked: Checked,
    ) -> Vec<Finding> {
        let Checked { findings, depends_on, .. } = checked;
        let needed = plan.workloads.iter().filter_map(|it| depends_on.get(&it.workload_ref));
        let needed = Vec::from_iter(needed.flatten());
        let is_wanted = |finding: &Finding| match &finding.object {
            Some(pdb) if AT_COUNT.contains(&finding.id) && self.judged.rescaled.contains(pdb) => {
                false
            }
            Some(object) if needed.contains(&object) => true,
            _ => self.options.concerns(finding),
        };
        let findings = findings.into_iter().filter(|it| it.severity != Severity::Info);
        let findings = findings.flat_map(|it| by_workload(planner, plan, it)).filter(is_wanted);
        Vec::from_iter(findings.map(for_a_drain).map(|finding| match COSTS.contains(&finding.id) {
            true => Finding { severity: Severity::Info, hint: None, ..finding },
            false => finding,
        }))
    }

    fn lose(&self, planner: &Planner<'_>, dry_runs: &DryRuns, loss: &Loss, outcome: &mut Outcome) {
        let (Loss { label, value: wanted }, cluster) = (loss, planner.cluster);
        let mut by_value: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in &cluster.nodes {
            let value = node.metadata.labels.get(label);
            if let Some(value) = value.filter(|own| wanted.as_ref().is_none_or(|it| it == own)) {
                by_value.entry(value).or_default().push(node);
            }
        }
        if by_value.is_empty() {
            let value = wanted.as_ref().map(|it| format!("={it}")).unwrap_or_default();
            outcome.loss_unjudged = Some(format!("no node has the label {label}{value}"));
        }
        for (value, nodes) in by_value {
            let plan = planner.plan_loss(nodes, dry_runs);
            let findings = node_loss::check(cluster, &plan, &format!("{label}={value}"));
            outcome.of_loss.extend(findings.into_iter().filter(|it| self.options.concerns(it)));
        }
    }
}

/// Of the flags that a finding offers, this run takes only `--allow`. The others are a drain's.
fn for_a_drain(mut finding: Finding) -> Finding {
    let word = |text: &str| Arg::Word(text.into());
    for command in &mut finding.commands {
        if let Command::Rerun(args) = command
            && args.first() != Some(&word("--allow"))
        {
            *command =
                Command::Safeops([&[word("drain"), Arg::Placeholder("NODE")], &args[..]].concat());
        }
    }
    finding
}
