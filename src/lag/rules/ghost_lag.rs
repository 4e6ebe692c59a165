//! Part of the lag no longer exists.

use std::ops::Range;

use super::{FindingBuilder, draft::offsets, lasting::GHOST};
use crate::{finding::Kind, lag::scene::Scene, observation::Offset};

const ADVICE: &str = "The commit stands still while retention goes on, so dashboards and \
    autoscalers that use end minus commit count records that are gone. Find why the group doesn't \
    commit, and alert and scale on lagtap_lag_records. On its next start the consumer will be out \
    of range, and auto.offset.reset decides where it goes on.";

pub fn on_tick(scene: &mut Scene<'_>, base: Offset) {
    let (now, place) = (scene.context.now, &mut *scene.place);
    let Some(start) = scene.log.start().filter(|&start| base < start) else {
        place.suspicions.below_start = None;
        return scene.resolve(GHOST);
    };
    let below_since = *place.suspicions.below_start.get_or_insert(now);
    let mut parts = place.suspicions.lost.leave_out(base..start);
    parts.retain(|part| place.timeline.held_data(part.start, part.end));
    let Some(range) = parts.pop() else { return scene.resolve(GHOST) };
    // What the consumer hasn't fetched is `retention_loss`, which may be waiting for a probe.
    let unread = match place.reading.position {
        Some(position) => position < start,
        None => {
            place.reading.awaits_first
                && place.is_present()
                && !place.is_idle(place.stall_after, now)
        }
    };
    if unread {
        return;
    }
    let delivered = place.arrivals.passed(base).map_or(below_since, |at| at.min(below_since));
    let due = (place.still_since().max(delivered) + place.stall_after).max(below_since);
    if scene.is_open(GHOST, Kind::GhostLag) || scene.commit_stood_at(due) {
        scene.keep_open(GHOST, range, write);
    }
}

fn write(scene: &Scene<'_>, range: Range<Offset>) -> FindingBuilder {
    let fetched = scene.place.reading.position.is_some();
    let read = match fetched {
        true => "the consumer has read past them without committing",
        false => "they may never have been read",
    };
    let summary = format!("The lag counts {} that have been deleted; {read}.", offsets(&range));
    FindingBuilder::new(Kind::GhostLag, range, summary, ADVICE).with("position_known", fetched)
}
