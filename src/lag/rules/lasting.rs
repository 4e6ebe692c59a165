//! What the lasting findings share: one entry that is updated in place, and a commit read again.

use std::{ops::Range, time::Duration};

use super::{FindingBuilder, Suspicions};
use crate::{
    finding::{Kind, State},
    lag::{context::Subject, findings::FindingId, scene::Scene},
    observation::{Moment, Offset},
};

/// How long a round of probes may take, once it is due.
const ROUND_TAKES: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Open {
    id: FindingId,
    pub kind: Kind,
    range: Range<Offset>,
}

pub type Slot = fn(&mut Suspicions) -> &mut Option<Open>;

pub const STUCK: Slot = |suspicions| &mut suspicions.stuck;
pub const GHOST: Slot = |suspicions| &mut suspicions.ghost;
pub const OFF_BY_ONE: Slot = |suspicions| &mut suspicions.off_by_one;

impl Scene<'_> {
    pub(super) fn is_open(&mut self, slot: Slot, kind: Kind) -> bool {
        slot(&mut self.place.suspicions).as_ref().is_some_and(|open| open.kind == kind)
    }

    /// Opens the finding, or brings it up to date if its range has moved.
    pub(super) fn keep_open(
        &mut self,
        slot: Slot,
        range: Range<Offset>,
        write: fn(&Self, Range<Offset>) -> FindingBuilder,
    ) {
        let open = slot(&mut self.place.suspicions).clone();
        if open.as_ref().is_some_and(|open| open.range == range) {
            return;
        }
        let draft = self.with_offsets(write(self, range.clone()));
        let (kind, subject) = (draft.kind, Subject::of(self.place, self.topic, self.partition));
        let id = match open {
            Some(Open { id, .. }) => {
                self.context.book.update(id, self.context.write(subject, draft, State::Open));
                id
            }
            None => {
                let Some(finding) = self.context.admit(subject, draft, State::Open) else { return };
                self.context.book.open(finding)
            }
        };
        *slot(&mut self.place.suspicions) = Some(Open { id, kind, range });
    }

    pub(super) fn resolve(&mut self, slot: Slot) {
        if let Some(open) = slot(&mut self.place.suspicions).take() {
            self.context.book.resolve(open.id, self.context.wall());
        }
    }

    pub fn resolve_all(&mut self) {
        for slot in [STUCK, GHOST, OFF_BY_ONE] {
            self.resolve(slot);
        }
    }

    /// Whether C still had its value at `due`. If that isn't known yet, a probe is asked for.
    ///
    /// Somebody else may be committing: another member, or a producer that bypasses lagtap. Where
    /// nothing suggests so and no probe answers in good time, a present consumer's word is taken.
    pub(super) fn commit_stood_at(&mut self, due: Moment) -> bool {
        let (now, place) = (self.context.now, &mut *self.place);
        if now < due || place.commit.confirmed >= due {
            return now >= due;
        }
        place.suspicions.wants_commit = true;
        let patience = self
            .context
            .settings
            .probe_interval
            .map_or(Duration::ZERO, |interval| place.stall_after.min(interval + ROUND_TAKES));
        place.is_present() && !place.commit.moves_unseen && now.since(due) >= patience
    }
}

/// `commit_gap` and `consumer_stall` stay open until C moves or nothing is waiting. Otherwise a pause
/// or a crash loop would swap one for the other for ever.
pub fn resolve_if_unstuck(scene: &mut Scene<'_>, base: Offset) {
    let moved = scene.place.suspicions.stuck.as_ref().is_some_and(|open| open.range.start != base);
    if moved || scene.place.waiting_since.is_none() {
        scene.resolve(STUCK);
    }
}
