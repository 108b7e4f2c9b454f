//! Every finding id, by the subcommand that reports it.

use crate::report::Id;

pub const CATALOG: &[(&str, &[&Id])] = &[
    // One line a domain, such as ("drain", crate::drain::ids::ALL).
];

pub fn ids() -> impl Iterator<Item = &'static Id> {
    CATALOG.iter().flat_map(|(_, ids)| ids.iter().copied())
}
