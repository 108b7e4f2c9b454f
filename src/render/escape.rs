//! Keeps outside text from acting on a terminal.

use std::borrow::Cow;

/// Whether a terminal would act on the character, or let it reorder the line.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out every active character that `spared` does not list.
pub(crate) fn escape_controls<'a>(text: &'a str, spared: &[char]) -> Cow<'a, str> {
    let needs_escape = |character: char| is_active(character) && !spared.contains(&character);
    if is_plain_ascii(text, spared.contains(&'\n')) || !text.contains(needs_escape) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if needs_escape(character) {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// Reports run to many megabytes of ASCII. This loop has no branch, so the compiler vectorizes it.
fn is_plain_ascii(text: &str, allows_line_feeds: bool) -> bool {
    let mut is_plain = true;
    for byte in text.bytes() {
        is_plain &= (b' '..=b'~').contains(&byte) | (allows_line_feeds & (byte == b'\n'));
    }
    is_plain
}
