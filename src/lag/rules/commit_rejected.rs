//! The broker refused a commit, and no later one made up for it.

use std::time::Duration;

use super::{FindingBuilder, draft::offsets};
use crate::{
    finding::Kind,
    lag::{
        commits::{CommitterRole, PartitionCommit},
        place::Presence,
        scene::Scene,
    },
    observation::{ErrorCode, Moment, Name, Offset},
};

const EVICTED: &str = "The member was out of the group by the time it committed, usually because \
    processing one poll took longer than max.poll.interval.ms or a pause outlasted \
    session.timeout.ms. The records in the range will be delivered again. Lower max.poll.records, \
    or raise the interval.";
const REFUSED: &str = "Look up the error, and check that the application handles a commit that \
    fails: asynchronous and automatic commits only log it. The records in the range will be \
    delivered again.";

/// The commit that hands a partition over may come just after it was revoked.
const LAST_COMMIT_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Rejected {
    offset: Offset,
    error: ErrorCode,
    member: Option<Name>,
    at: Moment,
    /// It met a rebalance, after which the next owner reads the records again, as designed.
    routine: bool,
}

pub fn on_refusal(scene: &mut Scene<'_>, write: &PartitionCommit, error: ErrorCode) {
    let base = scene.place.last_base();
    let advances = write.offset.filter(|&offset| base.is_some_and(|base| base < offset));
    let Some(offset) = advances.filter(|_| write.standing == CommitterRole::Owner) else { return };
    let pending = scene.place.suspicions.rejected.take();
    let at = pending.as_ref().map_or(scene.now(), |first| first.at);
    let routine = match error {
        ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::STALE_MEMBER_EPOCH => true,
        // librdkafka goes on during a cooperative rebalance, and its commits wait behind its JoinGroup.
        ErrorCode::ILLEGAL_GENERATION => {
            write.member.as_ref().is_some_and(|id| scene.context.member(&write.group, id).is_some())
        }
        _ => false,
    };
    let rejected = Rejected { offset, error, member: write.member.clone(), at, routine };
    // That member is no more, so there is no later commit to wait for.
    if error == ErrorCode::UNKNOWN_MEMBER_ID
        && !scene.place.is_manual()
        && scene.place.commit.trusted
    {
        return report(scene, &rejected);
    }
    scene.place.suspicions.rejected = Some(Box::new(rejected));
}

pub fn on_commit(scene: &mut Scene<'_>, offset: Offset) {
    let (now, place) = (scene.context.now, &mut *scene.place);
    let advances = place.last_base() < Some(offset);
    place.suspicions.rejected.take_if(|rejected| rejected.offset <= offset);
    if let Some(rejected) = place.suspicions.rejected.as_mut().filter(|_| advances) {
        rejected.at = now;
    }
}

pub fn on_tick(scene: &mut Scene<'_>) {
    let (now, place) = (scene.context.now, &mut *scene.place);
    let Some(rejected) = place.suspicions.rejected.take() else { return };
    let lost = match place.presence {
        Presence::Present => None,
        Presence::Absent(at) | Presence::Released(at) => Some(at.max(rejected.at)),
    };
    let started_afresh = place.reading.since > rejected.at;
    if rejected.routine && (lost.is_some() || started_afresh) {
        return;
    }
    let due = lost.map_or(rejected.at + place.stall_after, |lost| lost + LAST_COMMIT_WITHIN);
    if place.commit.trusted && (now >= due || (scene.context.finishing && lost.is_some())) {
        report(scene, &rejected);
    } else {
        place.suspicions.rejected = Some(rejected);
    }
}

fn report(scene: &mut Scene<'_>, rejected: &Rejected) {
    let Some(base) = scene.place.base().filter(|&base| base < rejected.offset) else { return };
    let (range, error) = (base..rejected.offset, rejected.error.name());
    let summary = format!(
        "The broker refused the commit of {} with {error}, which leaves {} uncommitted.",
        range.end,
        offsets(&range)
    );
    let evicted = matches!(
        rejected.error,
        ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::FENCED_MEMBER_EPOCH
    );
    let draft = FindingBuilder::new(
        Kind::CommitRejected,
        range,
        summary,
        if evicted { EVICTED } else { REFUSED },
    );
    scene.raise(draft.with("error", error).with("member", &rejected.member));
    scene.place.suspicions.rejection_told = Some(scene.now());
}
