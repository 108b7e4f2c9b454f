//! Kubernetes objects as YAML that kubectl, which reads YAML 1.1, takes for the same values.

use serde_json::Value;

/// One document, with a final line feed and no separator.
pub fn yaml(object: &Value) -> String {
    let options = serde_saphyr::ser_options! {
        // Folding would break long images and arguments over lines.
        folded_wrap_chars: usize::MAX,
        prefer_block_scalars: !has_text_that_starts_with_tab(object),
    };
    // Should the serializer fail, the object is printed as JSON, which is YAML too.
    serde_saphyr::to_string_with_options(object, options).unwrap_or_else(|_| format!("{object}\n"))
}

/// kubectl takes a tab at the start of a block scalar for indentation, and refuses the document.
fn has_text_that_starts_with_tab(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim_start_matches('\n').starts_with('\t'),
        Value::Array(elements) => elements.iter().any(has_text_that_starts_with_tab),
        Value::Object(fields) => fields.values().any(has_text_that_starts_with_tab),
        _ => false,
    }
}
