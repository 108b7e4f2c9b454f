//! Chooses the correction of each autoscaler.
//!
//! A correction that changes anything also confines discovery, unless that is harmless already.
//! Where the autoscaler's own cluster is unknown, there is no correction.

use std::collections::BTreeSet;

use super::correction::Correction;
use super::workload_edits::{flag_changes, image_with_version, workload_change};
use crate::authz::{Evaluator, Grant, Need, Version};
use crate::capi::autoscaler::{
    Assessment, Compatibility, ManagementCluster, WorkloadCluster, group_by_lease,
    latest_release_for,
};
use crate::capi::snapshot::{ClusterId, Credentials, Discovery, Flag};

/// One correction for each assessment, in the same order.
pub(crate) fn plan_all(assessments: &[Assessment<'_>], evaluator: &Evaluator) -> Vec<Correction> {
    let mut corrections: Vec<Correction> = assessments.iter().map(choose_settings).collect();
    for (_, mut competitors) in group_by_lease(assessments) {
        // An autoscaler that moves to another cluster leaves this Lease anyway.
        competitors.retain(|other| corrections[other.index].new_workload_cluster.is_none());
        if competitors.len() > 1 {
            separate_leases(&competitors, &mut corrections);
        }
    }
    for (assessment, correction) in assessments.iter().zip(&mut corrections) {
        add_edits_and_grant(assessment, correction, evaluator);
    }
    corrections
}

/// The cluster that the corrected autoscaler watches. `None` if that or a setting is unknown.
fn target_cluster(assessment: &Assessment<'_>, correction: &Correction) -> Option<ClusterId> {
    if !assessment.autoscaler.settings_are_known() {
        return None;
    }
    correction.new_workload_cluster.as_ref().or(assessment.own_cluster()).cloned()
}

/// Chooses the clients, the version and the discovery flags.
fn choose_settings(assessment: &Assessment<'_>) -> Correction {
    let mut correction = Correction {
        new_workload_cluster: cluster_to_switch_to(assessment),
        ..Correction::default()
    };
    let Some(target) = target_cluster(assessment, &correction) else {
        return Correction::default();
    };
    // Without `--cloud-config`, a new `--kubeconfig` would move the management client too.
    let would_move_management = correction.new_workload_cluster.is_some()
        && !assessment.autoscaler.flags.has(Flag::CloudConfig);
    correction.manages_in_cluster = would_move_management
        || matches!(assessment.management_cluster, ManagementCluster::Wrong(_));
    correction.kubeconfig_key =
        assessment.inventory.credentials(&target).lasting_key().unwrap_or(Credentials::KEY);
    correction.kubeconfig_paths = corrected_kubeconfig_paths(assessment, &correction);
    correction.older_version = older_version(assessment, &correction);

    let confined = assessment.intended_discovery.confined_to(&target);
    if has_faulty_discovery(assessment, &confined)
        || needs_confining(assessment, &correction, &target)
    {
        correction.discovery = Some(confined);
    }
    correction
}

/// The cluster whose kubeconfig the autoscaler should mount: the one that its discovery is meant
/// for, provided that a Secret with that cluster's name would be traced back to that cluster.
fn cluster_to_switch_to(assessment: &Assessment<'_>) -> Option<ClusterId> {
    if assessment.cluster_is_named_by_user {
        return None;
    }
    let cluster = assessment.unwatched_discovery_target()?;
    let traced = WorkloadCluster::from_secret_name(
        &cluster.kubeconfig_secret(),
        assessment.autoscaler,
        assessment.inventory,
    );
    (traced.id() == Some(&cluster)).then_some(cluster)
}

/// For each flag that names no file and is not replaced anyway, where its kubeconfig really is.
fn corrected_kubeconfig_paths(
    assessment: &Assessment<'_>,
    correction: &Correction,
) -> Vec<(Flag, String)> {
    let autoscaler = assessment.autoscaler;
    let mut paths = Vec::new();
    for (flag, client) in autoscaler.kubeconfigs() {
        let key = match flag {
            Flag::Kubeconfig if correction.new_workload_cluster.is_none() => {
                correction.kubeconfig_key
            }
            Flag::CloudConfig if !correction.manages_in_cluster => Credentials::KEY,
            _ => continue,
        };
        if client.names_no_file()
            && let Some(path) = autoscaler.path_of_secret_key(flag, key)
        {
            paths.push((flag, path));
        }
    }
    paths
}

/// The release for the cluster's version, where the present one would never start there.
fn older_version(assessment: &Assessment<'_>, correction: &Correction) -> Option<Version> {
    let compatibility = match &correction.new_workload_cluster {
        Some(cluster) => assessment.compatibility_with(Some(cluster)),
        None => assessment.compatibility(),
    };
    let Compatibility::TooNew(_, Some(kubernetes)) = compatibility else { return None };
    let version = latest_release_for(kubernetes)?;
    let has_image = image_with_version(assessment.autoscaler, version).is_some();
    has_image.then_some(version)
}

/// Whether the discovery flags fail at their own job: they do not parse, have a slip, or find
/// nothing where the `confined` flags would.
fn has_faulty_discovery(assessment: &Assessment<'_>, confined: &Discovery) -> bool {
    let written = &assessment.autoscaler.discovery;
    let finds_groups = |discovery| {
        let groups = assessment.inventory.matching(discovery);
        groups.iter().any(|group| group.has_size_annotations())
    };
    !assessment.autoscaler.malformed_specs.is_empty()
        || !assessment.misspellings.is_empty()
        || !written.unlisted_namespaces().is_empty()
        || (!finds_groups(written) && finds_groups(confined))
}

/// Whether discovery reaches too far, now or once the rest of the correction is made.
fn needs_confining(
    assessment: &Assessment<'_>,
    correction: &Correction,
    target: &ClusterId,
) -> bool {
    let discovery = &assessment.autoscaler.discovery;
    let is_confined = discovery.is_confined_to(target);
    let fix_would_start_it = correction.manages_in_cluster
        || !correction.kubeconfig_paths.is_empty()
        || correction.older_version.is_some()
        || !assessment.permissions.missing.is_empty();
    // An invalid size annotation holds the autoscaler back only until someone mends it.
    let endangers_now = assessment.foreign_groups().next().is_some()
        || assessment.paused_foreign_groups().next().is_some()
        || assessment.has_invalid_group();

    let harms_known_group =
        assessment.matches_group_outside(target) && (endangers_now || fix_would_start_it);
    let may_harm_unread_group =
        fix_would_start_it && !is_confined && !assessment.inventory.is_complete();
    let would_need_cluster_role = discovery.listed_namespace().is_none()
        && (correction.manages_in_cluster || assessment.permissions.lacks_any_for("management"));
    let moves_unconfined = correction.new_workload_cluster.is_some() && !is_confined;
    harms_known_group || may_harm_unread_group || would_need_cluster_role || moves_unconfined
}

/// The first of the autoscalers on one Lease keeps it. Each later one gets a Lease of its own, if
/// no earlier one has any of its node groups.
fn separate_leases(competitors: &[&Assessment<'_>], corrections: &mut [Correction]) {
    let mut claimed = BTreeSet::new();
    for (position, assessment) in competitors.iter().enumerate() {
        let Some(cluster) = assessment.own_cluster() else { continue };
        let confined = assessment.intended_discovery.confined_to(cluster);
        let groups: BTreeSet<String> = assessment
            .inventory
            .matching(&confined)
            .into_iter()
            .filter(|group| group.has_size_annotations())
            .map(|group| group.id())
            .collect();
        if position > 0 && assessment.inventory.is_complete() && claimed.is_disjoint(&groups) {
            let correction = &mut corrections[assessment.index];
            correction.lease = Some(assessment.name().replace('/', "-"));
            if !assessment.is_harmless() {
                correction.discovery = Some(confined);
            }
        }
        claimed.extend(groups);
    }
}

/// Works out the edits for the chosen settings, and the grant that the corrected autoscaler needs.
fn add_edits_and_grant(
    assessment: &Assessment<'_>,
    correction: &mut Correction,
    evaluator: &Evaluator,
) {
    let Some(target) = target_cluster(assessment, correction) else { return };
    let autoscaler = assessment.autoscaler;
    let discovery = correction.discovery.as_ref().unwrap_or(&autoscaler.discovery);
    // A pod whose Secret is yet to be copied does not start, and the old pod goes on running.
    let awaits_secret =
        correction.new_workload_cluster.is_some() && target.namespace != *autoscaler.namespace();
    correction.makes_harmless =
        discovery.is_confined_to(&target) && !awaits_secret && !autoscaler.workload.holds_rollout;
    correction.flag_changes = flag_changes(autoscaler, correction);
    correction.change = workload_change(autoscaler, correction);
    correction.missing_permissions = missing_once_corrected(assessment, correction, evaluator);

    // A grant must not arrive ahead of a change that is left to the user.
    let is_left_to_user = correction.changes_workload() && correction.change.is_none();
    if !is_left_to_user {
        let permissions = correction.missing_permissions.iter().map(|need| &need.permission);
        let grant = Grant::new(&autoscaler.subject(), permissions, autoscaler.name());
        correction.grant = grant.map(|grant| grant.fixes()).unwrap_or_default();
    }
}

/// The permissions that the service account would lack under the corrected settings.
fn missing_once_corrected(
    assessment: &Assessment<'_>,
    correction: &Correction,
    evaluator: &Evaluator,
) -> Vec<Need> {
    if !correction.changes_workload() {
        return assessment.permissions.missing.clone();
    }
    let autoscaler = assessment.autoscaler;
    let new_status = correction.status_config_map();
    let mut usage = assessment.account_usage();
    if let Some(version) = correction.older_version {
        usage = usage.with_version(version);
    }
    if usage.management.is_some() || correction.manages_in_cluster {
        usage.management = Some(correction.discovery.as_ref().unwrap_or(&autoscaler.discovery));
    }
    if correction.new_workload_cluster.is_some() {
        usage.workload = None;
    }
    if let Some(objects) = &mut usage.workload
        && correction.lease.is_some()
    {
        objects.lease = correction.lease.as_deref();
        if objects.status_config_map.is_some() {
            objects.status_config_map = new_status.as_deref();
        }
    }
    usage.check(evaluator, &autoscaler.subject()).missing
}
