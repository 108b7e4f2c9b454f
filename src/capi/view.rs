//! Makes the report: its first line, a tree of each autoscaler's node groups, and the JSON keys.

use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

use super::autoscaler::{
    Assessment, GroupStatus, ManagementCluster, MatchedGroup, WorkloadCluster,
};
use super::checks::CheckContext;
use super::ids;
use super::snapshot::{Presence, Scalable};
use crate::report::{Block, Cell, Conclusion, Finding, PlainDetail, Report, Severity, Tone, Tree};
use crate::words;

/// With more autoscalers than this, only those with a finding are drawn.
const MAX_TREES: usize = 20;

pub(crate) fn report(context: &CheckContext<'_>, findings: Vec<Finding>) -> Report {
    let Conclusion { ok, failed } = conclusion(context, &findings);
    let mut report = Report::new("capi-scope", &ok, failed);
    report.subjects = context.selected().map(|assessment| assessment.autoscaler.object()).collect();
    if report.subjects.is_empty() && context.snapshot.workload_gaps.is_empty() {
        report.not_applicable = Some(ok);
    }
    let detail = PlainDetail { body: body(context, &findings), json: json_keys(context) };
    report.findings = findings;
    report.with_detail(detail)
}

/// The report's first line, for a check that passes and for one that fails.
fn conclusion(context: &CheckContext<'_>, findings: &[Finding]) -> Conclusion {
    let total = context.selected().count();
    if total == 0 {
        let sentence = explain_absence(context);
        return Conclusion { ok: sentence.clone(), failed: sentence };
    }
    let has = |severity| findings.iter().any(|finding| finding.severity == severity);
    let autoscalers = words::count(total, "autoscaler");
    let ok = if has(Severity::Unknown) {
        format!("Unknown: {autoscalers} found, and not everything could be checked.")
    } else if has(Severity::Warning) {
        format!("Checked {autoscalers}: something needs attention.")
    } else if total == 1 {
        "The autoscaler keeps to its own cluster.".into()
    } else {
        format!("All {autoscalers} keep to their own clusters.")
    };
    let deletes_machines = findings
        .iter()
        .any(|finding| finding.id == ids::FOREIGN_GROUPS && finding.severity == Severity::Error);
    let failed = if deletes_machines {
        "An autoscaler can delete the machines of another cluster.".into()
    } else if has(Severity::Error) {
        "Autoscaling will not work as it is set up.".into()
    } else {
        ok.clone()
    };
    Conclusion { ok, failed }
}

/// The first line of a report that has no autoscaler.
fn explain_absence(context: &CheckContext<'_>) -> String {
    let snapshot = context.snapshot;
    if !snapshot.workload_gaps.is_empty() {
        return "Unknown: no Cluster API autoscaler is among the workloads that could be read."
            .into();
    }
    let place = match &context.options.namespace {
        Some(namespace) => format!("namespace {namespace}"),
        None if snapshot.is_offline => "the input".into(),
        None => "this cluster".into(),
    };
    if snapshot.inventories.values().all(|inventory| inventory.presence == Presence::NotServed) {
        format!("Cluster API is not installed, and {place} has no Cluster API autoscaler.")
    } else {
        format!("There is no Cluster API autoscaler in {place}.")
    }
}

/// The text between the first line and the findings.
fn body(context: &CheckContext<'_>, findings: &[Finding]) -> Vec<Block> {
    let total = context.selected().count();
    let objects_with_findings: FxHashSet<_> = findings
        .iter()
        .filter(|finding| finding.severity != Severity::Info)
        .filter_map(|finding| finding.object.as_ref())
        .collect();
    let mut blocks = Vec::new();
    for assessment in context.selected() {
        if total <= MAX_TREES || objects_with_findings.contains(&assessment.autoscaler.object()) {
            blocks.push(Block::Tree(autoscaler_tree(assessment)));
        }
    }
    if blocks.len() < total {
        let rest = words::count(total - blocks.len(), "autoscaler");
        blocks
            .push(Block::Paragraph(format!("Not drawn: {rest}. Give a name to see one's reach.")));
    }
    if context.snapshot.is_offline && total > 0 {
        let note = "The roles and bindings in the input were taken as complete.";
        blocks.push(Block::Paragraph(note.into()));
    }
    blocks
}

/// The keys that `capi-scope` adds to the JSON report. Each maps autoscalers' names to values.
fn json_keys(context: &CheckContext<'_>) -> Map<String, Value> {
    let mut autoscalers = Map::new();
    let mut workload_clusters = Map::new();
    let mut helm_values = Map::new();
    for assessment in context.selected() {
        autoscalers.insert(assessment.name(), autoscaler_json(assessment));
        let cluster = assessment.own_cluster().map(ToString::to_string);
        workload_clusters.insert(assessment.name(), cluster.into());
        if let Some(helm) = context.corrections.helm_values(assessment) {
            helm_values.insert(assessment.name(), helm.values.into());
        }
    }
    let mut keys = Map::new();
    keys.insert("autoscalers".into(), autoscalers.into());
    keys.insert("workloadClusters".into(), workload_clusters.into());
    keys.insert("helmValues".into(), helm_values.into());
    keys
}

/// One entry of the key `autoscalers`, in which null stands for unknown.
fn autoscaler_json(assessment: &Assessment<'_>) -> Value {
    let mut entry =
        json!({"nodeGroups": null, "foreign": null, "listScope": null, "rbacSufficient": null});
    if let Some(mut groups) = assessment.node_groups() {
        entry["nodeGroups"] = sorted_ids(&groups).into();
        let cluster_is_known = !matches!(assessment.workload_cluster, WorkloadCluster::Unknown(_));
        if cluster_is_known || groups.is_empty() {
            groups.retain(|group| assessment.is_foreign(group));
            entry["foreign"] = sorted_ids(&groups).into();
        }
    }
    if assessment.autoscaler.settings_are_known() {
        let namespace = assessment.autoscaler.discovery.listed_namespace();
        entry["listScope"] = namespace.map_or("cluster", |namespace| namespace.as_str()).into();
        entry["rbacSufficient"] = assessment.permissions.is_sufficient().into();
    }
    entry
}

fn sorted_ids(groups: &[&Scalable]) -> Vec<String> {
    let mut ids: Vec<String> = groups.iter().map(|group| group.id()).collect();
    ids.sort();
    ids
}

/// An autoscaler, with a branch for each cluster in which it matches annotated groups.
fn autoscaler_tree(assessment: &Assessment<'_>) -> Tree {
    let label = vec![
        Tone::Plain.cell(assessment.autoscaler.object().to_string()),
        Tone::Dim.cell(describe_settings(assessment)),
        Tone::Bad.cell(describe_failure(assessment)),
    ];
    let annotated: Vec<&MatchedGroup<'_>> =
        assessment.matches.iter().filter(|matched| matched.group.has_size_annotations()).collect();
    let mut children: Vec<Tree> = annotated
        .chunk_by(|left, right| left.group.cluster == right.group.cluster)
        .map(|matches| cluster_tree(assessment, matches))
        .collect();
    if children.is_empty() {
        let text = match assessment.node_groups() {
            Some(_) => "no node groups",
            None => "node groups unknown",
        };
        children.push(Tree { label: vec![Tone::Dim.cell(text)], children: Vec::new() });
    }
    Tree { label, children }
}

/// `(v1.32.3, watches cluster a/b, lists namespace a)`, as far as those are known.
fn describe_settings(assessment: &Assessment<'_>) -> String {
    let mut facts = Vec::new();
    if let Some(version) = assessment.version.number {
        facts.push(format!("v{version}"));
    }
    if assessment.autoscaler.settings_are_known() {
        facts.push(format!("watches {}", assessment.workload_cluster));
        facts.push(match assessment.autoscaler.discovery.listed_namespace() {
            Some(namespace) => format!("lists namespace {namespace}"),
            None => "lists all namespaces".into(),
        });
    }
    if assessment.management_cluster == ManagementCluster::AssumedHere {
        facts.push("its management kubeconfig is taken to lead here".into());
    }
    if facts.is_empty() { String::new() } else { format!("({})", facts.join(", ")) }
}

/// Why the autoscaler scales nothing at all. Empty if it works.
fn describe_failure(assessment: &Assessment<'_>) -> &'static str {
    if assessment.autoscaler.is_scaled_to_zero() {
        "scaled to zero"
    } else if assessment.exits_on_start() {
        "exits on start"
    } else if assessment.is_too_new() {
        "never starts"
    } else if assessment.has_invalid_group() {
        "drops all node groups"
    } else {
        ""
    }
}

/// The branch for the matched groups of one cluster.
fn cluster_tree(assessment: &Assessment<'_>, matches: &[&MatchedGroup<'_>]) -> Tree {
    let cluster = &matches[0].group.cluster;
    let ownership = match &assessment.workload_cluster {
        WorkloadCluster::Unknown(_) => Tone::Caution.cell("own or foreign"),
        watched if watched.differs_from(cluster) => Tone::Bad.cell("FOREIGN"),
        _ => Tone::Good.cell("own"),
    };
    let children = matches.iter().map(|matched| group_leaf(matched, &ownership)).collect();
    Tree { label: vec![Tone::Plain.cell(format!("Cluster {cluster}"))], children }
}

fn group_leaf(MatchedGroup { group, status }: &MatchedGroup<'_>, ownership: &Cell) -> Tree {
    let replicas = match group.replicas {
        Some(count) => words::count(count as usize, "replica"),
        None => "replicas unset".into(),
    };
    let size = match &group.bounds {
        Ok(bounds) => format!("({replicas}, min {}, max {})", bounds.min, bounds.max),
        Err(_) => format!("({replicas})"),
    };
    let remark = match status {
        GroupStatus::Managed | GroupStatus::NotAnnotated => "",
        GroupStatus::CapacityUnknown(_) => "[may not scale from zero]",
        GroupStatus::Invalid => "[invalid bounds]",
        GroupStatus::FixedSize => "[skipped: min equals max]",
        GroupStatus::Paused => "[skipped: paused]",
        GroupStatus::CannotScaleFromZero(_) => "[skipped: cannot scale from zero]",
    };
    let label = vec![
        Tone::Plain.cell(group.to_string()),
        Tone::Dim.cell(size),
        ownership.clone(),
        Tone::Caution.cell(remark),
    ];
    Tree { label, children: Vec::new() }
}
