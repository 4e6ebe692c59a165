//! Whose fetch is it? A Fetch names no group, so it is joined to one on evidence.

use super::{
    cursor::Ingest,
    handover::{groupless_of, take_up, take_up_as_member},
    offset_fetch::recall_lookups,
};
use crate::{
    lag::{
        events::PartitionEvent,
        model::{
            context::Context,
            keys::TopicPartition,
            ownership::{Departure, Holder, OffsetFetcher, RemoteOwnership, Role},
            partition::GroupPartition,
            position::Start,
            sessions::Fetcher,
            tracked::TrackedPartition,
            view::GROUPLESS_AFTER,
        },
        settings::NamedConsumer,
    },
    types::observation::{Client, Name, Offset},
};

/// Those of the groups in a partition that a fetch may be for, by their index.
#[derive(Debug, Default)]
pub struct Readers {
    first: Option<usize>,
    others: Vec<usize>,
}

impl Readers {
    fn among<'a>(
        groups: impl Iterator<Item = (usize, &'a GroupPartition)>,
        fits: impl Fn(&GroupPartition) -> bool,
    ) -> Self {
        let mut found = groups.filter(|(_, state)| fits(state)).map(|(index, _)| index);
        Self { first: found.next(), others: found.collect() }
    }

    /// The groups for which this client holds the partition.
    pub fn owners(tracked: &TrackedPartition, client: &Client) -> Self {
        Self::among(tracked.read_by(client), |state| holds(state, client))
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.first.into_iter().chain(self.others.iter().copied())
    }

    pub fn are_several(&self) -> bool {
        !self.others.is_empty()
    }
}

fn holds(state: &GroupPartition, client: &Client) -> bool {
    state.is_local() && state.has_group() && state.ownership().was_of(client)
}

pub fn attribute(
    ingest: &mut Ingest<'_>,
    fetcher: &Fetcher,
    key: &TopicPartition,
    offset: Option<Offset>,
) -> Readers {
    let streams = |state: &GroupPartition| has_stream(fetcher, state);
    if let Some(tracked) = ingest.topics.partition(key) {
        let owners = Readers::owners(tracked, &fetcher.client);
        if owners.indices().any(|index| streams(&tracked.groups()[index])) {
            return owners;
        }
    }
    recall_lookups(ingest, &fetcher.client, key);
    sort_out_newcomer(ingest, fetcher, key, offset);
    take_up_by_name(ingest, fetcher, key);
    promote(ingest, fetcher, key);
    if let Some(tracked) = ingest.topics.partition(key) {
        // A consumer that has lost the partition may fetch it once or twice more.
        let fetching = Readers::among(tracked.read_by(&fetcher.client), streams);
        for readers in [Readers::owners(tracked, &fetcher.client), fetching] {
            if readers.first.is_some() {
                return readers;
            }
        }
    }
    let first = owner_at_new_address(ingest, fetcher, key, offset)
        .or_else(|| groupless(ingest, fetcher, key));
    Readers { first, others: Vec::new() }
}

/// An owner with this client id that has no connection to fetch on may have come back from another
/// source address. It has if the fetch goes on where that owner was. If not, it still may have, so
/// what that owner is sent can no longer be accounted for.
fn owner_at_new_address(
    ingest: &mut Ingest<'_>,
    fetcher: &Fetcher,
    key: &TopicPartition,
    offset: Option<Offset>,
) -> Option<usize> {
    let (tracked, connections) = (ingest.topics.partition(key)?, ingest.context.connections());
    let groups = tracked.groups();
    let same_id = Readers::among(groups.iter().enumerate(), |state| {
        let mut streams = state.progress().live_streams().iter();
        state.has_group()
            && state.ownership().local().is_some_and(|owner| owner.client().id == fetcher.client.id)
            && !streams.any(|stream| connections.is_open(stream.connection))
    });
    let state = &groups[same_id.first?];
    let expected = state.progress().position().or(state.committed());
    if !same_id.are_several() && expected.is_none_or(|expected| Some(expected) == offset) {
        return same_id.first;
    }
    for group in Vec::from_iter(same_id.indices().map(|index| groups[index].group().clone())) {
        ingest.with(&group, key, |one| {
            one.state.lose_position();
            one.tell(PartitionEvent::EvidenceLost);
        });
    }
    None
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
    let read = || ingest.topics.read_by(client, key);
    let known_stream = read().any(|state| {
        !state.has_group()
            && has_stream(fetcher, state)
            && !state.is_idle(context.settings().pause_age, context.now())
    });
    // Every fetch of a consumer without a group comes here, and must not go through the departed.
    if known_stream && !read().any(|state| holds(state, client)) {
        return;
    }
    let is_held = |state: &GroupPartition| state.is_held_by(client, context.connections());
    let has_successor = read()
        .any(|state| lookup_by(fetcher, state).is_some() || (state.has_group() && is_held(state)));
    let (mut gone, mut looked_up, mut rivals) = (Vec::new(), Vec::new(), 0);
    for state in read().filter(|state| state.has_group()) {
        let (group, ownership) = (state.group(), state.ownership());
        if state.is_local() && ownership.was_of(client) {
            // A member that has hung up every connection is the same consumer when it fetches again.
            if is_held(state)
                || goes_on(fetcher, state, offset)
                || (ownership.member().is_some() && !has_successor)
            {
                rivals += 1;
                continue;
            }
            gone.push(group.clone());
        }
        if let Some(lookup) = lookup_by(fetcher, state) {
            let at_commit = state.committed().is_none_or(|commit| Some(commit) == offset);
            if !has_other_owner(state, client, context)
                || unassigned_member(ingest, group, fetcher).is_some()
            {
                // While its assignment was unknown, it may have fetched without being taken for the owner.
                let has_begun =
                    has_stream(fetcher, state) && state.progress().answered() > Some(lookup.at);
                let start = if has_begun { Start::Midway } else { Start::Fresh };
                looked_up.push((group.clone(), lookup.connection, start, at_commit));
            }
        }
    }
    if rivals > 0 || looked_up.len() > 1 {
        looked_up.retain(|&(.., at_commit)| at_commit);
    }
    let may_be_back = rivals == 0 && looked_up.is_empty();
    let back = may_be_back.then(|| back_for(ingest, fetcher, key, offset)).flatten();
    for group in gone {
        ingest.with(&group, key, |one| one.disconnect(Departure::Closed));
    }
    if known_stream {
        return;
    }
    let manual = |connection| Holder { client: client.clone(), role: Role::Manual, connection };
    let mut taken_up = Vec::new();
    if let Some((group, start)) = back {
        take_up(ingest, &group, key, manual(fetcher.connection), start);
        taken_up.push(group);
    }
    for (group, connection, start, _) in looked_up {
        match unassigned_member(ingest, &group, fetcher) {
            Some(member) => take_up_as_member(ingest, &group, &member, key, start),
            None => take_up_on_lookup(ingest, &group, key, manual(connection), start),
        }
        taken_up.push(group);
    }
    for group in taken_up {
        ingest.with(&group, key, |one| one.state.progress_mut().begin_at(fetcher.timing.asked));
    }
}

fn has_stream(fetcher: &Fetcher, state: &GroupPartition) -> bool {
    state.progress().stream(fetcher.connection).is_some()
}

fn goes_on(fetcher: &Fetcher, state: &GroupPartition, offset: Option<Offset>) -> bool {
    has_stream(fetcher, state) || (offset.is_some() && state.progress().position() == offset)
}

/// The client's lookup of the commit, if that came before its fetch.
fn lookup_by<'a>(fetcher: &Fetcher, state: &'a GroupPartition) -> Option<&'a OffsetFetcher> {
    let lookup = state.ownership().offset_fetcher();
    lookup.filter(|it| it.client == fetcher.client && it.at <= fetcher.timing.asked)
}

/// The group for which the client once assigned itself the partition, and now does again without a
/// lookup. With several such groups, only a commit can say which.
fn back_for(
    ingest: &Ingest<'_>,
    fetcher: &Fetcher,
    key: &TopicPartition,
    offset: Option<Offset>,
) -> Option<(Name, Start)> {
    let mut found = ingest.topics.groups_in(key).iter().filter(|state| {
        let ownership = state.ownership();
        state.has_group()
            && ownership.is_manual()
            && ownership.was_of(&fetcher.client)
            && lookup_by(fetcher, state).is_none()
            // Another consumer may have had the partition since, unless this one goes on as it was.
            && (goes_on(fetcher, state, offset) || ownership.departed().is_some() || state.is_local())
    });
    let state = found.next().filter(|_| found.next().is_none())?;
    let closed = state.is_local() || state.ownership().departure() == Departure::Closed;
    let afresh =
        closed && !goes_on(fetcher, state, offset) && state.progress().position().is_some();
    Some((state.group().clone(), if afresh { Start::Fresh } else { Start::Midway }))
}

/// Whether some consumer other than this client holds the partition, or last did. Looking the
/// commit up is then not enough to take it over.
fn has_other_owner(state: &GroupPartition, client: &Client, context: &Context) -> bool {
    let ownership = state.ownership();
    let had_another =
        ownership.latest().is_some() && !ownership.was_of(client) && !ownership.is_inferred();
    had_another || is_taken(state, context)
}

/// Whether a consumer holds the partition now, or the group has members, beside which the broker
/// accepts no commit of a consumer that assigns itself partitions.
fn is_taken(state: &GroupPartition, context: &Context) -> bool {
    let owner = state.ownership().local();
    let group = context.groups().get(state.group());
    owner.is_some_and(|owner| state.is_held_by(owner.client(), context.connections()))
        || matches!(
            state.ownership().remote(),
            RemoteOwnership::Member(_) | RemoteOwnership::Perhaps
        )
        || group.is_some_and(|group| group.members().values().any(|member| !member.is_away()))
}

fn take_up_on_lookup(
    ingest: &mut Ingest<'_>,
    group: &Name,
    key: &TopicPartition,
    holder: Holder,
    start: Start,
) {
    let ownership = ingest.get(group, key).map(GroupPartition::ownership);
    let known = ownership.is_some_and(|it| it.was_of(&holder.client) && !it.is_inferred());
    take_up(ingest, group, key, holder, start);
    if !known {
        ingest.with(group, key, |one| one.state.ownership_mut().mark_inferred());
    }
}

/// A client that looked up the commit of a partition that nobody holds, and has been reading it for
/// longer than a script would, has taken it over.
fn promote(ingest: &mut Ingest<'_>, fetcher: &Fetcher, key: &TopicPartition) {
    let (topics, context) = (&*ingest.topics, &*ingest.context);
    let groupless = topics.read_by(&fetcher.client, key).filter(|it| !it.has_group());
    let reader =
        groupless.filter_map(|it| it.ownership().local()).find(|it| *it.client() == fetcher.client);
    let Some(reader) = reader else { return };
    let found = topics.read_by(&fetcher.client, key).find_map(|state| {
        let lookup = state.ownership().offset_fetcher()?;
        let due = lookup.client == fetcher.client
            && lookup.at <= reader.since()
            && context.now().since(reader.since()) >= GROUPLESS_AFTER
            && !is_taken(state, context);
        due.then(|| (state.group().clone(), lookup.connection))
    });
    if let Some((group, connection)) = found {
        let holder = Holder { client: fetcher.client.clone(), role: Role::Manual, connection };
        take_up_on_lookup(ingest, &group, key, holder, Start::Midway);
    }
}

/// A `[[consumer]]` table says whose fetch this is.
fn take_up_by_name(ingest: &mut Ingest<'_>, fetcher: &Fetcher, key: &TopicPartition) {
    let Some(NamedConsumer { group, commits, .. }) =
        ingest.context.settings().named(&fetcher.client.id).cloned()
    else {
        return;
    };
    let has_group =
        ingest.topics.read_by(&fetcher.client, key).any(|it| holds(it, &fetcher.client));
    let taken =
        ingest.get(&group, key).is_some_and(|state| commits && is_taken(state, ingest.context));
    if !has_group && !taken {
        let role = if commits { Role::Manual } else { Role::Groupless };
        let holder =
            Holder { client: fetcher.client.clone(), role, connection: fetcher.connection };
        take_up(ingest, &group, key, holder, Start::Midway);
        ingest.with(&group, key, |one| {
            one.state.progress_mut().recount_readers(fetcher.timing.asked);
        });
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
    let known = groupless_of(ingest, client, key);
    if known.is_some()
        || ingest.context.clients().is_filtered_out(client)
        || ingest.context.settings().named(&client.id).is_some()
    {
        return known;
    }
    ingest.each_in(key, |one| one.tell(PartitionEvent::FetchedBy(client)));
    if ingest.context.is_full() && ingest.topics.admits(&key.0, ingest.context) {
        ingest.context.limits_mut().want_room();
    }
    let state = ingest.topics.track(&Name::default(), key, ingest.context)?;
    let holder =
        Holder { client: client.clone(), role: Role::Groupless, connection: fetcher.connection };
    state.ownership_mut().take_up(holder, ingest.context.now(), ingest.context.wall());
    Some(ingest.topics.groups_in(key).len() - 1)
}
