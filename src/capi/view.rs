//! The verdict, the tree of each autoscaler's reach, and the JSON keys.

use serde_json::{Map, Value, json};

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::{ManagementCluster, WorkloadCluster};
use crate::capi::autoscaler::compatibility::Compatibility;
use crate::capi::autoscaler::node_groups::{GroupStatus, Match};
use crate::capi::fixes::helm_values::Values;
use crate::capi::snapshot::inventory::Presence;
use crate::capi::snapshot::scalable::Scalable;
use crate::report::{Block, Cell, Finding, PlainDetail, Report, Severity, Tone, Tree};
use crate::words;

/// With more autoscalers than this, only those with a finding are drawn.
const MOST_TREES: usize = 20;

pub fn report(assessments: &Assessments<'_>, findings: Vec<Finding>) -> Report {
    let (ok, failed) = verdicts(assessments, &findings);
    let mut report = Report::new("capi-scope", ok, failed);

    let total = assessments.picked().count();
    let serious = findings.iter().filter(|finding| finding.severity != Severity::Info);
    let with_findings: rustc_hash::FxHashSet<_> =
        serious.filter_map(|own| own.object.as_ref()).collect();
    let drawn = assessments.picked().filter(|assessment| {
        total <= MOST_TREES || with_findings.contains(&assessment.autoscaler.object())
    });
    let mut detail = PlainDetail::default();
    detail.body.extend(drawn.map(|assessment| Block::Tree(tree(assessment))));
    if detail.body.len() < total {
        let rest = words::count(total - detail.body.len(), "autoscaler");
        detail
            .body
            .push(Block::Paragraph(format!("Not drawn: {rest}. Give a name to see one's reach.")));
    }
    if assessments.snapshot.offline && total > 0 {
        detail.body.push(Block::Paragraph(
            "The roles and bindings in the input were taken as complete.".into(),
        ));
    }

    let by_key = |value: &dyn Fn(&Assessment<'_>) -> Option<Value>| -> Value {
        let entries = assessments
            .picked()
            .filter_map(|assessment| Some((assessment.key(), value(assessment)?)));
        entries.collect::<Map<_, _>>().into()
    };
    detail.json.insert("autoscalers".into(), by_key(&|assessment| Some(summary(assessment))));
    let cluster = |assessment: &Assessment<'_>| {
        Some(json!(assessment.own.cluster().map(ToString::to_string)))
    };
    detail.json.insert("workloadClusters".into(), by_key(&cluster));
    let helm = assessments.picked().filter_map(|assessment| {
        Some((assessment.key(), Values::of(assessments, assessment)?.values.into()))
    });
    detail.json.insert("helmValues".into(), helm.collect::<Map<_, _>>().into());
    report.subjects = assessments.picked().map(|it| it.autoscaler.object()).collect();
    let is_absent = total == 0 && assessments.snapshot.gaps.is_empty();
    report.not_applicable = is_absent.then(|| report.verdict.ok.clone());
    report.findings = findings;
    report.with_detail(detail)
}

fn verdicts(assessments: &Assessments<'_>, findings: &[Finding]) -> (String, String) {
    let snapshot = assessments.snapshot;
    let has = |severity| findings.iter().any(|finding| finding.severity == severity);
    let total = assessments.picked().count();
    if total == 0 {
        let absent = snapshot.inventories.values().all(|own| own.presence == Presence::NotServed);
        let place = match &assessments.options.namespace {
            Some(namespace) => format!("namespace {namespace}"),
            None if snapshot.offline => "the input".into(),
            None => "this cluster".into(),
        };
        let verdict = if !snapshot.gaps.is_empty() {
            "Unknown: no Cluster API autoscaler is among the workloads that could be read.".into()
        } else if absent {
            format!("Cluster API is not installed, and {place} has no Cluster API autoscaler.")
        } else {
            format!("There is no Cluster API autoscaler in {place}.")
        };
        return (verdict.clone(), verdict);
    }
    let checked = words::count(total, "autoscaler");
    let ok = if has(Severity::Unknown) {
        format!("Unknown: {checked} found, and not everything could be checked.")
    } else if has(Severity::Warning) {
        format!("Checked {checked}: something needs attention.")
    } else if total == 1 {
        "The autoscaler keeps to its own cluster.".into()
    } else {
        format!("All {checked} keep to their own clusters.")
    };
    let endangers =
        |own: &Finding| own.id == super::ids::FOREIGN_GROUPS && own.severity == Severity::Error;
    let failed = if findings.iter().any(endangers) {
        "An autoscaler can delete the machines of another cluster.".into()
    } else if has(Severity::Error) {
        "Autoscaling will not work as it is set up.".into()
    } else {
        ok.clone()
    };
    (ok, failed)
}

/// Null stands for unknown.
fn summary(assessment: &Assessment<'_>) -> Value {
    let ids = |groups: Vec<&Scalable>| {
        let mut ids: Vec<String> = groups.into_iter().map(Scalable::id).collect();
        ids.sort();
        ids
    };
    let groups = assessment.node_groups();
    let foreign = groups
        .clone()
        .filter(|all| all.is_empty() || !matches!(assessment.own, WorkloadCluster::Unknown(_)));
    let foreign = foreign.map(|mut groups| {
        groups.retain(|group| assessment.own.excludes(&group.cluster));
        groups
    });
    let listed = assessment.autoscaler.discovery.listed().map_or("cluster", |namespace| namespace);
    json!({
        "nodeGroups": groups.map(ids),
        "foreign": foreign.map(ids),
        "listScope": assessment.flags_are_known().then_some(listed),
        "rbacSufficient": assessment.permissions.are_sufficient().filter(|_| assessment.flags_are_known()),
    })
}

fn leaf(label: impl Into<Vec<Cell>>) -> Tree {
    Tree { label: label.into(), children: Vec::new() }
}

fn tree(assessment: &Assessment<'_>) -> Tree {
    let autoscaler = assessment.autoscaler;
    let mut facts: Vec<String> =
        assessment.release.version.iter().map(|own| format!("v{own}")).collect();
    if assessment.flags_are_known() {
        facts.push(format!("watches {}", assessment.own));
        facts.push(match autoscaler.discovery.listed() {
            Some(namespace) => format!("lists namespace {namespace}"),
            None => "lists all namespaces".into(),
        });
    }
    if assessment.management == ManagementCluster::AssumedHere {
        facts.push("its management kubeconfig is taken to lead here".into());
    }
    let state = if autoscaler.is_stopped() {
        "scaled to zero"
    } else if assessment.exits() {
        "exits on start"
    } else if matches!(assessment.compatibility(), Compatibility::TooNew(..)) {
        "never starts"
    } else if assessment.has_invalid_group() {
        "drops all node groups"
    } else {
        ""
    };
    let label = vec![
        Tone::Plain.cell(autoscaler.object().to_string()),
        Tone::Dim.cell(if facts.is_empty() {
            String::new()
        } else {
            format!("({})", facts.join(", "))
        }),
        Tone::Bad.cell(state),
    ];

    let shown: Vec<&Match<'_>> =
        assessment.matches.iter().filter(|own| own.group.is_annotated()).collect();
    let clusters = shown.chunk_by(|a, b| a.group.cluster == b.group.cluster).map(|matches| {
        let cluster = &matches[0].group.cluster;
        let mark = match &assessment.own {
            WorkloadCluster::Unknown(_) => Tone::Caution.cell("own or foreign"),
            own if own.excludes(cluster) => Tone::Bad.cell("FOREIGN"),
            _ => Tone::Good.cell("own"),
        };
        let children = matches.iter().map(|found| group_line(found, &mark)).collect();
        Tree { label: vec![Tone::Plain.cell(format!("Cluster {cluster}"))], children }
    });
    let mut children: Vec<Tree> = clusters.collect();
    if children.is_empty() {
        let known = assessment.node_groups().is_some();
        children.push(leaf([Tone::Dim.cell(if known {
            "no node groups"
        } else {
            "node groups unknown"
        })]));
    }
    Tree { label, children }
}

fn group_line(Match { group, status }: &Match<'_>, mark: &Cell) -> Tree {
    let replicas =
        group.replicas.map_or("replicas unset".into(), |own| words::count(own as usize, "replica"));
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
    leaf([
        Tone::Plain.cell(group.to_string()),
        Tone::Dim.cell(size),
        mark.clone(),
        Tone::Caution.cell(remark),
    ])
}
