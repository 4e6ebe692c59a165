//! Partitions changing hands: taken up by a consumer, left behind, or revoked.

use super::cursor::{Ingest, PartitionMut};
use crate::{
    lag::{
        events::PartitionEvent,
        model::{keys::TopicPartition, ownership::Claim, position::Start},
    },
    observation::Name,
};

pub fn take_up(
    ingest: &mut Ingest<'_>,
    group: &Name,
    key: &TopicPartition,
    claim: Claim,
    start: Start,
) {
    let groupless =
        ingest.untrack(key, |state| !state.has_group() && state.ownership().was_of(&claim.client));
    ingest.track(group, key);
    ingest.with(group, key, |one| {
        one.state.assign(claim, start, groupless, (one.context.now(), one.context.wall()));
        one.tell(PartitionEvent::Assigned(start));
    });
}

pub fn take_up_as_member(
    ingest: &mut Ingest<'_>,
    group: &Name,
    id: &Name,
    key: &TopicPartition,
    start: Start,
) {
    if let Some(claim) = ingest.context.member_mut(group, id).map(|member| member.claim(id, key)) {
        take_up(ingest, group, key, claim, start);
    }
}

/// The member no longer has the partition, which `ends`, unless another has taken it up already.
pub fn let_go(
    ingest: &mut Ingest<'_>,
    group: &str,
    member: &Name,
    key: &TopicPartition,
    end: impl FnOnce(&mut PartitionMut<'_>),
) {
    let owner = ingest.get(group, key).and_then(|state| state.ownership().latest());
    let Some(owner) = owner.filter(|owner| owner.member() == Some(member)) else { return };
    let client = owner.client().clone();
    ingest.with(group, key, end);
    // Another consumer with its client id may now be the only reader.
    ingest.each_in(key, |one| {
        let state = &mut *one.state;
        if state.is_local() && state.ownership().was_of(&client) && state.progress().is_shared() {
            state.progress_mut().recount_readers(one.context.now());
        }
    });
}
