//! What a roll and `protect` both need in order to run a command of the user's.

pub(crate) mod process_group;
pub(crate) mod run_folder;

/// All that may be shown of a command with this first word, since an argument may be a secret. A word
/// that names no program may be a whole quoted line or an assignment, so it is cut at a space or `=`.
pub(crate) fn program_name(first_word: &str) -> &str {
    if which::which(first_word).is_ok() {
        return first_word;
    }
    first_word.split([' ', '=']).next().unwrap_or_default()
}
