//! A commit passes over offsets that the consumer was never sent.

use std::{ops::Range, time::Duration};

use super::{FindingBuilder, draft::offsets, retention_loss};
use crate::{
    finding::Kind,
    lag::{
        commits::{CommitterRole, PartitionCommit},
        place::{Gap, Jump},
        scene::Scene,
    },
    observation::{Moment, Offset},
};

/// A consumer that seeks and commits at once shows the seek only with its next fetch.
const NEXT_FETCH_WITHIN: Duration = Duration::from_secs(3);

const SEEK: &str = "The application called seek past records that it hadn't been sent, and then \
    committed. The group will not see them unless it is reset to the start of the range. If \
    skipping is intended, silence this with --ignore.";
const OFFSET_RESET: &str = "The consumer's offset was out of range, and auto.offset.reset=latest \
    moved it past records that still existed. Use earliest, or none and handle the error. Reset \
    the group to the start of the range to read them.";
const COMMIT_AHEAD: &str = "The application works out its own offsets and got one wrong: the end \
    offset, another partition's offset, or a sum. Commit the last processed record's offset plus \
    one. A restart or a rebalance now would lose the records in the range.";

/// A commit beyond all that was sent, until it is known why, and whether the log reaches that far.
#[derive(Debug)]
pub struct Ahead {
    range: Range<Offset>,
    /// The commit that it waits to see the log reach.
    commit: Offset,
    at: Moment,
    jump: Option<Jump>,
    fetched_since: bool,
}

pub fn on_commit(scene: &mut Scene<'_>, write: &PartitionCommit, offset: Offset) {
    let (now, place) = (scene.context.now, &mut *scene.place);
    let floor = place.last_base().unwrap_or(Offset(0));
    let reading = &mut place.reading;
    let Some(sent) = reading.sent.clone() else { return };
    let owner = write.standing == CommitterRole::Owner;
    let judged =
        owner && reading.complete && !place.holder.as_ref().is_some_and(|holder| holder.doubted);
    // Having committed something that was seen to be sent, it has caught up with what wasn't seen.
    reading.complete |= owner && sent.start <= offset && offset <= sent.end;
    if judged && retention_loss::awaits_start(scene) {
        return;
    }
    let reading = &mut scene.place.reading;
    let gaps = reading.take_gaps(&(Offset(0)..offset));
    if !judged {
        return;
    }
    // An application may still be working on what its last assignment was sent.
    let earlier = reading.sent_earlier.unwrap_or(floor).max(floor);
    let jump = reading.out_of_range.then_some(Jump::OffsetReset);
    let from = sent.end.max(if jump.is_some() { floor } else { earlier });
    for Gap { range, cause } in gaps {
        let floor = if cause == Jump::Seek { earlier } else { floor };
        report(scene, range.start.max(floor)..range.end, Some(cause));
    }
    if from < offset {
        let pending = scene.place.suspicions.ahead.take();
        let ahead = match pending {
            // The later commit waits with the first, so that neither is put off for ever.
            Some(first) if first.range.end >= from => {
                Ahead { range: first.range.start..offset.max(first.range.end), ..*first }
            }
            earlier => {
                if let Some(earlier) =
                    earlier.filter(|earlier| !scene.log.never_reached(earlier.commit))
                {
                    report(scene, earlier.range, earlier.jump);
                }
                Ahead { range: from..offset, commit: offset, at: now, jump, fetched_since: false }
            }
        };
        scene.place.suspicions.ahead = Some(Box::new(ahead));
    }
}

pub fn on_delivery(scene: &mut Scene<'_>, range: &Range<Offset>, asked: Moment, began: Moment) {
    let place = &mut *scene.place;
    let Some(ahead) = place.suspicions.ahead.as_mut() else { return };
    if began < ahead.at && range.start <= ahead.range.start {
        // The client was reading this response as it arrived, and committed from it.
        ahead.range.start = ahead.range.start.max(range.end);
        place.suspicions.ahead.take_if(|ahead| ahead.range.is_empty());
        return;
    }
    if began < ahead.at && ahead.range.end <= range.end {
        ahead.range.end = ahead.range.end.min(range.start);
    }
    if (asked >= ahead.at || range.start > ahead.range.start)
        && !std::mem::replace(&mut ahead.fetched_since, true)
    {
        ahead.jump = ahead.jump.or(place.reading.jump_to(range.start));
    }
}

pub fn on_tick(scene: &mut Scene<'_>) {
    let (view, finishing) = (scene.view(), scene.context.finishing);
    let Some(ahead) = scene.place.suspicions.ahead.as_ref() else { return };
    let explained = ahead.fetched_since || scene.now().since(ahead.at) >= NEXT_FETCH_WITHIN;
    let within_log = scene.log.end().is_some() && !scene.log.never_reached(ahead.commit);
    let ready = finishing || (explained && within_log && !retention_loss::awaits_start(scene));
    if ready
        && !view.is_being_sent()
        && let Some(ahead) = scene.place.suspicions.ahead.take()
    {
        report(scene, ahead.range, ahead.jump);
    }
}

fn report(scene: &mut Scene<'_>, range: Range<Offset>, jump: Option<Jump>) {
    let (cause, how, advice) = match jump {
        Some(Jump::Seek) => ("seek", "after a seek", SEEK),
        Some(Jump::OffsetReset) => ("offset_reset", "after an offset reset", OFFSET_RESET),
        None => ("commit_ahead", "ahead of its position", COMMIT_AHEAD),
    };
    for range in scene.place.suspicions.lost.leave_out(range) {
        if scene.place.timeline.records(range.start, range.end) > 0 {
            let summary = format!(
                "The consumer committed {how}, passing over {} that it had not been sent.",
                offsets(&range)
            );
            scene.raise(
                FindingBuilder::new(Kind::CommitSkip, range, summary, advice).with("cause", cause),
            );
        }
    }
}
