//! Takes off what logs, terminals and chats put on a message: escapes, colours, wraps and borders.
//!
//! These come in any order and split each other, so one reader undoes them all. Clean text has
//! `"` for every quote, and one [`SPACE`] or [`BREAK`] for every gap. A gap may be inside a word.

pub(crate) const SPACE: u8 = b' ';
pub(crate) const BREAK: u8 = b'\n';

/// How deep escapes are followed inside other escapes.
const NESTING: u8 = 3;

/// What one character, or one escape sequence, of the raw text stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Piece {
    Char(char),
    Space,
    Break,
    /// A colour, a stray backslash.
    Nothing,
}

/// A piece, and the offset after it.
type Decoded = (Piece, usize);

/// The latest quote that had to be decoded.
#[derive(Clone, Copy, Default)]
struct LastQuote {
    /// How many backslashes escaped the quote.
    backslashes: usize,
    /// The length of the clean text up to and including the quote.
    end: usize,
}

/// Bytes that always stand for themselves.
const PLAIN: [bool; 256] = {
    let mut plain = [false; 256];
    let mut byte = b'!';
    while byte <= b'~' {
        plain[byte as usize] = !matches!(byte, b'\\' | b'&' | b'\'' | b'<' | b'[' | b'^' | b'|');
        byte += 1;
    }
    plain
};

pub(crate) fn is_gap(byte: u8) -> bool {
    byte == SPACE || byte == BREAK
}

/// If the raw text at `at` reads as `word` when cleaned, gaps aside, the offset after it.
pub(crate) fn spells(raw: &[u8], mut at: usize, word: &[u8]) -> Option<usize> {
    for &letter in word.iter().filter(|letter| **letter != SPACE) {
        at = match *raw.get(at)? {
            byte if byte == letter => at + 1,
            byte if PLAIN[usize::from(byte)] => return None,
            _ => {
                next_printed(raw, at, NESTING).filter(|(found, _)| *found == char::from(letter))?.1
            }
        };
    }
    Some(at)
}

/// Writes the clean form of `raw` into `clean`, in place of its contents.
pub(crate) fn clean(raw: &[u8], clean: &mut Vec<u8>) {
    clean.clear();
    let mut at = 0;
    let mut last_quote = LastQuote::default();
    while let Some(rest) = raw.get(at..).filter(|rest| !rest.is_empty()) {
        let run = plain_run(rest);
        clean.extend_from_slice(&rest[..run]);
        at += run;
        let backslashes = raw[at..].iter().take_while(|byte| **byte == b'\\').count();
        if backslashes > 1
            && is_in_user_name(clean, backslashes, last_quote)
            && raw.get(at + backslashes) != Some(&b'"')
        {
            clean.push(b'\\');
            at += backslashes;
            continue;
        }
        let Some((piece, next)) = next_piece(raw, at, NESTING) else { break };
        match (piece, clean.last_mut()) {
            (Piece::Char(found), _) => {
                clean.extend_from_slice(found.encode_utf8(&mut [0; 4]).as_bytes())
            }
            (Piece::Nothing, _) => {}
            (Piece::Space, Some(last)) if is_gap(*last) => {}
            // A terminal that wraps after a space keeps it, and then the gap is no split in a word.
            (Piece::Break, Some(&mut SPACE))
                if ends_in_one_space(&raw[..at]) && raw[at].is_ascii_whitespace() => {}
            (Piece::Break, Some(last)) if is_gap(*last) => *last = BREAK,
            (Piece::Space, _) => clean.push(SPACE),
            (Piece::Break, _) => clean.push(BREAK),
        }
        if piece == Piece::Char('"') {
            last_quote = LastQuote { backslashes, end: clean.len() };
        }
        at = next;
    }
}

/// The length of the start that needs no cleaning: plain bytes, with single spaces after them.
fn plain_run(raw: &[u8]) -> usize {
    let mut after_plain = false;
    let stop = raw.iter().position(|&byte| {
        let plain = PLAIN[usize::from(byte)];
        let fits = plain | (after_plain & (byte == SPACE));
        after_plain = plain;
        !fits
    });
    stop.unwrap_or(raw.len())
}

fn ends_in_one_space(raw: &[u8]) -> bool {
    matches!(raw, [.., before, SPACE] if *before != SPACE)
}

/// Whether these backslashes are the one of `CORP\nancy`: inside a user's quotes, and escaped once
/// more than the quotes are.
fn is_in_user_name(clean: &[u8], backslashes: usize, last_quote: LastQuote) -> bool {
    let recent = &clean[clean.len().saturating_sub(64)..];
    let Some(quote) = memchr::memrchr(b'"', recent) else { return false };
    let on_quote = if last_quote.end == clean.len() - recent.len() + quote + 1 {
        last_quote.backslashes
    } else {
        0
    };
    backslashes == 2 * (on_quote + 1)
        && recent[..quote].ends_with(b"ser ")
        && recent[quote + 1..]
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte))
        && !recent[quote + 1..].iter().any(u8::is_ascii_lowercase)
        && quote + 1 < recent.len()
}

/// The next character that is no gap.
fn next_printed(raw: &[u8], mut at: usize, nesting: u8) -> Option<(char, usize)> {
    loop {
        match next_piece(raw, at, nesting)? {
            (Piece::Char(found), next) => return Some((found, next)),
            (_, next) => at = next,
        }
    }
}

/// The piece that starts at `at`. None at the end of the text.
fn next_piece(raw: &[u8], at: usize, nesting: u8) -> Option<Decoded> {
    let rest = raw.get(at..)?;
    Some(match *rest.first()? {
        byte if PLAIN[usize::from(byte)] => (Piece::Char(char::from(byte)), at + 1),
        SPACE => (Piece::Space, at + 1),
        b'\\' => decode_backslashes(raw, at, nesting),
        byte if byte.is_ascii() => decode_character(char::from(byte), raw, at + 1, nesting),
        _ => match rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next() {
            Some(found) => decode_character(found, raw, at + found.len_utf8(), nesting),
            // The edge of a window may cut a character in two.
            None => (Piece::Nothing, at + 1),
        },
    })
}

/// What a character stands for, however it was spelled. `next` is the offset after it.
fn decode_character(found: char, raw: &[u8], next: usize, nesting: u8) -> Decoded {
    let rest = &raw[next..];
    let sequence = match (found, nesting.checked_sub(1)) {
        ('\'' | '\u{2018}'..='\u{201f}' | '«' | '»', _) => Some((Piece::Char('"'), next)),
        ('\n' | '\r', _) => Some((Piece::Break, next + line_prefix_len(rest))),
        ('\u{2500}'..='\u{259f}' | '↩' | '↪' | '⏎', _) => Some((Piece::Break, next)),
        ('|', _) if matches!(rest, [] | [b'\n' | b'\r', ..] | [b'\\', b'n', ..]) => {
            Some((Piece::Break, next))
        }
        ('&', Some(nesting)) => decode_entity(raw, next, nesting),
        ('<', _) => tag_len(rest).map(|length| (Piece::Nothing, next + length)),
        ('\u{1b}' | '␛', Some(nesting)) => Some(escape_sequence(raw, next, nesting)),
        ('^', Some(nesting)) if rest.starts_with(b"[") => {
            Some(escape_sequence(raw, next + 1, nesting))
        }
        // A colour whose escape character was lost in pasting.
        ('[', _) => {
            let digits = rest
                .iter()
                .take(16)
                .take_while(|byte| byte.is_ascii_digit() || **byte == b';')
                .count();
            (digits > 0 && rest.get(digits) == Some(&b'm'))
                .then_some((Piece::Nothing, next + digits + 1))
        }
        _ if found.is_whitespace() => Some((Piece::Space, next)),
        ('\\' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{fffd}', _) => {
            Some((Piece::Nothing, next))
        }
        _ if found.is_control() => Some((Piece::Nothing, next)),
        _ => None,
    };
    sequence.unwrap_or((Piece::Char(found), next))
}

/// Any number of backslashes escape one character, as each layer of quoting doubles them.
fn decode_backslashes(raw: &[u8], at: usize, nesting: u8) -> Decoded {
    let next = at + raw[at..].iter().take_while(|byte| **byte == b'\\').count();
    let next = next + wrap_in_escape(&raw[..at], &raw[next..]);
    let escaped = match &raw[next..] {
        [b'"', ..] => return (Piece::Char('"'), next + 1),
        [b'n' | b'r', ..] => {
            let end = next + 1 + record_separator_len(&raw[next + 1..]);
            return decode_character('\n', raw, end, nesting);
        }
        [b't', ..] => Some(('\t', next + 1)),
        [b'0', b'3', b'3', ..] => Some(('\u{1b}', next + 3)),
        [b'e', b'[', ..] => Some(('\u{1b}', next + 1)),
        _ => nesting.checked_sub(1).and_then(|nesting| code_point(raw, next, nesting)),
    };
    match escaped {
        Some((found, next)) => decode_character(found, raw, next, nesting),
        None => (Piece::Nothing, next),
    }
}

/// The length of a terminal's wrap between a backslash and its `n` or `r`, or else 0. A backslash
/// that continues a line looks the same, but is followed by an indent or ends the nearby lines too.
fn wrap_in_escape(before: &[u8], rest: &[u8]) -> usize {
    let is_wrap = |byte: &&u8| " \r\n│".as_bytes().contains(byte);
    let (wrap, after) = rest.split_at(rest.iter().take(32).take_while(is_wrap).count());
    if !wrap.contains(&BREAK) || !matches!(after, [b'n' | b'r', ..]) {
        return 0;
    }
    // Either half of `\r\n`.
    if after.starts_with(b"r\\") || before.ends_with(b"\\r") {
        return wrap.len();
    }
    let before = &before[before.len().saturating_sub(256)..];
    let after = &after[..after.len().min(256)];
    let lines = [
        memchr::memrchr(BREAK, before).map(|end| &before[..end]),
        memchr::memchr(BREAK, after).map(|end| &after[..end]),
    ];
    let mut lines = lines.into_iter().flatten().peekable();
    let all_continue =
        lines.peek().is_some() && lines.all(|line| line.trim_ascii_end().ends_with(b"\\"));
    let is_indented = wrap.is_ascii() && wrap.ends_with(b" ");
    if is_indented || all_continue { 0 } else { wrap.len() }
}

/// Reads the `u0022` or `x22` that follows a backslash. Returns the character and the offset after
/// it.
fn code_point(raw: &[u8], at: usize, nesting: u8) -> Option<(char, usize)> {
    let (digits, mut next) = match next_printed(raw, at, nesting)? {
        ('u', next) => (4, next),
        ('x', next) if next == at + 1 => (2, next),
        _ => return None,
    };
    let mut code = 0;
    for _ in 0..digits {
        let (digit, after) = next_printed(raw, next, nesting)?;
        code = code * 16 + digit.to_digit(16)?;
        next = after;
    }
    // Above ASCII, `\x` spells one byte of a character, such as a border's.
    Some((
        char::from_u32(code).filter(|found| digits == 4 || found.is_ascii()).unwrap_or('\u{fffd}'),
        next,
    ))
}

/// Reads an HTML entity such as `&quot;`. `next` is the offset after its ampersand.
fn decode_entity(raw: &[u8], mut next: usize, nesting: u8) -> Option<Decoded> {
    let mut spelling = String::from("&");
    while !spelling.ends_with(';') {
        let (found, after) = next_printed(raw, next, nesting)?;
        if spelling.len() > 8 || !(found.is_ascii_alphanumeric() || "#;".contains(found)) {
            return None;
        }
        spelling.push(found);
        next = after;
    }
    let decoded = html_escape::decode_html_entities(&spelling);
    if decoded == spelling {
        return None;
    }
    let found = decoded.chars().next()?;
    Some(decode_character(found, raw, next, nesting))
}

/// The length of the rest of an HTML tag that colours or wraps text.
fn tag_len(rest: &[u8]) -> Option<usize> {
    let inside = rest.strip_prefix(b"/").unwrap_or(rest);
    let name =
        &inside[..inside.iter().take(8).take_while(|byte| byte.is_ascii_lowercase()).count()];
    if !matches!(
        name,
        b"span" | b"b" | b"br" | b"wbr" | b"em" | b"mark" | b"font" | b"code" | b"strong"
    ) {
        return None;
    }
    Some(rest.iter().take(160).position(|byte| *byte == b'>')? + 1)
}

/// What follows an escape character: `[1;31m`, `[K`, `(B`.
fn escape_sequence(raw: &[u8], at: usize, nesting: u8) -> Decoded {
    let end = || {
        let (_, mut next) =
            next_in_sequence(raw, at, nesting).filter(|(found, _)| "[(".contains(*found))?;
        for _ in 0..32 {
            let (found, after) = next_in_sequence(raw, next, nesting)?;
            match found {
                '0'..='?' => next = after,
                _ => return found.is_ascii_alphabetic().then_some(after),
            }
        }
        None
    };
    (Piece::Nothing, end().unwrap_or(at))
}

/// Like [`next_printed`], but here `[31m` is the sequence being read, not one to skip.
fn next_in_sequence(raw: &[u8], mut at: usize, nesting: u8) -> Option<(char, usize)> {
    loop {
        match next_piece(raw, at, nesting)? {
            _ if raw[at] == b'[' => return Some(('[', at + 1)),
            (Piece::Char(found), next) => return Some((found, next)),
            (_, next) => at = next,
        }
    }
}

/// The length of what a CI runner, a container runtime, kubectl or a chat puts before each line.
fn line_prefix_len(line: &[u8]) -> usize {
    let word = |text: &[u8]| {
        text.iter().take(320).position(|byte| *byte == SPACE).map_or(0, |length| length + 1)
    };
    let mut rest = line;
    if rest.starts_with(b"[pod/") {
        rest = &rest[word(rest)..];
    }
    if matches!(rest, [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..]) {
        rest = &rest[word(rest)..];
        if let [b's', b't', b'd', _, _, _, SPACE, b'F' | b'P', SPACE, after @ ..] = rest {
            rest = after;
        }
    }
    let margin = rest.iter().take_while(|byte| b" \t>|".contains(byte)).count();
    line.len() - rest.len() + margin
}

/// The length of what lies between two lines of a message in Docker's JSON log.
fn record_separator_len(rest: &[u8]) -> usize {
    const START: &[u8] = b"{\"log\":\"";
    if !rest.starts_with(b"\",\"stream\":") {
        return 0;
    }
    memchr::memmem::find(&rest[..rest.len().min(96)], START).map_or(0, |start| start + START.len())
}
