//! The headers of one partition's record batches. No byte after a header is looked at.

use std::cmp::Reverse;

use foldhash::HashSet;

use crate::{
    protocol::wire::{
        batch_header::{
            ATTRIBUTES, FIRST_TIME, HEADER_LEN, LAST_DELTA, LEADER_EPOCH, LENGTH, MAGIC, MAX_TIME,
            OFFSET, PREFIX_LEN, PRODUCER, RECORDS,
        },
        malformed::{Malformed, Result},
        reader::Reader,
    },
    types::observation::{Batch, BatchKind, Offset, Records, Timestamp},
};

const THROUGH_MAGIC: usize = MAGIC + 1;
/// A message of magic 0 with a null key and value. Magic 1 has as much before its key.
const MIN_LEGACY_LEN: usize = 26;

const CODEC: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;
const DELETE_HORIZON: i16 = 1 << 6;

/// 256 KiB. A default fetch of 1 MiB from a partition holds at most 7,000 whole transactions. With
/// more than this many aborted, the response is relayed unobserved.
const MAX_ABORTED: usize = 16_384;

const BAD_BATCH: Malformed = Malformed("a record batch has an impossible header");

#[derive(Debug, Default)]
pub struct Batches {
    /// Where the partition's records end in the frame.
    end: usize,
    max_spans: usize,
    records: Records,
    /// The first offset and producer of each aborted transaction not yet reached; the next is last.
    aborted_ahead: Vec<(Reverse<i64>, i64)>,
    /// The producers whose open transaction is an aborted one.
    aborting: HashSet<i64>,
    spoiled: Option<Malformed>,
}

impl Batches {
    pub fn note_aborted(&mut self, producer: i64, first_offset: i64) {
        if self.aborted_ahead.len() < MAX_ABORTED {
            self.aborted_ahead.push((Reverse(first_offset), producer));
        } else {
            self.spoiled = Some(Malformed("a Fetch response has too many aborted transactions"));
        }
    }

    pub fn begin(&mut self, end: usize, max_spans: usize) {
        (self.end, self.max_spans) = (end, max_spans);
        self.aborted_ahead.sort_unstable();
    }

    pub fn left(&self, at: usize) -> usize {
        self.end.saturating_sub(at)
    }

    /// What was read since `begin`. Leaves this ready for the next partition.
    pub fn finish(&mut self) -> Result<Records> {
        let Self { mut records, spoiled, .. } = std::mem::take(self);
        records.spans.shrink_to_fit();
        spoiled.map_or(Ok(records), Err)
    }

    /// Reads whole batches of magic 2 for as long as their headers lie in `chunk`, and leaves all
    /// else to [`Self::step`]. Returns how far it got.
    pub fn sprint(&mut self, chunk: &[u8], at: usize) -> usize {
        let left = self.left(at);
        let mut done = 0;
        while let Some(header) = chunk.get(done..).and_then(<[u8]>::first_chunk).map(Header) {
            let size = header.size();
            if header.magic() != 2 || size < HEADER_LEN || size > left - done {
                break;
            }
            self.push(header);
            done += size;
        }
        done
    }

    /// Reads one header of any format, and returns how much of its batch is left to hop over.
    pub fn step(&mut self, fields: &mut Reader, at: usize) -> Result<usize> {
        let left = self.left(at);
        // The broker cuts records off by size, so the last batch may be partial, even in its header.
        // Clients drop it.
        if left < THROUGH_MAGIC {
            return Ok(left);
        }
        let mut bytes = [0; HEADER_LEN];
        bytes.iter_mut().zip(fields.take(THROUGH_MAGIC)?).for_each(|(to, from)| *to = *from);
        let (size, magic) = (Header(&bytes).size(), Header(&bytes).magic());
        let needed = if magic == 2 { HEADER_LEN } else { MIN_LEGACY_LEN };
        if size > left {
            return Ok(left - THROUGH_MAGIC);
        }
        if magic > 2 || size < needed {
            self.spoiled = Some(BAD_BATCH);
            return Ok(left - THROUGH_MAGIC);
        }
        // A key's length follows the attributes of magic 0 at once.
        let more = fields.take(if magic == 0 { 1 } else { needed - THROUGH_MAGIC })?;
        bytes.iter_mut().skip(THROUGH_MAGIC).zip(more).for_each(|(to, from)| *to = *from);
        if magic == 2 {
            self.push(Header(&bytes));
        } else {
            self.push_legacy(Header(&bytes));
        }
        Ok(size - fields.position())
    }

    #[inline(always)]
    fn push(&mut self, header: Header) {
        let attributes = header.i16::<ATTRIBUTES>();
        let (Some(start), Ok(last_delta), Ok(records)) = (
            Offset::from_wire(header.i64::<OFFSET>()),
            u32::try_from(header.i32::<LAST_DELTA>()),
            u32::try_from(header.i32::<RECORDS>()),
        ) else {
            self.spoiled = Some(BAD_BATCH);
            return;
        };
        let end = Offset(start.0 + u64::from(last_delta) + 1);
        let max_time = Timestamp::from_wire(header.i64::<MAX_TIME>());
        let first_time = match attributes & (LOG_APPEND_TIME | DELETE_HORIZON) {
            0 => Timestamp::from_wire(header.i64::<FIRST_TIME>()),
            DELETE_HORIZON => None,
            _ => max_time,
        };
        let kind = if attributes & (TRANSACTIONAL | CONTROL) == 0 {
            BatchKind::Data
        } else {
            self.transactional_kind(header.i64::<PRODUCER>(), attributes & CONTROL != 0, end)
        };
        let bytes = header.size() as u32;
        let batch = Batch { start, end, records, bytes, kind, first_time, max_time };
        self.records.push(&batch, self.max_spans);
        self.records.leader_epoch = Some(header.i32::<LEADER_EPOCH>()).filter(|&epoch| epoch >= 0);
    }

    /// A producer has one transaction open in a partition at a time, so its next marker is the one
    /// that ends it. The marker's key, which says how, need not be read.
    fn transactional_kind(&mut self, producer: i64, is_marker: bool, end: Offset) -> BatchKind {
        let reached =
            |(Reverse(first), _): &mut (Reverse<i64>, i64)| Offset::from_wire(*first) < Some(end);
        while let Some((_, aborting)) = self.aborted_ahead.pop_if(reached) {
            self.aborting.insert(aborting);
        }
        if is_marker {
            self.aborting.remove(&producer);
        }
        let hidden = is_marker || self.aborting.contains(&producer);
        if hidden { BatchKind::Hidden } else { BatchKind::Data }
    }

    /// A message of magic 0 or 1. A compressed one wraps several, and has the offset of the last
    /// and the time of the latest.
    fn push_legacy(&mut self, header: Header) {
        let Some(last) = Offset::from_wire(header.i64::<OFFSET>()) else {
            self.spoiled = Some(BAD_BATCH);
            return;
        };
        let attributes = header.i16::<MAGIC>() & 0xff;
        let compressed = attributes & CODEC != 0;
        self.records.legacy |= compressed;
        let before = self.records.spans.last().map(|span| span.end);
        let start = before.filter(|&before| compressed && before < last).unwrap_or(last);
        let end = Offset(last.0 + 1);
        let max_time = Timestamp::from_wire(header.i64::<18>()).filter(|_| header.magic() == 1);
        let batch = Batch {
            start,
            end,
            records: u32::try_from(start.until(end)).unwrap_or(u32::MAX),
            bytes: header.size() as u32,
            kind: BatchKind::Data,
            first_time: max_time.filter(|_| !compressed || attributes & LOG_APPEND_TIME != 0),
            max_time,
        };
        self.records.push(&batch, self.max_spans);
    }
}

/// The start of a batch or a legacy message, with fields read by their place in it.
#[derive(Clone, Copy)]
struct Header<'a>(&'a [u8; HEADER_LEN]);

impl Header<'_> {
    #[inline(always)]
    fn field<const AT: usize, const LEN: usize>(self) -> [u8; LEN] {
        const { assert!(AT + LEN <= HEADER_LEN) };
        self.0.get(AT..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; LEN])
    }

    fn i16<const AT: usize>(self) -> i16 {
        i16::from_be_bytes(self.field::<AT, 2>())
    }

    fn i32<const AT: usize>(self) -> i32 {
        i32::from_be_bytes(self.field::<AT, 4>())
    }

    fn i64<const AT: usize>(self) -> i64 {
        i64::from_be_bytes(self.field::<AT, 8>())
    }

    /// The whole batch's; 0 if its length is negative.
    fn size(self) -> usize {
        usize::try_from(self.i32::<LENGTH>()).map_or(0, |length| PREFIX_LEN + length)
    }

    fn magic(self) -> u8 {
        u8::from_be_bytes(self.field::<MAGIC, 1>())
    }
}
