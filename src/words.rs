//! Phrases that messages share.

use std::borrow::Cow;
use std::fmt::Display;

/// Two words whose Jaro-Winkler similarity is no higher than this are different words.
const LEAST_SIMILARITY: f64 = 0.8;

/// `1 pod`, `3 pods`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`; past five, `a, b, c, d and 7 more`.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut texts = Vec::new();
    for item in items {
        texts.push(item.to_string());
    }
    join_list(texts)
}

fn join_list(mut items: Vec<String>) -> String {
    if items.len() > 5 {
        let more = items.split_off(4).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Text as one word of a suggested shell command.
pub(crate) fn shell(word: &str) -> Cow<'_, str> {
    let is_literal =
        |character: char| character.is_ascii_alphanumeric() || "-_./:=,@".contains(character);
    if !word.is_empty() && word.chars().all(is_literal) {
        return word.into();
    }
    if let Some((flag, value)) = word.split_once('=')
        && flag.starts_with("--")
    {
        return format!("{}={}", shell(flag), shell(value)).into();
    }
    let printable = word.replace(char::is_control, "\u{fffd}");
    shlex::try_quote(&printable).unwrap_or_default().into_owned().into()
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<T: AsRef<str>>(
    typed: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    let mut best = None;
    let mut best_similarity = LEAST_SIMILARITY;
    for candidate in candidates {
        let similarity = strsim::jaro_winkler(typed, candidate.as_ref());
        if similarity > LEAST_SIMILARITY && similarity >= best_similarity {
            best_similarity = similarity;
            best = Some(candidate);
        }
    }
    best
}
