//! At the limit of tracked partitions, the departed make room for the living.

use super::{cursor::Ingest, ownership::take_up_as_member};
use crate::lag::model::position::Start;

/// How many are forgotten at one tick for readers whose number isn't known.
const MAX_GUESSED: usize = 64;

pub fn make_room(ingest: &mut Ingest<'_>) {
    let wanted = ingest.context.take_wanted();
    if wanted == 0 {
        return;
    }
    let mut refused = Vec::new();
    for (group, known) in ingest.context.groups() {
        for (id, member) in known.members().iter().filter(|(_, member)| !member.is_away()) {
            let untracked = member.partitions().difference(known.partitions());
            let admitted = untracked.filter(|key| ingest.topics.admits(&key.0, ingest.context));
            refused.extend(admitted.map(|key| (group.clone(), id.clone(), key.clone())));
        }
    }
    // A reader without a group asks again with each fetch, so `wanted` may count it many times.
    forget_departed(ingest, refused.len().max(wanted.min(MAX_GUESSED)));
    for (group, id, key) in refused {
        match ingest.context.is_full() {
            true => ingest.context.want_room(),
            false => take_up_as_member(ingest, &group, &id, &key, Start::Midway),
        }
    }
}

/// Those with nothing waiting go first, since they can have no open finding. Then the longest gone.
fn forget_departed(ingest: &mut Ingest<'_>, count: usize) {
    let mut departed = Vec::new();
    for (name, topic) in ingest.topics.by_name() {
        for (partition, tracked) in topic.partitions() {
            for state in tracked.groups().iter().filter(|state| !state.is_local()) {
                let worth = (state.waiting_since().is_some(), state.ownership().departed());
                departed.push((worth, state.slot(), (name.clone(), partition)));
            }
        }
    }
    departed.sort_by_key(|&(worth, ..)| worth);
    for (_, slot, key) in departed.into_iter().take(count) {
        ingest.untrack(&key, |state| state.slot() == slot);
    }
}
