//! The findings, one rule a file. This file says when each is judged.

mod commit_gap;
mod commit_not_owner;
mod commit_off_by_one;
mod commit_past_end;
mod commit_rejected;
mod commit_rewind;
mod commit_skip;
mod consumer_stall;
mod draft;
mod external_commit;
mod ghost_lag;
mod lasting;
mod offset_expired;
mod retention_loss;
mod start_mismatch;
mod uncommitted_at_exit;

use std::ops::Range;

pub use commit_not_owner::on_trespass;
pub use commit_off_by_one::OffByOneEvidence;
pub use commit_rejected::on_refusal;
pub use draft::FindingBuilder;

use self::lasting::Open;
use super::{commits::PartitionCommit, holding::Start, place::Presence, scene::Scene};
use crate::{
    finding::Kind,
    observation::{Client, Moment, Offset},
};

/// What the rules remember about one place.
#[derive(Debug, Default)]
pub struct Suspicions {
    /// `commit_gap` or `consumer_stall`, whichever came first.
    stuck: Option<Open>,
    ghost: Option<Open>,
    off_by_one: Option<Open>,
    /// Since when C has been below the log start.
    below_start: Option<Moment>,
    lost: retention_loss::Lost,
    /// The commit that was reported as past the end.
    past_end: Option<Offset>,
    ahead: Option<Box<commit_skip::Ahead>>,
    rejected: Option<Box<commit_rejected::Rejected>>,
    rejection_told: Option<Moment>,
    external: Option<Box<external_commit::External>>,
    expired: Option<Box<offset_expired::Expired>>,
    /// The assignment's first fetch, until C is known.
    first_fetch: Option<Offset>,
    /// The commit that the consumer was told of in this assignment.
    looked_up: Option<Offset>,
    /// A jump of the position, until the log start is known.
    jump: Option<Box<retention_loss::Jumped>>,
    /// When the consumer left, until what it left behind is judged.
    exit: Option<Moment>,
    /// A rule waits for a probe to read C, or the log start.
    pub wants_commit: bool,
    pub wants_start: bool,
}

impl Suspicions {
    /// Evidence is missing, so what was waiting to be reported can't be.
    pub fn drop_pending(&mut self) {
        (self.ahead, self.rejected, self.first_fetch, self.jump, self.exit) = Default::default();
    }

    pub fn drop_ahead(&mut self) {
        self.ahead = None;
    }

    /// The client fetches the partition, so its commit wasn't a tool's.
    pub fn fetched_by(&mut self, client: &Client) {
        self.external.take_if(|external| external.client == *client);
    }

    pub fn awaits_exit(&self) -> bool {
        self.exit.is_some()
    }

    pub fn open_kinds(&self) -> Vec<Kind> {
        [&self.stuck, &self.ghost, &self.off_by_one]
            .into_iter()
            .flatten()
            .map(|open| open.kind)
            .collect()
    }
}

/// A bound of the log, or C, has been read.
pub fn on_bounds(scene: &mut Scene<'_>) {
    commit_past_end::check(scene);
    start_mismatch::check(scene);
}

/// A consumer has taken up the partition.
pub fn on_hold(scene: &mut Scene<'_>, start: Start) {
    let suspicions = &mut scene.place.suspicions;
    suspicions.exit = None;
    if start == Start::Fresh {
        (suspicions.first_fetch, suspicions.looked_up, suspicions.jump) = (None, None, None);
    }
}

pub fn on_departure(scene: &mut Scene<'_>) {
    scene.place.suspicions.exit = Some(scene.now());
}

/// The consumer asks for `offset`, and hasn't yet been sent anything in this assignment.
pub fn on_first_fetch(scene: &mut Scene<'_>, offset: Offset, asked: Moment) {
    let reading = &scene.place.reading;
    if reading.awaits_first && reading.position.is_none() && scene.place.is_present() {
        offset_expired::restarted_at(scene, offset);
        // A client that commits from a response that is still arriving has moved C since.
        let overtaken = scene.place.commit.accepted > Some(asked);
        scene.place.suspicions.first_fetch = (!overtaken).then_some(offset);
        start_mismatch::check(scene);
        start_mismatch::ask_if_unknown(scene);
    }
}

/// Called before the position moves. `range` may be empty, and `began` to reach the client then.
pub fn on_delivery(scene: &mut Scene<'_>, range: Range<Offset>, asked: Moment, began: Moment) {
    if scene.place.is_present() {
        on_first_fetch(scene, range.start, asked);
        retention_loss::on_fetch(scene, range.start);
    }
    commit_skip::on_delivery(scene, &range, asked, began);
}

/// Called before C moves to `offset`.
pub fn on_commit(scene: &mut Scene<'_>, write: &PartitionCommit, offset: Offset) {
    scene.place.suspicions.first_fetch = None;
    offset_expired::on_commit(scene);
    commit_rejected::on_commit(scene, offset);
    commit_rewind::on_commit(scene, write, offset);
    commit_skip::on_commit(scene, write, offset);
    commit_off_by_one::on_commit(scene, write, offset);
    external_commit::on_commit(scene, write, offset);
}

/// Called before C is set to what was read, by `client` or by a probe.
pub fn on_stored(scene: &mut Scene<'_>, value: Option<Offset>, client: Option<&Client>) {
    offset_expired::on_stored(scene, value, client);
    if client.is_some_and(|client| scene.place.was_of(client)) {
        scene.place.suspicions.looked_up = value;
    }
}

pub fn on_tick(scene: &mut Scene<'_>) {
    let suspicions = &mut scene.place.suspicions;
    (suspicions.wants_commit, suspicions.wants_start) = (false, false);
    retention_loss::on_tick(scene);
    if !scene.place.has_group() {
        return;
    }
    start_mismatch::check(scene);
    offset_expired::on_tick(scene);
    commit_skip::on_tick(scene);
    commit_rejected::on_tick(scene);
    external_commit::on_tick(scene);
    uncommitted_at_exit::on_tick(scene);

    let unconfirmed = scene.view().unconfirmed_for();
    let place = &*scene.place;
    if matches!(place.presence, Presence::Released(_)) || unconfirmed > Some(place.stall_after) {
        return scene.resolve_all();
    }
    // While C or its holder is in doubt, lasting findings neither open nor close.
    if !place.commit.trusted || (place.is_present() && place.is_doubted()) || unconfirmed.is_some()
    {
        return;
    }
    let Some(base) = place.base() else { return scene.resolve_all() };
    commit_off_by_one::on_tick(scene, base);
    lasting::resolve_if_unstuck(scene, base);
    commit_gap::on_tick(scene, base);
    consumer_stall::on_tick(scene, base);
    ghost_lag::on_tick(scene, base);
}
