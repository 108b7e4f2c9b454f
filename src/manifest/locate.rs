//! Finds fields in the text of a JSON object.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::k8s::Str;

/// The bytes of the field at `path`, or else of its nearest ancestor that is there. A step into a
/// list is the index in digits.
pub(super) fn nearest(
    json: &[u8],
    path: impl IntoIterator<Item = impl AsRef<str>>,
) -> Range<usize> {
    let mut found = json;
    for step in path {
        match child(found, step.as_ref()) {
            Some(value) => found = value.get().as_bytes(),
            None => break,
        }
    }
    let start = found.as_ptr().addr() - json.as_ptr().addr();
    start..start + found.len()
}

/// The value under a key of an object, or at an index of an array.
fn child<'a>(json: &'a [u8], step: &str) -> Option<&'a RawValue> {
    if json.starts_with(b"[") {
        let elements: Vec<&RawValue> = serde_json::from_slice(json).ok()?;
        return elements.get(step.parse::<usize>().ok()?).copied();
    }
    serde_json::from_slice::<FxHashMap<Str, &RawValue>>(json).ok()?.remove(step)
}

/// The offset at which [`nearest`] starts. This is faster, since it reads nothing after that point.
/// Of a repeated key, it finds the first.
pub(super) fn start(json: &[u8], path: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    let mut rest = json;
    for step in path {
        match skip_to_child(rest, step.as_ref()) {
            Some(child) => rest = child,
            None => break,
        }
    }
    json.len() - rest.len()
}

/// The rest of `json` from one child of the object or array that it starts with.
fn skip_to_child<'a>(json: &'a [u8], step: &str) -> Option<&'a [u8]> {
    let (opening, rest) = json.split_first()?;
    let mut rest = rest.trim_ascii_start();
    match opening {
        b'[' => {
            for _ in 0..step.parse::<usize>().ok()? {
                rest = read_value::<IgnoredAny>(rest)?.1;
            }
            if rest.starts_with(b"]") { None } else { Some(rest) }
        }
        b'{' => loop {
            let (key, value) = read_value::<Str>(rest)?;
            if key == step {
                return Some(value);
            }
            rest = read_value::<IgnoredAny>(value)?.1;
        },
        _ => None,
    }
}

/// The value that `json` starts with, and the text after the comma or colon that follows it.
fn read_value<T: DeserializeOwned>(json: &[u8]) -> Option<(T, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    let value = values.next()?.ok()?;
    let rest = json[values.byte_offset()..].trim_ascii_start();
    let rest = rest.strip_prefix(b",").or(rest.strip_prefix(b":")).unwrap_or(rest);
    Some((value, rest.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_is_that_of_the_nearest_field() {
        let json = br#"{ "a" : [1, {"b":null,"c":[ ]} ,"x]"],"d\u0065": {"a": 2.5},"f":true}"#;
        let steps = ["a", "b", "c", "de", "f", "0", "1", "2", "3"];
        for number in 0..steps.len().pow(4) {
            let path = [1, 9, 81, 729].map(|place| steps[number / place % 9]);
            assert_eq!(start(json, path), nearest(json, path).start, "{path:?}");
        }
    }
}
