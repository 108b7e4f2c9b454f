//! Chooses one correction for each autoscaler, which all of its findings share.
//!
//! Whatever keeps an autoscaler from running may be all that protects another cluster. So a correction
//! that changes anything also confines discovery, unless that is harmless already, and where the
//! autoscaler's own cluster is unknown there is no correction.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{Evaluator, Grant, Version};
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::{ManagementCluster, WorkloadCluster, only};
use crate::capi::autoscaler::compatibility::{Compatibility, release_for};
use crate::capi::autoscaler::node_groups::Release;
use crate::capi::autoscaler::permissions::{OwnObjects, Usage};
use crate::capi::fixes::workload_edits::{
    Correction, can_swap_secret, change, image_of, kubeconfig_in, secret_of, unused_volume_name,
};
use crate::capi::snapshot::cluster::Credentials;
use crate::capi::snapshot::installation::Flag;
use crate::capi::snapshot::scalable::ClusterId;

pub fn make_all(all: &mut [Assessment<'_>], evaluator: &Evaluator) {
    for assessment in all.iter_mut() {
        assessment.correction = choose_scope(assessment);
    }
    separate_leases(all);
    for assessment in all {
        let correction = std::mem::take(&mut assessment.correction);
        assessment.correction = complete(assessment, correction, evaluator);
    }
}

/// Decides the clients and the scope.
fn choose_scope(assessment: &Assessment<'_>) -> Correction {
    let new_kubeconfig = intended_cluster(assessment);
    let Some(target) = new_kubeconfig
        .as_ref()
        .or(assessment.own.cluster())
        .filter(|_| assessment.flags_are_known())
    else {
        return Correction::default();
    };
    let (autoscaler, written) = (assessment.autoscaler, &assessment.autoscaler.discovery);
    let confined = assessment.meant.confined_to(target);
    let shares_client = autoscaler.flags.get(Flag::CloudConfig).is_none();
    let in_pod_management = matches!(assessment.management, ManagementCluster::Wrong(_))
        || (new_kubeconfig.is_some() && shares_client);

    let paths = mounted_paths(assessment, target, new_kubeconfig.is_some(), in_pod_management);
    let release = older_release(assessment, target, new_kubeconfig.is_some());

    let has_groups =
        |discovery| assessment.inventory.matching(discovery).iter().any(|own| own.is_annotated());
    let matches_foreign = (assessment.matches.iter())
        .any(|found| found.group.is_annotated() && found.group.cluster != *target);
    let endangers = assessment.foreign().chain(assessment.paused_foreign()).next().is_some()
        || assessment.has_invalid_group();
    let would_start = in_pod_management
        || !paths.is_empty()
        || release.is_some()
        || !assessment.permissions.missing.is_empty();
    let lists_everywhere = written.listed().is_none();
    let rescope = !autoscaler.malformed.is_empty()
        || !assessment.misspellings.is_empty()
        || !assessment.unlisted_namespaces().is_empty()
        || (matches_foreign && (endangers || would_start))
        || (would_start && !assessment.inventory.is_complete() && !written.is_confined_to(target))
        || (lists_everywhere && (in_pod_management || assessment.permissions.lack("management")))
        || (new_kubeconfig.is_some() && !written.is_confined_to(target))
        || (!has_groups(written) && has_groups(&confined));
    Correction {
        discovery: rescope.then_some(confined),
        kubeconfig_key: kubeconfig_key(assessment, target),
        new_kubeconfig,
        paths,
        release,
        in_pod_management,
        ..Correction::default()
    }
}

fn kubeconfig_key(assessment: &Assessment<'_>, cluster: &ClusterId) -> &'static str {
    assessment.inventory.credentials(cluster).lasting_key().unwrap_or(Credentials::KEY)
}

/// For each flag that names no file and is not replaced anyway, where the kubeconfig really is.
fn mounted_paths(
    assessment: &Assessment<'_>,
    target: &ClusterId,
    replaces_workload: bool,
    replaces_management: bool,
) -> Vec<(Flag, String)> {
    let autoscaler = assessment.autoscaler;
    let path = |(flag, _)| {
        let (is_replaced, key) = match flag {
            Flag::Kubeconfig => (replaces_workload, kubeconfig_key(assessment, target)),
            _ => (replaces_management, Credentials::KEY),
        };
        Some((flag, autoscaler.path_of_key(flag, key).filter(|_| !is_replaced)?))
    };
    autoscaler.kubeconfigs().filter(|(_, client)| client.names_no_file()).filter_map(path).collect()
}

/// The release for the cluster's version, where its own would never start there.
fn older_release(
    assessment: &Assessment<'_>,
    target: &ClusterId,
    is_new_cluster: bool,
) -> Option<Version> {
    let compatibility = match is_new_cluster {
        true => assessment.compatibility_with(Some(target)),
        false => assessment.compatibility(),
    };
    let Compatibility::TooNew(_, Some(kubernetes)) = compatibility else { return None };
    release_for(kubernetes).filter(|release| image_of(assessment.autoscaler, *release).is_some())
}

/// The cluster that discovery is evidently meant for, where the workload client reaches another.
pub fn named_elsewhere(assessment: &Assessment<'_>) -> Option<ClusterId> {
    let discovery = &assessment.autoscaler.discovery;
    let mut clusters: Vec<ClusterId> = match discovery.named_cluster() {
        Some(name) => assessment.inventory.clusters_named(name),
        None if assessment.own == WorkloadCluster::Host => {
            assessment.managed().map(|own| own.cluster.clone()).collect()
        }
        None => return None,
    };
    clusters.dedup();
    clusters.retain(|cluster| discovery.listed().is_none_or(|own| *own == cluster.namespace));
    if !assessment.flags_are_known()
        || !clusters.iter().all(|cluster| assessment.own.excludes(cluster))
    {
        return None;
    }
    let local = clusters.iter().find(|own| own.namespace == *assessment.autoscaler.namespace());
    local.filter(|_| discovery.named_cluster().is_some()).or(only(&clusters)).cloned()
}

/// The same, provided that a Secret of that cluster's name would be taken for that cluster's.
fn intended_cluster(assessment: &Assessment<'_>) -> Option<ClusterId> {
    named_elsewhere(assessment).filter(|cluster| {
        let place = WorkloadCluster::of_secret(
            &secret_of(cluster),
            assessment.autoscaler,
            assessment.inventory,
        );
        !assessment.is_named_by_user && place.cluster() == Some(cluster)
    })
}

/// Of the autoscalers on one Lease, those whose node groups are no other's get their own.
fn separate_leases(all: &mut [Assessment<'_>]) {
    let mut holders: BTreeMap<_, Vec<&mut Assessment<'_>>> = BTreeMap::new();
    for assessment in
        all.iter_mut().filter(|assessment| assessment.correction.new_kubeconfig.is_none())
    {
        if let Some(lease) = assessment.lease_id() {
            holders.entry(lease).or_default().push(assessment);
        }
    }
    for holders in holders.into_values().filter(|holders| holders.len() > 1) {
        let mut claimed = BTreeSet::new();
        for (position, assessment) in holders.into_iter().enumerate() {
            let Some(own) = assessment.own.cluster() else { continue };
            let confined = assessment.meant.confined_to(own);
            let groups = assessment.inventory.matching(&confined).into_iter();
            let groups: BTreeSet<_> =
                groups.filter(|own| own.is_annotated()).map(|own| own.id()).collect();
            if position > 0 && assessment.inventory.is_complete() && claimed.is_disjoint(&groups) {
                assessment.correction.lease = Some(assessment.key().replace('/', "-"));
                if !assessment.is_harmless() {
                    assessment.correction.discovery = Some(confined);
                }
            }
            claimed.extend(groups);
        }
    }
}

/// Works out the edits, and the permissions that the corrected autoscaler would lack.
fn complete(
    assessment: &Assessment<'_>,
    mut correction: Correction,
    evaluator: &Evaluator,
) -> Correction {
    let autoscaler = assessment.autoscaler;
    let Some(target) = correction
        .new_kubeconfig
        .as_ref()
        .or(assessment.own.cluster())
        .filter(|_| assessment.flags_are_known())
    else {
        return correction;
    };
    let discovery = correction.discovery.as_ref().unwrap_or(&autoscaler.discovery);
    // A pod whose Secret is yet to be copied does not start, and the old one goes on running.
    let awaits_secret =
        correction.new_kubeconfig.is_some() && target.namespace != *autoscaler.namespace();
    correction.makes_harmless =
        discovery.is_confined_to(target) && !awaits_secret && !autoscaler.workload.holds_rollout;

    let status = correction.lease.as_ref().map(|lease| format!("{lease}-status"));
    correction.flags.extend(correction.discovery.iter().map(|own| (Flag::Discovery, own.flags())));
    if correction.new_kubeconfig.is_some()
        && !can_swap_secret(autoscaler, correction.kubeconfig_key)
    {
        correction.flags.push(
            Flag::Kubeconfig
                .set(&kubeconfig_in(&unused_volume_name(autoscaler), correction.kubeconfig_key)),
        );
    }
    correction.flags.extend(correction.paths.iter().map(|(flag, path)| flag.set(path)));
    if correction.in_pod_management {
        correction.flags.extend([(Flag::CloudConfig, Vec::new()), Flag::Authoritative.on()]);
    }
    correction.flags.extend(correction.lease.iter().map(|lease| Flag::LeaseName.set(lease)));
    correction.flags.extend(status.iter().map(|status| Flag::StatusName.set(status)));
    correction.change = change(autoscaler, &correction);

    let now = assessment.usage();
    let own_objects = OwnObjects {
        namespace: autoscaler.own_namespace(),
        lease: correction.lease.as_deref().or(autoscaler.lease()),
        status: autoscaler.status_config_map().map(|old| status.as_deref().unwrap_or(old)),
    };
    let after = Usage {
        release: Release { version: correction.release.or(now.release.version), ..now.release },
        management: (now.management.is_some() || correction.in_pod_management).then_some(discovery),
        workload: (now.workload.is_some() && correction.new_kubeconfig.is_none())
            .then_some(own_objects),
        ..now
    };
    let subject = autoscaler.subject();
    let unchanged = correction.flags.is_empty()
        && correction.new_kubeconfig.is_none()
        && correction.release.is_none();
    correction.missing = match unchanged {
        true => assessment.permissions.missing.clone(),
        false => after.permissions(evaluator, &subject).missing,
    };
    if unchanged || correction.change.is_some() {
        let permissions = correction.missing.iter().map(|need| &need.permission);
        let grant = Grant::new(&subject, permissions, autoscaler.name());
        correction.grant = grant.map(|grant| grant.fixes()).unwrap_or_default();
    }
    correction
}
