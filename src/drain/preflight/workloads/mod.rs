//! The drain's part of an audit: whether each workload can be evicted, and what that costs. Where
//! there are nodes, also whether each could be drained today, and what their loss would do. The
//! caller's rights are not judged.

mod options;

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::try_join;
use rustc_hash::FxHashSet;

use super::each_node::NodeCheck;
use super::protect_hints::ProtectHints;
use super::{Audit, Preflight};
use crate::authz::{Permission, Reviewer};
use crate::cluster::{self, Client, Gap, Known, Source};
use crate::drain::checks::declared::{self, DeclaredInput, DeclaredOutcome};
use crate::drain::checks::{CheckContext, Checked, LostNodes, Question};
use crate::drain::findings::{Unchecked, unfinished_roll};
use crate::drain::plan::Planner;
use crate::drain::snapshot::gather::manifests::ManifestObjects;
use crate::drain::snapshot::gather::{self, Targets};
use crate::drain::snapshot::record::OF_ROLL;
use crate::drain::snapshot::{Listing, Node, Pods, Service, Snapshot, Templates};
use crate::drain::view::node_findings::{NodeFindings, split_by_workload};
use crate::drain::{self, Error, ids};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, decode};
use crate::report::{Finding, NodeVerdict, Severity};
use crate::words;
pub use options::{Loss, Options, Outcome};

/// An audit that is under way.
struct Auditor<'r> {
    source: &'r Source,
    options: &'r Options,
    /// The findings on declared workloads and on the drains of nodes, which may say the same.
    joined: NodeFindings,
    protect_hints: ProtectHints,
    unchecked: Unchecked,
    outcome: Outcome,
}

pub async fn check(source: &Source, options: &Options) -> Result<Outcome, Error> {
    let namespace = options.namespace.as_deref();
    let (cluster, mut templates, server) = try_join!(
        read_cluster(source),
        async { Ok(gather::templates::read(source, namespace).await?) },
        server_for_dry_runs(source, namespace),
    )?;
    let mut auditor = Auditor {
        source,
        options,
        joined: NodeFindings::default(),
        protect_hints: ProtectHints::default(),
        unchecked: Unchecked::default(),
        outcome: Outcome::default(),
    };
    match &cluster {
        Ok(cluster) => auditor.check_with_nodes(cluster, &templates, server).await?,
        Err(gap) => auditor.check_without_nodes(gap, &mut templates).await?,
    }
    Ok(auditor.finish(templates))
}

impl Auditor<'_> {
    /// Checks the declared workloads, the drain of each node, and any loss that was asked about.
    /// `server` is where the dry runs go, if any are sent.
    async fn check_with_nodes(
        &mut self,
        cluster: &Snapshot,
        templates: &Templates,
        server: Option<&Client>,
    ) -> Result<(), Error> {
        let declared =
            self.check_declared(templates, &cluster.pods, &cluster.services, Some(cluster))?;
        // Other drainers pass these flags, so an audit takes them for granted.
        let flags = drain::options::Options {
            force: true,
            ignore_daemonsets: true,
            delete_emptydir_data: true,
            policy: self.options.policy.clone(),
            ..Default::default()
        };
        let mut nodes: Vec<Str> =
            cluster.nodes.iter().map(|node| node.metadata.name.clone()).collect();
        let planner = Planner::new(cluster, &flags, &nodes);
        let namespace = self.options.namespace.as_ref();
        if let Some(namespace) = namespace {
            nodes.retain(|node| cluster.pods.on(node).any(|pod| pod.namespace == *namespace));
        }
        let audit = Audit { namespace, declared: &declared };
        let mut preflight =
            Preflight::with_dry_runs(self.source, server, planner, &nodes, Some(audit)).await?;
        preflight.check_each_node(&nodes, &mut |check| self.add_node(check)).await?;

        // A roll concerns nodes, so an audit of one namespace leaves it out.
        if namespace.is_none() {
            let rolling =
                cluster.nodes.iter().filter(|node| node.metadata.annotations.contains(OF_ROLL));
            let rolling: Vec<&Str> = rolling.map(|node| &node.metadata.name).collect();
            self.outcome.findings.extend(unfinished_roll(&rolling));
        }
        if let Some(loss) = &self.options.lose {
            self.check_loss(&preflight, loss);
        }
        if self.source.server.is_some() && self.source.files.is_some() {
            self.note_that_nodes_ignore_changes(templates);
            self.note_uncounted_pdbs(&declared);
        }
        Ok(())
    }

    /// Checks only the declared workloads, and records what is left unchecked. `gap` says why there
    /// are no nodes, or no pods to put on them.
    async fn check_without_nodes(
        &mut self,
        gap: &Gap,
        templates: &mut Templates,
    ) -> Result<(), Error> {
        let subject = "the drain of each node (capacity, missing objects and admission)";
        if self.options.namespace.is_some() {
            // An audit of one namespace needs no right outside it, so no right is missing.
            self.unchecked.because(subject, gap.to_string(), None);
        } else {
            self.unchecked.gap(subject, gap);
        }
        if self.options.lose.is_some() {
            self.outcome.loss_unjudged = Some(gap.to_string());
        }
        let query =
            self.options.namespace.as_deref().map_or(ListOptions::all(), ListOptions::namespace);
        let (pods, services) =
            try_join!(read_pods(self.source, &query), read_services(self.source, &query))?;
        if let Err(gap @ Gap::Forbidden { .. }) = &pods {
            templates.gaps.push(gap.clone());
        }
        let declared =
            self.check_declared(templates, &pods.unwrap_or_default(), &services, None)?;
        self.note_uncounted_pdbs(&declared);
        Ok(())
    }

    /// Runs the checks that need no node, and takes their findings out of the result.
    fn check_declared(
        &mut self,
        templates: &Templates,
        running: &Pods,
        services: &Listing<Service>,
        cluster: Option<&Snapshot>,
    ) -> Result<DeclaredOutcome, cluster::Error> {
        let mut manifests = None;
        // Beside a server, the files lack objects that the cluster has.
        if let Source { files: Some(files), server: None } = self.source {
            let with_pods = workloads_on_nodes(templates, running);
            manifests = Some(ManifestObjects::read(files, &with_pods, self.options.is_openshift)?);
        }
        let manifests = manifests.as_ref();
        let mut declared =
            declared::check(DeclaredInput { templates, running, services, cluster, manifests });
        for finding in std::mem::take(&mut declared.findings) {
            if self.options.concerns(&finding) {
                self.joined.add_declared(finding);
            }
        }
        Ok(declared)
    }

    fn add_node(&mut self, check: NodeCheck<'_, '_>) {
        let NodeCheck { node, planner, plan, checked, .. } = check;
        let Checked { findings, unchecked, depends_on, .. } = checked;
        self.protect_hints.collect(planner, &plan);
        self.unchecked.append(unchecked, self.options.namespace.as_ref());
        // A finding on an object outside the namespace counts if a workload inside depends on that.
        let depended_on: Vec<&ObjectRef> = plan
            .workloads
            .iter()
            .filter_map(|workload| depends_on.get(&workload.workload_ref))
            .flatten()
            .collect();
        let mut findings: Vec<Finding> = findings
            .into_iter()
            .flat_map(|finding| split_by_workload(planner, &plan, finding))
            .collect();
        findings.retain(|finding| {
            self.options.concerns(finding)
                || finding.object.as_ref().is_some_and(|object| depended_on.contains(&object))
        });
        self.outcome.nodes.push(NodeVerdict::new(node.clone(), &findings, &self.options.policy));
        for finding in findings {
            self.joined.add_of_nodes(&plan.nodes, finding);
        }
    }

    /// Judges the loss of the nodes with each value of the label that was asked about.
    fn check_loss(&mut self, preflight: &Preflight<'_>, loss: &Loss) {
        let Preflight { planner, dry_runs, .. } = preflight;
        let label = loss.label.as_str();
        let mut by_value: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in &planner.cluster.nodes {
            if let Some(value) = node.metadata.labels.get(label)
                && loss.value.as_ref().is_none_or(|wanted| wanted == value)
            {
                by_value.entry(value).or_default().push(node);
            }
        }
        if by_value.is_empty() {
            let value = loss.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
            self.outcome.loss_unjudged = Some(format!("no node has the label {label}{value}"));
        }
        for (value, nodes) in by_value {
            let plan = planner.plan_loss(nodes, dry_runs);
            let question = Question::Loss(LostNodes { label, value });
            let mut findings = CheckContext::new(question, planner, &plan, dry_runs).run().findings;
            findings.retain(|finding| self.options.concerns(finding));
            self.outcome.findings.extend(findings);
        }
    }

    /// The drain of a node judges its pods as they are today, which says nothing of the manifests
    /// that are laid over the cluster.
    fn note_that_nodes_ignore_changes(&mut self, templates: &Templates) {
        let changed = templates.all.values().filter(|template| template.is_manifest);
        let changed: Vec<String> = changed.map(|template| template.object.key()).collect();
        if changed.is_empty() {
            return;
        }
        let names = words::list(changed);
        let reason =
            format!("the nodes were judged with today's pods, not with {names} as changed");
        if self.options.lose.is_some() {
            let message = format!("Could not judge --lose after the change: {reason}.");
            self.outcome.findings.push(Finding::new(
                ids::DRAIN_UNCHECKED,
                Severity::Unknown,
                message,
            ));
        }
        self.unchecked.because(
            "capacity, missing objects and admission after the change",
            reason,
            None,
        );
    }

    /// Records as unchecked the PDBs whose pods no template counts. It is called where no drain of
    /// a node judges them by their real pods.
    fn note_uncounted_pdbs(&mut self, declared: &DeclaredOutcome) {
        if !declared.uncounted_pdbs.is_empty() {
            let names = words::list(declared.uncounted_pdbs.iter().map(ObjectRef::key));
            let reason = format!("no template tells how many pods {names} will have");
            self.unchecked.because("every PodDisruptionBudget", reason, None);
        }
    }

    /// What the caller may not read becomes an `unknown`. All else that was not checked is listed as
    /// not run, which fails no strict audit.
    fn finish(self, templates: Templates) -> Outcome {
        let Self { joined, protect_hints, mut unchecked, mut outcome, .. } = self;
        for gap in &templates.gaps {
            unchecked.gap("every workload and its PDB", gap);
        }
        outcome.findings.splice(..0, joined.finish());
        protect_hints.add_to(&mut outcome.findings);
        outcome.findings.extend(unchecked.take_unreadable().findings());
        outcome.not_run = unchecked.findings().map(|finding| finding.message).collect();
        let pdbs = templates.pdbs.iter().map(|pdb| pdb.object());
        outcome.subjects = templates.all.into_keys().chain(pdbs).collect();
        outcome
    }
}

/// The workloads and bare pods that have a pod on a node.
fn workloads_on_nodes(templates: &Templates, pods: &Pods) -> FxHashSet<ObjectRef> {
    let scheduled = pods.all().iter().filter(|pod| !pod.node.is_empty());
    scheduled.map(|pod| templates.workload_of(pod).unwrap_or_else(|| pod.object())).collect()
}

/// The whole cluster, or why its nodes or its pods are not known.
async fn read_cluster(source: &Source) -> Result<Known<Snapshot>, Error> {
    match gather::gather(source, &Targets::Each).await {
        Ok((cluster, _)) => Ok(Ok(cluster)),
        Err(gather::Error::Unreadable(gap)) => Ok(Err(gap)),
        Err(error) => Err(error.into()),
    }
}

async fn read_pods(source: &Source, query: &ListOptions) -> Result<Known<Pods>, Error> {
    match gather::pods(source, query, &RefCell::default()).await {
        Ok(pods) => Ok(Ok(pods)),
        Err(gather::Error::Unreadable(gap)) => Ok(Err(gap)),
        Err(error) => Err(error.into()),
    }
}

/// The Services that can be read. One that is malformed is left out, as no rule depends on having all.
async fn read_services(source: &Source, query: &ListOptions) -> Result<Listing<Service>, Error> {
    let mut services = Listing::empty();
    let mut add = |json: &[u8]| {
        if let Ok(service) = decode::<Service>(json) {
            services.insert(
                service.metadata.namespace.clone(),
                service.metadata.name.clone(),
                service,
            );
        }
        Ok(())
    };
    // A gap leaves the listing empty.
    let _ = source.each_json(&Kind::SERVICE, query, &mut add).await?;
    Ok(services)
}

/// The server, if the caller may create pods. A caller who may only read sends it no dry run.
async fn server_for_dry_runs<'s>(
    source: &'s Source,
    namespace: Option<&str>,
) -> Result<Option<&'s Client>, Error> {
    let Some(server) = &source.server else { return Ok(None) };
    let mut create_pods = Permission::new("create", "", &Kind::POD.plural);
    if let Some(namespace) = namespace {
        create_pods = create_pods.within(namespace);
    }
    let answers = Reviewer::for_caller(server).ask([&create_pods]).await?;
    let is_allowed = answers.get(&create_pods).is_some_and(|decision| decision.is_allowed());
    Ok(is_allowed.then_some(server))
}
