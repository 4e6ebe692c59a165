//! A consumer's commit is lower than the one before.

use std::time::Duration;

use super::{FindingBuilder, draft::count};
use crate::{
    finding::Kind,
    lag::{
        commits::{CommitterRole, PartitionCommit},
        scene::Scene,
    },
    observation::Offset,
};

const ADVICE: &str = "Usually parallel workers commit in the order that they finish, a callback \
    repeats an old commit, or the application seeks back. After a restart the records in \
    the range are delivered again, and the higher commit may have covered some that weren't done. \
    Commit only the lowest offset that is still outstanding.";

/// librdkafka sends the commits that failed again, after newer ones that were queued behind them.
const RETRIED_WITHIN: Duration = Duration::from_secs(3);

/// The same, for a commit that was seen to fail. A struggling broker makes retries slow.
const FAILED_RETRIED_WITHIN: Duration = Duration::from_secs(60);

pub fn on_commit(scene: &mut Scene<'_>, write: &PartitionCommit, offset: Offset) {
    let commit = scene.place.commit;
    let Some(old) = scene.place.committed().filter(|&old| offset < old) else { return };
    // A probe that ran beside several commits may have read a later one than this.
    let before = commit.by_holder || commit.since <= write.taken.asked;
    // Coming back from beyond the log's end is a repair, or the topic was created again.
    let repair = commit.reset_asked || scene.log.end().is_some_and(|end| end < old);
    let within = if Some(offset) <= commit.failed { FAILED_RETRIED_WITHIN } else { RETRIED_WITHIN };
    let retried = commit.interrupted.is_some_and(|at| write.taken.asked.since(at) < within);
    if write.standing == CommitterRole::Owner && before && !repair && !retried {
        let summary = format!(
            "The commit went back by {}, from {old} to {offset}.",
            count(offset.until(old), "offset")
        );
        scene.raise(
            FindingBuilder::new(Kind::CommitRewind, offset..old, summary, ADVICE)
                .with("old_offset", old)
                .with("new_offset", offset)
                .with("member", &write.member),
        );
    }
}
