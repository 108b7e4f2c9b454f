//! Reads the objects that a report's fixes change.

use serde_json::Value;

use super::correct::{Original, ReadFrom};
use super::{ObjectFix, Remediation};
use crate::cluster::{self, Gap, Source};
use crate::concurrent::try_join_limited;
use crate::k8s::ListOptions;
use crate::report::Change;

const CONCURRENT_READS: usize = 16;

/// Gives each change the object that it applies to, or the reason why that could not be read.
pub(super) async fn resolve(
    source: &Source,
    remediation: &mut Remediation,
) -> Result<(), cluster::Error> {
    let mut object_fixes: Vec<&mut ObjectFix> = remediation.iter_mut().collect();
    if let Some(files) = &source.files {
        object_fixes.sort_by_cached_key(|object_fix| files.order_of(&object_fix.target));
    }
    let reads = object_fixes.into_iter().map(|object_fix| resolve_one(source, object_fix));
    try_join_limited(CONCURRENT_READS, reads).await?;
    Ok(())
}

async fn resolve_one(source: &Source, object_fix: &mut ObjectFix) -> Result<(), cluster::Error> {
    let Some(change) = object_fix.unread() else { return Ok(()) };
    let original = match read_original(source, change).await {
        Ok(original) => original,
        // The findings still hold without this object, so the run goes on.
        Err(cluster::Error::Api(error)) => Err(format!("reading it failed: {error}")),
        Err(error) => return Err(error),
    };
    if let (Ok(original), Some(files)) = (&original, &source.files) {
        object_fix.is_namespace_implied =
            original.read_from == ReadFrom::File && !files.writes_namespace(&object_fix.target);
    }
    object_fix.resolve(original);
    Ok(())
}

/// The object that a change applies to. The inner error says why there is none.
async fn read_original(
    source: &Source,
    change: &Change,
) -> Result<Result<Original, String>, cluster::Error> {
    let Change { kind, namespace, name, .. } = change;
    let is_from_file = source.is_from_file(kind, namespace, name);
    let read_from = if is_from_file { ReadFrom::File } else { ReadFrom::Server };
    let mut original = None;
    let mut take = |json: &[u8]| {
        original = Some(Original::from_json(json, read_from)?);
        Ok(())
    };
    let mut found = source.get_json(kind, namespace, name, &mut take).await?.map(|()| original);
    if let Err(Gap::Forbidden { .. }) = found {
        // The checks could list the object, and the right to list does not include the right to get.
        let fields = Some(format!("metadata.name={name}"));
        let query = ListOptions { fields, ..ListOptions::namespace(namespace) };
        if let Ok(objects) = source.list::<Value>(kind, &query).await? {
            let has_name = |object: &Value| object["metadata"]["name"] == name.as_str();
            let object = objects.into_iter().find(has_name);
            found = Ok(object.map(|object| Original::new(object, read_from)));
        }
    }
    Ok(match found {
        Ok(Some(original)) => Ok(original),
        Ok(None) => Err("it was not found".into()),
        Err(gap) => Err(gap.to_string()),
    })
}
