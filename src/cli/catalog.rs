//! Every finding id, by the subcommand that reports it.

use crate::report::FindingId;
use crate::words;

pub const CATALOG: &[(&str, &[&FindingId])] = &[
    ("drain", crate::drain::ids::ALL),
    ("drain", crate::drain::ids::pdb::ALL),
    ("drain", crate::drain::ids::traffic::ALL),
    ("roll", crate::roll::ids::ALL),
    ("protect", crate::protect::ids::ALL),
    ("can-i-profile", crate::rbac::ids::ALL),
    ("can-i-profile", crate::authz::ids::ALL),
    ("capi-scope", crate::capi::ids::ALL),
    ("scc-fit", crate::scc::ids::ALL),
    ("audit", crate::audit::ids::ALL),
    ("audit", crate::repository::ids::ALL),
];

pub fn ids() -> impl Iterator<Item = &'static FindingId> {
    CATALOG.iter().flat_map(|(_, ids)| ids.iter().copied())
}

#[derive(Debug, thiserror::Error)]
#[error("no finding has the id {name:?}; {}", match .nearest {
    Some(nearest) => format!("did you mean {nearest}?"),
    None => "kubectl safeops explain lists them all".into(),
})]
/// A name that no finding has, and the id that may have been meant.
pub struct UnknownId {
    name: String,
    nearest: Option<&'static str>,
}

pub fn find(name: &str) -> Result<&'static FindingId, UnknownId> {
    ids().find(|id| id.name == name).ok_or_else(|| UnknownId {
        name: name.into(),
        nearest: words::nearest(name, ids().map(|id| id.name)),
    })
}
