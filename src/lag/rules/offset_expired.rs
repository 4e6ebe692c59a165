//! The group had a commit, and the broker now has none.

use std::time::Duration;

use super::FindingBuilder;
use crate::{
    finding::Kind,
    lag::scene::Scene,
    observation::{Client, Moment, Offset},
};

const ADVICE: &str = "The broker drops a group's offsets after offsets.retention.minutes without \
    members (with manual assignment, without a commit), or somebody deleted them. \
    auto.offset.reset then decides: earliest reads everything again, and latest skips the backlog. \
    Raise the retention, or keep a member running.";

/// How long the finding waits to say where the consumer restarted.
const FIRST_FETCH_WITHIN: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Expired {
    was: Offset,
    /// When a client was told that there is none. Until then only a probe knows.
    told: Option<Moment>,
}

pub fn on_stored(scene: &mut Scene<'_>, value: Option<Offset>, client: Option<&Client>) {
    let (now, place) = (scene.context.now, &mut *scene.place);
    if value.is_some() {
        place.suspicions.expired = None;
    } else if let Some(Some(was)) = place.commit.last_seen {
        place.suspicions.expired = Some(Box::new(Expired { was, told: None }));
    }
    if let Some(expired) = place.suspicions.expired.as_mut().filter(|_| client.is_some()) {
        expired.told.get_or_insert(now);
    }
}

pub fn on_commit(scene: &mut Scene<'_>) {
    scene.place.suspicions.expired.take_if(|expired| expired.told.is_none());
}

pub fn restarted_at(scene: &mut Scene<'_>, offset: Offset) {
    if let Some(expired) = scene.place.suspicions.expired.take_if(|expired| expired.told.is_some())
    {
        report(scene, expired.was, Some(offset));
    }
}

pub fn on_tick(scene: &mut Scene<'_>) {
    let (now, finishing) = (scene.now(), scene.context.finishing);
    // One that asked and holds nothing was a tool.
    let asking =
        scene.place.holder.as_ref().filter(|_| scene.place.is_present()).map(|holder| holder.since);
    let due = |expired: &mut Box<Expired>| {
        expired.told.zip(asking).is_some_and(|(told, since)| {
            finishing || now.since(told.max(since)) >= FIRST_FETCH_WITHIN
        })
    };
    if let Some(expired) = scene.place.suspicions.expired.take_if(due) {
        report(scene, expired.was, None);
    }
}

fn report(scene: &mut Scene<'_>, was: Offset, restart: Option<Offset>) {
    // The topic was created again, and its offsets went with the old one.
    if scene.log.end().is_some_and(|end| end < was) {
        return;
    }
    let then =
        restart.map_or(String::new(), |offset| format!(", so the consumer restarted at {offset}"));
    let summary = format!("The broker no longer has the group's commit of {was}{then}.");
    let other = restart.unwrap_or(was);
    let draft =
        FindingBuilder::new(Kind::OffsetExpired, was.min(other)..was.max(other), summary, ADVICE);
    scene.raise(draft.with("last_commit", was).with("restarted_at", restart));
}
