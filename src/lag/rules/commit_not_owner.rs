//! A member commits a partition that it doesn't hold.

use super::FindingBuilder;
use crate::{
    finding::Kind,
    lag::{cluster::Cluster, commits::PartitionCommit, context::Subject},
};

const ADVICE: &str = "The application keeps its own map of offsets, and doesn't clear a partition's \
    entry when that is revoked. The broker doesn't check ownership, so each such commit overwrites \
    the real owner's. Drop the entry in the rebalance listener.";

/// Reported once for each assignment.
pub fn on_trespass(cluster: &mut Cluster, write: &PartitionCommit) {
    let PartitionCommit { group, key, .. } = write;
    let Some((id, offset)) = write.member.as_ref().zip(write.offset) else { return };
    let old =
        cluster.with_place(group, key, |scene| scene.place.committed()).flatten().unwrap_or(offset);
    if !cluster
        .context
        .member(group, id)
        .is_some_and(|member| member.trespassed.insert(key.clone()))
    {
        return;
    }
    let summary = format!("A member committed {offset} for a partition that it doesn't hold.");
    let draft = FindingBuilder::new(
        Kind::CommitNotOwner,
        old.min(offset)..old.max(offset),
        summary,
        ADVICE,
    )
    .with("member", id)
    .with("generation", write.generation)
    .with("new_offset", offset);
    let subject = Subject { group, topic: &key.0, partition: key.1, client: Some(&write.client) };
    cluster.context.raise(subject, draft);
}
