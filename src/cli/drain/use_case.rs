//! Whether a run is to be checked, carried out or undone.

use crate::cli::Error;
use crate::cli::global::{Global, Output};
use crate::drain::DryRun;

/// What a run of `drain`, `roll` or `protect` is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UseCase {
    Check,
    Act,
    Undo,
}

impl UseCase {
    /// Works the use case out from the flags, and refuses flags that contradict each other.
    pub(in crate::cli) fn choose(
        global: &Global,
        dry_run: DryRun,
        undo: bool,
    ) -> Result<Self, Error> {
        let is_dry_run = dry_run != DryRun::None;
        let only_checks = global.is_offline()
            || !global.files.is_empty()
            || global.apply
            || !matches!(global.output, Output::Text | Output::Json);
        if undo && only_checks {
            let error = Error::new(
                "--undo changes a cluster, so it does not go with -f, --offline, --apply or -o yaml",
            );
            return Err(error.hint("--undo --dry-run shows what it would do."));
        }
        if is_dry_run && global.write {
            let error = Error::new("--write changes files, so it does not go with --dry-run");
            return Err(error.hint("With -f, nothing is drained. -o patch only prints the fixes."));
        }
        if is_dry_run && global.apply {
            let error = Error::new("--apply writes, so it does not go with --dry-run");
            return Err(error
                .hint("--apply applies the fixes and drains nothing. -o yaml only prints them."));
        }
        if undo {
            Ok(Self::Undo)
        } else if only_checks || is_dry_run {
            Ok(Self::Check)
        } else {
            Ok(Self::Act)
        }
    }
}
