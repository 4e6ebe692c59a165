//! Finds the audit lines in what container runtimes, `kubectl logs` and log shippers make of them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    io,
};

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Merge;

/// An assignment of 100,000 partitions takes under 1 MiB, and a collector puts a few thousand audit
/// lines on one. A file is read no further than a longer line.
pub const MAX_LINE_BYTES: usize = 8 << 20;

/// A container has two. A file is read no further than a split line on one more than this.
const MAX_STREAMS: usize = 4;

/// Where Docker, Fluent Bit, Vector, Loki and OpenTelemetry keep the line that they wrap.
const WRAPPERS: [&str; 5] = ["log", "message", "line", "body", "Body"];

/// A shipper's record around a runtime's, and one more.
const MAX_DEPTH: usize = 3;

pub const START: &[u8] = br#"{"type":"#;

/// A JSON object whose values are left unparsed, so that it takes little more room than its text.
type Record<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

/// A step on the way from a resource to a body, in the JSON form of OTLP.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Otlp {
    #[serde(default, alias = "logRecords")]
    scope_logs: Vec<Otlp>,
    body: Option<Box<Otlp>>,
    string_value: Option<Box<str>>,
}

impl Otlp {
    fn collect_bodies(self, bodies: &mut Vec<Box<str>>) {
        bodies.extend(self.body.and_then(|body| body.string_value));
        self.scope_logs.into_iter().for_each(|inner| inner.collect_bodies(bodies));
    }
}

fn too_long() -> io::Error {
    io::Error::other(format!("a line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
}

/// Unwraps the lines of one file.
#[derive(Default)]
pub struct Unwrapper {
    /// Runtimes split long lines. These are the beginnings, by the stream that they were on.
    unfinished: HashMap<Vec<u8>, Vec<u8>>,
    is_indented: bool,
}

impl Unwrapper {
    pub fn take(&mut self, line: &[u8], merge: &mut Merge) -> io::Result<()> {
        if line.len() > MAX_LINE_BYTES {
            return Err(too_long());
        }
        if !self.unwrap(line, merge, MAX_DEPTH) {
            self.is_indented |= line.trim_ascii() == br#""schema": 1,"#;
            merge.skip(is_damaged(line));
        }
        if self.unfinished.len() > MAX_STREAMS {
            return Err(io::Error::other(format!(
                "it has split lines on more than the limit of {MAX_STREAMS} streams"
            )));
        }
        match self.unfinished.values().any(|part| part.len() > MAX_LINE_BYTES) {
            true => Err(too_long()),
            false => Ok(()),
        }
    }

    /// At the end of the file.
    pub fn finish(self, merge: &mut Merge) -> io::Result<()> {
        self.unfinished.values().for_each(|part| merge.skip(is_damaged(part)));
        match self.is_indented {
            true => Err(io::Error::other(
                "it is indented JSON, which `jq -c '(arrays[]), objects'` makes JSON Lines of",
            )),
            false => Ok(()),
        }
    }

    /// Returns whether the line was used.
    fn unwrap(&mut self, line: &[u8], merge: &mut Merge, depth: usize) -> bool {
        match split_cri(line) {
            Some((stream, is_last, text)) => self.join(stream, is_last, text, merge, depth),
            None => self.search(line, merge, depth),
        }
    }

    fn join(
        &mut self,
        stream: &[u8],
        is_last: bool,
        part: &[u8],
        merge: &mut Merge,
        depth: usize,
    ) -> bool {
        let mut whole = self.unfinished.remove(stream).unwrap_or_default();
        whole.extend(part);
        if is_last && whole.len() <= MAX_LINE_BYTES {
            return self.search(&whole, merge, depth);
        }
        self.unfinished.insert(stream.into(), whole);
        true
    }

    /// Takes every object on the line, as in a JSON array.
    fn search(&mut self, mut rest: &[u8], merge: &mut Merge, depth: usize) -> bool {
        let (mut is_used, mut damaged) = (false, 0);
        while let Some(brace) = memchr::memchr(b'{', rest) {
            let text = &rest[brace..];
            let (length, used) = match merge.add_first(text) {
                Some(length) => (length, true),
                None => self.open_first(text, merge, depth),
            };
            damaged += usize::from(!used && text.starts_with(START));
            (is_used, rest) = (is_used || used, &text[length..]);
        }
        (0..damaged).filter(|_| is_used).for_each(|_| merge.skip(true));
        is_used
    }

    /// For `text` that doesn't begin with an audit line: how much of it is dealt with, and whether
    /// that wrapped one.
    fn open_first(&mut self, text: &[u8], merge: &mut Merge, depth: usize) -> (usize, bool) {
        let mut records = serde_json::Deserializer::from_slice(text).into_iter::<Record<'_>>();
        match records.next() {
            Some(Ok(record)) => {
                (records.byte_offset(), depth > 0 && self.open(&record, merge, depth - 1))
            }
            // A torn line, or a prefix with a brace in it, may stand before a whole line.
            _ => (memmem::rfind(text, START).filter(|&at| at > 0).unwrap_or(text.len()), false),
        }
    }

    fn open(&mut self, record: &Record<'_>, merge: &mut Merge, depth: usize) -> bool {
        let string = |key: &str| serde_json::from_str::<String>(record.get(key)?.get()).ok();
        // Docker's own files end each line's last part with the newline.
        if let (3, Some(part), Some(stream)) = (record.len(), string("log"), string("stream")) {
            let is_last = part.ends_with('\n')
                || serde_json::from_str::<&RawValue>(&part)
                    .is_ok_and(|it| it.get().starts_with('{'));
            return self.join(stream.as_bytes(), is_last, part.as_bytes(), merge, depth);
        }
        if let Some(Ok(resources)) =
            record.get("resourceLogs").map(|it| serde_json::from_str::<Vec<Otlp>>(it.get()))
        {
            let mut bodies = Vec::new();
            resources.into_iter().for_each(|resource| resource.collect_bodies(&mut bodies));
            return bodies.iter().filter(|body| self.unwrap(body.as_bytes(), merge, depth)).count()
                > 0;
        }
        WRAPPERS.iter().any(|&key| match (string(key), record.get(key)) {
            (Some(inner), _) => self.unwrap(inner.as_bytes(), merge, depth),
            (None, inner) => inner.is_some_and(|it| self.search(it.get().as_bytes(), merge, depth)),
        })
    }
}

/// Whether text that gave no audit line was meant to be one.
fn is_damaged(text: &[u8]) -> bool {
    let has = |word: &[u8]| memmem::find(text, word).is_some();
    (has(START) && has(br#""schema":"#)) || (has(br#"{\"type\":"#) && has(br#"\"schema\":"#))
}

/// containerd and CRI-O write `TIME STREAM F text`, with `P` for each part but the last.
fn split_cri(line: &[u8]) -> Option<(&[u8], bool, &[u8])> {
    if !line.first()?.is_ascii_digit() {
        return None;
    }
    let mut words = line.splitn(4, |&byte| byte == b' ').skip(1);
    let (stream, tag) = (words.next()?, words.next()?);
    let is_cri = matches!(stream, b"stdout" | b"stderr") && matches!(tag, b"F" | b"P");
    is_cri.then(|| (stream, tag == b"F", words.next().unwrap_or_default()))
}
