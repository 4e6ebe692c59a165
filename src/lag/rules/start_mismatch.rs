//! An assignment's first fetch isn't at the commit.

use std::time::Duration;

use super::rule::Rule;
use crate::{
    finding::Kind,
    lag::{
        builder::{FindingBuilder, between, offsets},
        events::PartitionEvent,
        model::{partition::Basis, position::Start, view::PartitionView},
        outbox::PartitionOutbox,
    },
    observation::Offset,
};

const ADVICE: &str = "The application seeks when it is given a partition, often to an offset that it \
    remembers from an earlier assignment. Frameworks that store their own offsets do this on \
    purpose. Otherwise, forget a partition's position when it is revoked.";

/// A consumer that looks its commit up fetches within this long.
const LOOKED_UP_WITHIN: Duration = Duration::from_secs(1);

/// An urgent probe is answered within this long, if at all.
const PROBED_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct StartMismatch {
    /// The assignment's first fetch, until the commit is known.
    first_fetch: Option<Offset>,
    /// The commit that the consumer was told of in this assignment.
    looked_up: Option<Offset>,
}

impl Rule for StartMismatch {
    type Group = ();

    fn on_partition(
        &mut self,
        _: &mut (),
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        match *event {
            PartitionEvent::Assigned(Start::Fresh) => *self = Self::default(),
            PartitionEvent::ReadingCommit { value, client: Some(client) }
                if view.ownership().was_of(client) =>
            {
                self.looked_up = value
            }
            PartitionEvent::Starting { offset, asked } => {
                // A client that commits from a response that is still arriving has moved the commit since.
                let overtaken = view.commit().accepted() > Some(asked);
                self.first_fetch = (!overtaken).then_some(offset);
                self.check_once_confirmed(view, outbox);
                // A consumer that seeks when it is given a partition never looks the commit up, and
                // will soon overwrite it.
                let probing = view.context.settings().probe_interval.is_some();
                if view.state.basis() == Basis::Commit && !is_confirmed(view) && probing {
                    outbox.request_commit_urgently();
                }
            }
            PartitionEvent::OffsetsRead | PartitionEvent::Tick => {
                self.check_once_confirmed(view, outbox)
            }
            PartitionEvent::Committing { .. } => {
                self.check(view, outbox);
                self.first_fetch = None;
            }
            PartitionEvent::EvidenceLost => self.first_fetch = None,
            _ => {}
        }
    }
}

/// Whether the commit has been read since the consumer came, by itself or by a probe. One that is
/// only remembered from before may have been reset meanwhile.
fn is_confirmed(view: PartitionView<'_>) -> bool {
    view.commit().is_known()
        && (!view.ownership().is_manual()
            || view.commit().confirmed() + LOOKED_UP_WITHIN >= view.progress().since())
}

impl StartMismatch {
    fn check_once_confirmed(&mut self, view: PartitionView<'_>, outbox: &mut PartitionOutbox<'_>) {
        if self.first_fetch.is_some()
            && (is_confirmed(view)
                || view.now.since(view.progress().since()) >= PROBED_WITHIN
                || view.context.is_finishing())
        {
            self.check(view, outbox);
        }
    }

    fn check(&mut self, view: PartitionView<'_>, outbox: &mut PartitionOutbox<'_>) {
        let known = view.commit();
        let Some(first) = self.first_fetch.take_if(|_| known.is_known()) else { return };
        let Some(commit) =
            known.offset().filter(|&commit| commit != first && !known.is_reset_asked())
        else {
            return;
        };
        // Some clients keep what they had fetched over a rebalance, and some commit for the last
        // assignment after they have looked the commit up for this one.
        let goes_on = commit < first && Some(first) <= view.progress().sent_earlier();
        if goes_on || self.looked_up == Some(first) {
            return;
        }
        // A client that checks the bounds for itself never asks for a commit that is out of range.
        if Some(commit) < view.log.start() || view.log.never_reached(commit) {
            return;
        }
        let range = between(first, commit);
        let (verb, cause) =
            if first < commit { ("reads again", "replay") } else { ("jumps over", "jump") };
        let summary = format!(
            "The consumer started at {first} while the commit is {commit}, so it {verb} {}.",
            offsets(&range)
        );
        let finding = FindingBuilder::new(Kind::StartMismatch, range, summary, ADVICE);
        outbox.raise(finding.with("first_fetch", first).with("cause", cause));
    }
}
