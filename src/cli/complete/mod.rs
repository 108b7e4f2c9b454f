//! `__complete`, in the protocol of kubectl's plugins: a `value<TAB>help` line for each candidate,
//! then a directive. The scripts in `completions/` speak it too.

pub mod values;

use std::ffi::OsString;

use clap::CommandFactory;
use clap_complete::CompletionCandidate;

use super::Cli;
use crate::ui::Ui;

pub(super) const COMMAND: &str = "__complete";
const NO_FILES: &str = ":4";
const NO_FILES_NO_SPACE: &str = ":6";

/// The program's name and the words after `__complete`. The last is the one being typed.
fn words() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    words.remove(1);
    if words.len() == 1 {
        words.push(OsString::new());
    }
    words
}

/// Never fails: what cannot be found is not offered.
pub(super) fn run(ui: &Ui) {
    let mut command = Cli::command()
        .mut_arg("context", |arg| arg.add(values::contexts()))
        .mut_arg("cluster", |arg| arg.add(values::clusters()))
        .mut_arg("user", |arg| arg.add(values::users()));
    let words = words();
    let position = words.len() - 1;
    let word = words[position].to_string_lossy().into_owned();
    let folder = std::env::current_dir().ok();
    let found = clap_complete::engine::complete(&mut command, words, position, folder.as_deref());
    ui.result(&reply(&word, &found.unwrap_or_default()));
}

fn reply(word: &str, candidates: &[CompletionCandidate]) -> String {
    // The shells complete what follows `--flag=` as a word of its own.
    let flag = word
        .split_inclusive('=')
        .next()
        .filter(|flag| flag.starts_with('-') && flag.ends_with('='));
    let mut reply = String::new();
    let mut directive = NO_FILES;
    for candidate in candidates.iter().filter(|candidate| !candidate.is_hide_set()) {
        let value = candidate.get_value().to_string_lossy();
        let value = value.strip_prefix(flag.unwrap_or_default()).unwrap_or(&value);
        // kubectl's scripts evaluate what they are given.
        let is_literal =
            |character: char| character.is_alphanumeric() || " -_./:=,@+~".contains(character);
        if (value.starts_with('-') && !word.starts_with('-'))
            || !value.replace(std::path::MAIN_SEPARATOR, "/").chars().all(is_literal)
        {
            continue;
        }
        if value.ends_with(['/', ':', std::path::MAIN_SEPARATOR]) {
            directive = NO_FILES_NO_SPACE;
        }
        reply += value;
        if let Some(help) = candidate.get_help() {
            reply += &format!("\t{}", help.to_string().lines().next().unwrap_or_default());
        }
        reply.push('\n');
    }
    reply + directive
}
