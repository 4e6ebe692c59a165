//! Offsets that the group will never be sent. Each is told once: as `retention_loss` if it was
//! deleted unread, else as `commit_skip` if a commit passed it, or `ghost_lag` if it was read,
//! deleted and never committed.

mod commit_skip;
mod ghost_lag;
mod retention_loss;

use self::{commit_skip::CommitSkip, ghost_lag::GhostLag, retention_loss::RetentionLoss};
use super::rule::Rule;
use crate::lag::{
    events::PartitionEvent,
    model::{position::Start, view::PartitionView},
    outbox::PartitionOutbox,
};

#[derive(Debug, Default)]
pub struct Losses {
    retention: RetentionLoss,
    skip: CommitSkip,
    ghost: GhostLag,
}

impl Rule for Losses {
    type Group = ();

    fn on_partition(
        &mut self,
        _: &mut (),
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        let Self { retention, skip, ghost } = self;
        match *event {
            PartitionEvent::Assigned(Start::Fresh) => retention.drop_pending(),
            PartitionEvent::Delivering { ref range, asked, began } => {
                retention.on_fetch(range.start, view, outbox);
                skip.on_delivery(range, asked, began, view);
            }
            PartitionEvent::Committing { commit, offset } => {
                skip.on_commit(commit, offset, retention, view, outbox)
            }
            PartitionEvent::CommitBeyondEnd { .. } | PartitionEvent::DeliveryUncounted => {
                skip.drop_pending()
            }
            PartitionEvent::EvidenceLost => {
                retention.drop_pending();
                skip.drop_pending();
            }
            PartitionEvent::Tick => {
                retention.on_tick(view, outbox);
                skip.on_tick(retention, view, outbox);
            }
            PartitionEvent::Review { base } => ghost.review(base, retention, view, outbox),
            _ => {}
        }
    }
}
