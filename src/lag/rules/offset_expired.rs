//! The group had a commit, and the broker now has none.

use std::time::Duration;

use super::rule::Rule;
use crate::{
    finding::Kind,
    lag::{
        builder::{FindingBuilder, between},
        events::PartitionEvent,
        model::view::PartitionView,
        outbox::PartitionOutbox,
    },
    observation::{Moment, Offset},
};

const ADVICE: &str = "The broker drops a group's offsets after offsets.retention.minutes without \
    members (with manual assignment, without a commit), or somebody deleted them. \
    auto.offset.reset then decides: earliest reads everything again, and latest skips the backlog. \
    Raise the retention, or keep a member running.";

/// How long the finding waits to say where the consumer restarted.
const FIRST_FETCH_WITHIN: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct OffsetExpired(Option<Box<Expired>>);

#[derive(Debug)]
struct Expired {
    was: Offset,
    /// When a client was told that there is none. Until then only a probe knows.
    told: Option<Moment>,
}

impl Rule for OffsetExpired {
    type Group = ();

    fn on_partition(
        &mut self,
        _: &mut (),
        event: &PartitionEvent<'_>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        match *event {
            PartitionEvent::ReadingCommit { value: Some(_), .. } => self.0 = None,
            PartitionEvent::ReadingCommit { value: None, client } => {
                if let Some(Some(was)) = view.commit().last_seen() {
                    self.0 = Some(Box::new(Expired { was, told: None }));
                }
                if let Some(expired) = self.0.as_mut().filter(|_| client.is_some()) {
                    expired.told.get_or_insert(view.now);
                }
            }
            PartitionEvent::Committing { .. } => drop(self.0.take_if(|it| it.told.is_none())),
            PartitionEvent::Starting { offset, .. } => {
                if let Some(expired) = self.0.take_if(|expired| expired.told.is_some()) {
                    expired.report(Some(offset), view, outbox);
                }
            }
            PartitionEvent::Tick => {
                if let Some(expired) = self.0.take_if(|expired| expired.is_due(view)) {
                    expired.report(None, view, outbox);
                }
            }
            _ => {}
        }
    }
}

impl Expired {
    /// A client that asked and holds nothing was a tool, and nothing follows from what it was told.
    fn is_due(&self, view: PartitionView<'_>) -> bool {
        self.told.zip(view.ownership().local()).is_some_and(|(told, owner)| {
            view.context.is_finishing()
                || view.now.since(told.max(owner.since())) >= FIRST_FETCH_WITHIN
        })
    }

    fn report(
        self,
        restart: Option<Offset>,
        view: PartitionView<'_>,
        outbox: &mut PartitionOutbox<'_>,
    ) {
        let was = self.was;
        // The topic was created again, and its offsets went with the old one.
        if view.log.end().is_some_and(|end| end < was) {
            return;
        }
        let then = restart
            .map_or(String::new(), |offset| format!(", so the consumer restarted at {offset}"));
        let summary = format!("The broker no longer has the group's commit of {was}{then}.");
        let range = between(was, restart.unwrap_or(was));
        let finding = FindingBuilder::new(Kind::OffsetExpired, range, summary, ADVICE);
        outbox.raise(finding.with("last_commit", was).with("restarted_at", restart));
    }
}
