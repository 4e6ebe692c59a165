//! Commits: whose they are, and what they do to C.

use std::{collections::BTreeSet, time::Duration};

use super::{
    cluster::Cluster,
    holding::Start,
    log::RequestTiming,
    place::{FetchProgress, Owner, Presence, Role},
    rules,
    scene::Scene,
    topics::TopicPartition,
};
use crate::{
    finding::{CommitEvent, Event, SCHEMA},
    observation::{Client, Commit, CommitResult, ConnectionId, ErrorCode, Moment, Name, Offset},
    snapshot::COMMIT_DELAY_BOUNDS,
};

/// A commit that was on its way when the member let go of the partition still hands it over.
const HANDOVER_GRACE: Duration = Duration::from_secs(1);

/// One partition's part of a commit.
#[derive(Clone, Debug)]
pub struct PartitionCommit {
    pub group: Name,
    pub key: TopicPartition,
    /// `None` asks for a reset.
    pub offset: Option<Offset>,
    pub client: Client,
    pub member: Option<Name>,
    pub generation: Option<i32>,
    pub standing: CommitterRole,
    pub transactional: bool,
    pub taken: RequestTiming,
}

/// What the committer is to the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitterRole {
    /// Its consumer, or the one that is handing it over.
    Owner,
    /// A member of the group that holds other partitions.
    Trespasser,
    /// Not a member, and not a consumer of the partition.
    Outsider,
    Unknown,
}

impl Cluster {
    pub fn commit(
        &mut self,
        client: &(ConnectionId, Client),
        commit: Commit,
        taken: RequestTiming,
    ) {
        let Commit { group, in_zookeeper, member, generation, transaction, topics } = commit;
        let Some(state) = self.context.group(&group) else { return };
        state.in_zookeeper = in_zookeeper;
        let results = topics.iter().flat_map(|topic| &topic.partitions).map(|one| one.result);
        let results = Vec::from_iter(results);
        self.count_commit(&group, &results);
        // A transaction's commit comes from the producer, which is not the member that it names.
        if let Some(id) = member.as_ref().filter(|_| transaction.is_none())
            && results.contains(&CommitResult::Accepted)
        {
            self.heard_from(client, &group, id);
        }
        let mut writes = Vec::new();
        for topic in &topics {
            let Some(name) = self.topics.resolve(&topic.topic) else {
                // It may have been to any of the group's partitions.
                self.each_place_of(&group, |scene| scene.place.commit.trusted = false);
                continue;
            };
            if !self.admits_topic(&name) {
                continue;
            }
            for one in &topic.partitions {
                let mut write = PartitionCommit {
                    group: group.clone(),
                    key: (name.clone(), one.partition),
                    offset: one.offset,
                    client: client.1.clone(),
                    member: member.clone(),
                    generation,
                    standing: CommitterRole::Unknown,
                    transactional: transaction.is_some(),
                    taken,
                };
                write.standing =
                    self.standing(client.0, &write, one.result == CommitResult::Accepted);
                match one.result {
                    CommitResult::Accepted if write.transactional => writes.push(write),
                    CommitResult::Accepted => self.apply(&write),
                    CommitResult::Refused(error) => self.refused(&write, error),
                    CommitResult::Unanswered => self.unseen(&write),
                }
            }
        }
        if let Some(transaction) = transaction {
            self.add_to_transaction(&client.1, transaction, writes);
        }
        let evicted = results.contains(&CommitResult::Refused(ErrorCode::UNKNOWN_MEMBER_ID));
        if let Some(id) = member.filter(|_| evicted) {
            self.remove_member(&group, &id);
        }
    }

    fn count_commit(&mut self, group: &str, results: &[CommitResult]) {
        let Some(state) = self.context.groups.get_mut(group) else { return };
        state.consumes = true;
        state.active = self.context.now;
        let errors = results.iter().filter_map(|result| match result {
            CommitResult::Accepted => Some(None),
            CommitResult::Refused(error) => Some(Some(*error)),
            CommitResult::Unanswered => None,
        });
        for error in BTreeSet::from_iter(errors) {
            *state.commits.entry(error).or_default() += 1;
        }
    }

    /// An accepted commit is also evidence of who holds the partition, where that wasn't known.
    fn standing(
        &mut self,
        connection: ConnectionId,
        write: &PartitionCommit,
        accepted: bool,
    ) -> CommitterRole {
        match &write.member {
            Some(id) => self.standing_of_member(id, write, accepted),
            None if write.transactional => {
                let present =
                    self.with_place(&write.group, &write.key, |scene| scene.place.is_present());
                if present == Some(true) { CommitterRole::Owner } else { CommitterRole::Unknown }
            }
            None => self.standing_without_member(connection, write, accepted),
        }
    }

    fn standing_of_member(
        &mut self,
        id: &Name,
        write: &PartitionCommit,
        accepted: bool,
    ) -> CommitterRole {
        let PartitionCommit { group, key, .. } = write;
        let theirs = self.with_place(group, key, |scene| {
            (scene.place.member() == Some(id))
                .then(|| scene.place.is_present() && !scene.place.is_doubted())
        });
        let theirs = theirs.flatten();
        let Some(member) = self.context.member(group, id) else {
            return if theirs.is_some() { CommitterRole::Owner } else { CommitterRole::Unknown };
        };
        if !member.assignment_known {
            if accepted && theirs != Some(true) {
                self.hold_as_member(group, id, key, Start::Midway);
            }
            return CommitterRole::Owner;
        }
        let handover = member.handing_over.get(key);
        let handing_over =
            handover.is_some_and(|at| at.is_none_or(|at| write.taken.asked <= at + HANDOVER_GRACE));
        if member.holds.contains(key) || handing_over {
            CommitterRole::Owner
        } else if member.generation.is_some() && member.generation != write.generation {
            // It speaks of another assignment than the one that is known.
            if theirs.is_some() && !accepted {
                CommitterRole::Owner
            } else {
                CommitterRole::Unknown
            }
        } else if accepted && member.may_hand_over_until > Some(write.taken.asked) {
            CommitterRole::Unknown
        } else if accepted {
            CommitterRole::Trespasser
        } else if theirs.is_some() {
            CommitterRole::Owner
        } else {
            CommitterRole::Unknown
        }
    }

    /// Manual assignment and admin tools commit alike, but only one of them fetches.
    fn standing_without_member(
        &mut self,
        connection: ConnectionId,
        write: &PartitionCommit,
        accepted: bool,
    ) -> CommitterRole {
        let PartitionCommit { group, key, client, .. } = write;
        let places = self.topics.partition(key).map_or(&[][..], |state| &state.places);
        let its = || places.iter().filter(|place| place.was_of(client));
        let alone = its().any(|place| !place.has_group());
        let reads_for_another = its().any(|place| place.is_present() && place.group != *group);
        let own = its().find(|place| place.group == *group);
        let manual = own.is_some_and(|place| place.is_present() && place.is_manual());
        // A member that was evicted commits without its id, on the connection that it had.
        let evicted =
            own.and_then(|place| place.holder.as_ref()).is_some_and(|h| h.connection == connection);
        if manual {
            self.with_place(group, key, |scene| {
                scene.place.reconnect(connection, &scene.context.connections, scene.context.now);
            });
            CommitterRole::Owner
        } else if evicted {
            CommitterRole::Owner
        } else if alone && accepted {
            let holder = Owner::new(client, Role::Manual, connection, self.context.now);
            self.hold(group, key, holder, Start::Midway);
            CommitterRole::Owner
        } else if reads_for_another || !accepted {
            CommitterRole::Unknown
        } else {
            CommitterRole::Outsider
        }
    }

    /// The broker has stored this.
    pub fn apply(&mut self, write: &PartitionCommit) {
        if write.standing == CommitterRole::Outsider {
            self.track(&write.group, &write.key);
        }
        self.tell_commit(write, || "ok".into());
        if write.standing == CommitterRole::Trespasser {
            rules::on_trespass(self, write);
        }
        self.with_place(&write.group, &write.key, |scene| scene.accept(write));
    }

    fn refused(&mut self, write: &PartitionCommit, error: ErrorCode) {
        // The coordinator gave up waiting for replicas, and may have written it all the same.
        let in_doubt = error == ErrorCode::REQUEST_TIMED_OUT && !write.transactional;
        self.tell_commit(write, || error.name().into());
        self.with_place(&write.group, &write.key, |scene| {
            rules::on_refusal(scene, write, error);
            scene.place.commit.trusted &= !in_doubt;
            scene.place.commit.fail(write.offset, scene.context.now);
        });
    }

    /// It may or may not have been stored.
    pub fn unseen(&mut self, write: &PartitionCommit) {
        self.tell_commit(write, || "unknown".into());
        self.with_place(&write.group, &write.key, |scene| {
            scene.place.commit.distrust(scene.context.now);
            scene.place.commit.fail(write.offset, scene.context.now);
        });
    }

    pub fn tell_commit(&mut self, write: &PartitionCommit, result: impl FnOnce() -> Name) {
        if !self.context.settings.tell_commits {
            return;
        }
        let old_offset = self.with_place(&write.group, &write.key, |scene| scene.place.committed());
        let event = CommitEvent {
            schema: SCHEMA,
            time: self.context.wall(),
            kafka_cluster: self.context.cluster.clone(),
            group: write.group.clone(),
            topic: write.key.0.clone(),
            partition: write.key.1,
            member: write.member.clone(),
            client_id: write.client.id.clone(),
            generation: write.generation,
            transactional: write.transactional,
            old_offset: old_offset.flatten(),
            new_offset: write.offset,
            result: result(),
        };
        self.context.book.events.push(Event::Commit(event));
    }
}

impl Scene<'_> {
    fn accept(&mut self, write: &PartitionCommit) {
        let (now, owner) = (self.now(), write.standing == CommitterRole::Owner);
        let Some(offset) = write.offset else {
            self.place.commit.reset_asked = true;
            return;
        };
        if let Some(base) = self.place.base().filter(|&base| owner && base < offset) {
            self.count_delay(base, now);
            self.note_progress(base);
        }
        rules::on_commit(self, write, offset);
        let place = &mut *self.place;
        if write.standing == CommitterRole::Outsider && !place.is_present() {
            place.presence = Presence::Absent(now);
            // The last consumer's position says nothing of where the next will start.
            place.reading = FetchProgress::default();
        }
        let moved = place.commit.last_seen != Some(Some(offset));
        place.set_commit(Some(offset), write.taken.asked, now);
        place.commit.accepted = Some(now);
        place.commit.by_holder = owner || (place.commit.by_holder && !moved);
        place.commit.moves_unseen &= !moved;
    }

    /// One sample for a commit that advances: the wait of the oldest record that it covers.
    fn count_delay(&mut self, base: Offset, now: Moment) {
        let Some(delivered) = self.place.arrivals.passed(base) else { return };
        let Some(state) = self.context.groups.get_mut(&self.place.group) else { return };
        let counters = state.counters.entry(self.topic.clone()).or_default();
        let delay = now.since(delivered).as_secs_f64();
        counters.commit_delay_buckets
            [COMMIT_DELAY_BOUNDS.partition_point(|&bound| bound < delay)] += 1;
        counters.commit_delay_sum += delay;
    }
}
