//! An assignment's first fetch isn't at the commit.

use super::{FindingBuilder, draft::offsets};
use crate::{finding::Kind, lag::scene::Scene};

const ADVICE: &str = "The application seeks when it is given a partition, often to an offset that it \
    remembers from an earlier assignment. Frameworks that store their own offsets do this on \
    purpose. Otherwise, forget a partition's position when it is revoked.";

/// A consumer that seeks when it is given a partition never looks C up, and will soon overwrite it.
pub fn ask_if_unknown(scene: &mut Scene<'_>) {
    let place = &*scene.place;
    if place.has_group() && !place.commit.trusted && scene.context.settings.probe_interval.is_some()
    {
        scene.context.urgent.insert((place.group.clone(), (scene.topic.clone(), scene.partition)));
    }
}

pub fn check(scene: &mut Scene<'_>) {
    let place = &mut *scene.place;
    let known = place.commit.trusted;
    let Some(first) = place.suspicions.first_fetch.take_if(|_| known) else { return };
    let Some(commit) =
        place.committed().filter(|&commit| commit != first && !place.commit.reset_asked)
    else {
        return;
    };
    // Some clients keep what they had fetched over a rebalance, and some commit for the last
    // assignment after they have looked C up for this one.
    let goes_on = commit < first && Some(first) <= place.reading.sent_earlier;
    if goes_on || place.suspicions.looked_up == Some(first) {
        return;
    }
    // A client that checks the bounds for itself never asks for a commit that is out of range.
    if Some(commit) < scene.log.start() || scene.log.never_reached(commit) {
        return;
    }
    let range = first.min(commit)..first.max(commit);
    let (verb, cause) =
        if first < commit { ("reads again", "replay") } else { ("jumps over", "jump") };
    let summary = format!(
        "The consumer started at {first} while the commit is {commit}, so it {verb} {}.",
        offsets(&range)
    );
    scene.raise(
        FindingBuilder::new(Kind::StartMismatch, range, summary, ADVICE)
            .with("first_fetch", first)
            .with("cause", cause),
    );
}
