//! Tips for command lines that come to mind from kubectl, or from another subcommand.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// A subcommand, a word that clap refuses there, and the tip. `*` is any word that is no flag.
const TIPS: &[(&str, &str, &str)] = &[
    ("uncordon", "uncordon", "to put a node back: kubectl safeops drain NODE --undo"),
    ("roll", "--all", "a roll takes one pool. For every node: -l kubernetes.io/hostname"),
    ("audit", "-k", "-f takes a kustomization's folder too"),
    ("scc-fit", "-k", "-f takes a kustomization's folder too"),
    ("audit", "*", "name a file or folder with -f. For a whole repository: -f . -R"),
];

/// Puts our tip in place of clap's, if the error is one of the known slips.
pub(super) fn add_tip(mut error: clap::Error, words: &[OsString]) -> clap::Error {
    let refused = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    let Some(refused) = refused.map(ToString::to_string) else { return error };
    for &(subcommand, word, tip) in TIPS {
        let is_that_word = refused == word || (word == "*" && !refused.starts_with('-'));
        if is_that_word && words.iter().any(|typed| typed == subcommand) {
            error.remove(ContextKind::SuggestedArg);
            error.remove(ContextKind::SuggestedSubcommand);
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            break;
        }
    }
    error
}
