//! One cluster's state, and the way into it for each kind of observation.

use std::collections::BTreeMap;

use super::{
    connections::Closure,
    context::Context,
    log::{Log, RequestTiming},
    place::{GroupPartition, Presence},
    rules,
    scene::Scene,
    sessions::Sessions,
    topics::{PartitionState, TopicPartition, Topics},
    transactions::OpenTransaction,
};
use crate::observation::{
    Bound, BoundReading, Client, ConnectionId, ErrorCode, Metadata, Name, Observation, Observed,
    Offset, Partition, TopicMetadata,
};

#[derive(Debug)]
pub struct Cluster {
    pub context: Context,
    pub topics: Topics,
    pub sessions: Sessions,
    pub transactions: BTreeMap<Name, OpenTransaction>,
    /// The name came from `--cluster-name`, and so the cluster's id doesn't replace it.
    named_by_user: bool,
}

impl Cluster {
    pub fn new(context: Context, named_by_user: bool) -> Self {
        let (topics, sessions, transactions) = Default::default();
        Self { context, topics, sessions, transactions, named_by_user }
    }

    pub fn observe(&mut self, Observed { source, asked, answered, what }: Observed) {
        self.context.now = self.context.now.max(answered);
        let taken = RequestTiming { asked, answered };
        let client = source.client.as_ref();
        if let Some((connection, client)) = client
            && matches!(
                what,
                Observation::Fetch(..)
                    | Observation::FetchUnderway
                    | Observation::Stored(_)
                    | Observation::Commit(_)
                    | Observation::Group { .. }
            )
        {
            self.context.connections.consumes(*connection, client);
        }
        if let Some((_, client)) = client {
            self.note_if_filtered_out(client, &what);
        }
        match (what, client) {
            (Observation::Metadata(metadata), _) => self.metadata(metadata),
            (Observation::Bounds(readings), _) => self.bounds(&readings, taken),
            (Observation::Fetch(request, response), Some(_)) => {
                self.fetch(&source, taken, &request, &response)
            }
            (Observation::Fetch(request, response), None) => {
                self.sample(&request, &response, taken)
            }
            (Observation::Stored(stored), _) => self.stored(client, &stored, taken),
            (Observation::Groups(groups), _) => self.groups_listed(&groups),
            (Observation::Described(description), _) => self.described(&description),
            (Observation::TransactionEnd { id, outcome }, _) => self.end_transaction(&id, outcome),
            (Observation::Commit(commit), Some(client)) => self.commit(client, commit, taken),
            (Observation::Group { group, member, event }, Some(client)) => {
                self.group_event(client, &group, &member, event);
            }
            (Observation::Software { name, version }, Some((connection, _))) => {
                self.context.connections.runs(*connection, name, version);
            }
            (Observation::Closed { by_client }, Some((connection, client))) => {
                self.cut_short(*connection, client);
                self.context.connections.close(*connection, Closure { at: answered, by_client });
            }
            (Observation::FetchUnderway, Some((connection, _))) => {
                self.context.connections.set_underway(*connection, Some(answered));
            }
            (Observation::Hole, Some((connection, client))) => {
                self.context.connections.set_underway(*connection, None);
                self.hole(Some(client));
            }
            // Probes neither commit nor join, and what they miss they ask again.
            (_, None) => {}
        }
    }

    /// The fetches of a group that isn't tracked must not pass for those of a consumer without one.
    fn note_if_filtered_out(&mut self, client: &Client, what: &Observation) {
        let group = match what {
            Observation::Group { group, .. } => group,
            Observation::Commit(commit) => &commit.group,
            Observation::Stored(stored) => &stored.group,
            _ => return,
        };
        if !self.context.groups.contains_key(group) && !self.context.settings.groups.admits(group) {
            self.context.filtered_out.insert(client.clone(), self.context.now);
        }
    }

    /// If a Fetch response was passing, how much of it the client has used is unknown.
    fn cut_short(&mut self, connection: ConnectionId, client: &Client) {
        if self.context.connections.set_underway(connection, None).is_none() {
            return;
        }
        let connections = &self.context.connections;
        for place in self.topics.places_mut() {
            if place.was_of(client) && place.reading.may_use(connection, connections) {
                place.reading.lose_count();
                place.suspicions.drop_ahead();
            }
        }
    }

    /// Observations of this client, or of any, were lost. What they could have changed is unknown.
    pub fn hole(&mut self, client: Option<&Client>) {
        let affected = |other: &Client| client.is_none_or(|client| client == other);
        self.sessions.forget(affected);
        self.abandon_transactions(|open| affected(&open.client));
        for member in self.context.groups.values_mut().flat_map(|group| group.members.values_mut())
        {
            if affected(&member.client) {
                member.assignment_known = false;
                member.unassigned_since = self.context.now;
                member.joined_here = false;
                member.unresolved = None;
                self.context.unassigned.insert(member.client.clone());
            }
        }
        self.each_place(|scene| {
            let (now, place) = (scene.now(), &mut *scene.place);
            if client.is_none_or(|client| place.was_of(client)) {
                place.commit.distrust(now);
                place.reading.lose_track();
                place.reading.streams.clear();
                place.suspicions.drop_pending();
                if let Some(holder) =
                    place.holder.as_mut().filter(|_| place.presence == Presence::Present)
                {
                    holder.doubted = true;
                }
            }
        });
    }

    fn metadata(&mut self, metadata: Metadata) {
        if let Some(id) = metadata.cluster_id.filter(|_| !self.named_by_user) {
            self.context.cluster = id;
        }
        for topic in metadata.topics {
            self.topic_metadata(topic);
        }
        self.resolve_assignments();
    }

    fn topic_metadata(&mut self, TopicMetadata { name, id, error, mut leaders }: TopicMetadata) {
        let Some(name) = name.or_else(|| self.topics.name_of(id?).cloned()) else { return };
        let missing = matches!(
            error,
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID)
        );
        if !self.topics.by_name.contains_key(&name) && (missing || !self.topics.has_room()) {
            return;
        }
        let now = self.context.now;
        let topic = self.topics.entry(&name, || self.context.settings.topics.admits(&name), now);
        topic.mentioned = now;
        if id.is_some() && id == topic.former_id {
            return;
        }
        if missing {
            // A broker that has just started says this too, so the state is only hidden.
            topic.deleted = true;
            return;
        }
        let recreated = match topic.id.zip(id) {
            Some((known, id)) => known != id,
            None => topic.deleted && error.is_none(),
        };
        if error.is_none() {
            topic.deleted = false;
            leaders.sort_unstable();
            topic.leaders = leaders;
        }
        if recreated {
            for (&partition, state) in &mut topic.partitions {
                state.start_over(&name, partition, &mut self.context);
            }
        }
        if let Some(id) = id {
            self.topics.set_id(&name, id);
        }
    }

    fn bounds(&mut self, readings: &[BoundReading], taken: RequestTiming) {
        for reading in readings {
            let key = (reading.topic.clone(), reading.partition);
            if let Some(state) = self.topics.partition(&key) {
                state.read_from_leader(reading.bound, reading.offset, taken);
                state.each_scene(&key.0, key.1, &mut self.context, rules::on_bounds);
            }
        }
    }

    /// Runs `act` on the group's place in a partition, if it has one.
    pub fn with_place<T>(
        &mut self,
        group: &str,
        key: &TopicPartition,
        act: impl FnOnce(&mut Scene<'_>) -> T,
    ) -> Option<T> {
        let state = self.topics.partition(key)?;
        let index = state.position_of(group)?;
        Some(act(&mut state.scene(index, &key.0, key.1, &mut self.context)))
    }

    pub fn each_place(&mut self, mut act: impl FnMut(&mut Scene<'_>)) {
        for (name, topic) in &mut self.topics.by_name {
            for (&partition, state) in &mut topic.partitions {
                state.each_scene(name, partition, &mut self.context, &mut act);
            }
        }
    }

    pub fn each_place_of(&mut self, group: &str, mut act: impl FnMut(&mut Scene<'_>)) {
        let keys = self.context.groups.get(group).map(|known| known.keys.clone());
        for key in keys.iter().flatten() {
            self.with_place(group, key, &mut act);
        }
    }

    pub fn admits_topic(&self, name: &str) -> bool {
        let known = self.topics.by_name.get(name).map(|topic| topic.admitted);
        known.unwrap_or_else(|| self.context.settings.topics.admits(name))
    }

    pub fn untrack(&mut self, group: &str, key: &TopicPartition) {
        let Some(state) = self.topics.partition(key) else { return };
        if let Some(index) = state.position_of(group) {
            state.remove(index, &key.0, key.1, &mut self.context);
        }
    }

    /// Gives the group a place in a partition, if it has none and the filters and the limit allow.
    pub fn track(&mut self, group: &Name, key: &TopicPartition) {
        if self.topics.partition(key).is_none_or(|state| state.position_of(group).is_none()) {
            self.add_place(group, key);
        }
    }

    pub fn add_place(&mut self, group: &Name, key: &TopicPartition) -> Option<&mut GroupPartition> {
        if !self.admits_topic(&key.0) {
            return None;
        }
        let (context, (name, partition)) = (&mut self.context, key);
        context.group(group)?;
        if context.tracked >= context.room {
            context.refused += 1;
            return None;
        }
        context.tracked += 1;
        let topic = self.topics.entry(name, || true, context.now);
        let stall_after = context.settings.stall_after_for(group, name);
        // The table's own copy of the name, so that all the group's places share it.
        let group = context.groups.get_key_value(group)?.0.clone();
        if !group.is_empty() {
            let state = context.groups.get_mut(&group)?;
            state.keys.insert(key.clone());
        }
        let places = &mut topic.partitions.entry(*partition).or_default().places;
        places.reserve_exact(1 + places.len() / 4);
        places.push(GroupPartition::new(group, stall_after, context.now));
        places.last_mut()
    }
}

impl PartitionState {
    pub fn scene<'a>(
        &'a mut self,
        index: usize,
        topic: &'a Name,
        partition: Partition,
        context: &'a mut Context,
    ) -> Scene<'a> {
        Scene { topic, partition, log: &self.log, place: &mut self.places[index], context }
    }

    pub fn each_scene(
        &mut self,
        topic: &Name,
        partition: Partition,
        context: &mut Context,
        mut act: impl FnMut(&mut Scene<'_>),
    ) {
        for index in 0..self.places.len() {
            act(&mut self.scene(index, topic, partition, context));
        }
    }

    pub fn read_from_leader(&mut self, bound: Bound, offset: Offset, taken: RequestTiming) {
        let before = self.log.end();
        self.log.read_from_leader(bound, offset, taken);
        if let Some(end) = self.log.end().filter(|&end| Some(end) < before) {
            self.places.iter_mut().for_each(|place| place.truncate(end, taken.answered));
        }
    }

    pub fn remove(
        &mut self,
        index: usize,
        topic: &Name,
        partition: Partition,
        context: &mut Context,
    ) -> GroupPartition {
        self.scene(index, topic, partition, context).resolve_all();
        let place = self.places.remove(index);
        context.tracked -= 1;
        if let Some(group) = context.groups.get_mut(&place.group) {
            group.keys.remove(&(topic.clone(), partition));
        }
        place
    }

    /// The topic was deleted and created again. Only who holds its partitions stays.
    fn start_over(&mut self, topic: &Name, partition: Partition, context: &mut Context) {
        self.each_scene(topic, partition, context, |scene| {
            scene.resolve_all();
            let (now, place) = (scene.now(), &mut *scene.place);
            let mut fresh = GroupPartition::new(place.group.clone(), place.stall_after, now);
            fresh.reading.since = now;
            fresh.commit.distrust(now);
            if place.is_present() {
                (fresh.holder, fresh.presence) = (place.holder.take(), Presence::Present);
            }
            *place = fresh;
        });
        self.log = Log::default();
    }
}
