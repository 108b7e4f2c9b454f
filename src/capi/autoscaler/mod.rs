//! All autoscalers together, and the fixes that depend on more than one.

pub mod assessment;
pub mod clients;
pub mod compatibility;
pub mod node_groups;
pub mod permissions;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::{WorkloadCluster, only};
use crate::capi::error::Error;
use crate::capi::fixes::plan as correct;
use crate::capi::options::Options;
use crate::capi::snapshot::Snapshot;
use crate::capi::snapshot::scalable::ClusterId;
use crate::report::Fix;

pub struct Assessments<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a Options,
    pub all: Vec<Assessment<'a>>,
    /// Positions in `all`, by the namespace and name of a service account.
    accounts: FxHashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Assessments<'a> {
    pub fn new(snapshot: &'a Snapshot, options: &'a Options) -> Result<Self, Error> {
        let hosts: BTreeMap<_, _> = (snapshot.inventories.iter())
            .map(|(api_group, inventory)| {
                (api_group, WorkloadCluster::of_host(&snapshot.nodes, inventory))
            })
            .collect();
        let mut all: Vec<Assessment<'a>> = (snapshot.autoscalers.iter())
            .map(|autoscaler| {
                Assessment::new(snapshot, options, autoscaler, &hosts[&autoscaler.api_group])
            })
            .collect();
        if let Some(name) = &options.name
            && snapshot.gaps.is_empty()
            && !all.iter().any(|assessment| assessment.picked)
        {
            let found = all.iter().map(Assessment::key).collect();
            return Err(Error::NoSuchAutoscaler { name: name.clone(), found });
        }
        if let Some(cluster) = &options.workload_cluster {
            name_workload(&mut all, cluster)?;
        }
        correct::make_all(&mut all, &snapshot.evaluator);

        let mut accounts: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (position, assessment) in all.iter().enumerate() {
            accounts.entry(assessment.account()).or_default().push(position);
        }
        Ok(Self { snapshot, options, all, accounts })
    }

    pub fn picked(&self) -> impl Iterator<Item = &Assessment<'a>> {
        self.all.iter().filter(|assessment| assessment.picked)
    }

    /// The fixes of an autoscaler: its corrected workload, then its grant. The grant also reaches
    /// whatever shares the service account, so it comes with their corrections, or not at all.
    pub fn fixes(&self, assessment: &Assessment<'a>) -> Vec<Fix> {
        let mut fixes: Vec<Fix> =
            assessment.correction.change.iter().cloned().map(Fix::Change).collect();
        if !assessment.correction.grant.is_empty()
            && let Ok(required) = prerequisites(self.sharing_account(assessment))
        {
            fixes.extend(
                required.into_iter().filter(|fix| !fixes.contains(fix)).collect::<Vec<_>>(),
            );
            fixes.extend(assessment.correction.grant.iter().cloned());
        }
        fixes
    }

    /// The autoscalers that use this one's service account, itself included.
    pub fn sharing_account(
        &self,
        assessment: &Assessment<'a>,
    ) -> impl Iterator<Item = &Assessment<'a>> {
        let positions = self.accounts.get(&assessment.account()).into_iter().flatten();
        let all = positions.map(|&position| &self.all[position]);
        all.filter(move |other| other.uses_account() || other.correction.in_pod_management)
    }
}

/// The corrections that must go ahead of a fix that would set these autoscalers going. The error
/// is one that cannot be made safe.
pub fn prerequisites<'c, 'a: 'c>(
    all: impl IntoIterator<Item = &'c Assessment<'a>>,
) -> Result<Vec<Fix>, &'c Assessment<'a>> {
    let mut fixes = Vec::new();
    for assessment in all.into_iter().filter(|assessment| !assessment.is_harmless()) {
        let change =
            assessment.correction.change.clone().filter(|_| assessment.correction.makes_harmless);
        fixes.push(Fix::Change(change.ok_or(assessment)?));
    }
    Ok(fixes)
}

/// `--workload-cluster` goes to the one autoscaler that was picked, or else to the one whose
/// cluster is unknown.
fn name_workload(all: &mut [Assessment<'_>], text: &str) -> Result<(), Error> {
    let mut picked: Vec<_> = all.iter_mut().filter(|assessment| assessment.picked).collect();
    let found: Vec<String> = picked.iter().map(|assessment| assessment.key()).collect();
    if picked.len() > 1 {
        picked.retain(|assessment| {
            matches!(assessment.own, WorkloadCluster::Unknown(_) | WorkloadCluster::Presumed(_))
        });
    }
    let assessment = only(picked).ok_or(Error::AmbiguousAutoscaler(found))?;
    let inventory = assessment.inventory;
    let named = match text.split_once('/') {
        Some((namespace, name)) => {
            vec![ClusterId { namespace: namespace.into(), name: name.into() }]
        }
        None => inventory.clusters_named(text),
    };
    let is_plausible = |cluster: &ClusterId| {
        let valid = [&cluster.namespace, &cluster.name]
            .map(|own| crate::capi::snapshot::discovery::is_dns_name(own));
        inventory.has_cluster(cluster) || (!inventory.is_complete() && valid == [true; 2])
    };
    assessment.own = match &named[..] {
        [cluster] if is_plausible(cluster) => WorkloadCluster::Cluster(cluster.clone()),
        [] | [_] => return Err(Error::NoSuchCluster(text.into())),
        _ => return Err(Error::AmbiguousCluster(named)),
    };
    assessment.is_named_by_user = true;
    Ok(())
}
