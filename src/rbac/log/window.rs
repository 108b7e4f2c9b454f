//! The text around a hit, cleaned only as far as a parser reads.

use std::ops::Range;

use super::clean;
use super::cursor::Cursor;

/// More than the longest phrase that a parser tests for.
pub(crate) const MARGIN: usize = 56;

/// The clean text on each side of a hit.
#[derive(Default)]
pub(crate) struct Window {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Window {
    /// Cleans the text on both sides of `hit`, and parses it. While the parser ends near an edge,
    /// that side is widened to the next of `reaches`, and the text is parsed again.
    pub(crate) fn around<T>(
        &mut self,
        raw: &[u8],
        hit: Range<usize>,
        reaches: &[usize],
        parse: impl Fn(&mut Cursor<'_>, &mut Cursor<'_>) -> T,
    ) -> T {
        let head = &raw[..hit.start];
        let tail = &raw[hit.end..];
        let mut back = reaches.iter();
        let mut ahead = reaches.iter();
        let mut head_cleaned = 0;
        let mut tail_cleaned = 0;
        let mut widen_back = back.next();
        let mut widen_ahead = ahead.next();
        loop {
            if let Some(&reach) = widen_back {
                head_cleaned = reach.min(head.len());
                clean::clean(&head[head.len() - head_cleaned..], &mut self.before);
            }
            if let Some(&reach) = widen_ahead {
                tail_cleaned = reach.min(tail.len());
                clean::clean(&tail[..tail_cleaned], &mut self.after);
            }
            let mut before = Cursor(&self.before);
            let mut after = Cursor(&self.after);
            let parsed = parse(&mut before, &mut after);
            let needs_more_head = before.0.len() < MARGIN && head_cleaned < head.len();
            let needs_more_tail = after.0.len() < MARGIN && tail_cleaned < tail.len();
            widen_back = if needs_more_head { back.next() } else { None };
            widen_ahead = if needs_more_tail { ahead.next() } else { None };
            if widen_back.is_none() && widen_ahead.is_none() {
                return parsed;
            }
        }
    }
}
