//! Records wait and the commit doesn't move. At most one finding says why: `commit_off_by_one`
//! if it can, and otherwise whichever of `commit_gap` and `consumer_stall` came first.

mod commit_gap;
mod commit_off_by_one;
mod consumer_stall;

use std::time::Duration;

use self::commit_off_by_one::Habit;
use super::rule::Rule;
use crate::{
    finding::Kind,
    lag::{
        events::{GroupChange, GroupView, PartitionEvent},
        model::view::PartitionView,
        outbox::{Outbox, PartitionOutbox},
    },
    observation::Offset,
};

#[derive(Debug, Default)]
pub struct Standstill;

impl Rule for Standstill {
    type Group = Habit;

    fn on_partition(
        &mut self,
        habit: &mut Habit,
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        match *event {
            PartitionEvent::Committing { commit, offset } => habit.on_commit(commit, offset, view),
            PartitionEvent::Review { base } => review(habit, base, view, outbox),
            _ => {}
        }
    }

    fn on_group(habit: &mut Habit, change: &GroupChange<'_>, _: GroupView<'_>, _: &mut Outbox) {
        if let GroupChange::MemberMet = change {
            habit.on_new_member();
        }
    }
}

const STUCK: [Kind; 2] = [Kind::CommitGap, Kind::ConsumerStall];

fn review(
    habit: &mut Habit,
    base: Offset,
    view: PartitionView<'_>,
    outbox: &mut PartitionOutbox<'_>,
) {
    let was_off_by_one = outbox.is_open(Kind::CommitOffByOne);
    if was_off_by_one && !habit.is_proven() {
        outbox.resolve(Kind::CommitOffByOne);
    } else if habit.explains(base, was_off_by_one, view) {
        STUCK.into_iter().for_each(|kind| outbox.resolve(kind));
        commit_off_by_one::keep_open(base, outbox);
    }
    // They stay open until the commit moves or nothing waits. Otherwise a pause or a crash loop
    // would swap one for the other for ever.
    let waiting = view.state.waiting_since().is_some();
    for kind in STUCK {
        if outbox.open_range(kind).is_some_and(|range| range.start != base || !waiting) {
            outbox.resolve(kind);
        }
    }
    let grace = habit.grace(base, view);
    if outbox.is_open(Kind::CommitGap)
        || (!outbox.is_open(Kind::ConsumerStall)
            && grace.is_some_and(|grace| commit_gap::is_due(base, grace, view, outbox)))
    {
        return commit_gap::keep_open(base, view, outbox);
    }
    // Only the last record can be waiting for an offset that is off by one.
    let grace = if view.waiting() == Some(1) { grace } else { Some(Duration::ZERO) };
    if outbox.is_open(Kind::ConsumerStall)
        || grace.is_some_and(|grace| consumer_stall::is_due(grace, view, outbox))
    {
        consumer_stall::keep_open(base, view, outbox);
    }
}
