//! Whose fetch is it? A Fetch names no group, so it is joined to one on evidence.

use super::{
    cursor::Ingest,
    ownership::{take_up, take_up_as_member},
};
use crate::{
    lag::{
        events::PartitionEvent,
        model::{
            keys::TopicPartition,
            ownership::{Claim, Role},
            partition::GroupPartition,
            position::Start,
            sessions::Fetcher,
        },
    },
    observation::{Name, Offset},
};

/// Those of the groups in a partition that a fetch may be for, by their index.
#[derive(Debug, Default)]
pub struct Readers {
    first: Option<usize>,
    others: Vec<usize>,
}

impl Readers {
    fn among(groups: &[GroupPartition], mut fits: impl FnMut(&GroupPartition) -> bool) -> Self {
        let mut found = (0..groups.len()).filter(|&index| fits(&groups[index]));
        Self { first: found.next(), others: found.collect() }
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.first.into_iter().chain(self.others.iter().copied())
    }

    pub fn are_several(&self) -> bool {
        !self.others.is_empty()
    }
}

pub fn attribute(
    ingest: &mut Ingest<'_>,
    fetcher: &Fetcher,
    key: &TopicPartition,
    offset: Option<Offset>,
) -> Readers {
    let holds = |state: &GroupPartition| {
        state.is_local() && state.has_group() && state.ownership().was_of(&fetcher.client)
    };
    let streams = |state: &GroupPartition| state.progress().stream(fetcher.connection).is_some();
    let groups = ingest.topics.groups_in(key);
    let owners = Readers::among(groups, holds);
    if owners.indices().any(|index| streams(&groups[index])) {
        return owners;
    }
    sort_out_newcomer(ingest, fetcher, key, offset);
    let groups = ingest.topics.groups_in(key);
    // A consumer that has lost the partition may fetch it once or twice more.
    for readers in [Readers::among(groups, holds), Readers::among(groups, streams)] {
        if readers.first.is_some() {
            return readers;
        }
    }
    Readers { first: groupless(ingest, fetcher, key), others: Vec::new() }
}

/// No owner has fetched the partition on this connection. Either one has just connected, or this is
/// another consumer.
fn sort_out_newcomer(
    ingest: &mut Ingest<'_>,
    fetcher: &Fetcher,
    key: &TopicPartition,
    offset: Option<Offset>,
) {
    let (client, context) = (&fetcher.client, &*ingest.context);
    let (mut gone, mut back, mut looked_up) = (Vec::new(), Vec::new(), Vec::new());
    let mut rivals = 0;
    let mut known_stream = false;
    for state in ingest.topics.groups_in(key) {
        let (group, ownership) = (state.group(), state.ownership());
        let streams = state.progress().stream(fetcher.connection).is_some();
        let goes_on = offset.is_some() && state.progress().position() == offset;
        let lookup = ownership.offset_fetcher();
        let lookup = lookup.filter(|it| it.client == *client && it.at <= fetcher.timing.asked);
        if !state.has_group() {
            known_stream |= streams && !state.is_idle(context.settings().pause_age, context.now());
        } else if state.is_local() && ownership.was_of(client) {
            match state.is_held_by(client, context.connections()) || goes_on {
                true => rivals += 1,
                false => gone.push(group.clone()),
            }
        } else if let Some(lookup) = lookup {
            let at_commit = state.committed().is_none_or(|commit| Some(commit) == offset);
            looked_up.push((group.clone(), lookup.connection, at_commit));
        } else if ownership.is_manual() && ownership.was_of(client) && (goes_on || streams) {
            back.extend(ownership.latest().map(|owner| (group.clone(), owner.claim().clone())));
        }
    }
    for group in gone {
        ingest.with(&group, key, |one| one.disconnect());
    }
    if known_stream {
        return;
    }
    if rivals > 0 || looked_up.len() > 1 {
        looked_up.retain(|&(.., at_commit)| at_commit);
    }
    if rivals == 0 && looked_up.is_empty() {
        for (group, claim) in back {
            take_up(ingest, &group, key, claim, Start::Midway);
        }
    }
    for (group, connection, _) in looked_up {
        match unassigned_member(ingest, &group, fetcher) {
            Some(member) => take_up_as_member(ingest, &group, &member, key, Start::Fresh),
            None => {
                let claim = Claim { client: client.clone(), role: Role::Manual, connection };
                take_up(ingest, &group, key, claim, Start::Fresh);
            }
        }
        ingest.with(&group, key, |one| one.state.progress_mut().begin_at(fetcher.timing.asked));
    }
}

/// The client's member of the group, if what it holds isn't known.
fn unassigned_member(ingest: &Ingest<'_>, group: &str, fetcher: &Fetcher) -> Option<Name> {
    let mut members = ingest.context.groups().get(group)?.members().iter();
    let found = members.find(|(_, it)| *it.client() == fetcher.client && it.awaits_description());
    found.map(|(id, _)| id.clone())
}

/// The state of a client for which no group is known, added if there is room.
fn groupless(ingest: &mut Ingest<'_>, fetcher: &Fetcher, key: &TopicPartition) -> Option<usize> {
    let client = &fetcher.client;
    let is_its = |state: &GroupPartition| !state.has_group() && state.ownership().was_of(client);
    let known = ingest.topics.groups_in(key).iter().position(is_its);
    if known.is_some() || ingest.context.clients().is_filtered_out(client) {
        return known;
    }
    ingest.each_in(key, |one| one.tell(PartitionEvent::FetchedBy(client)));
    let state = ingest.topics.track(&Name::default(), key, ingest.context)?;
    let claim =
        Claim { client: client.clone(), role: Role::Groupless, connection: fetcher.connection };
    state.ownership_mut().take_up(claim, ingest.context.now(), ingest.context.wall());
    Some(ingest.topics.groups_in(key).len() - 1)
}
