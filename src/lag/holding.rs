//! Partitions changing hands: taken up by a consumer, left behind, or revoked.

use super::{
    cluster::Cluster,
    place::{FetchProgress, Owner, Presence, RemoteOwnership, Role},
    rules,
    scene::Scene,
    topics::TopicPartition,
};
use crate::observation::{Client, Name};

/// How much of a consumer's time with a partition lagtap will have seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// It is about to look up the commit and fetch for the first time.
    Fresh,
    /// It has been reading all along, if not always in sight.
    Midway,
}

impl Cluster {
    pub fn hold(&mut self, group: &Name, key: &TopicPartition, holder: Owner, start: Start) {
        let alone = self.take_alone(&holder.client, key);
        self.track(group, key);
        self.with_place(group, key, |scene| {
            let (now, wall, place) = (scene.now(), scene.context.wall(), &mut *scene.place);
            let manual = holder.role == Role::Manual;
            let same = place
                .holder
                .as_ref()
                .is_some_and(|h| h.client == holder.client && h.role == holder.role);
            let stayed = same && place.is_present();
            // Unless the consumer has just asked, others may have committed since it was last read.
            let asked = place.asker.take().is_some_and(|asker| asker.client == holder.client);
            place.commit.trusted &= stayed || asked;
            if start == Start::Midway && !manual && !stayed {
                place.commit.interrupted = Some(now);
            }
            let before = place.holder.as_ref().filter(|_| stayed);
            let (since, assigned) =
                before.map_or((now, wall), |holder| (holder.since, holder.assigned));
            place.holder = Some(Owner { since, assigned, ..holder });
            (place.presence, place.tenant) = (Presence::Present, RemoteOwnership::Unasked);
            match (start, alone) {
                (Start::Fresh, _) => {
                    let sent_earlier = place.ever_sent.filter(|_| same && !manual);
                    place.reading = FetchProgress { sent_earlier, ..FetchProgress::fresh(now) };
                }
                (Start::Midway, Some(alone)) => {
                    place.adopt(alone);
                    // A member whose joining wasn't seen was reading before lagtap started.
                    place.reading.complete &= manual;
                }
                (Start::Midway, None) if same => {}
                (Start::Midway, None) => {
                    place.reading = FetchProgress { since: now, ..FetchProgress::default() }
                }
            }
            rules::on_hold(scene, start);
        });
    }

    /// Takes out what was seen of the client's fetches while no group was known for them.
    fn take_alone(
        &mut self,
        client: &Client,
        key: &TopicPartition,
    ) -> Option<super::place::GroupPartition> {
        let state = self.topics.partition(key)?;
        let index =
            state.places.iter().position(|place| !place.has_group() && place.was_of(client))?;
        Some(state.remove(index, &key.0, key.1, &mut self.context))
    }

    /// The member no longer has the partition, unless another has taken it up already.
    pub fn let_go(&mut self, group: &str, member: &Name, key: &TopicPartition, presence: Presence) {
        let client = self.with_place(group, key, |scene| {
            let theirs = scene.place.member() == Some(member);
            theirs.then(|| scene.set_presence(presence))?;
            scene.place.holder.as_ref().map(|holder| holder.client.clone())
        });
        let Some((client, state)) = client.flatten().zip(self.topics.partition(key)) else {
            return;
        };
        // Another consumer with its client id may now be the only reader.
        for place in &mut state.places {
            if place.is_present() && place.was_of(&client) && place.reading.shared {
                place.reading.streams.clear();
                place.reading.since = self.context.now;
            }
        }
    }
}

impl Scene<'_> {
    /// The consumer's connections are gone. A member that comes back takes its partitions up again.
    pub fn depart(&mut self) {
        let group = self.context.groups.get_mut(&self.place.group);
        if let Some(member) =
            self.place.member().zip(group).and_then(|(id, group)| group.members.get_mut(id))
        {
            member.away = true;
        }
        self.set_presence(Presence::Absent(self.now()));
    }

    pub fn set_presence(&mut self, presence: Presence) {
        let was_present = self.place.is_present();
        match presence {
            Presence::Absent(_) if !was_present => return,
            Presence::Absent(_) => rules::on_departure(self),
            Presence::Released(_) => self.resolve_all(),
            Presence::Present => {}
        }
        self.place.presence = presence;
    }
}
