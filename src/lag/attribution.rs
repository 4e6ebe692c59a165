//! Whose fetch is it? A Fetch names no group, so it is joined to one on evidence.

use super::{
    cluster::Cluster,
    fetches::Fetcher,
    holding::Start,
    place::{GroupPartition, Owner, Presence, Role},
    topics::TopicPartition,
};
use crate::observation::{Name, Offset};

/// The places in a partition that a fetch may be for.
#[derive(Debug, Default)]
pub struct Readers {
    first: Option<usize>,
    others: Vec<usize>,
}

impl Readers {
    fn among(places: &[GroupPartition], mut fits: impl FnMut(&GroupPartition) -> bool) -> Self {
        let mut found = (0..places.len()).filter(|&index| fits(&places[index]));
        Self { first: found.next(), others: found.collect() }
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.first.into_iter().chain(self.others.iter().copied())
    }

    pub fn are_several(&self) -> bool {
        !self.others.is_empty()
    }
}

impl Cluster {
    pub fn attribute(
        &mut self,
        fetcher: &Fetcher,
        key: &TopicPartition,
        offset: Option<Offset>,
    ) -> Readers {
        let client = &fetcher.client;
        let holds = |place: &GroupPartition| {
            place.is_present() && place.has_group() && place.was_of(client)
        };
        let streams = |place: &GroupPartition| place.reading.stream(fetcher.connection).is_some();
        if let Some(state) = self.topics.partition(key) {
            let holders = Readers::among(&state.places, holds);
            if holders.indices().any(|index| streams(&state.places[index])) {
                return holders;
            }
            self.sort_out_newcomer(fetcher, key, offset);
        }
        if let Some(state) = self.topics.partition(key) {
            // A consumer that has lost the partition may fetch it once or twice more.
            for readers in
                [Readers::among(&state.places, holds), Readers::among(&state.places, streams)]
            {
                if readers.first.is_some() {
                    return readers;
                }
            }
        }
        Readers { first: self.place_alone(fetcher, key), others: Vec::new() }
    }

    /// No holder has fetched the partition on this connection. Either one has just connected, or
    /// this is another consumer.
    fn sort_out_newcomer(
        &mut self,
        fetcher: &Fetcher,
        key: &TopicPartition,
        offset: Option<Offset>,
    ) {
        let (client, now) = (&fetcher.client, self.context.now);
        let Some(state) = self.topics.partition(key) else { return };
        let connections = &self.context.connections;
        let (mut gone, mut back, mut askers) = (Vec::new(), Vec::new(), Vec::new());
        let mut rivals = 0;
        let mut known_stream = false;
        for place in &state.places {
            let streams = place.reading.stream(fetcher.connection).is_some();
            let goes_on = offset.is_some() && place.reading.position == offset;
            let asked =
                place.asker.as_ref().filter(|a| a.client == *client && a.at <= fetcher.taken.asked);
            if !place.has_group() {
                known_stream |= streams && !place.is_idle(self.context.settings.pause_age, now);
            } else if place.is_present() && place.was_of(client) {
                match place.is_held_by(client, connections) || goes_on {
                    true => rivals += 1,
                    false => gone.push(place.group.clone()),
                }
            } else if let Some(asker) = asked {
                let at_commit = place.committed().is_none_or(|commit| Some(commit) == offset);
                askers.push((place.group.clone(), asker.connection, at_commit));
            } else if place.is_manual() && place.was_of(client) && (goes_on || streams) {
                back.extend(place.holder.clone().map(|holder| (place.group.clone(), holder)));
            }
        }
        for group in gone {
            self.with_place(&group, key, |scene| scene.depart());
        }
        if known_stream {
            return;
        }
        if rivals > 0 || askers.len() > 1 {
            askers.retain(|&(.., at_commit)| at_commit);
        }
        if rivals == 0 && askers.is_empty() {
            for (group, holder) in back {
                self.hold(
                    &group,
                    key,
                    Owner { since: now, doubted: false, ..holder },
                    Start::Midway,
                );
            }
        }
        for (group, connection, _) in askers {
            match self.member_unassigned(&group, fetcher) {
                Some(member) => self.hold_as_member(&group, &member, key, Start::Fresh),
                None => self.hold(
                    &group,
                    key,
                    Owner::new(client, Role::Manual, connection, now),
                    Start::Fresh,
                ),
            }
            self.with_place(&group, key, |scene| scene.place.reading.since = fetcher.taken.asked);
        }
    }

    /// The client's member of the group, if what it holds isn't known.
    fn member_unassigned(&self, group: &str, fetcher: &Fetcher) -> Option<Name> {
        let mut members = self.context.groups.get(group)?.members.iter();
        let found =
            members.find(|(_, m)| m.client == fetcher.client && !m.assignment_known && !m.away);
        found.map(|(id, _)| id.clone())
    }

    /// The place of a client for which no group is known, added if there is room.
    fn place_alone(&mut self, fetcher: &Fetcher, key: &TopicPartition) -> Option<usize> {
        let is_its = |place: &GroupPartition| !place.has_group() && place.was_of(&fetcher.client);
        let known =
            self.topics.partition(key).and_then(|state| state.places.iter().position(is_its));
        if known.is_some() || self.context.filtered_out.contains_key(&fetcher.client) {
            return known;
        }
        for place in self.topics.partition(key).into_iter().flat_map(|state| &mut state.places) {
            place.suspicions.fetched_by(&fetcher.client);
        }
        let now = self.context.now;
        let place = self.add_place(&Name::default(), key)?;
        place.holder = Some(Owner::new(&fetcher.client, Role::Alone, fetcher.connection, now));
        place.presence = Presence::Present;
        Some(self.topics.partition(key)?.places.len() - 1)
    }
}
