//! A client that doesn't consume the partition moved its commit.

use std::time::Duration;

use super::FindingBuilder;
use crate::{
    finding::Kind,
    lag::{
        commits::{CommitterRole, PartitionCommit},
        context::Subject,
        scene::Scene,
    },
    observation::{Client, Moment, Offset},
};

const ADVICE: &str = "An admin tool reset the group, or a framework commits from its driver. Moving \
    forward skips the records in the range, and moving back delivers them again.";

/// A consumer with manual assignment may commit its starting point just before it first fetches.
const FIRST_FETCH_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct External {
    pub client: Client,
    old: Option<Offset>,
    new: Offset,
    at: Moment,
}

pub fn on_commit(scene: &mut Scene<'_>, write: &PartitionCommit, new: Offset) {
    let old = scene.place.committed();
    if write.standing == CommitterRole::Outsider && old != Some(new) {
        let external = External { client: write.client.clone(), old, new, at: scene.now() };
        if let Some(earlier) = scene.place.suspicions.external.replace(Box::new(external)) {
            report(scene, &earlier);
        }
    }
}

pub fn on_tick(scene: &mut Scene<'_>) {
    let (now, finishing) = (scene.now(), scene.context.finishing);
    let due =
        |external: &mut Box<External>| finishing || now.since(external.at) >= FIRST_FETCH_WITHIN;
    if let Some(external) = scene.place.suspicions.external.take_if(due) {
        report(scene, &external);
    }
}

fn report(scene: &mut Scene<'_>, &External { ref client, old, new, .. }: &External) {
    if scene.place.is_manual() && scene.place.was_of(client) {
        return;
    }
    let from = old.map_or(String::new(), |old| format!(" from {old}"));
    let summary =
        format!("A client that doesn't consume the partition moved the commit{from} to {new}.");
    let other = old.unwrap_or(new);
    let draft =
        FindingBuilder::new(Kind::ExternalCommit, new.min(other)..new.max(other), summary, ADVICE);
    let draft = scene.with_offsets(draft.with("old_offset", old).with("new_offset", new));
    let subject =
        Subject { client: Some(client), ..Subject::of(scene.place, scene.topic, scene.partition) };
    scene.context.raise(subject, draft);
}
