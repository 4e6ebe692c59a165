//! Records were deleted before the consumer fetched them.

use std::ops::Range;

use super::{FindingBuilder, draft::offsets};
use crate::{
    finding::Kind,
    lag::{place::RemoteOwnership, scene::Scene},
    observation::{Moment, Offset},
};

const ADVICE: &str = "The consumer was paused, stopped or too slow for longer than the topic keeps \
    records, or somebody deleted them. They can only come back from their source. Raise \
    retention.ms or retention.bytes, and alert on lagtap_retention_headroom_seconds.";

/// Losses that follow one another are one range, so few are ever needed.
const MAX_RANGES: usize = 8;

/// The offsets that have been reported lost, in order.
#[derive(Debug, Default)]
pub struct Lost(Vec<Range<Offset>>);

/// A fetch that went forward from `from`, at a time when the log start wasn't known.
#[derive(Debug)]
pub struct Jumped {
    from: Offset,
    to: Offset,
    at: Moment,
}

impl Lost {
    fn add(&mut self, range: Range<Offset>) {
        match self.0.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.0.push(range),
        }
        if self.0.len() > MAX_RANGES {
            self.0[0].start = self.0.remove(0).start;
        }
    }

    /// The parts of `range` that weren't reported.
    pub fn leave_out(&self, range: Range<Offset>) -> Vec<Range<Offset>> {
        let (mut parts, mut from) = (Vec::new(), range.start);
        for lost in &self.0 {
            parts.push(from..lost.start.min(range.end));
            from = from.max(lost.end);
        }
        parts.push(from..range.end);
        parts.retain(|part| !part.is_empty());
        parts
    }
}

/// The consumer is about to be sent what lies at `offset`.
pub fn on_fetch(scene: &mut Scene<'_>, offset: Offset) {
    let (place, start) = (&*scene.place, scene.log.start());
    let reading = &place.reading;
    // Some clients check the bounds first, and so start at the log start without being refused.
    let clamped = reading.awaits_first && start == Some(offset);
    let from = reading.position.or(place.base().filter(|_| clamped));
    let Some(from) = from.filter(|&from| from < offset && has_begun(scene)) else { return };
    if !place.has_group() && !reading.out_of_range {
        return;
    }
    let unread = first_unread(scene, from);
    match start.filter(|&start| from < start) {
        Some(start) => report(scene, unread, start.min(offset)),
        // Neither a follower nor a broker before 0.11 says where the log starts.
        None if reading.out_of_range => {
            scene.place.suspicions.jump =
                Some(Box::new(Jumped { from: unread, to: offset, at: scene.now() }));
        }
        None => {}
    }
}

/// Whether a rule that needs the log start should wait for it.
pub fn awaits_start(scene: &Scene<'_>) -> bool {
    scene.place.suspicions.jump.is_some()
}

pub fn on_tick(scene: &mut Scene<'_>) {
    if let Some(jump) = scene.place.suspicions.jump.take() {
        match scene.log.start().filter(|_| scene.log.start_read() > Some(jump.at)) {
            Some(start) => report(scene, jump.from, start.min(jump.to)),
            None if scene.now().since(jump.at) < scene.place.stall_after => {
                scene.place.suspicions.jump = Some(jump);
                scene.place.suspicions.wants_start = true;
            }
            None => {}
        }
    }
    let (view, place) = (scene.view(), &*scene.place);
    let Some((position, start)) = place.reading.position.zip(scene.log.start()) else { return };
    if position >= start || !place.has_group() || place.base().is_none() || view.is_being_sent() {
        return;
    }
    // Otherwise the position may only be old, and the next fetch will tell.
    let still = match view.left_at() {
        None => place.is_present() && (place.reading.out_of_range || view.paused() == Some(true)),
        Some(_) => matches!(place.tenant, RemoteOwnership::Nobody | RemoteOwnership::Unasked),
    };
    let position = first_unread(scene, position);
    let due = scene.log.start_since().max(view.left_at()).unwrap_or_default();
    if still
        && !place.is_doubted()
        && !unreported(scene, position, start).is_empty()
        && scene.commit_stood_at(due)
    {
        report(scene, position, start);
    }
}

/// A new group that starts at a log start which has just moved has lost nothing.
fn has_begun(scene: &Scene<'_>) -> bool {
    let place = &*scene.place;
    match place.has_group() {
        true => place.last_base().is_some() || place.origin.is_some(),
        false => place.origin.is_some() && scene.view().is_shown(),
    }
}

/// Nothing below C is lost, unless the consumer itself has just committed its way past the loss.
fn first_unread(scene: &Scene<'_>, position: Offset) -> Offset {
    let place = &*scene.place;
    let reset = place.reading.out_of_range && place.commit.by_holder;
    let base = if reset { place.reading.base_when_refused } else { place.last_base() };
    position.max(base.unwrap_or(position))
}

fn unreported(scene: &Scene<'_>, position: Offset, start: Offset) -> Range<Offset> {
    let place = &*scene.place;
    let reported = place.suspicions.lost.0.last().map(|lost| lost.end);
    let from = position.max(reported.unwrap_or(position));
    // Markers and compacted offsets held nothing to lose.
    from..if place.timeline.held_data(from, start) { start } else { from }
}

fn report(scene: &mut Scene<'_>, position: Offset, start: Offset) {
    let range = unreported(scene, position, start);
    if range.is_empty() {
        return;
    }
    scene.place.suspicions.lost.add(range.clone());
    let summary =
        format!("The broker deleted {} before the consumer fetched them.", offsets(&range));
    scene.raise(FindingBuilder::new(Kind::RetentionLoss, range, summary, ADVICE));
}
