//! Splits a log into lines, and parses them on other threads while the earlier ones are merged.

use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    panic::resume_unwind,
    thread::{self, JoinHandle},
};

use super::{
    line::Line,
    unwrap::{MAX_LINE_BYTES, START},
};
use crate::types::finding::SCHEMA;

/// Starting a thread costs little beside parsing this much.
const BLOCK_BYTES: u64 = 1 << 20;

/// Parsing takes about three times as long as merging, so more threads would only wait.
const PARSED_AHEAD: usize = 3;

/// Some whole lines. A line ends at CR or LF.
pub struct Block {
    /// Those that are an audit line and no more.
    pub audit_lines: Vec<Line>,
    /// Where the others lie in `text`.
    others: Vec<Range<usize>>,
    text: Vec<u8>,
}

impl Block {
    fn parse(text: Vec<u8>) -> Self {
        let (mut audit_lines, mut others, mut start) = (Vec::new(), Vec::new(), 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', &text).chain([text.len()]) {
            let place = std::mem::replace(&mut start, end + 1)..end;
            if place.len() > MAX_LINE_BYTES {
                others.push(place);
                break;
            }
            match bare_audit_line(&text[place.clone()]) {
                Some(line) => audit_lines.push(line),
                None if text[place.clone()].trim_ascii().is_empty() => {}
                None => others.push(place),
            }
        }
        Self { audit_lines, others, text }
    }

    /// Those that aren't blank.
    pub fn other_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.others.iter().map(|place| &self.text[place.clone()])
    }
}

fn bare_audit_line(line: &[u8]) -> Option<Line> {
    let text = line.starts_with(START).then(|| str::from_utf8(line).ok())??;
    serde_json::from_str::<Line>(text).ok().filter(|line| line.schema == SCHEMA)
}

/// A log's blocks in their order. An error comes after all the lines that were read before it.
pub struct Blocks<R> {
    /// `None` once it has ended or failed.
    source: Option<R>,
    /// The beginning of a line.
    rest: Vec<u8>,
    parsing: VecDeque<io::Result<JoinHandle<Block>>>,
}

impl<R: Read> Blocks<R> {
    pub fn of(source: R) -> Self {
        Self { source: Some(source), rest: Vec::new(), parsing: VecDeque::new() }
    }

    fn read_on(&mut self, mut source: R) {
        let known = self.rest.len();
        self.rest.reserve(BLOCK_BYTES as usize);
        let read = source.by_ref().take(BLOCK_BYTES).read_to_end(&mut self.rest);
        let is_last = read.as_ref().is_ok_and(|&count| count < BLOCK_BYTES as usize);
        let whole = match memchr::memrchr2(b'\n', b'\r', &self.rest[known..]) {
            _ if is_last => self.rest.len(),
            Some(end) => known + end + 1,
            // Whoever gets this line reads no further.
            None if self.rest.len() > MAX_LINE_BYTES => self.rest.len(),
            None => 0,
        };
        if whole > 0 {
            let rest = self.rest.split_off(whole);
            let text = std::mem::replace(&mut self.rest, rest);
            self.parsing.push_back(thread::Builder::new().spawn(|| Block::parse(text)));
        }
        match read {
            Ok(_) => self.source = (!is_last).then_some(source),
            Err(error) => self.parsing.push_back(Err(error)),
        }
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(source) = self.source.take_if(|_| self.parsing.len() < PARSED_AHEAD) {
            self.read_on(source);
        }
        let thread = self.parsing.pop_front()?;
        Some(thread.map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("torn"))
        }
    }

    fn lines_of(source: impl Read) -> Vec<String> {
        let lines = |block: io::Result<Block>| match block {
            Ok(block) => {
                Vec::from_iter(block.other_lines().map(|line| String::from_utf8_lossy(line).into()))
            }
            Err(error) => vec![format!("error: {error}")],
        };
        Blocks::of(source).flat_map(lines).collect()
    }

    #[test]
    fn lines_come_whole_and_in_order_whatever_their_length_and_ending() {
        let block = BLOCK_BYTES as usize;
        let lengths = [1, block - 3, 1, block, 3 * block + 7].into_iter().chain(1..2000);
        let lines = Vec::from_iter(lengths.map(|length| "x".repeat(length)));
        for ending in ["\n", "\r\n", "\r", "\n \n"] {
            assert!(lines_of(lines.join(ending).as_bytes()) == lines, "with {ending:?}");
        }
    }

    #[test]
    fn a_line_whose_cluster_is_null_is_no_audit_line() {
        let is_audit_line = ["\"east\"", "null"].map(|cluster| {
            let start = r#"{"type":"dropped","schema":1,"time":"2026-01-01T00:00:00Z""#;
            bare_audit_line(format!(r#"{start},"kafka_cluster":{cluster}}}"#).as_bytes()).is_some()
        });
        assert_eq!(is_audit_line, [true, false]);
    }

    #[test]
    fn the_lines_before_an_error_are_kept() {
        assert_eq!(lines_of(b"a\nb\nhalf".chain(Broken)), ["a", "b", "error: torn"]);
    }
}
