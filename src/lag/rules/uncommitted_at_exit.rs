//! The consumer left with delivered records uncommitted.

use std::time::Duration;

use super::{FindingBuilder, draft::offsets};
use crate::{
    finding::{Kind, Severity},
    lag::{scene::Scene, settings::Mode},
};

const ADVICE: &str = "They will be delivered again. That is harmless if they were only prefetched. \
    If the application had finished with them, it never commits some records (a filter, an error \
    path), or it exits without closing the consumer.";
const ADVICE_FOR_TESTS: &str = "The consumer had read to the end of the log, so it probably never \
    commits some records (in Spring Kafka, a RecordFilterStrategy without ackDiscarded), or it \
    exits without closing. A test that stops before draining its topic needs --ignore \
    uncommitted_at_exit.";

/// A last commit, or the end of its transaction, may follow the leave.
const LAST_COMMIT_WITHIN: Duration = Duration::from_secs(2);

pub fn on_tick(scene: &mut Scene<'_>) {
    let Some(left) = scene.place.suspicions.exit else { return };
    let (place, context) = (&*scene.place, &*scene.context);
    let run = context.settings.mode == Mode::Run;
    // One that still fetches has only lost touch with its coordinator. In a test, a later consumer
    // may yet commit what this one left.
    let quiet_since = left.max(place.reading.answered.unwrap_or(left));
    let settled = !run && scene.now().since(quiet_since) >= LAST_COMMIT_WITHIN;
    if !settled && !context.finishing {
        return;
    }
    let reading = &place.reading;
    let delivered = place.base().filter(|&base| {
        reading.data_end > Some(base)
            && place.arrivals.passed(base).is_some()
            && !place.commit.moves_unseen
    });
    let range = delivered.zip(reading.position.max(reading.data_end)).map(|(base, end)| base..end);
    let explained =
        place.suspicions.rejection_told.is_some_and(|at| at + LAST_COMMIT_WITHIN >= left);
    let drained = run && reading.caught_up;
    scene.place.suspicions.exit = None;
    let Some(range) = range.filter(|_| !explained) else { return };
    let summary =
        format!("The consumer left with {} delivered and not committed.", offsets(&range));
    let mut draft = FindingBuilder::new(Kind::UncommittedAtExit, range, summary, ADVICE);
    if drained {
        (draft.severity, draft.advice) = (Severity::Warning, ADVICE_FOR_TESTS);
    }
    scene.raise(draft);
}
