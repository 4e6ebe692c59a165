//! What a consumer was sent of one partition, within one assignment.

use std::{net::SocketAddr, ops::Range};

use crate::{
    lag::connections::Connections,
    observation::{ConnectionId, Moment, Offset},
};

/// A consumer that seeks all the time must not grow lagtap. Past this, new gaps aren't reported.
const MAX_GAPS: usize = 64;

/// Two are enough to know that there are several; the rest allow for those that close.
const MAX_STREAMS: usize = 4;

#[derive(Debug, Default)]
pub struct FetchProgress {
    /// Fetches asked before this belong to an earlier assignment.
    pub since: Moment,
    pub streams: Vec<Stream>,
    /// Several consumers with one client id read this partition, and nothing tells them apart.
    pub shared: bool,
    /// Until when the consumer was known to be asking for the partition.
    pub fetched: Option<Moment>,
    /// When a fetch was last answered.
    pub answered: Option<Moment>,
    /// The high watermark that a probe first read while no fetch of the partition had been seen.
    pub end_unlisted: Option<Offset>,
    /// That fetch left nothing more to read.
    pub caught_up: bool,
    /// How far the same consumer had been sent in its earlier assignments.
    pub sent_earlier: Option<Offset>,
    /// The next offset that the consumer will fetch.
    pub position: Option<Offset>,
    /// The assignment's first fetch is yet to come.
    pub awaits_first: bool,
    /// Nothing was sent that lagtap didn't see, so an offset missing here was never sent.
    pub complete: bool,
    /// From the first offset fetched to the highest sent.
    pub sent: Option<Range<Offset>>,
    /// The parts of `sent` that the consumer jumped over, in order.
    pub gaps: Vec<Gap>,
    /// One past the highest data record sent.
    pub data_end: Option<Offset>,
    /// The broker refused the position as out of range, so the next jump is a reset.
    pub out_of_range: bool,
    /// C at that time.
    pub base_when_refused: Option<Offset>,
}

/// One connection's fetches of the partition.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub connection: ConnectionId,
    pub broker: SocketAddr,
    pub answered: Moment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub range: Range<Offset>,
    pub cause: Jump,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jump {
    Seek,
    OffsetReset,
}

impl FetchProgress {
    /// For an assignment whose every fetch will be seen.
    pub fn fresh(since: Moment) -> Self {
        Self { since, awaits_first: true, complete: true, ..Self::default() }
    }

    pub fn stream(&self, connection: ConnectionId) -> Option<&Stream> {
        self.streams.iter().find(|stream| stream.connection == connection)
    }

    /// Returns whether another consumer is reading too. One consumer has one connection to a
    /// broker; a fetch from another broker means that the leader or the read replica has moved.
    pub fn join_stream(&mut self, stream: Stream, connections: &Connections) -> bool {
        self.streams.retain(|other| {
            other.connection != stream.connection
                && other.broker == stream.broker
                && connections.is_open(other.connection)
        });
        if self.streams.len() == MAX_STREAMS {
            self.streams.remove(0);
        }
        self.streams.reserve_exact(1);
        self.streams.push(stream);
        self.streams.len() > 1
    }

    /// What was sent is no longer known, and tracking starts again in mid-stream.
    pub fn lose_track(&mut self) {
        let streams = std::mem::take(&mut self.streams);
        *self = Self {
            since: self.since,
            streams,
            fetched: self.fetched,
            answered: self.answered,
            shared: self.shared,
            ..Self::default()
        };
    }

    /// The consumer may have been sent more than was seen, so no offset can be called skipped.
    pub fn lose_count(&mut self) {
        (self.sent, self.complete, self.awaits_first) = (None, false, false);
        self.gaps.clear();
    }

    /// Whether a fetch on this connection may be for this partition.
    pub fn may_use(&self, connection: ConnectionId, connections: &Connections) -> bool {
        self.stream(connection).is_some()
            || !self.streams.iter().any(|other| connections.is_open(other.connection))
    }

    /// The cause of a move from the position to `offset`, if that is forward.
    pub fn jump_to(&self, offset: Offset) -> Option<Jump> {
        let cause = if self.out_of_range { Jump::OffsetReset } else { Jump::Seek };
        self.position.is_some_and(|position| position < offset).then_some(cause)
    }

    pub fn refused_as_out_of_range(&mut self, offset: Offset, base: Option<Offset>) {
        self.sent.get_or_insert(offset..offset);
        self.base_when_refused = base;
        self.position = Some(offset);
        self.out_of_range = true;
    }

    /// A fetch at `range.start` brought the whole batches up to `range.end`, which may be none.
    pub fn deliver(&mut self, range: Range<Offset>) {
        let cause = self.jump_to(range.start);
        if self.out_of_range && self.position > Some(range.start) {
            // The position was beyond the log's end, so what we took as sent isn't in this log.
            (self.sent, self.data_end) = (None, None);
            self.gaps.clear();
        }
        let sent = self.sent.get_or_insert(range.start..range.start);
        if range.start > sent.end && self.gaps.len() < MAX_GAPS {
            self.gaps
                .push(Gap { range: sent.end..range.start, cause: cause.unwrap_or(Jump::Seek) });
        }
        sent.end = sent.end.max(range.end);
        self.position = Some(range.end);
        (self.out_of_range, self.awaits_first) = (false, false);
        if !range.is_empty() && !self.gaps.is_empty() {
            self.take_gaps(&range);
            self.gaps.truncate(MAX_GAPS);
        }
    }

    /// Removes `range` from the gaps, and returns the parts that were removed.
    pub fn take_gaps(&mut self, range: &Range<Offset>) -> Vec<Gap> {
        let mut taken = Vec::new();
        for Gap { range: Range { start, end }, cause } in std::mem::take(&mut self.gaps) {
            let part = |range: Range<Offset>| (!range.is_empty()).then_some(Gap { range, cause });
            self.gaps.extend(part(start..end.min(range.start)));
            taken.extend(part(start.max(range.start)..end.min(range.end)));
            self.gaps.extend(part(start.max(range.end)..end));
        }
        taken
    }
}
