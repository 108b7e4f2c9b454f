//! Node groups that are not scaled as their annotations ask.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::node_groups::{CannotScaleFromZero, GroupStatus, with_v1beta2};
use crate::capi::checks::discoverer::Discoverer;
use crate::capi::checks::machine_sets::unselected_sets;
use crate::capi::checks::sizes::{ignored_sizes, invalid_size, topology_replicas};
use crate::capi::ids;
use crate::capi::snapshot::inventory::{DEFAULT_API_GROUP, Inventory};
use crate::capi::snapshot::keys::{CPU_ANNOTATION, MEMORY_ANNOTATION, OPENSHIFT_CAPACITY};
use crate::capi::snapshot::scalable::{ClusterId, GroupKind, Scalable};
use crate::k8s::Str;
use crate::report::{Command, Finding, Severity};
use crate::words;

pub fn check(assessments: &Assessments<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for inventory in assessments.snapshot.inventories.values() {
        let in_api_group = || {
            assessments
                .all
                .iter()
                .filter(|assessment| assessment.inventory.api_group == inventory.api_group)
        };
        let mut discoverers: FxHashMap<_, Vec<Discoverer<'_, '_>>> = FxHashMap::default();
        // Groups that a correction will bring in, so that one cause gives one finding.
        let mut awaited = BTreeSet::new();
        for assessment in in_api_group() {
            for found in &assessment.matches {
                discoverers.entry(key(found.group)).or_default().push((assessment, &found.status));
            }
            let planned = assessment
                .correction
                .discovery
                .iter()
                .flat_map(|own| assessment.release.discover(inventory, own));
            awaited.extend(planned.map(|found| key(found.group)));
        }
        let asked: BTreeSet<&ClusterId> = in_api_group()
            .filter(|assessment| assessment.picked)
            .filter_map(|assessment| assessment.own.cluster())
            .collect();
        let all_seen =
            assessments.snapshot.gaps.is_empty() && in_api_group().all(Assessment::flags_are_known);

        let mut unmanaged: BTreeMap<&ClusterId, Vec<_>> = BTreeMap::new();
        for group in &inventory.groups {
            let discoverers = discoverers.get(&key(group)).map_or(&[][..], Vec::as_slice);
            findings.extend(faults(inventory, group, discoverers));
            let in_question = group.is_annotated()
                && (!assessments.options.is_narrowed() || asked.contains(&group.cluster));
            if in_question && all_seen && !(discoverers.is_empty() && awaited.contains(&key(group)))
            {
                let why_unmanaged = why_unmanaged(group, discoverers).map(|why| (group, why));
                why_unmanaged
                    .into_iter()
                    .for_each(|own| unmanaged.entry(&group.cluster).or_default().push(own));
            }
        }
        let served: BTreeSet<_> =
            in_api_group().filter_map(|assessment| assessment.own.cluster()).collect();
        findings.extend(unmanaged.into_iter().map(|(cluster, groups)| {
            unmanaged_groups(inventory, cluster, &groups, served.contains(cluster))
        }));
    }
    findings
}

/// Each group comes with the reason, as a suffix to its name.
fn unmanaged_groups(
    inventory: &Inventory,
    cluster: &ClusterId,
    groups: &[(&Scalable, &str)],
    has_autoscaler: bool,
) -> Finding {
    let names = words::list(groups.iter().map(|(group, why)| format!("{group}{why}")));
    let message = format!("No autoscaler here scales {names}, despite the size annotations.");
    let finding = Finding::new(ids::UNMANAGED, Severity::Warning, message)
        .on(cluster.object())
        .related(groups.iter().map(|(group, _)| group.object()));
    match has_autoscaler {
        true => finding.hint("If that is not intended, see the discovery flags and the version of this cluster's autoscaler."),
        false => finding
            .hint("One that runs elsewhere, as in the workload cluster, cannot be seen from here. If there is none:")
            .command(generate_command(inventory, cluster)),
    }
}

fn key(group: &Scalable) -> (GroupKind, &Str, &Str) {
    (group.kind, &group.meta.namespace, &group.meta.name)
}

pub fn generate_command(inventory: &Inventory, cluster: &ClusterId) -> Command {
    let command =
        Command::safeops(["capi-scope", "--generate", &cluster.name]).namespace(&cluster.namespace);
    match inventory.api_group.as_str() {
        DEFAULT_API_GROUP => command,
        custom => command.args(["--capi-group", custom]),
    }
}

/// Why nothing scales the group, as a suffix to its name, unless another finding says so.
fn why_unmanaged(group: &Scalable, discoverers: &[Discoverer<'_, '_>]) -> Option<&'static str> {
    let mut why = "";
    for (assessment, status) in discoverers {
        why = match status {
            GroupStatus::Paused => " (paused)",
            GroupStatus::FixedSize => " (min-size equals max-size, which is skipped before 1.30)",
            GroupStatus::CannotScaleFromZero(_) if assessment.own.excludes(&group.cluster) => why,
            _ if assessment.autoscaler.is_stopped() => " (its autoscaler is scaled to zero)",
            _ => return None,
        };
    }
    Some(why)
}

fn faults(
    inventory: &Inventory,
    group: &Scalable,
    discoverers: &[Discoverer<'_, '_>],
) -> Vec<Finding> {
    let picked = || discoverers.iter().filter(|(assessment, _)| assessment.picked);
    if let Err(error) = &group.bounds {
        return Vec::from_iter(
            picked().next().map(|_| invalid_size(inventory, group, error, discoverers)),
        );
    }
    let own = || picked().filter(|(assessment, _)| !assessment.own.excludes(&group.cluster));
    let finding = own().find_map(|(assessment, status)| match status {
        GroupStatus::CannotScaleFromZero(why) => {
            Some(cannot_scale_from_zero(assessment, group, why))
        }
        GroupStatus::CapacityUnknown(gap) => Some(Finding::new(
            ids::UNCHECKED,
            Severity::Unknown,
            format!("It has no replicas, and whether it can scale from zero is unknown: {gap}."),
        )),
        GroupStatus::Managed => unselected_sets(assessment, group, discoverers),
        _ => None,
    });
    let mut findings = Vec::from_iter(finding.map(|finding| finding.on(group.object())));
    findings.extend(own().next().and_then(|_| ignored_sizes(inventory, group, discoverers)));
    let resizes = |(assessment, status): &Discoverer<'_, '_>| {
        **status == GroupStatus::Managed && !assessment.autoscaler.is_stopped()
    };
    if own().any(resizes) {
        findings.extend(topology_replicas(inventory, group, discoverers));
        findings.extend(paused(inventory, group));
    }
    findings
}

/// For a group that the autoscaler goes on resizing.
fn paused(inventory: &Inventory, group: &Scalable) -> Option<Finding> {
    let cluster = inventory.clusters.get(&group.cluster).filter(|cluster| cluster.paused);
    let cause = match cluster {
        Some(_) => format!("Its Cluster, {}, is paused", group.cluster),
        None if group.paused => format!("It has the annotation {}", inventory.keys.paused),
        None => return None,
    };
    let message = format!(
        "{cause}, so Cluster API makes and deletes none of its machines. The autoscaler still resizes it: it drains nodes that stay, and waits for nodes that never come."
    );
    let finding = Finding::new(ids::PAUSED, Severity::Warning, message).on(group.object());
    Some(finding.related(cluster.map(|_| group.cluster.object())).hint(ids::PAUSED.fix))
}

fn cannot_scale_from_zero(
    assessment: &Assessment<'_>,
    group: &Scalable,
    why: &CannotScaleFromZero<'_>,
) -> Finding {
    let cause = match why {
        CannotScaleFromZero::TooOld => "scaling from zero needs autoscaler 1.25".into(),
        CannotScaleFromZero::BadAnnotation { key, value } => {
            format!("its annotation {key} is {value:?}, which is no quantity")
        }
        CannotScaleFromZero::TemplateNotUnderstood => format!(
            "it has no CPU and memory annotations, and reading a v1beta2 template needs autoscaler {}",
            assessment
                .release
                .version
                .map(|version| with_v1beta2(version).to_string())
                .unwrap_or_default()
        ),
        CannotScaleFromZero::NoCapacity => {
            "neither its annotations nor its template's status.capacity give both CPU and memory"
                .into()
        }
    };
    let message = format!(
        "It has no replicas and will never get one from autoscaler {}: {cause}.",
        assessment.key()
    );
    let finding = Finding::new(ids::NO_SCALE_FROM_ZERO, Severity::Warning, message)
        .related([assessment.autoscaler.object()]);
    if *why == CannotScaleFromZero::TooOld {
        return finding.hint("Upgrade the autoscaler, or keep one replica.");
    }
    let keys = if assessment.inventory.is_openshift() {
        OPENSHIFT_CAPACITY
    } else {
        [CPU_ANNOTATION, MEMORY_ANNOTATION]
    };
    if let Some(entry) = &group.topology {
        let [cpu, memory] = keys;
        return finding.hint(format!(
            "State what one of its machines offers, as {cpu} and {memory}. They belong in the annotations of topology entry {} in Cluster {}, or of its class in the ClusterClass.",
            entry.name, group.cluster
        ));
    }
    let resource = assessment.inventory.kind(group.kind.name()).resource();
    let annotate = Command::kubectl(["annotate", "--overwrite", &resource, &group.meta.name])
        .args([format!("{}=CORES", keys[0]), format!("{}=MEMORY", keys[1])]);
    finding
        .hint("State what one of its machines offers:")
        .command(annotate.namespace(&group.meta.namespace))
}
