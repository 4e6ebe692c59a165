//! Records are waiting, and nobody is fetching them.

use std::ops::Range;

use super::{
    FindingBuilder, commit_off_by_one,
    draft::{offsets, spoken},
    lasting::STUCK,
};
use crate::{
    finding::Kind,
    lag::{place::RemoteOwnership, scene::Scene, settings::Mode},
    observation::Offset,
};

const ADVICE: &str = "If the consumer is there, it has paused the partition or is blocked in \
    processing: take a thread dump, and look for a call without a timeout or a pause that is never \
    resumed. If it is gone, start it again, or delete the group if it is retired.";

pub fn on_tick(scene: &mut Scene<'_>, base: Offset) {
    let Some(end) = scene.log.end() else { return };
    if scene.is_open(STUCK, Kind::ConsumerStall) || opens(scene, base) {
        scene.keep_open(STUCK, base..end, write);
    }
}

fn opens(scene: &mut Scene<'_>, base: Offset) -> bool {
    let (view, place) = (scene.view(), &*scene.place);
    let Some(waiting_since) = place.waiting_since.filter(|_| place.suspicions.stuck.is_none())
    else {
        return false;
    };
    // A member whose traffic isn't seen may well be fetching.
    let unfetched_since = match (view.left_at(), &place.tenant) {
        (None, _) => view.paused_since(),
        (Some(left), RemoteOwnership::Nobody) if scene.context.settings.mode == Mode::Watch => {
            Some(left)
        }
        (Some(left), RemoteOwnership::Nobody | RemoteOwnership::Unasked) => {
            place.holder.as_ref().map(|_| left)
        }
        (Some(_), _) => None,
    };
    let Some(unfetched_since) = unfetched_since else { return false };
    let grace = match place.waiting(scene.log) {
        Some(1) => commit_off_by_one::grace(view, base),
        _ => Some(std::time::Duration::ZERO),
    };
    let Some(grace) = grace else { return false };
    let due = waiting_since.max(place.still_since()) + place.stall_after + grace;
    scene.commit_stood_at(due.max(unfetched_since))
}

fn write(scene: &Scene<'_>, range: Range<Offset>) -> FindingBuilder {
    let place = &*scene.place;
    let (state, why) = match (place.is_present(), &place.holder) {
        (true, _) => ("paused", "the consumer has stopped fetching"),
        (false, Some(_)) => ("gone", "the consumer is gone"),
        (false, None) => ("gone", "no member holds the partition"),
    };
    let summary = format!(
        "Nothing has been committed for over {} with a lag of {}, and {why}.",
        spoken(place.stall_after),
        offsets(&range)
    );
    FindingBuilder::new(Kind::ConsumerStall, range, summary, ADVICE)
        .with("consumer", state)
        .with("stall_after_seconds", place.stall_after.as_secs_f64())
}
