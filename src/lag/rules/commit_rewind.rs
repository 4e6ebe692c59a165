//! A consumer's commit is lower than the one before.

use std::time::Duration;

use super::rule::Rule;
use crate::{
    finding::Kind,
    lag::{
        builder::{FindingBuilder, count},
        events::PartitionEvent,
        model::{commit::CommitterRole, view::PartitionView},
        outbox::PartitionOutbox,
    },
};

const ADVICE: &str = "Usually parallel workers commit in the order that they finish, a callback \
    repeats an old commit, or the application seeks back. After a restart the records in \
    the range are delivered again, and the higher commit may have covered some that weren't done. \
    Commit only the lowest offset that is still outstanding.";

/// librdkafka sends the commits that failed again, after newer ones that were queued behind them.
const RETRIED_WITHIN: Duration = Duration::from_secs(3);

/// The same, for a commit that was seen to fail. A struggling broker makes retries slow.
const FAILED_RETRIED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct CommitRewind;

impl Rule for CommitRewind {
    type Group = ();

    fn on_partition(
        &mut self,
        _: &mut (),
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        let PartitionEvent::Committing { commit, offset } = *event else { return };
        let (known, asked) = (view.commit(), commit.timing.asked);
        let Some(old) = known.offset().filter(|&old| offset < old) else { return };
        // A probe that ran beside several commits may have read a later one than this.
        let before = known.is_by_owner() || known.since() <= asked;
        // Coming back from beyond the log's end is a repair, or the topic was created again.
        let repair = known.is_reset_asked() || view.log.end().is_some_and(|end| end < old);
        let within =
            if Some(offset) <= known.failed() { FAILED_RETRIED_WITHIN } else { RETRIED_WITHIN };
        let retried = known.interrupted().is_some_and(|at| asked.since(at) < within);
        if commit.role == CommitterRole::Owner && before && !repair && !retried {
            let summary = format!(
                "The commit went back by {}, from {old} to {offset}.",
                count(offset.until(old), "offset")
            );
            outbox.raise(
                FindingBuilder::new(Kind::CommitRewind, offset..old, summary, ADVICE)
                    .with("old_offset", old)
                    .with("new_offset", offset)
                    .with("member", &commit.member),
            );
        }
    }
}
