//! Keeps outside text from acting on a terminal.

use std::borrow::Cow;

/// Whether a terminal would act on the character, or let it reorder the line.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out every active character that `spared` does not list.
pub fn escape_controls<'a>(text: &'a str, spared: &[char]) -> Cow<'a, str> {
    let active = |character: char| is_active(character) && !spared.contains(&character);
    // Reports run to many megabytes of plain ASCII, which a test with no branch passes soonest.
    let spares_lines = spared.contains(&'\n');
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) | (spares_lines & (byte == b'\n'));
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) || !text.contains(active) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if active(character) {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    shown.into()
}
