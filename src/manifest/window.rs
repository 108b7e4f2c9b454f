//! A view of a stream that slides forward, and knows its line.

use std::io::Read;

use serde::de::DeserializeOwned;

use super::error::{Fault, Limit, Problem};

pub(super) struct Window<R> {
    reader: R,
    /// How much is read at a time.
    step: usize,
    bytes: Vec<u8>,
    ended: bool,
    total: usize,
    /// Where the text that must stay in view starts, and the line that it is on.
    mark: usize,
    line: usize,
    position: usize,
}

pub(super) fn lines_in(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl<R: Read> Window<R> {
    pub(super) fn new(reader: R, step: usize, line: usize) -> Self {
        Self { reader, step, bytes: Vec::new(), ended: false, total: 0, mark: 0, line, position: 0 }
    }

    /// Lets go of everything before the position, and returns the position's line.
    pub(super) fn mark(&mut self) -> usize {
        self.line = self.line();
        self.mark = self.position;
        self.line
    }

    pub(super) fn rewind(&mut self) {
        self.position = self.mark;
    }

    /// The text from the mark to the position.
    pub(super) fn marked(&self) -> &[u8] {
        &self.bytes[self.mark..self.position]
    }

    fn line(&self) -> usize {
        self.line + lines_in(self.marked())
    }

    pub(super) fn fault(&self, problem: Problem) -> Fault {
        problem.on(self.line())
    }

    /// Brings more into view, unless the stream has ended.
    fn slide(&mut self, limit: Limit) -> Result<bool, Fault> {
        if self.ended {
            return Ok(false);
        }
        self.bytes.drain(..self.mark);
        self.position -= std::mem::take(&mut self.mark);
        let held = self.bytes.len();
        if held > limit.value() {
            return Err(Problem::TooLarge(limit).on(self.line));
        }
        // What is parsed again doubles each time, which keeps a long value linear.
        let wanted = self.step.max(held - self.position).min(limit.value() + 1 - held);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes);
        let read = read.map_err(|error| self.fault(error.into()))?;
        self.ended = read < wanted;
        self.total = self.total.saturating_add(read);
        if self.total > Limit::File.value() {
            return Err(self.fault(Problem::TooLarge(Limit::File)));
        }
        if let Some(nul) = memchr::memchr(0, &self.bytes[held..]) {
            return Err(Problem::Binary.on(self.line + lines_in(&self.bytes[..held + nul])));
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
            if !self.slide(Limit::Object)? {
                return Ok(None);
            }
        }
    }

    /// Moves past `byte` if it comes next.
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
                // A number at the edge of the view may go on beyond it.
                Some(Ok(value)) if self.ended || values.byte_offset() < rest.len() => {
                    self.position += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    let text = error.to_string();
                    let problem = match text.rsplit_once(" at line ").unwrap_or((&text, "")).0 {
                        _ if error.is_data() => mistyped(),
                        "recursion limit exceeded" => Problem::TooLarge(Limit::Depth),
                        cause => Problem::Json(cause.into()),
                    };
                    return Err(problem.on(self.line() + error.line().saturating_sub(1)));
                }
                _ if self.ended => {
                    return Err(Problem::Truncated.on(self.line() + lines_in(rest)));
                }
                _ => self.slide(Limit::Object)?,
            };
        }
    }

    /// Moves past one line and returns it with its line feed. It is empty at the end of the stream.
    pub(super) fn next_line(&mut self) -> Result<&[u8], Fault> {
        let length = loop {
            if let Some(end) = memchr::memchr(b'\n', &self.bytes[self.position..]) {
                break end + 1;
            }
            if !self.slide(Limit::Line)? {
                break self.bytes.len() - self.position;
            }
        };
        self.position += length;
        Ok(&self.bytes[self.position - length..self.position])
    }
}
