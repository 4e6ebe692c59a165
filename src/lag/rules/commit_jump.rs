//! One commit went much further than the group gets in that time, or moved while it had no member.

use std::time::Duration;

use super::{previous_commit::PreviousCommit, rule::Rule};
use crate::{
    lag::{
        builder::{FindingBuilder, between, offsets},
        events::PartitionEvent,
        model::{commit::CommitterRole, group::Group, position::Start, view::PartitionView},
        outbox::PartitionOutbox,
    },
    types::{
        finding::Kind,
        loss::LossCause,
        observation::{Moment, Offset},
    },
};

const TOO_FAR: &str = "The application committed the end of the log or of its prefetch, or sought \
    past records that it had been sent. `lagtap repair` gives the reset that brings the records back. \
    Commit the last handled record's offset plus one.";
const NO_MEMBER: &str = "Somebody reset the group, or a consumer that is no member committed. If \
    that was a mistake, `lagtap repair` gives the reset that undoes it. For a move backwards, give \
    it the finding's id.";

/// A jump is this many times the group's largest step, and its best pace. A handler's speed varies
/// by less.
const FACTOR: f64 = 10.0;

/// Fewer records than this say nothing of a consumer's speed.
const MIN_RECORDS_AT_FULL_SPEED: u64 = 10;

/// The pace is taken over at least this long, since commits that come together show none.
const MIN_SPAN: Duration = Duration::from_secs(1);

/// How fast a group has been seen to commit, in records over all its partitions.
#[derive(Debug, Default)]
pub struct Pace {
    total: u64,
    largest_step: u64,
    /// Records a second. It is `provisional` until it has been taken over [`MIN_SPAN`].
    best: f64,
    provisional: f64,
    /// What it committed near its best pace while more was waiting. A group that only ever kept up
    /// has shown its producers' pace and not its own, so a burst that it works off is no jump.
    at_full_speed: u64,
}

#[derive(Debug, Default)]
pub struct CommitJump {
    /// Since when the pace is being taken here, and the group's total then.
    anchor: Option<(Moment, u64)>,
    was_vacant: bool,
    had_epoch: bool,
    /// The commit has moved forward since it last had a member, so a consumer may have none.
    has_moved_vacant: bool,
    /// A move without a member. If the next round of probes shows another, it is such a consumer's.
    pending: Option<Box<(Offset, Offset, Moment)>>,
}

impl Rule for CommitJump {
    type Group = Pace;

    fn on_partition(
        &mut self,
        pace: &mut Pace,
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        match *event {
            PartitionEvent::Assigned(Start::Fresh) | PartitionEvent::EvidenceLost => {
                (self.anchor, self.was_vacant, pace.at_full_speed) = (None, false, 0);
                self.report_pending(outbox);
            }
            PartitionEvent::Delivering { ref range, .. } if !range.is_empty() => {
                self.anchor.get_or_insert((view.now, pace.total));
            }
            PartitionEvent::Committing { commit, offset }
                if commit.role == CommitterRole::Owner =>
            {
                self.advance(offset, pace, view, outbox)
            }
            PartitionEvent::ReadingCommit { value: Some(new), has_epoch, .. } => {
                self.read(new, has_epoch, pace, view, outbox)
            }
            PartitionEvent::Forgetting => self.report_pending(outbox),
            PartitionEvent::Tick if view.context.is_finishing() => self.report_pending(outbox),
            _ => {}
        }
    }
}

impl CommitJump {
    fn read(
        &mut self,
        new: Offset,
        has_epoch: bool,
        pace: &mut Pace,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        let (ownership, commit, settings) =
            (view.ownership(), view.commit(), view.context.settings());
        let is_recent = |at| view.now.since(at) <= settings.probe_lifetime();
        let described = view.group().and_then(Group::description);
        let is_vacant = !ownership.is_local()
            && !ownership.is_manual()
            && described.is_some_and(|it| it.members.is_empty() && is_recent(it.at));
        let was_vacant = std::mem::replace(&mut self.was_vacant, is_vacant);
        let had_epoch = std::mem::replace(&mut self.had_epoch, has_epoch);
        self.has_moved_vacant &= is_vacant;
        // A sidecar describes a group only now and then.
        let is_watched = is_recent(commit.confirmed())
            && (!view.context.policy().sees_traffic
                || described.is_some_and(|it| it.at >= commit.confirmed()));
        // A short run of a job fits between two readings, but it leaves an epoch. A reset fits too, just
        // after the last member has gone or before the first comes, and it takes the epoch away.
        let is_reset = |old: Offset| match (was_vacant, is_vacant) {
            (true, true) => true,
            (false, false) => false,
            _ => {
                had_epoch
                    && (new < old || old.until(new) as f64 > FACTOR * pace.largest_step as f64)
            }
        };
        match commit.offset().filter(|&old| old != new) {
            Some(old) if is_watched && !has_epoch && is_reset(old) => {
                let goes_on = std::mem::replace(&mut self.has_moved_vacant, old < new) && old < new;
                self.pending.take_if(|_| goes_on);
                self.report_pending(outbox);
                self.pending = (!goes_on).then(|| Box::new((old, new, view.now)));
            }
            _ => self.advance(new, pace, view, outbox),
        }
        let round = settings.probe_interval.unwrap_or_default();
        if self.pending.as_ref().is_some_and(|it| view.now.has_waited(it.2, round / 2)) {
            self.report_pending(outbox);
        }
        if is_vacant {
            self.anchor = None;
        }
    }

    fn report_pending(&mut self, outbox: &mut PartitionOutbox<'_>) {
        let Some((old, new, _)) = self.pending.take().map(|moved| *moved) else { return };
        let (range, kind) = (between(old, new), Kind::CommitJump);
        let effect = if old < new { "passes over" } else { "brings back" };
        let summary = format!(
            "The commit moved from {old} to {new} while the group had no member, which {effect} {}.",
            offsets(&range)
        );
        let finding = match old < new {
            true => PreviousCommit::at(old).finding(kind, range, summary, NO_MEMBER),
            false => {
                FindingBuilder::new(kind, range, summary, NO_MEMBER).with("previous_commit", old)
            }
        };
        outbox.raise(finding.with("cause", LossCause::NoMember).with("new_offset", new));
    }

    fn advance(
        &mut self,
        new: Offset,
        pace: &mut Pace,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        let Some(old) = view.state.base().filter(|&old| old < new) else { return };
        let from = view.log.start().map_or(old, |start| start.max(old));
        let step = view.state.index().records(from, new);
        let (since, total) =
            *self.anchor.get_or_insert((view.now, pace.total.saturating_add(step)));
        let span = view.now.since(since);
        if span.is_zero() {
            return pace.add(step);
        }
        let took = view.now.since(view.commit().since().max(since)).max(MIN_SPAN.min(span));
        let usual = (pace.get() * took.as_secs_f64()).max(pace.largest_step as f64);
        let passed = || step.saturating_sub(sent_unseen(from, new, view));
        if pace.at_full_speed >= MIN_RECORDS_AT_FULL_SPEED && passed() as f64 > FACTOR * usual {
            let summary = format!(
                "One commit passed {}, where the group has been seen to get through at most \
                 {usual:.0} in that time. They may not have been handled.",
                offsets(&(old..new))
            );
            let finding =
                PreviousCommit::of(view).finding(Kind::CommitJump, old..new, summary, TOO_FAR);
            outbox.raise(finding.with("cause", LossCause::TooFar).with("new_offset", new));
            // One that has really become faster goes on like this, and is told only once.
            if view.log.grew_past(new).is_some_and(|at| at <= since) {
                pace.at_full_speed = 0;
            }
            self.anchor = None;
            return;
        }
        pace.add(step);
        let (rate, best) =
            (pace.total.saturating_sub(total) as f64 / span.as_secs_f64(), pace.best);
        if rate > 2.0 * best && best > 0.0 && span >= MIN_SPAN {
            pace.at_full_speed = 0;
        }
        if 2.0 * rate >= best && view.log.grew_past(new).is_some_and(|at| at <= since) {
            pace.at_full_speed = pace.at_full_speed.saturating_add(step);
        }
        if span >= MIN_SPAN {
            (pace.best, self.anchor) = (best.max(rate), Some((view.now, pace.total)));
        }
        pace.provisional = rate;
    }
}

/// How many of these offsets the consumer may have been sent without lagtap seeing what they hold:
/// before it looked, or in a response that is still passing. They may have been aborted or compacted away.
fn sent_unseen(from: Offset, to: Offset, view: PartitionView<'_>) -> u64 {
    let is_followed = view.state.is_local() && !view.progress().is_shared();
    let position = view.state.position().filter(|_| !view.is_being_sent());
    let sent = position.unwrap_or(if is_followed { to } else { from });
    view.state.index().unseen(from, sent.min(to))
}

impl Pace {
    fn add(&mut self, step: u64) {
        (self.total, self.largest_step) =
            (self.total.saturating_add(step), self.largest_step.max(step));
    }

    fn get(&self) -> f64 {
        if self.best > 0.0 { self.best } else { self.provisional }
    }
}
