//! What is done with one response: passed, scanned in passing, copied, or held and changed.

use super::{Fault, Host, Miss, Tap, edit::Edit, guarded, hold, opening::LENGTH, pending::Pending};
use crate::{
    observation::{Moment, Observation},
    wire::{self, Addresses, Api, OnResponse, SaslReply, Scanner, key},
};

pub struct Response {
    pub pending: Pending,
    /// Bytes still to come and in all, the length included.
    pub left: usize,
    total: usize,
    handling: Handling,
}

enum Handling {
    Pass,
    /// A lent request's answer that is too large to keep.
    Drop,
    Scan(Scanner),
    /// Read once whole. `withheld` if it may change, or isn't the client's.
    Gather {
        held: Vec<u8>,
        withheld: bool,
    },
}

impl Response {
    pub fn unread(&self) -> usize {
        match &self.handling {
            Handling::Pass => self.left,
            Handling::Scan(scanner) => scanner.skippable().min(self.left),
            Handling::Drop | Handling::Gather { .. } => 0,
        }
    }

    pub fn unchanging(&self) -> usize {
        match &self.handling {
            Handling::Scan(scanner) => scanner.unchanging().min(self.left),
            _ => self.unread(),
        }
    }
}

impl Tap {
    pub(super) fn open_answer(
        &mut self,
        mut pending: Pending,
        length: usize,
        host: &mut impl Host,
    ) -> Result<Response, Fault> {
        let api = pending.api;
        let fits = length <= self.max_frame;
        let gather = |withheld| Handling::Gather { held: Vec::new(), withheld };
        let handling = match api.treatment().response {
            _ if pending.lent && fits => gather(true),
            _ if pending.lent => Handling::Drop,
            OnResponse::Forward => Handling::Pass,
            OnResponse::Scan => Handling::Scan(Scanner::new(api, length)),
            OnResponse::Rewrite if !self.rewriting && api.key != key::METADATA => Handling::Pass,
            OnResponse::TooNew { addresses } => {
                self.give_up(&mut pending, addresses, Miss::TooNew, host)?
            }
            OnResponse::Rewrite | OnResponse::CapVersions if !fits => {
                self.give_up(&mut pending, true, Miss::Oversize, host)?
            }
            OnResponse::Observe | OnResponse::Sasl if !fits => {
                self.give_up(&mut pending, false, Miss::Oversize, host)?
            }
            OnResponse::Rewrite => gather(self.rewriting),
            OnResponse::CapVersions => gather(true),
            OnResponse::Observe | OnResponse::Sasl => gather(false),
        };
        if matches!(api.key, key::SASL_HANDSHAKE | key::SASL_AUTHENTICATE) {
            self.authentication.replied(None, pending.sent);
        }
        self.authentication.served(api);
        Ok(Response { pending, left: LENGTH + length, total: LENGTH + length, handling })
    }

    /// Lets a response pass unread, unless it may hold something that the client must not see.
    fn give_up(
        &self,
        pending: &mut Pending,
        needs_rewriting: bool,
        why: Miss,
        host: &mut impl Host,
    ) -> Result<Handling, Fault> {
        if needs_rewriting && self.rewriting {
            return Err(Fault::Rewrite(pending.api, why));
        }
        pending.miss(why, host);
        Ok(Handling::Pass)
    }

    /// Reads the answer's part of `chunk` from `at` on, and returns where that ends.
    pub(super) fn read_answer(
        &mut self,
        answer: &mut Response,
        chunk: &mut [u8],
        at: usize,
        edit: &mut Edit,
        now: Moment,
        host: &mut impl Host,
    ) -> Result<usize, Fault> {
        let end = chunk.len().min(at + answer.left);
        let passed = answer.total - answer.left;
        answer.left -= end - at;
        let piece = &mut chunk[at..end];
        let mut replacement = None;
        match &mut answer.handling {
            Handling::Pass => {}
            Handling::Drop => replacement = Some(Vec::new()),
            Handling::Scan(scanner) => {
                // The first piece has the whole length in front.
                let piece = &mut piece[LENGTH.saturating_sub(passed)..];
                if let Err(why) = guarded(|| scan(scanner, piece, self.rewriting)) {
                    let may_hint = scanner.may_hint();
                    answer.handling = self.give_up(&mut answer.pending, may_hint, why, host)?;
                }
            }
            Handling::Gather { .. } if passed == 0 && answer.left == 0 => {
                replacement = self.read_whole(&mut answer.pending, piece, now, host)?;
            }
            Handling::Gather { held, withheld } => {
                hold(held, piece, answer.left);
                let mut whole = None;
                if answer.left == 0 {
                    let changed = self.read_whole(&mut answer.pending, held, now, host)?;
                    whole = changed.or_else(|| Some(std::mem::take(held)));
                }
                replacement = withheld.then(|| whole.unwrap_or_default());
            }
        }
        if let Some(replacement) = replacement {
            edit.replace(chunk, at..end, replacement);
        }
        if answer.left == 0 {
            self.close_answer(answer, now, host);
        } else if passed == 0 && answer.pending.api.key == key::FETCH {
            let Pending { client_id, sent, .. } = &answer.pending;
            host.observe(client_id, *sent, now, Observation::FetchUnderway);
        }
        Ok(end)
    }

    pub(super) fn skip_answer(
        &self,
        answer: &mut Response,
        count: usize,
        now: Moment,
        host: &mut impl Host,
    ) {
        answer.left = answer.left.saturating_sub(count);
        if let Handling::Scan(scanner) = &mut answer.handling {
            scanner.skip(count);
        }
        if answer.left == 0 {
            self.close_answer(answer, now, host);
        }
    }

    fn close_answer(&self, answer: &mut Response, now: Moment, host: &mut impl Host) {
        match std::mem::replace(&mut answer.handling, Handling::Pass) {
            Handling::Drop => host.repaid(None),
            Handling::Scan(scanner) if !self.client_has_closed => {
                answer.pending.observe(now, host, |asked| {
                    Ok(scanner.finish()?.and_then(|response| asked.on_fetch(response)))
                });
            }
            Handling::Pass | Handling::Scan(_) | Handling::Gather { .. } => {}
        }
        answer.pending.own_up(now, host);
    }

    /// `whole` has its length in front. Returns what is to be sent instead, if anything.
    fn read_whole(
        &mut self,
        pending: &mut Pending,
        whole: &mut [u8],
        now: Moment,
        host: &mut impl Host,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (api, frame) = (pending.api, &mut whole[LENGTH..]);
        if pending.lent {
            host.repaid(Some(frame.to_vec()));
            return Ok(Some(Vec::new()));
        }
        let mut replacement = None;
        match api.treatment().response {
            OnResponse::Sasl => {
                let reply = guarded(|| SaslReply::decode(api, frame));
                self.authentication.replied(reply.ok(), pending.sent);
            }
            OnResponse::CapVersions => {
                match guarded(|| wire::cap_versions(api, frame, self.rewriting)) {
                    Ok(versions) => versions.into_iter().for_each(|found| host.advertised(found)),
                    Err(why) => drop(self.give_up(pending, true, why, host)?),
                }
            }
            OnResponse::Rewrite => match guarded(|| Addresses::find(api, frame)) {
                Ok(addresses) if addresses.is_empty() => {}
                Ok(addresses) => {
                    host.named(&addresses);
                    if self.rewriting {
                        replacement = Some(rewrite(api, &addresses, frame, host)?);
                    }
                }
                Err(why) => drop(self.give_up(pending, true, why, host)?),
            },
            _ => {}
        }
        pending.observe(now, host, |asked| asked.on_response(frame));
        Ok(replacement)
    }
}

fn scan(scanner: &mut Scanner, piece: &mut [u8], rewriting: bool) -> Result<(), wire::Malformed> {
    let at = scanner.position();
    scanner.feed(piece)?;
    if rewriting {
        scanner.neutralise(at, piece);
    }
    Ok(())
}

fn rewrite(
    api: Api,
    addresses: &Addresses,
    frame: &[u8],
    host: &impl Host,
) -> Result<Vec<u8>, Fault> {
    if let Some(broker) = addresses.brokers().find(|b| host.local_address(b.node).is_none()) {
        return Err(Fault::NoPort(broker.node));
    }
    guarded(|| addresses.rewrite(frame, |broker| host.local_address(broker.node)))
        .map_err(|why| Fault::Rewrite(api, why))
}
