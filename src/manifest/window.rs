//! Reads a stream of any length through a buffer that holds only the part in use.

use std::io::Read;

use serde::de::DeserializeOwned;

use super::error::{Fault, Limit, Problem};

/// The part of a stream from a mark onward, with a position in it and that position's line.
pub(super) struct Window<R> {
    reader: R,
    /// How many bytes are read at a time.
    read_size: usize,
    bytes: Vec<u8>,
    has_ended: bool,
    total_read: usize,
    /// Where in `bytes` the text starts that must be kept.
    mark: usize,
    mark_line: usize,
    position: usize,
}

/// The number of line feeds in a text.
pub(super) fn lines_in(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl<R: Read> Window<R> {
    pub(super) fn new(reader: R, read_size: usize, first_line: usize) -> Self {
        Self {
            reader,
            read_size,
            bytes: Vec::new(),
            has_ended: false,
            total_read: 0,
            mark: 0,
            mark_line: first_line,
            position: 0,
        }
    }

    /// Moves the mark to the position, so that the text before it may be dropped. Returns its line.
    pub(super) fn mark(&mut self) -> usize {
        self.mark_line = self.line();
        self.mark = self.position;
        self.mark_line
    }

    /// Moves the position back to the mark.
    pub(super) fn rewind(&mut self) {
        self.position = self.mark;
    }

    /// The text from the mark to the position.
    pub(super) fn marked(&self) -> &[u8] {
        &self.bytes[self.mark..self.position]
    }

    fn line(&self) -> usize {
        self.mark_line + lines_in(self.marked())
    }

    /// The problem, on the line of the position.
    pub(super) fn fault(&self, problem: Problem) -> Fault {
        problem.on(self.line())
    }

    /// Drops the text before the mark and reads more. Returns whether there was more. The text
    /// from the mark onward may not outgrow `limit`.
    fn read_more(&mut self, limit: Limit) -> Result<bool, Fault> {
        if self.has_ended {
            return Ok(false);
        }
        self.bytes.drain(..self.mark);
        self.position -= std::mem::take(&mut self.mark);
        let kept = self.bytes.len();
        if kept > limit.value() {
            return Err(Problem::TooLarge(limit).on(self.mark_line));
        }
        // An unfinished value is parsed again from its start. Doubling its text keeps that linear.
        let wanted = self.read_size.max(kept - self.position).min(limit.value() + 1 - kept);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes);
        let read = read.map_err(|error| self.fault(error.into()))?;
        self.has_ended = read < wanted;
        self.total_read = self.total_read.saturating_add(read);
        if self.total_read > Limit::File.value() {
            return Err(self.fault(Problem::TooLarge(Limit::File)));
        }
        if let Some(nul) = memchr::memchr(0, &self.bytes[kept..]) {
            return Err(Problem::Binary.on(self.mark_line + lines_in(&self.bytes[..kept + nul])));
        }
        Ok(read > 0)
    }

    /// Moves past white space, and returns the byte after it.
    pub(super) fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let rest = self.bytes[self.position..].trim_ascii_start();
            self.position = self.bytes.len() - rest.len();
            if let Some(&byte) = rest.first() {
                return Ok(Some(byte));
            }
            if !self.read_more(Limit::Object)? {
                return Ok(None);
            }
        }
    }

    /// Moves past `byte` if it comes next, and returns whether it did.
    pub(super) fn eat(&mut self, byte: u8) -> Result<bool, Fault> {
        let found = self.peek()? == Some(byte);
        self.position += usize::from(found);
        Ok(found)
    }

    /// Moves past one JSON value. `mistyped` is the problem if the value is not a `T`.
    pub(super) fn value<T: DeserializeOwned>(
        &mut self,
        mistyped: impl Fn() -> Problem,
    ) -> Result<T, Fault> {
        loop {
            let rest = &self.bytes[self.position..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<T>();
            match values.next() {
                // A number at the end of the buffer may go on in the text that is not read yet.
                Some(Ok(value)) if self.has_ended || values.byte_offset() < rest.len() => {
                    self.position += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    let problem = if error.is_data() { mistyped() } else { syntax_problem(&error) };
                    return Err(problem.on(self.line() + error.line().saturating_sub(1)));
                }
                _ if self.has_ended => {
                    return Err(Problem::Truncated.on(self.line() + lines_in(rest)));
                }
                _ => self.read_more(Limit::Object)?,
            };
        }
    }

    /// Moves past one line and returns it with its line feed. It is empty at the end of the stream.
    pub(super) fn next_line(&mut self) -> Result<&[u8], Fault> {
        let length = loop {
            if let Some(end) = memchr::memchr(b'\n', &self.bytes[self.position..]) {
                break end + 1;
            }
            if !self.read_more(Limit::Line)? {
                break self.bytes.len() - self.position;
            }
        };
        self.position += length;
        Ok(&self.bytes[self.position - length..self.position])
    }
}

/// The cause of a syntax error, without serde_json's position, which counts from the value's start.
fn syntax_problem(error: &serde_json::Error) -> Problem {
    let text = error.to_string();
    match text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause) {
        "recursion limit exceeded" => Problem::TooLarge(Limit::Depth),
        cause => Problem::Json(cause.into()),
    }
}
