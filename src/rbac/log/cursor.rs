//! Reads clean text forwards or backwards, blind to gaps.

use super::clean::{BREAK, SPACE, is_gap};

/// How many bytes ahead [`Cursor::until_phrase`] looks.
const NEAR: usize = 400;

/// What is left to read. A step that does not match leaves it unchanged.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Reads `phrase` from the start, and tells whether it was there.
    pub(crate) fn eat(&mut self, phrase: &str) -> bool {
        let mut text = self.0.iter();
        let found = letters(phrase.as_bytes())
            .all(|letter| text.find(|byte| !is_gap(**byte)) == Some(&letter));
        if found {
            self.0 = text.as_slice();
        }
        found
    }

    /// Reads `phrase` from the end, and tells whether it was there.
    pub(crate) fn eat_back(&mut self, phrase: &str) -> bool {
        let mut text = self.0.iter();
        let found = letters(phrase.as_bytes())
            .rev()
            .all(|letter| text.rfind(|byte| !is_gap(**byte)) == Some(&letter));
        if found {
            self.0 = text.as_slice();
        }
        found
    }

    /// As [`Self::eat`], for use with `?`.
    pub(crate) fn expect(&mut self, phrase: &str) -> Option<()> {
        self.eat(phrase).then_some(())
    }

    /// Reads a run of quotes, and counts them. CSV and YAML escape a quote by doubling it.
    pub(crate) fn quotes(&mut self) -> usize {
        std::iter::from_fn(|| self.expect("\"")).count()
    }

    /// As [`Self::quotes`], from the end.
    pub(crate) fn quotes_back(&mut self) -> usize {
        std::iter::from_fn(|| self.eat_back("\"").then_some(())).count()
    }

    /// The text before the next `stop`, which is left unread. Without one, reads to the end.
    pub(crate) fn until(&mut self, stop: u8) -> Option<&'a [u8]> {
        let found = memchr::memchr(stop, self.0);
        let (text, rest) = self.0.split_at(found.unwrap_or(self.0.len()));
        self.0 = rest;
        found.map(|_| text)
    }

    /// The text before `phrase`, if that is near. The phrase is read too.
    pub(crate) fn until_phrase(&mut self, phrase: &str) -> Option<&'a [u8]> {
        let text = self.0;
        (0..text.len().min(NEAR)).find_map(|end| {
            let mut rest = Cursor(&text[end..]);
            rest.expect(phrase)?;
            *self = rest;
            Some(&text[..end])
        })
    }

    /// The text after the last quote, which is left unread. Without one, reads to the start.
    pub(crate) fn back_to_quote(&mut self) -> Option<&'a [u8]> {
        let found = memchr::memrchr(b'"', self.0);
        let (rest, text) = self.0.split_at(found.map_or(0, |quote| quote + 1));
        self.0 = rest;
        found.map(|_| text)
    }

    /// The text up to the closing quote, once the opening one is read.
    pub(crate) fn rest_of_quoted(&mut self) -> Option<&'a [u8]> {
        let text = self.until(b'"')?;
        self.quotes();
        Some(text)
    }

    /// The text between the next opening quote and its closing one.
    pub(crate) fn quoted(&mut self) -> Option<&'a [u8]> {
        if self.quotes() == 0 { None } else { self.rest_of_quoted() }
    }
}

fn letters(text: &[u8]) -> impl DoubleEndedIterator<Item = u8> {
    text.iter().copied().filter(|byte| !is_gap(*byte))
}

/// The text without its gaps.
pub(crate) fn joined(text: &[u8]) -> String {
    let mut bytes = text.to_vec();
    bytes.retain(|byte| !is_gap(*byte));
    String::from_utf8(bytes).unwrap_or_default()
}

/// The text without its gaps, if it holds only letters, digits and `punctuation`.
pub(crate) fn word(text: &[u8], punctuation: &[u8]) -> Option<String> {
    let fits =
        letters(text).all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte));
    if !fits {
        return None;
    }
    Some(joined(text)).filter(|word| !word.is_empty())
}

/// A user or group, the only names that may hold spaces.
pub(crate) fn identity(text: &[u8]) -> String {
    let unbroken = joined(text).replace('"', "'");
    let is_address =
        (unbroken.contains('@') && !unbroken.contains('=')) || unbroken.contains("://");
    if unbroken.len() == text.len()
        || unbroken.starts_with("system:")
        || unbroken.starts_with("arn:")
        || is_address
    {
        return unbroken;
    }
    // A line break hides whether it split a word or replaced a space. In a name of capitalised
    // words, the next word shows which.
    let text = text.trim_ascii();
    let capitalised = text.first().is_some_and(u8::is_ascii_uppercase);
    let mut name = Vec::new();
    for (index, &byte) in text.iter().enumerate() {
        let starts_word = || {
            name.last().is_some_and(u8::is_ascii_lowercase)
                && text
                    .get(index + 1)
                    .is_some_and(|next| next.is_ascii_uppercase() || next.is_ascii_digit())
        };
        match byte {
            BREAK if capitalised && starts_word() => name.push(SPACE),
            BREAK => {}
            b'"' => name.push(b'\''),
            _ => name.push(byte),
        }
    }
    String::from_utf8(name).unwrap_or_default()
}
