//! Commits that are read back from the broker, by a consumer or by a probe.

use std::collections::BTreeSet;

use super::{
    cluster::Cluster,
    log::RequestTiming,
    place::{OffsetFetcher, Presence},
    rules,
    scene::Scene,
    settings::Mode,
    topics::TopicPartition,
};
use crate::observation::{Client, ConnectionId, Name, Offset, Stored, StoredOffsets};

impl Cluster {
    pub fn stored(
        &mut self,
        client: Option<&(ConnectionId, Client)>,
        stored: &StoredOffsets,
        taken: RequestTiming,
    ) {
        let (group, watching) = (&stored.group, self.context.settings.mode == Mode::Watch);
        // Only tools ask for every topic, and a member whose assignment is known assigns itself nothing.
        let client = client.filter(|_| !stored.complete);
        if client.is_some() && stored.in_zookeeper != self.is_in_zookeeper(group) {
            let Some(state) = self.context.group(group) else { return };
            state.in_zookeeper = stored.in_zookeeper;
        }
        // The other store has nothing of this group's, or something stale.
        if stored.in_zookeeper != self.is_in_zookeeper(group) {
            return;
        }
        let members =
            self.context.groups.get(group).into_iter().flat_map(|group| group.members.values());
        let assigned =
            Vec::from_iter(members.filter(|m| m.assignment_known && !m.away).map(|m| m.connection));
        let asker = client.filter(|(connection, _)| !assigned.contains(connection));
        let mut complete = stored.complete;
        let mut listed = BTreeSet::new();
        for topic in &stored.topics {
            let Some(name) = self.topics.resolve(&topic.topic) else {
                complete = false;
                continue;
            };
            for &(partition, value) in &topic.partitions {
                let key = (name.clone(), partition);
                if asker.is_some() || (watching && value != Stored::Nothing) {
                    self.track(group, &key);
                }
                self.read_commit(group, &key, value, client.map(|(_, client)| client), taken);
                if let Some((connection, client)) = asker {
                    self.with_place(group, &key, |scene| {
                        let asker = OffsetFetcher {
                            client: client.clone(),
                            connection: *connection,
                            at: taken.answered,
                        };
                        scene.place.asker = Some(Box::new(asker));
                    });
                }
                listed.extend(complete.then_some(key));
            }
        }
        if let Some(state) = self.context.groups.get(group).filter(|_| complete) {
            for key in Vec::from_iter(state.keys.difference(&listed).cloned()) {
                self.read_commit(group, &key, Stored::Nothing, None, taken);
            }
        }
    }

    pub fn is_in_zookeeper(&self, group: &str) -> bool {
        self.context.groups.get(group).is_some_and(|group| group.in_zookeeper)
    }

    fn read_commit(
        &mut self,
        group: &str,
        key: &TopicPartition,
        value: Stored,
        client: Option<&Client>,
        taken: RequestTiming,
    ) {
        let watching = self.context.settings.mode == Mode::Watch;
        if watching && value == Stored::Nothing {
            return self.untrack(group, key);
        }
        self.with_place(group, key, |scene| {
            if watching && matches!(scene.place.presence, Presence::Released(_)) {
                scene.place.presence = Presence::Absent(scene.now());
            }
            scene.read_commit(value, client, taken);
        });
    }

    /// Under `watch`, the groups that exist.
    pub fn groups_listed(&mut self, listed: &[Name]) {
        let listed = BTreeSet::from_iter(listed);
        let gone = self.context.groups.iter().filter(|(name, _)| !listed.contains(name));
        for (group, keys) in
            Vec::from_iter(gone.map(|(name, state)| (name.clone(), state.keys.clone())))
        {
            keys.iter().for_each(|key| self.untrack(&group, key));
            self.context.groups.remove(&group);
        }
    }
}

impl Scene<'_> {
    fn read_commit(&mut self, value: Stored, client: Option<&Client>, taken: RequestTiming) {
        let commit = self.place.commit;
        let value = match value {
            Stored::At(offset) => Some(offset),
            Stored::Nothing if !commit.reset_asked => None,
            Stored::Nothing | Stored::Reset => {
                self.place.set_commit(commit.last_seen.flatten(), taken.asked, self.context.now);
                self.place.commit.reset_asked = true;
                return;
            }
        };
        let overtaken =
            commit.accepted.max(commit.doubted).max(Some(commit.confirmed)) > Some(taken.asked);
        let unsettled = taken.asked < commit.settles && value < commit.last_seen.flatten();
        if overtaken || unsettled {
            return;
        }
        rules::on_stored(self, value, client);
        if commit.last_seen.is_some_and(|last| last != value) {
            self.moved_unseen(value);
        }
        self.place.set_commit(value, taken.asked, self.context.now);
        rules::on_bounds(self);
    }

    /// C was changed by a request that didn't pass through this lagtap, or it expired.
    fn moved_unseen(&mut self, value: Option<Offset>) {
        let (now, mode) = (self.now(), self.context.settings.mode);
        let unfetched = self.view().paused() == Some(true);
        let place = &mut *self.place;
        let Some(value) = value else {
            let reading = place.is_present() && !place.reading.awaits_first;
            place.origin = place.commit.last_seen.flatten().filter(|_| reading);
            return;
        };
        place.reading.take_gaps(&(Offset(0)..value));
        // If it wasn't trusted, this may be the consumer's own commit, whose answer was lost.
        if !place.commit.trusted {
            return;
        }
        place.commit.moves_unseen = place.is_present();
        // A consumer with manual assignment drops a partition without a word.
        let taken_over =
            matches!(place.presence, Presence::Absent(_)) || (place.is_manual() && unfetched);
        match mode {
            Mode::Proxy if taken_over => self.set_presence(Presence::Released(now)),
            Mode::Run if taken_over => place.reading.lose_track(),
            _ => {}
        }
    }
}
