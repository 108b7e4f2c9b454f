//! Reads what decides whether Longhorn lets its instance managers go.

use std::collections::BTreeMap;

use futures::try_join;

use super::reader::Reader;
use crate::cluster::{self, Known, Source};
use crate::drain::snapshot::{Longhorn, LonghornReplica, LonghornSetting, Pod};
use crate::k8s::Str;

/// Reads the installation of Longhorn in each namespace where one of these pods is an instance
/// manager.
pub(crate) async fn read(
    source: &Source,
    pods: &[&Pod],
) -> Result<BTreeMap<Str, Known<Longhorn>>, cluster::Error> {
    let managers = pods.iter().copied().filter(|pod| Longhorn::runs_replicas(pod));
    let reader = Reader::of(source, managers);
    let (replicas, settings) = try_join!(
        reader.whole(LonghornReplica::KIND, |replica: &LonghornReplica| &replica.metadata),
        reader.whole(LonghornSetting::KIND, |setting: &LonghornSetting| &setting.metadata),
    )?;
    let mut installations = BTreeMap::new();
    for &namespace in &reader.namespaces {
        let longhorn = match (replicas.within(namespace), settings.within(namespace)) {
            (Ok(replicas), Ok(settings)) => Ok(Longhorn::new(replicas, settings)),
            (Err(gap), _) | (_, Err(gap)) => Err(gap.clone()),
        };
        installations.insert(namespace.clone(), longhorn);
    }
    Ok(installations)
}
