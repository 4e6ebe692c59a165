//! Records are waiting, and nobody is fetching them.

use std::{ops::Range, time::Duration};

use crate::{
    finding::Kind,
    lag::{
        builder::{FindingBuilder, offsets, spoken},
        model::{ownership::RemoteOwnership, partition::Basis, view::PartitionView},
        outbox::PartitionOutbox,
    },
    observation::Offset,
};

const ADVICE: &str = "If the consumer is there, it has paused the partition or is blocked in \
    processing: take a thread dump, and look for a call without a timeout or a pause that is never \
    resumed. If it is gone, start it again, or delete the group if it is retired.";

pub fn is_due(grace: Duration, view: PartitionView<'_>, outbox: &mut PartitionOutbox<'_>) -> bool {
    let (state, ownership) = (view.state, view.ownership());
    let Some(waiting_since) = state.waiting_since().filter(|_| view.log.end().is_some()) else {
        return false;
    };
    let unfetched_since = match (ownership.departed(), ownership.remote()) {
        (None, _) if view.progress().is_refetching() => Some(waiting_since),
        (None, _) => view.paused_since(),
        (Some(left), RemoteOwnership::Nobody) if !view.context.policy().sees_traffic => Some(left),
        (
            Some(left),
            RemoteOwnership::Nobody | RemoteOwnership::NoGroup | RemoteOwnership::Unasked,
        ) => ownership.latest().map(|_| left),
        // A member whose traffic isn't seen may well be fetching.
        (Some(_), _) => None,
    };
    let Some(unfetched_since) = unfetched_since else { return false };
    let due = waiting_since.max(state.still_since()) + state.stall_after() + grace;
    outbox.commit_stood_at(due.max(unfetched_since))
}

pub fn keep_open(base: Offset, view: PartitionView<'_>, outbox: &mut PartitionOutbox<'_>) {
    if let Some(end) = view.log.end() {
        outbox.keep_open(Kind::ConsumerStall, base..end, write);
    }
}

fn write(view: PartitionView<'_>, range: Range<Offset>) -> FindingBuilder {
    let (state, why) = match (view.state.is_local(), view.ownership().latest()) {
        (true, _) if view.progress().is_refetching() => {
            ("refetching", "the consumer hangs up on each response and asks again")
        }
        (true, _) => ("paused", "the consumer has stopped fetching"),
        (false, Some(_)) => ("gone", "the consumer is gone"),
        (false, None) => ("gone", "no member holds the partition"),
    };
    let stall_after = view.state.stall_after();
    let done = if view.state.basis() == Basis::Position { "fetched" } else { "committed" };
    let summary = format!(
        "Nothing has been {done} for over {} with a lag of {}, and {why}.",
        spoken(stall_after),
        offsets(&range)
    );
    FindingBuilder::new(Kind::ConsumerStall, range, summary, ADVICE)
        .with("consumer", state)
        .with("stall_after_seconds", stall_after.as_secs_f64())
}
