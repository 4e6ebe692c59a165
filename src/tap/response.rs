//! One response in progress: passed over, scanned in passing, or gathered and read whole.

use super::{
    BYTES_LOST, Miss, Observer, decoder::Purpose, guarded, hold, opening::LENGTH, pending::Pending,
};
use crate::{
    observation::{Moment, Observation},
    wire::{Addresses, OnResponse, Scanner, key},
};

pub struct Response {
    pub pending: Pending,
    /// Bytes still to come, and bytes in all. Both include the length in front.
    pub left: usize,
    total: usize,
    reading: Reading,
}

enum Reading {
    Nothing,
    /// It should be read and can't be, which the next [`Response::read`] reports.
    Impossible(Unreadable),
    Scan(Scanner),
    Gather(Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct Unreadable {
    pub why: Miss,
    /// It may hold something that a rewriter must keep from the client.
    pub needs_rewriting: bool,
}

/// What a piece of a response added up to.
pub enum Progress {
    /// The response isn't gathered.
    Streaming,
    /// The piece was copied, and more is to come.
    Gathering,
    /// The piece is the whole response, so nothing was copied.
    WholeInPiece,
    /// The piece was the last of these bytes.
    Gathered(Vec<u8>),
}

impl Response {
    pub fn new(pending: Pending, length: usize, max_frame: usize, purpose: Purpose) -> Self {
        let (api, fits) = (pending.api, length <= max_frame);
        let impossible =
            |why, needs_rewriting| Reading::Impossible(Unreadable { why, needs_rewriting });
        let reading = match api.treatment().response {
            _ if pending.lent && fits => Reading::Gather(Vec::new()),
            _ if pending.lent => Reading::Nothing,
            OnResponse::Forward => Reading::Nothing,
            OnResponse::Scan => Reading::Scan(Scanner::new(api, length)),
            OnResponse::Rewrite if purpose == Purpose::Observe && api.key != key::METADATA => {
                Reading::Nothing
            }
            OnResponse::TooNew { addresses } => impossible(Miss::TooNew, addresses),
            _ if fits => Reading::Gather(Vec::new()),
            OnResponse::Rewrite | OnResponse::CapVersions => impossible(Miss::Oversize, true),
            OnResponse::Observe | OnResponse::Sasl => impossible(Miss::Oversize, false),
        };
        Self { pending, left: LENGTH + length, total: LENGTH + length, reading }
    }

    /// How many of its bytes were read or skipped.
    pub fn position(&self) -> usize {
        self.total - self.left
    }

    pub fn skippable(&self) -> usize {
        match &self.reading {
            Reading::Nothing if !self.pending.lent => self.left,
            Reading::Scan(scanner) => scanner.skippable().min(self.left),
            _ => 0,
        }
    }

    pub fn scanner(&self) -> Option<&Scanner> {
        match &self.reading {
            Reading::Scan(scanner) => Some(scanner),
            _ => None,
        }
    }

    /// Takes its next bytes, at most those that are left. After an error the rest is passed over.
    pub fn read(&mut self, piece: &[u8]) -> Result<Progress, Unreadable> {
        let position = self.position();
        self.left -= piece.len();
        let progress = match &mut self.reading {
            Reading::Nothing => Ok(Progress::Streaming),
            Reading::Impossible(unreadable) => Err(*unreadable),
            // The first piece has the whole length in front.
            Reading::Scan(scanner) => {
                guarded(|| scanner.feed(&piece[LENGTH.saturating_sub(position)..]))
                    .map(|()| Progress::Streaming)
                    .map_err(|why| Unreadable { why, needs_rewriting: scanner.may_hint() })
            }
            Reading::Gather(_) if position == 0 && self.left == 0 => Ok(Progress::WholeInPiece),
            Reading::Gather(held) => {
                hold(held, piece, self.left);
                Ok(match self.left {
                    0 => Progress::Gathered(std::mem::take(held)),
                    _ => Progress::Gathering,
                })
            }
        };
        progress.inspect_err(|_| self.reading = Reading::Nothing)
    }

    /// Stands in for reading `count` bytes, at most those that are left.
    pub fn skip(&mut self, count: usize, observer: &mut impl Observer) {
        self.left -= count;
        match &mut self.reading {
            Reading::Nothing => {}
            // It notes the failure itself, if it needed those bytes.
            Reading::Scan(scanner) => scanner.skip(count),
            Reading::Impossible(_) | Reading::Gather(_) => {
                self.reading = Reading::Nothing;
                self.pending.miss(BYTES_LOST, observer);
            }
        }
    }

    /// Reports the brokers that the whole `frame` names, if there are any.
    pub fn find_addresses(
        &self,
        frame: &[u8],
        observer: &mut impl Observer,
    ) -> Result<Option<Addresses>, Miss> {
        let api = self.pending.api;
        if api.treatment().response != OnResponse::Rewrite {
            return Ok(None);
        }
        let addresses = guarded(|| Addresses::find(api, frame))?;
        Ok(Some(addresses).filter(|found| !found.is_empty()).inspect(|found| observer.named(found)))
    }

    /// Reports what the whole `frame` says.
    pub fn observe(&mut self, frame: &[u8], now: Moment, observer: &mut impl Observer) {
        self.pending.observe(now, observer, |request| request.on_response(frame));
    }

    /// Reports that a Fetch response has begun to reach the client.
    pub fn report_start(&self, now: Moment, observer: &mut impl Observer) {
        let Pending { api, client_id, sent, .. } = &self.pending;
        if api.key == key::FETCH {
            observer.observe(client_id, *sent, now, Observation::FetchUnderway);
        }
    }

    /// Reports what a scan has found, unless the client is no longer there to receive it.
    pub fn close(mut self, is_received: bool, now: Moment, observer: &mut impl Observer) {
        if let (Reading::Scan(scanner), true) = (self.reading, is_received) {
            self.pending.observe(now, observer, |request| {
                Ok(scanner.finish()?.and_then(|response| request.on_fetch(response)))
            });
        }
        self.pending.report_hole(now, observer);
    }
}
