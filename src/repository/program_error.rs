//! Shortens an error of kustomize or Helm to what a finding may quote.

use std::path::{MAIN_SEPARATOR, Path};

use super::paths;

/// How many characters of an error are quoted. The cause is at the end.
const MOST_QUOTED: usize = 600;
/// What starts a line that is no part of the error, in lower case.
const REMARKS: [&str; 4] = ["warning", "level=warn", "level=info", "use --debug"];
/// The words before and after each text that kustomize repeats from a kustomization. That text may
/// be the data of a Secret.
const AROUND_REPEATED_TEXT: [(&str, &str); 3] =
    [("literal sources ", ", expected"), ("with config: `", "`: "), ("[patch: \"", "\"]")];

/// The cause of an error on one line, without the path of the current folder.
pub(super) fn quote(error: &str) -> String {
    let lines = error.lines().filter(|line| !is_remark(line));
    let mut text = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    for (before, after) in AROUND_REPEATED_TEXT {
        text = without_text_between(&text, before, after);
    }
    let current = paths::canonical(Path::new("."));
    if current.parent().is_some() {
        text = text.replace(&format!("{}{MAIN_SEPARATOR}", current.display()), "");
    }
    let cause = innermost_cause(&text);
    match cause.char_indices().rev().nth(MOST_QUOTED) {
        Some((start, _)) => format!("…{}", &cause[start..]),
        None => cause.into(),
    }
}

fn is_remark(line: &str) -> bool {
    let line = line.trim_start_matches(['#', ' ']).to_lowercase();
    REMARKS.iter().any(|start| line.starts_with(start))
}

/// Leaves out what is between the first `before` and the last `after`, or else the end.
fn without_text_between(text: &str, before: &str, after: &str) -> String {
    let Some((head, rest)) = text.split_once(before) else { return text.into() };
    let tail = rest.rfind(after).map_or("", |start| &rest[start..]);
    format!("{head}{before}…{tail}")
}

/// kustomize tries each resource as a file and then as a folder, and reports both attempts for each
/// kustomization on the way. This is the one attempt that tells the cause.
fn innermost_cause(error: &str) -> &str {
    let in_last_folder = after_last(error, "' must resolve to a file': ");
    let as_file = in_last_folder.split("': must build at directory").next().unwrap_or_default();
    after_last(as_file, "accumulation err='")
}

fn after_last<'a>(text: &'a str, mark: &str) -> &'a str {
    text.rsplit_once(mark).map_or(text, |(_, rest)| rest)
}
