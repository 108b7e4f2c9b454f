//! The transcripts that open the manual's pages, and the README's picture of one.

use std::path::Path;
use std::{env, fs};

use regex::Regex;

use crate::picture;

const COLUMNS: usize = 80;
const PICTURED: &str = "drain";
const FENCE: &str = "```console\n";

/// Panics unless the page shows this transcript. With `INSTA_UPDATE=always` it rewrites the page.
pub(crate) fn check(page: &str, transcript: &str) {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let is_update = env::var("INSTA_UPDATE").is_ok_and(|update| update == "always");
    let stale = format!("is stale. Play the story again with INSTA_UPDATE=always:\n{transcript}");

    let path = docs.join(format!("{page}.md"));
    let text = fs::read_to_string(&path).expect("a page of the manual");
    let (before, rest) = text.split_once(FENCE).expect("a console block");
    let (shown, after) = rest.split_once("```").expect("the block's end");
    let mut shown = shown.to_owned();
    let played = as_on_a_terminal(transcript);
    if comparable(&shown) != comparable(&played) {
        assert!(is_update, "{} {stale}", path.display());
        fs::write(&path, format!("{before}{FENCE}{played}```{after}")).expect("a writable page");
        shown = played;
    }

    let path = path.with_extension("svg");
    if page == PICTURED && fs::read_to_string(&path).ok() != Some(picture::draw(&shown)) {
        assert!(is_update, "{} {stale}", path.display());
        fs::write(path, picture::draw(&shown)).expect("a writable picture");
    }
}

/// In a pipe the plugin wraps no prose, and a slow wait gets a line in place of a progress bar.
fn as_on_a_terminal(transcript: &str) -> String {
    let mut text = String::new();
    for line in transcript.trim_start().lines().filter(|line| !line.contains("waiting for ")) {
        let content = line.trim_start();
        let mut indent = line[..line.len() - content.len()].to_owned();
        // Not YAML, a table, a command, or kubectl's line on an object.
        let is_prose = indent.len() < 4
            && !content.contains("  ")
            && !content.starts_with('$')
            && !content.ends_with(" created");
        if content.starts_with("- ") {
            indent += "  ";
        }
        let options = textwrap::Options::new(if is_prose { COLUMNS } else { line.len() })
            .subsequent_indent(&indent)
            .break_words(false)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        text += &(textwrap::fill(line, options) + "\n");
    }
    text
}

/// The words, less what differs from run to run. Lines of progress come in any order.
fn comparable(transcript: &str) -> Vec<String> {
    let varies = [
        // What the server adds to a pod's name.
        r"(-[bcdfghjklmnpqrstvwxz2456789]{5,10})+\b",
        r"\d\d:\d\d:\d\dZ| in \d[\dms]*\.",
        // They depend on where the scheduler puts pods, and on which node is quicker.
        r"drained of \d+ pods?|done \(\d+|Pods moved: \d+",
        // The longest wait is a sentence of any length, so it may wrap onto further lines.
        r"Longest wait: (?ms:.*?\.$)",
    ];
    let varies = Regex::new(&varies.join("|")).expect("a pattern");
    let text = varies.replace_all(transcript, "*");
    let is_progress = |line: &&str| {
        ["* ", "pod/", "evicting ", "taking "].iter().any(|start| line.starts_with(start))
    };
    let (mut progress, rest): (Vec<_>, Vec<_>) = text.lines().partition(is_progress);
    progress.sort_unstable();
    rest.into_iter().chain(progress).flat_map(str::split_whitespace).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::{as_on_a_terminal, comparable};

    const SHORT_WAIT: &str = "3s on node-a, for DaemonSet shop/logs to be Ready there";
    const LONG_WAIT: &str = "1s on node-d, for shop/cart (last replica held: \
                             cart-5778c6895f-fr825 on node-a is not ready)";

    fn summary(wait: &str, next_line: &str) -> Vec<String> {
        comparable(&as_on_a_terminal(&format!("Longest wait: {wait}.\n{next_line}\n")))
    }

    #[test]
    fn the_longest_wait_is_left_out_on_however_many_lines() {
        for wait in [SHORT_WAIT, LONG_WAIT] {
            assert_eq!(summary(wait, "node-d is not done."), ["*", "node-d", "is", "not", "done."]);
        }
    }

    #[test]
    fn the_line_after_the_longest_wait_is_compared() {
        assert_ne!(
            summary(LONG_WAIT, "node-d is not done."),
            summary(LONG_WAIT, "node-d is done.")
        );
    }
}
