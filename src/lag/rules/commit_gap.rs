//! The consumer goes on reading, and commits none of it.

use std::ops::Range;

use super::{
    FindingBuilder, commit_off_by_one,
    draft::{offsets, spoken},
    lasting::STUCK,
};
use crate::{finding::Kind, lag::scene::Scene, observation::Offset};

const ADVICE: &str = "Usually records are dropped before the code that commits sees them (in Spring \
    Kafka, a RecordFilterStrategy without ackDiscarded), a path through the handler misses its \
    commit, or one record fails again and again. Commit skipped records too. If this consumer \
    commits rarely on purpose, raise its stall-after.";

pub fn on_tick(scene: &mut Scene<'_>, base: Offset) {
    let reading = &scene.place.reading;
    // After a refetch the position is behind what has been delivered.
    let Some(end) = reading.position.max(reading.data_end).filter(|&end| end > base) else {
        return;
    };
    if scene.is_open(STUCK, Kind::CommitGap) || opens(scene, base) {
        scene.keep_open(STUCK, base..end, write);
    }
}

fn opens(scene: &mut Scene<'_>, base: Offset) -> bool {
    let place = &*scene.place;
    if place.suspicions.stuck.is_some()
        || place.waiting_since.is_none()
        || scene.view().paused() != Some(false)
    {
        return false;
    }
    let Some(delivered) = place.arrivals.passed(base) else { return false };
    let Some(grace) = commit_off_by_one::grace(scene.view(), base) else { return false };
    let due = delivered.max(place.still_since()) + place.stall_after + grace;
    // A consumer that has been seen to commit for itself, and is still fetching, needs no probe.
    place.reading.answered >= Some(due) && (place.commit.by_holder || scene.commit_stood_at(due))
}

fn write(scene: &Scene<'_>, range: Range<Offset>) -> FindingBuilder {
    let (place, waited) = (&*scene.place, spoken(scene.place.stall_after));
    let commit = match place.committed() {
        Some(commit) => format!("its commit has stayed at {commit} for over {waited}"),
        None => format!("after more than {waited} the group has never committed here"),
    };
    let summary =
        format!("The consumer keeps reading and was sent {}, but {commit}.", offsets(&range));
    FindingBuilder::new(Kind::CommitGap, range, summary, ADVICE)
        .with("stall_after_seconds", place.stall_after.as_secs_f64())
}
