//! The consumer commits the offset of the last record that it read, instead of the next.

use std::{ops::Range, time::Duration};

use super::{
    FindingBuilder,
    lasting::{OFF_BY_ONE, STUCK},
};
use crate::{
    finding::Kind,
    lag::{
        commits::{CommitterRole, PartitionCommit},
        scene::{PartitionView, Scene},
        topics::TopicPartition,
    },
    observation::Offset,
};

const ADVICE: &str = "A commit names the next record to read. Commit record.offset() + 1, or let the \
    client work it out. As it is, the lag never reaches 0, and every restart and rebalance \
    delivers each partition's last record again.";

/// Longer than a consumer usually spends on one record.
const REST: Duration = Duration::from_secs(30);

/// What is known of a group's habit.
#[derive(Debug, Default)]
pub struct OffByOneEvidence {
    /// Where C has rested on the last record; two are enough.
    rests: Vec<(TopicPartition, Offset)>,
    /// A commit has covered all that was delivered.
    cleared: bool,
}

impl OffByOneEvidence {
    /// It may run other code than the members before it.
    pub fn new_member(&mut self) {
        self.cleared = false;
    }

    fn convicts(&self) -> bool {
        self.rests.len() > 1
    }
}

pub fn on_commit(scene: &mut Scene<'_>, write: &PartitionCommit, offset: Offset) {
    let reading = &scene.place.reading;
    if write.standing == CommitterRole::Owner
        && reading.data_end.or(reading.position).is_some_and(|end| offset >= end)
        && !scene.view().is_being_sent()
        && let Some(group) = scene.context.groups.get_mut(&write.group)
    {
        group.off_by_one = OffByOneEvidence { rests: Vec::new(), cleared: true };
    }
}

fn evidence<'a>(view: PartitionView<'a>) -> Option<&'a OffByOneEvidence> {
    view.context.groups.get(&view.place.group).map(|group| &group.off_by_one)
}

fn rests_on_last(view: PartitionView<'_>, base: Offset) -> bool {
    let place = view.place;
    place.commit.by_holder
        && place.reading.data_end == Some(Offset(base.0 + 1))
        && place.arrivals.passed(base).is_some()
        && evidence(view).is_some_and(|evidence| !evidence.cleared)
}

/// How much longer other rules should wait to see if this one explains a commit that stands still.
/// `None` if it does.
pub fn grace(view: PartitionView<'_>, base: Offset) -> Option<Duration> {
    match rests_on_last(view, base) {
        false => Some(Duration::ZERO),
        true if evidence(view).is_some_and(OffByOneEvidence::convicts) => None,
        true => Some(REST.min(view.place.stall_after)),
    }
}

pub fn on_tick(scene: &mut Scene<'_>, base: Offset) {
    if scene.place.suspicions.off_by_one.is_some()
        && !evidence(scene.view()).is_some_and(OffByOneEvidence::convicts)
    {
        return scene.resolve(OFF_BY_ONE);
    }
    let place = &*scene.place;
    if !rests_on_last(scene.view(), base) {
        return;
    }
    let since = place.arrivals.passed(base).max(Some(place.still_since())).unwrap_or_default();
    // A consumer that has stopped may simply not have got to the last record.
    let rested =
        place.reading.answered >= Some(since + REST.min(place.stall_after)) && place.is_present();
    let Some(group) = scene.context.groups.get_mut(&place.group) else { return };
    let (evidence, rest) = (&mut group.off_by_one, ((scene.topic.clone(), scene.partition), base));
    if rested && !evidence.convicts() && !evidence.rests.contains(&rest) {
        evidence.rests.push(rest);
    }
    if evidence.convicts() && (rested || place.suspicions.off_by_one.is_some()) {
        scene.resolve(STUCK);
        scene.keep_open(OFF_BY_ONE, base..Offset(base.0 + 1), write);
    }
}

fn write(_: &Scene<'_>, range: Range<Offset>) -> FindingBuilder {
    let summary = format!(
        "The consumer commits the last offset that it read, {}, instead of the next, {}.",
        range.start, range.end
    );
    FindingBuilder::new(Kind::CommitOffByOne, range, summary, ADVICE)
}
