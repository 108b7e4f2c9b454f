//! The text around a hit, cleaned only as far as a parser reads.

use std::ops::Range;

use super::clean;
use super::cursor::Cursor;

/// More than the longest phrase that a parser tests for.
pub const MARGIN: usize = 56;

/// The clean text on each side of a hit.
#[derive(Default)]
pub struct Window {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Window {
    pub fn around<T>(
        &mut self,
        raw: &[u8],
        hit: Range<usize>,
        reaches: &[usize],
        parse: impl Fn(&mut Cursor<'_>, &mut Cursor<'_>) -> T,
    ) -> T {
        let (head, tail) = (&raw[..hit.start], &raw[hit.end..]);
        let (mut back, mut ahead) = (reaches.iter(), reaches.iter());
        let (mut has_head, mut has_tail) = (0, 0);
        let (mut widen_back, mut widen_ahead) = (back.next(), ahead.next());
        loop {
            if let Some(&reach) = widen_back {
                has_head = reach.min(head.len());
                clean::clean(&head[head.len() - has_head..], &mut self.before);
            }
            if let Some(&reach) = widen_ahead {
                has_tail = reach.min(tail.len());
                clean::clean(&tail[..has_tail], &mut self.after);
            }
            let (mut before, mut after) = (Cursor(&self.before), Cursor(&self.after));
            let parsed = parse(&mut before, &mut after);
            widen_back =
                (before.0.len() < MARGIN && has_head < head.len()).then(|| back.next()).flatten();
            widen_ahead =
                (after.0.len() < MARGIN && has_tail < tail.len()).then(|| ahead.next()).flatten();
            if widen_back.is_none() && widen_ahead.is_none() {
                return parsed;
            }
        }
    }
}
