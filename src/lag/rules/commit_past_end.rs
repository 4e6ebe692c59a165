//! The commit lies beyond the end of the log.

use super::{FindingBuilder, draft::count};
use crate::{
    finding::Kind,
    lag::scene::{PartitionView, Scene},
};

const ADVICE: &str = "The offset was worked out wrongly, belongs to another partition or cluster, \
    or the log was cut short. Other tools show this as a lag of 0. On its next start the consumer \
    is out of range, or once the log has grown, skips every record up to the commit. Reset the \
    group's offset.";

impl PartitionView<'_> {
    /// C is beyond the last E read, which may only be old.
    pub fn may_be_past_end(self) -> bool {
        self.place.committed().is_some_and(|commit| self.log.never_reached(commit))
            && !self.is_past_end()
    }

    pub fn is_past_end(self) -> bool {
        let reported = self.place.suspicions.past_end;
        reported.is_some() && reported == self.place.committed() && reported > self.log.end()
    }
}

pub fn check(scene: &mut Scene<'_>) {
    let Some((commit, end)) = scene.place.committed().zip(scene.log.end()) else { return };
    let view = scene.view();
    if !view.may_be_past_end()
        || !scene.log.leader_asked_after(scene.place.commit.since)
        || !view.is_shown()
    {
        return;
    }
    scene.place.suspicions.past_end = Some(commit);
    scene.place.suspicions.drop_ahead();
    let summary = format!(
        "The commit {commit} is {} past the end of the log, {end}.",
        count(end.until(commit), "offset")
    );
    scene.raise(FindingBuilder::new(Kind::CommitPastEnd, end..commit, summary, ADVICE));
}
